package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle"
)

// With this many rows, a kernel is fitted to their length.
func TestManyShortRows(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for i, length := range []int{3, 9, 17, 32, 38, 101} {
			dt := []axle.DType{axle.Float32, axle.Float32, axle.Float64}[i%3]
			verify(t, d, fmt.Sprint(dt, length), func(p *program) {
				p.small(dt, 2051, length).do("Sum", 1).out()
				if length < 38 {
					p.between(dt, -9, 9, 2051, length).do("Softmax", 1).out()
				}
			})
		}
		verify(t, d, "layer norm", func(p *program) {
			layerNorm(p.random(axle.Float32, 259, 19), p.random(axle.Float32, 19), p.random(axle.Float32, 19)).out()
		})
	})
}

// A GPU cannot hold such rows, and sums their exponentials before it knows their maxima.
func TestSoftmaxOfLongRows(t *testing.T) {
	inf := math.Inf(1)
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, n := range []int{8201, 32_771} {
			verify(t, d, fmt.Sprint(n), func(p *program) {
				x := p.input(axle.Float32, []int{9, n}, func(i int) any {
					row, column := i/n, float64(i%n)
					switch {
					case row == 0:
						return column / 1000 // the maximum grows at each step
					case row == 1:
						return -300 - column/1000
					case row == 2, row == 3 && i%n < n-700:
						return -inf
					case row > 3 && row < 8 && i%n == n/2:
						return []float64{inf, math.NaN(), 200, 1e30}[row-4]
					}
					return p.rng.Float64() * 8
				})
				x.do("Softmax", 1).out()
				x.do("Mul", 0.5).do("LogSumExp", 1).out()
			})
		}
	})
}

// A CPU keeps the exponentials of such rows in one of the results, if that has their type, until the last pass.
func TestLongRowsWithSeveralResults(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, dt := range []axle.DType{axle.Float32, axle.Float64, axle.BFloat16} {
			verify(t, d, dt.String(), func(p *program) {
				x := p.between(dt, -4, 4, 3, 4099)
				x.each("Softmax LogSoftmax", 1)
				x.do("Softmax", 1).do("Mul", x).do("Softmax", 1).out()
			})
		}
	})
}

// Their maximum passes over a NaN, so only the sum can spread it.
func TestANaNFillsItsRowOfASoftmax(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, n := range []int{2, 19, 300} {
			verify(t, d, fmt.Sprint(n), func(p *program) {
				x := p.input(axle.Float32, []int{n + 1, n}, func(i int) any {
					if i/n == i%n {
						return math.NaN()
					}
					return float64(i % 5)
				})
				x.each("Softmax LogSoftmax Max Min", 1)
				x.each("Softmax Max", 0)
			})
		}
	})
}

func TestCumSumsAlongRows(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, shape := range [][]int{{3, 16}, {9, 128}, {67, 531}} {
			n := shape[1]
			// The derivative of a running sum is one from the far end.
			x := axle.FromSlice(d, tabulate(product(shape), func(i int) float32 { return float32(i%7 - 2) }), shape...)
			_, backward := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].CumSum(1).Mul(x).Sum() }, x.Add(1))
			within := func(i, from, to int) (sum float32) {
				for j := i/n*n + from; j < i/n*n+to; j++ {
					sum += float32(j%7 - 2)
				}
				return sum
			}
			expect(t, x.CumSum(1), tabulate(x.Size(), func(i int) float32 { return within(i, 0, i%n+1) })...)
			expect(t, backward[0], tabulate(x.Size(), func(i int) float32 { return within(i, i%n, n) })...)
		}
	})
}

// A GPU with many units cuts these into hundreds of pieces, and moves all but the last few elements by vectors.
func TestMillionsOfElements(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, n := range []int{3001 * 1009, 1<<21 + 4, 1<<21 + 3} {
			x := axle.FromSlice(d, tabulate(n, func(i int) int32 { return int32(i % 7) })).Add(1)
			must(t, axle.Eval(t.Context(), x))
			expect(t, x.Slice(0, n-2, n), int32((n-2)%7+1), int32((n-1)%7+1))
			expect(t, x.Sum(), int32(n/7*28+n%7*(n%7+1)/2))
		}
	})
}
