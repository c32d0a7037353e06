package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

// Method is how every library is timed. After Warmup seconds, each of Rounds rounds repeats
// a workload's calls and the wait for them, for Round seconds of wall time.
type Method struct {
	Warmup float64 `json:"warmup"`
	Round  float64 `json:"round"`
	Rounds int     `json:"rounds"`
}

// Result is what a library made of a workload.
type Result struct {
	Seconds []float64 `json:"seconds"` // for one call, in each round
	Outputs []Digest  `json:"outputs"` // of the last call before the first wait
}

// Digest stands for an output, which may be too large to send.
type Digest struct {
	Samples []float64 `json:"samples"` // the elements at scrambled positions
	Norm    float64   `json:"norm"`    // the sum of all magnitudes
}

const samples = 4096

// Peer is a library that runs workloads.
type Peer interface {
	Name() string // with its version

	// Measure returns errors.ErrUnsupported if the library does not have the workload's kind.
	Measure(ctx context.Context, w *Workload, m Method) (Result, error)
	Close() error
}

// Time applies the method to batch, which makes the given number of calls and waits for them.
func (m Method) Time(calls int, batch func() error) ([]float64, error) {
	seconds := make([]float64, 1+m.Rounds)
	length := m.Warmup
	for round := range seconds {
		start := time.Now()
		for n := 1; n == 1 || time.Since(start).Seconds() < length; n++ {
			if err := batch(); err != nil {
				return nil, err
			}
			seconds[round] = time.Since(start).Seconds() / float64(n*calls)
		}
		length = m.Round
	}
	return seconds[1:], nil
}

// Best is the time of the fastest round.
func (r Result) Best() float64 { return slices.Min(r.Seconds) }

// Spread is how much slower than the fastest round the median one was, as a fraction.
func (r Result) Spread() float64 {
	return slices.Sorted(slices.Values(r.Seconds))[len(r.Seconds)/2]/r.Best() - 1
}

// Agree fails unless each output of r is within the relative tolerance of want's.
func (r Result) Agree(want Result, tolerance float64) error {
	if len(r.Outputs) != len(want.Outputs) {
		return fmt.Errorf("%d outputs against %d", len(r.Outputs), len(want.Outputs))
	}
	for i, got := range r.Outputs {
		ref := want.Outputs[i]
		if len(got.Samples) != len(ref.Samples) {
			return fmt.Errorf("output %d: %d samples against %d", i, len(got.Samples), len(ref.Samples))
		}
		var distance, length float64
		for j, x := range ref.Samples {
			distance, length = math.Hypot(distance, got.Samples[j]-x), math.Hypot(length, x)
		}
		if !(distance <= tolerance*length && math.Abs(got.Norm-ref.Norm) <= tolerance*ref.Norm) {
			return fmt.Errorf("output %d: samples differ by %.2g and norms are %g and %g, with a tolerance of %g",
				i, distance/length, got.Norm, ref.Norm, tolerance)
		}
	}
	return nil
}

// Measure runs a workload in axle.
func Measure(ctx context.Context, dev *axle.Device, w *Workload, m Method) (r Result, err error) {
	defer dev.Trim()
	run, err := start(ctx, dev, w)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, run.close()) }()
	if err := run.batch(ctx); err != nil {
		return r, err
	}
	for _, t := range run.last {
		d, err := digest(t)
		if err != nil {
			return r, err
		}
		r.Outputs = append(r.Outputs, d)
	}
	r.Seconds, err = m.Time(w.Calls, func() error { return run.batch(ctx) })
	return r, err
}

// runner calls a workload's function again and again.
type runner struct {
	w      *Workload
	f      axle.Func
	model  *model.Model // behind f, if the workload has one
	inputs []*axle.Tensor
	kept   []*axle.Tensor // the outputs of the last batch that are not carried
	last   []*axle.Tensor // the outputs of the last call
}

func start(ctx context.Context, dev *axle.Device, w *Workload) (*runner, error) {
	inputs, err := w.tensors(dev)
	r := &runner{w: w, f: axle.Jit(kinds[w.Kind]), inputs: inputs}
	if direct := unjitted[w.Kind]; direct != nil {
		r.f = direct()
	}
	if w.Model != "" && err == nil {
		if r.model, err = model.Load(dev, w.Model); err == nil {
			r.f = modelFunc(ctx, r.model)
		}
	}
	if err := errors.Join(err, axle.Eval(ctx, inputs...)); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *runner) batch(ctx context.Context) error {
	err := closeAll(r.kept)
	r.kept = r.kept[:0]
	carried := r.inputs[:r.w.Carry]
	for range r.w.Calls {
		r.last = r.f(r.inputs...)
		err = errors.Join(err, closeAll(carried))
		copy(carried, r.last)
		r.kept = append(r.kept, r.last[len(carried):]...)
	}
	return errors.Join(err, axle.Eval(ctx, append(r.kept, carried...)...))
}

func (r *runner) close() (err error) {
	if r.model != nil {
		err = r.model.Close()
	}
	return errors.Join(err, closeAll(r.inputs), closeAll(r.kept))
}

func digest(t *axle.Tensor) (d Digest, err error) {
	scope := axle.NewScope()
	defer func() { err = errors.Join(err, scope.Close()) }()
	flat := scope.Track(t.Reshape(t.Size())).Cast(axle.Float64)
	positions := scramble(scope.Track(axle.Arange(t.Device(), axle.Int64, samples)), 0).Mod(t.Size())
	if d.Samples, err = axle.Read[float64](flat.Take(positions, 0)); err != nil {
		return d, err
	}
	d.Norm, err = axle.Item[float64](flat.Abs().Sum())
	return d, err
}
