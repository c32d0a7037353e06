// Embedding times sentences of mixed lengths from text to vectors, in package text, sentence-transformers and ONNX Runtime.
// It fails if their vectors differ.
//
//	go run -C bench ./embedding -model FOLDER -device cpu
//	go run -C bench ./embedding -model FOLDER -device cuda -float16 -peers sentence-transformers -batches 32,256,1024
//
// The folder has a BERT model for sentence-transformers, and its export as onnx/model.onnx. peers/seeded_embedder.py makes one offline.
// Each side has embedded one text before its first round, which therefore includes what new shapes cost it.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/cputime"
	"github.com/axle/axle/bench/internal/peer"
	"github.com/axle/axle/model"
	"github.com/axle/axle/text"
)

var (
	folder    = flag.String("model", "", "the model's `folder`")
	device    = flag.String("device", "cpu", "axle's device; for any GPU the peers use CUDA")
	float16   = flag.Bool("float16", false, "compute in float16")
	sentences = flag.Int("sentences", 10000, "how many to embed")
	words     = flag.String("words", "../docs/architecture.md", "the `file` of whose words they are runs")
	rounds    = flag.Int("rounds", 2, "how often each side embeds them")
	peers     = flag.String("peers", "sentence-transformers,onnxruntime", "the libraries to compare with")
	batches   = flag.String("batches", "32", "the peers' batch `sizes`, of which the fastest counts")
	python    = flag.String("python", "python3", "the interpreter that has the peers")
	pause     = flag.Bool("pause", false, "wait for a line of input between loading and timing")
	profile   = flag.Bool("profile", false, "print axle's dearest kernels")
)

//go:embed peer_embedding.py
var script string

// every is the spacing of the vectors that are compared.
const every = 25

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "embedding:", err)
		os.Exit(1)
	}
}

// round is one pass over the texts.
type round struct {
	Wall, CPU float64
	Vectors   [][]float32
}

// seconds is the CPU time if there is one thread and no GPU, since other work on the machine then matters less.
func (r round) seconds() float64 {
	if runtime.GOMAXPROCS(0) == 1 && *device == "cpu" {
		return r.CPU
	}
	return r.Wall
}

func list(commas string) []string {
	return strings.FieldsFunc(commas, func(c rune) bool { return c == ',' })
}

// makeTexts returns runs of words, whose lengths have an exponential tail.
func makeTexts() ([]string, error) {
	const longest = 200
	source, err := os.ReadFile(*words)
	if err != nil {
		return nil, err
	}
	all, r := strings.Fields(string(source)), rand.New(rand.NewPCG(1, 2))
	if len(all) <= longest || *sentences < 1 || *rounds < 1 {
		return nil, fmt.Errorf("it takes a sentence, a round, and over %d words in %s", longest, *words)
	}
	texts := make([]string, *sentences)
	for i := range texts {
		texts[i] = strings.Join(all[r.IntN(len(all)-longest):][:min(3+int(12*r.ExpFloat64()), longest)], " ")
	}
	return texts, nil
}

func compare(ctx context.Context) (err error) {
	texts, err := makeTexts()
	if err != nil {
		return err
	}
	d, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	where, dtype, options := "cpu", "float32", []text.Option{text.MaxTokens(256), text.Truncate(), text.Normalize()}
	if d.Info().GPU {
		where = "cuda"
	}
	if *float16 {
		dtype, options = "float16", append(options, text.ModelOptions(model.Float16()))
	}
	names, processes := list(*peers), []*peer.Process{}
	for _, name := range names {
		p, err := peer.Start(ctx, name, *python, "-c", script, name, *folder, where, dtype, strconv.Itoa(runtime.GOMAXPROCS(0)))
		if err != nil {
			return err
		}
		defer p.Close()
		processes = append(processes, p)
	}
	e, err := text.LoadEmbedder(ctx, d, *folder, options...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	if _, err := e.Embed(ctx, "One text, so that the library is loaded."); err != nil {
		return err
	}
	for i, p := range processes {
		var version string
		if err := p.Read(&version); err != nil {
			return err
		}
		names[i] += " " + version
	}
	if *pause {
		peer.Pause()
	}

	fmt.Printf("%d sentences in %s on %s, with %d threads\n", len(texts), dtype, d.Info().Name, runtime.GOMAXPROCS(0))
	ours, err := timeAxle(ctx, d, e, texts)
	if err != nil {
		return err
	}
	for i, p := range processes {
		for _, size := range list(*batches) {
			err = errors.Join(err, timePeer(p, names[i], size, texts, ours))
		}
	}
	return err
}

func timeAxle(ctx context.Context, d *axle.Device, e *text.Embedder, texts []string) (all []round, err error) {
	embed := func() error {
		began, cpu := time.Now(), cputime.Seconds()
		vectors, err := e.Embed(ctx, texts...)
		all = append(all, round{time.Since(began).Seconds(), cputime.Seconds() - cpu, vectors})
		return err
	}
	for i := range *rounds {
		d.ResetStats()
		if err := embed(); err != nil {
			return nil, err
		}
		s := d.Stats()
		fmt.Printf("axle, round %d: %.3f s, %.0f a second; %d launches, %d new kernels, %.3f s of planning and compiling on all threads\n",
			i+1, all[i].seconds(), float64(len(texts))/all[i].seconds(), s.Launches, s.Compiles, s.CompileTime.Seconds())
	}
	if !*profile {
		return all, nil
	}
	timed, err := d.Profile(ctx, embed)
	if err != nil {
		return nil, err
	}
	for _, k := range timed.Kernels[:min(len(timed.Kernels), 12)] {
		fmt.Printf("\t%v in %d launches of %s, %.0f GFLOP/s\n", k.Time, k.Launches, k.Name, float64(k.Flops)/float64(k.Time))
	}
	return all[:*rounds], nil
}

// timePeer prints each round beside the same one of axle's.
func timePeer(p *peer.Process, name, size string, texts []string, ours []round) error {
	batch, err := strconv.Atoi(size)
	if err != nil {
		return err
	}
	for i, own := range ours {
		var theirs round
		if err := p.Ask(map[string]any{"texts": texts, "batch": batch, "every": every}, &theirs, 0); err != nil {
			return err
		}
		gap := difference(own.Vectors, theirs.Vectors)
		fmt.Printf("%s, batches of %d, round %d: %.3f s, %.0f a second; ratio %.2f; largest difference %.1e\n",
			name, batch, i+1, theirs.seconds(), float64(len(texts))/theirs.seconds(), theirs.seconds()/own.seconds(), gap)
		if allowed := map[bool]float64{false: 1e-5, true: 5e-3}[*float16]; !(gap <= allowed) {
			return fmt.Errorf("the vectors of %s differ by over %g", name, allowed)
		}
	}
	return nil
}

// difference is the largest between elements, given all of our vectors and some of theirs.
func difference(ours, theirs [][]float32) (largest float64) {
	if len(theirs) != (len(ours)+every-1)/every || slices.ContainsFunc(theirs, func(v []float32) bool { return len(v) != len(ours[0]) }) {
		return math.Inf(1)
	}
	for i, vector := range theirs {
		for j, x := range vector {
			largest = max(largest, math.Abs(float64(x-ours[i*every][j])))
		}
	}
	return largest
}
