package axle_test

import (
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

func TestKeptDerivativesFollowWhatIsCaptured(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	before := devicetest.BuffersLive(t, d)
	for _, c := range []struct{ factor, weight float32 }{{3, 5}, {3, 7}, {4, 7}, {3, 5}} {
		scope := axle.NewScope()
		x, w := scope.Track(axle.FromSlice(d, []float32{1, 2})), scope.Track(axle.FromSlice(d, []float32{c.weight, 1}))
		y, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].Mul(in[1]).Mul(w).Mul(c.factor).Sum() }, x, x)
		expect.Same(t, devicetest.Read[float32](t, y), []float32{c.factor * (c.weight + 4)})
		launches := d.Stats().Launches
		for _, g := range grads {
			expect.Same(t, devicetest.Read[float32](t, g), []float32{c.factor * c.weight, 2 * c.factor})
		}
		expect.Same(t, d.Stats().Launches, launches) // they were computed with the value
		expect.OK(t, scope.Close())
	}
	expect.Same(t, devicetest.BuffersLive(t, d), before)
}

// The sizes are on both sides of those at which the recurrence is transposed.
func TestCumProdHasAGradientAtZeros(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, shape := range [][2]int{{3, 7}, {17, 37}, {130, 515}} {
		rows, n := shape[0], shape[1]
		x, want := make([]float64, rows*n), make([]float64, rows*n)
		for i := range x {
			x[i] = 1 + math.Sin(float64(i))/8
		}
		x[2], x[n+1], x[n+4] = 0, 0, 0
		for i := range x {
			product := 1.0 // of the factors so far, but for the ith
			for j := i - i%n; j < i-i%n+n; j++ {
				if j != i {
					product *= x[j]
				}
				if j >= i {
					want[i] += product
				}
			}
		}
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].CumProd(1).Sum() }, axle.FromSlice(d, x, rows, n))
		for i, got := range devicetest.Floats(t, grads[0]) {
			if !(math.Abs(got-want[i]) <= 1e-12*math.Abs(want[i])) {
				t.Fatalf("%v: element %d is %v, want %v", shape, i, got, want[i])
			}
		}
	}
}

// With so many elements, a CPU adds the windows' overlaps in interleaved runs.
func TestWindowsGradientOfLongRows(t *testing.T) {
	const rows, n = 7, 5004
	d := devicetest.Open(t, "cpu")
	for _, w := range []struct{ size, step int }{{4, 2}, {5, 2}, {3, 1}, {8, 4}, {7, 3}} {
		count := 1 + (n-w.size)/w.step
		weights, want := make([]float32, rows*count*w.size), make([]float32, rows*n)
		for i := range weights {
			weights[i] = float32(i % 101)
			want[i/w.size/count*n+i/w.size%count*w.step+i%w.size] += weights[i]
		}
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
			return in[0].Windows(1, w.size, w.step, 1).Mul(axle.FromSlice(d, weights, rows, count, w.size)).Sum()
		}, axle.Full(d, axle.Float32, 0, rows, n))
		expect.Same(t, devicetest.Read[float32](t, grads[0]), want)
	}
}
