package axle_test

import (
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestGradAuxDifferentiatesOnlyTheFirstResult(t *testing.T) {
	// The loop gives x³ and stacks x and x²; it also keeps carries for the gradient, which must not show.
	f := func(in ...*axle.Tensor) []*axle.Tensor {
		last, powers := axle.Scan(2, func(carry []*axle.Tensor) (next, out []*axle.Tensor) {
			return []*axle.Tensor{carry[0].Mul(in[0])}, []*axle.Tensor{carry[0].Neg()}
		}, in[0])
		return []*axle.Tensor{last[0].Sum(), powers[0], in[0].ArgMax(0), in[0]}
	}
	both := func(in ...*axle.Tensor) []*axle.Tensor {
		results, grads := axle.GradAux(f, in...)
		return append(results, grads...)
	}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		x := axle.FromSlice(d, []float32{2, 3})
		// The other results stay differentiable from outside: the sum of -x and -x² has the slope -1 - 2x.
		_, outer := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return both(in...)[1].Sum() }, x)
		for _, g := range []axle.Func{both, axle.Jit(both)} {
			got, want := append(g(x), outer...), [][]float64{{35}, {-2, -3, -4, -9}, {1}, {2, 3}, {12, 27}, {-5, -7}}
			if len(got) != len(want) {
				t.Fatalf("got %v", got)
			}
			for i := range want {
				if values := devicetest.Floats(t, got[i]); !slices.Equal(values, want[i]) {
					t.Errorf("result %d is %v, want %v", i, values, want[i])
				}
			}
		}
	})
}

func TestGradAuxFailsWithAllItsResults(t *testing.T) {
	x := axle.FromSlice(devicetest.Open(t, "cpu"), []float32{2, 3})
	twice := func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0], in[0]} }
	for _, c := range []struct {
		f       axle.Func
		at      *axle.Tensor
		results int
		words   string
	}{
		{twice, x, 2, "not a scalar"},
		{twice, x.Reshape(5), 2, "Reshape"},
		{func(...*axle.Tensor) []*axle.Tensor { return nil }, x, 1, "returns nothing"},
		{nil, x, 1, "nil"},
	} {
		results, grads := axle.GradAux(c.f, c.at)
		if len(results) != c.results || len(grads) != 1 {
			t.Errorf("%s: got %d results and %d gradients", c.words, len(results), len(grads))
		}
		for _, y := range append(results, grads...) {
			devicetest.Refused(t, y, nil, c.words)
		}
	}
}
