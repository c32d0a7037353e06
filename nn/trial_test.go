package nn_test

import (
	"iter"
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

// trial pairs a function with a plain loop.
type trial struct {
	shapes [][]int
	apply  func(in ...*axle.Tensor) *axle.Tensor
	plain  func(in [][]float64) []float64
}

// check compares float32 values, and the slope in a random direction for each input, with the plain loop's.
func (c trial) check(t *testing.T, d *axle.Device, name string) {
	t.Helper()
	values, tensors := inputs(d, axle.Float32, c.shapes)
	want := c.plain(values)
	weights, w := inputs(d, axle.Float32, [][]int{{len(want)}})
	y := c.apply(tensors...)
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return c.apply(in...).Reshape(-1).Mul(w[0]).Sum() }, tensors...)
	if err := axle.Eval(t.Context(), append(grads, y)...); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	near(t, name, y, want, 2e-5)
	for i, input := range values {
		const h = 1e-6
		direction, slope, got, scale := sample(uint64(20+i), len(input)), 0.0, 0.0, 1.0
		for _, step := range []float64{h, -h} {
			moved := slices.Clone(values)
			moved[i] = slices.Clone(input)
			for j := range input {
				moved[i][j] += step * direction[j]
			}
			for k, y := range c.plain(moved) {
				slope += weights[0][k] * y / (2 * step)
			}
		}
		for j, g := range devicetest.Floats(t, grads[i]) {
			got, scale = got+g*direction[j], scale+math.Abs(g*direction[j])
		}
		if !(math.Abs(got-slope) <= 2e-5*scale) {
			t.Errorf("%s: the slope for input %d is %v, want %v", name, i, got, slope)
		}
	}
}

// checkAll runs every trial on the CPU, and those named on each device. It also passes them misshapen and failed arguments.
func checkAll(t *testing.T, trials map[string]trial, everywhere ...string) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for name, c := range trials {
			if d.Info().Spec == "cpu" || slices.Contains(everywhere, name) {
				c.check(t, d, name)
			}
		}
	})
	d := devicetest.Open(t, "cpu")
	for name, c := range trials {
		_, tensors := inputs(d, axle.Float32, c.shapes)
		for i := range tensors {
			scope := axle.NewScope()
			for _, wrong := range []*axle.Tensor{scope.Track(axle.Full(d, axle.Float32, 0)), scope.Track(tensors[i].Reshape(-7))} {
				if c.apply(slices.Replace(slices.Clone(tensors), i, i+1, wrong)...).Err() == nil && i == 0 {
					t.Errorf("%s took %v", name, wrong)
				}
			}
			scope.Close()
		}
	}
}

// places yields every index of a shape, in order.
func places(shape ...int) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		for flat := range count(shape) {
			at, rest := make([]int, len(shape)), flat
			for a, size := range slices.Backward(shape) {
				at[a], rest = rest%size, rest/size
			}
			if !yield(flat, at) {
				return
			}
		}
	}
}

func count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v / float64(len(values))
	}
	return m
}
