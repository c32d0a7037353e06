package suites

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/results"
)

// Latencies returns the workloads that time axle's fixed costs on a CPU. They have no peers.
func Latencies() []*harness.Workload {
	return section("Latency",
		axleAlone("a Jit call on 16 elements, with its read", smallCall),
		axleAlone("planning and compiling the chain of 8", compileChain))
}

func axleAlone(name string, measure func(context.Context, *axle.Device, harness.Method) (harness.Result, error)) *harness.Workload {
	return &harness.Workload{Name: name, Rows: func(ctx context.Context, c *harness.Comparison) ([]results.Row, error) {
		r, err := measure(ctx, c.Device, c.Method)
		return []results.Row{{Name: name, Unit: "s", Axle: results.Figure{Rounds: r.Seconds}}}, err
	}}
}

func smallCall(_ context.Context, dev *axle.Device, m harness.Method) (r harness.Result, err error) {
	data, got, want := make([]float32, 16), make([]float32, 16), make([]float32, 16)
	for i := range data {
		data[i], want[i] = float32(i), float32(3*i+1)
	}
	x := axle.FromSlice(dev, data)
	f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0].Mul(3).Add(1)} })
	const calls = 1000
	r.Seconds, err = m.Time(calls, func() error {
		for range calls {
			y := f(x)[0]
			if err := errors.Join(axle.ReadInto(got, y), y.Close()); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("the small call gives %v, not %v", got, want)
	}
	return r, errors.Join(err, x.Close())
}

// compileChain times the compiler alone, on new devices so that no cache can answer.
func compileChain(ctx context.Context, like *axle.Device, m harness.Method) (r harness.Result, err error) {
	const devices = 20
	for range m.Rounds {
		var total float64
		for range devices {
			dev, err := axle.Open(like.Info().Spec, axle.WithCacheDir(""))
			if err != nil {
				return r, err
			}
			data := make([]float32, 1<<12)
			err = axle.Eval(ctx, harness.Kinds["chain"](axle.FromSlice(dev, data), axle.FromSlice(dev, data))...)
			total += dev.Stats().CompileTime.Seconds()
			if err := errors.Join(err, dev.Close()); err != nil {
				return r, err
			}
		}
		r.Seconds = append(r.Seconds, total/devices)
	}
	return r, nil
}
