package nested

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/axle/axle"
)

// integerInputs is the number of the first inputs, which have no gradient.
const integerInputs = 2

// Func returns the program in axle's ops. If it is differentiable, its results are followed by the gradient
// for each float input of the sum of the means of its float results.
func (p *Program) Func() axle.Func {
	if !p.Differentiable {
		return func(in ...tensor) []tensor { return p.top.run(nil, in) }
	}
	return func(in ...tensor) []tensor {
		results, grads := axle.GradAux(func(floats ...tensor) []tensor {
			out := p.top.run(nil, slices.Concat(in[:integerInputs], floats))
			total := axle.Full(in[0].Device(), axle.Float64, 0)
			for i, y := range out {
				if p.results[i].isFloat() {
					total = total.Add(y.Mean())
				}
			}
			return append([]tensor{total}, out...)
		}, in[integerInputs:]...)
		return append(results[1:], grads...)
	}
}

// Inputs are random arguments for a program, with a random direction for its derivative.
type Inputs struct {
	sizes  Sizes
	arrays []array
}

// NewInputs makes those for a seed.
func NewInputs(seed uint64, s Sizes) Inputs {
	r, in := rand.New(rand.NewPCG(seed, 8)), Inputs{sizes: s}
	for _, k := range inputKinds {
		x := make(array, s.count(k))
		for i := range x {
			if x[i].value = float64(r.IntN(101)); k.isFloat() {
				x[i] = dual{2*r.Float64() - 1, 2*r.Float64() - 1}
			}
		}
		in.arrays = append(in.arrays, x)
	}
	return in
}

// On uploads the inputs.
func (in Inputs) On(d *axle.Device) []*axle.Tensor {
	var out []tensor
	for i, k := range inputKinds {
		floats, ints := make([]float64, len(in.arrays[i])), make([]int32, len(in.arrays[i]))
		for j, x := range in.arrays[i] {
			floats[j], ints[j] = x.value, int32(x.value)
		}
		flat := axle.FromSlice(d, ints)
		if k.isFloat() {
			_ = flat.Close()
			flat = axle.FromSlice(d, floats)
		}
		out = append(out, flat.Reshape(in.sizes.shape(k)...))
		_ = flat.Close()
	}
	return out
}

// Check evaluates what Func gave for the inputs, and compares that with the reference.
func (p *Program) Check(ctx context.Context, in Inputs, results []*axle.Tensor) error {
	got, err := readAll(ctx, results)
	if err != nil {
		return err
	}
	arrays := slices.Clone(in.arrays)
	for i := 0; i < len(arrays) && !p.Differentiable; i++ {
		arrays[i] = constant(arrays[i])
	}
	var wantSlope, gotSlope float64
	for i, want := range p.top.reference(in.sizes, nil, arrays) {
		if shape := in.sizes.shape(p.results[i]); !slices.Equal(results[i].Shape(), shape) {
			return fmt.Errorf("result %d has shape %v, want %v", i, results[i].Shape(), shape)
		}
		for j, x := range want {
			if !near(got[i][j], x.value) {
				return fmt.Errorf("element %d of result %d is %v, want %v", j, i, got[i][j], x.value)
			}
			wantSlope += x.slope / float64(len(want))
		}
	}
	for i, grad := range got[len(p.results):] {
		for j, x := range in.arrays[integerInputs+i] {
			gotSlope += grad[j] * x.slope
		}
	}
	if !near(gotSlope, wantSlope) {
		return fmt.Errorf("along a random direction the gradient is %v, want %v", gotSlope, wantSlope)
	}
	return nil
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-10*max(1, math.Abs(want)) }

func readAll(ctx context.Context, results []tensor) (all [][]float64, err error) {
	if err := axle.Eval(ctx, results...); err != nil {
		return nil, err
	}
	all = make([][]float64, len(results))
	for i, y := range results {
		if y.DType() == axle.Float64 {
			all[i], err = axle.Read[float64](y)
		} else {
			var ints []int32
			ints, err = axle.Read[int32](y)
			for _, v := range ints {
				all[i] = append(all[i], float64(v))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
