package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/axle/axle"
)

// Latencies writes a Markdown table of a CPU's fixed costs.
func Latencies(ctx context.Context, out io.Writer, dev *axle.Device, m Method) error {
	call, err := smallCall(dev, m)
	if err != nil {
		return err
	}
	compile, err := compileChain(ctx, dev.Info().Spec, m)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "| work | axle | goal |\n|---|--:|--:|\n"+
		"| a Jit call on 16 elements, with its read | %v | 3 µs |\n| planning and compiling the chain of 8 | %v | 1 ms |\n",
		Figure{Costs: call.Seconds}.text("s"), Figure{Costs: compile.Seconds}.text("s"))
	return err
}

func smallCall(dev *axle.Device, m Method) (r Result, err error) {
	data, got, want := make([]float32, 16), make([]float32, 16), make([]float32, 16)
	for i := range data {
		data[i], want[i] = float32(i), float32(3*i+1)
	}
	x := axle.FromSlice(dev, data)
	f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Mul(3).Add(1)) })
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
func compileChain(ctx context.Context, spec string, m Method) (r Result, err error) {
	const devices = 20
	for range m.Rounds {
		var total float64
		for range devices {
			dev, err := axle.Open(spec, axle.WithCacheDir(""))
			if err != nil {
				return r, err
			}
			data := make([]float32, 1<<12)
			err = axle.Eval(ctx, kinds["chain"](axle.FromSlice(dev, data), axle.FromSlice(dev, data))...)
			total += dev.Stats().CompileTime.Seconds()
			if err := errors.Join(err, dev.Close()); err != nil {
				return r, err
			}
		}
		r.Seconds = append(r.Seconds, total/devices)
	}
	return r, nil
}
