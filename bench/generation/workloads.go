package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/axle/axle/bench/results"
)

type settings struct {
	device, python, folder, model, encoder string
	tokens, rounds                         int
}

// llama is a decoder. One with sizes is written by seeded_llama.py, whose arguments they are.
type llama struct {
	name, path, dtype string
	sizes             []int
}

// positions is the context of the seeded models.
const positions = 2048

// These have the sizes of SmolLM2-135M and of Llama-3.2-1B.
var (
	small = []int{30, 576, 9, 3, 1536, 49152}
	large = []int{16, 2048, 32, 8, 8192, 128256}
)

func (s settings) seeded(name, dtype string, sizes []int) *llama {
	return &llama{name: name, dtype: dtype, sizes: sizes, path: filepath.Join(s.folder, strings.ReplaceAll(name, " ", "-")+".onnx")}
}

// workload is a job, which a peer does in its one way, and axle in each of its own.
type workload struct {
	job
	name    string
	llama   *llama
	ways    []bool // values of job.Decoder
	figures []figure
}

// figure is a row of each way.
type figure struct {
	name, unit string
	cost       func(o outcome) float64
}

// prompts returns one of each length.
func prompts(lengths ...int) (all [][]int32) {
	const vocabulary = 250 // no more than any model has
	random := rand.New(rand.NewPCG(1, 2))
	for _, length := range lengths {
		prompt := make([]int32, length)
		for i := range prompt {
			prompt[i] = random.Int32N(vocabulary)
		}
		all = append(all, prompt)
	}
	return all
}

func (s settings) workloads(gpu bool) (all []*workload) {
	if gpu {
		half, big := s.seeded("float16 135M Llama", "float16", small), s.seeded("float16 1B Llama", "float16", large)
		return []*workload{s.firstText(half, 1, false, true), s.firstText(big, 1, true), s.firstText(big, 32, true)}
	}
	m := s.seeded("135M Llama", "float32", small)
	if name, path, given := strings.Cut(s.model, "="); given {
		m = &llama{name: name, path: path}
	}
	all = []*workload{s.firstText(m, 1, false, true), s.manyTexts(m)}
	if s.encoder != "" {
		all = append(all, s.sentences(1000))
	}
	return all
}

// firstText continues prompts of 16 tokens.
func (s settings) firstText(m *llama, sequences int, ways ...bool) *workload {
	w := &workload{name: fmt.Sprintf("%s generating %d tokens, first text", m.name, s.tokens), llama: m, ways: ways}
	if sequences > 1 {
		w.name = fmt.Sprintf("%s generating %d tokens, first %d texts at once", m.name, s.tokens, sequences)
	}
	w.job = job{Device: s.device, Model: m.path, Prompts: prompts(slices.Repeat([]int{16}, sequences)...), Tokens: s.tokens, Together: true}
	w.figures = []figure{{unit: "tokens/s", cost: func(o outcome) float64 { return o.Seconds[0] / float64(sequences*s.tokens) }}}
	return w
}

// manyTexts has prompts of all lengths up to that of a text, in no order, and adds a few tokens to each.
func (s settings) manyTexts(m *llama) *workload {
	const texts = 20
	lengths := rand.New(rand.NewPCG(3, 4)).Perm(texts)
	for i, n := range lengths {
		lengths[i] = 1 + (n+1)*s.tokens/texts
	}
	return &workload{
		name: fmt.Sprintf("%s after %d texts", m.name, texts), llama: m, ways: []bool{false, true},
		job:     job{Device: s.device, Model: m.path, Prompts: prompts(lengths...), Tokens: min(s.tokens, 16)},
		figures: []figure{{name: ", resident memory", unit: "MiB", cost: func(o outcome) float64 { return results.MiB(slices.Max(o.Resident)) }}},
	}
}

// sentences have log-normal lengths around 20 tokens, up to 128.
func (s settings) sentences(count int) *workload {
	random, lengths := rand.New(rand.NewPCG(5, 6)), make([]int, count)
	for i := range lengths {
		lengths[i] = min(max(int(20*math.Exp(0.7*random.NormFloat64())), 3), 128)
	}
	percentile := func(n int) func(o outcome) float64 {
		return func(o outcome) float64 { return slices.Sorted(slices.Values(o.Seconds))[(len(o.Seconds)*n+99)/100-1] }
	}
	return &workload{
		name: fmt.Sprintf("MiniLM, first %d sentences of mixed lengths", count), ways: []bool{false},
		job:     job{Device: s.device, Model: s.encoder, Prompts: prompts(lengths...)},
		figures: []figure{{name: ", median", unit: "s", cost: percentile(50)}, {name: ", p99", unit: "s", cost: percentile(99)}},
	}
}

func (w *workload) rowName(f figure, decoder bool) string {
	switch {
	case w.Tokens == 0:
		return w.name + f.name
	case decoder:
		return w.name + f.name + ", through the decoder"
	}
	return w.name + f.name + ", through Run"
}
