package main

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/model"
)

// job is what a new process does with a model that it has just loaded.
type job struct {
	Device  string    `json:"device"`
	Model   string    `json:"model"`
	Prompts [][]int32 `json:"prompts"`
	Tokens  int       `json:"tokens"` // to generate after each prompt; none for an encoder

	Decoder  bool `json:"decoder"`  // axle uses model.Decoder, and not Run
	Together bool `json:"together"` // it is given all the prompts at once
}

// outcome is what one library has measured.
type outcome struct {
	Way      string    `json:"way"`
	Seconds  []float64 `json:"seconds"`  // for each prompt, or for all together
	Resident []int64   `json:"resident"` // the peak in bytes after each prompt, or after the last

	Texts      [][]int32 `json:"texts"`
	Sums       []float64 `json:"sums"`       // of the magnitudes in an encoder's last row
	Shortfalls []float64 `json:"shortfalls"` // a peer's verdict on each of axle's texts
}

// childVariable makes this program do the job in a file, as a harness.Process.
const childVariable = "AXLE_GENERATION_JOB"

func serveIfChild() {
	path := os.Getenv(childVariable)
	if path == "" {
		return
	}
	var j job
	var o outcome
	text, err := os.ReadFile(path)
	if err = errors.Join(err, json.Unmarshal(text, &j)); err == nil {
		o, err = j.do(context.Background())
	}
	if replies := json.NewEncoder(os.Stdout); err == nil {
		err = errors.Join(replies.Encode("axle"), replies.Encode(o))
	}
	exit(err)
}

func (j job) do(ctx context.Context) (o outcome, err error) {
	d, err := axle.Open(j.Device)
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, d.Close()) }() // which saves the kernels
	m, err := model.Load(d, j.Model)
	if err != nil {
		return o, err
	}
	o.Texts = make([][]int32, len(j.Prompts))
	f := feeder{Model: m, device: d, inputs: m.Inputs(), first: m.Outputs()[0].Name}
	one := func(i int) (err error) {
		if j.Tokens > 0 {
			o.Texts[i], err = f.generate(ctx, j.Prompts[i], j.Tokens)
			return err
		}
		sum, err := f.encode(ctx, j.Prompts[i])
		o.Sums = append(o.Sums, sum)
		return err
	}
	if j.Decoder {
		decoder, err := model.NewDecoder(m, model.DecoderOptions{Context: positions})
		if err != nil {
			return o, err
		}
		one = func(i int) error {
			for token, err := range decoder.Generate(ctx, model.Request{Prompt: j.Prompts[i], MaxTokens: j.Tokens}) {
				if err != nil {
					return err
				}
				o.Texts[i] = append(o.Texts[i], token)
			}
			return nil
		}
	}
	var all errgroup.Group
	began := time.Now()
	for i := range j.Prompts {
		if all.Go(func() error { return one(i) }); j.Together && i < len(j.Prompts)-1 {
			continue
		}
		if err := all.Wait(); err != nil {
			return o, err
		}
		o.Seconds, o.Resident = append(o.Seconds, time.Since(began).Seconds()), append(o.Resident, harness.PeakResident())
		began = time.Now()
	}
	return o, nil
}

// feeder calls Run as docs/generation.md shows.
type feeder struct {
	*model.Model
	device *axle.Device
	inputs []model.Spec
	first  string // of the outputs
}

// run reads some tokens after those in the cache, which it closes and replaces. It returns the model's first output.
func (f feeder) run(ctx context.Context, ids []int32, past int, cache map[string]*axle.Tensor) (*axle.Tensor, error) {
	in := make(map[string]*axle.Tensor, len(f.inputs))
	for _, spec := range f.inputs {
		in[spec.Name] = cache[spec.Name]
		if in[spec.Name] == nil {
			in[spec.Name] = f.input(spec, ids, past)
		}
	}
	out, err := f.Run(ctx, in)
	for _, t := range in {
		t.Close()
	}
	for name, t := range out {
		if layer, ok := strings.CutPrefix(name, "present"); ok {
			cache["past_key_values"+layer] = t
		} else if name != f.first {
			t.Close()
		}
	}
	return out[f.first], err
}

func (f feeder) input(spec model.Spec, ids []int32, past int) *axle.Tensor {
	if len(spec.Shape) == 4 {
		return axle.Full(f.device, spec.DType, 0, 1, spec.Shape[1], 0, max(spec.Shape[3], 0))
	}
	row := make([]int64, len(ids))
	switch spec.Name {
	case "attention_mask":
		row = slices.Repeat([]int64{1}, past+len(ids))
	case "position_ids":
		for i := range row {
			row[i] = int64(past + i)
		}
	case "input_ids":
		for i, id := range ids {
			row[i] = int64(id)
		}
	}
	return axle.FromSlice(f.device, row, 1, len(row))
}

func (f feeder) generate(ctx context.Context, ids []int32, count int) (text []int32, err error) {
	cache := make(map[string]*axle.Tensor)
	defer func() {
		for _, t := range cache {
			t.Close()
		}
	}()
	for past := 0; len(text) < count; past, ids = past+len(ids), text[len(text)-1:] {
		logits, err := f.run(ctx, ids, past, cache)
		if err != nil {
			return nil, err
		}
		scope := axle.NewScope()
		token, err := axle.Item[int64](scope.Track(logits).Index(1, -1).ArgMax(-1))
		if err := errors.Join(err, scope.Close()); err != nil {
			return nil, err
		}
		text = append(text, int32(token))
	}
	return text, nil
}

func (f feeder) encode(ctx context.Context, ids []int32) (sum float64, err error) {
	hidden, err := f.run(ctx, ids, 0, nil)
	if err != nil {
		return 0, err
	}
	defer hidden.Close()
	all, err := axle.Read[float32](hidden)
	for _, x := range all[max(len(all)-hidden.Dim(-1), 0):] {
		sum += math.Abs(float64(x))
	}
	return sum, err
}
