package loop_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
)

// balance is a scaled softmax along one axis of a matrix, less its maximum, plus its mean square.
func balance(x []float64, rows, columns, axis int) {
	top, squares := slices.Max(x), 0.0
	sums, line := make([]float64, max(rows, columns)), func(i int) int { return []int{i % columns, i / columns}[axis] }
	for i, v := range x {
		sums[line(i)], squares = sums[line(i)]+math.Exp(v), squares+v*v
	}
	for i, v := range x {
		x[i] = float64([]int{rows, columns}[axis])*math.Exp(v)/sums[line(i)] - top + squares/float64(len(x))
	}
}

// The shapes reach each layout of a reduction, with and without idle lanes. The interpreter reports any race.
func TestReductionsInALoopOnEveryGPU(t *testing.T) {
	const steps = 2
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{20, 100}, {24, 144}, {3, 700}, {2, 1500}, {11, 11}, {64, 16}, {130, 7}, {5, 33}} {
		start := make([]float64, shape[0]*shape[1])
		for i := range start {
			start[i] = r.Float64()
		}
		for axis := range 2 {
			want := slices.Clone(start)
			for range steps {
				balance(want, shape[0], shape[1], axis)
			}
			for _, target := range kerneltest.Targets {
				if !target.GPU {
					continue
				}
				t.Run(fmt.Sprint(shape, axis, target.Name), func(t *testing.T) {
					d := devicetest.Simulate(t, &target.Target)
					final, _ := axle.Scan(steps, func(c []*axle.Tensor) (next, out []*axle.Tensor) {
						x := c[0]
						return []*axle.Tensor{x.Softmax(axis).Mul(shape[axis]).Sub(x.Max()).Add(x.Square().Mean())}, nil
					}, axle.FromSlice(d, start, shape[:]...))
					for i, x := range devicetest.Floats(t, final[0]) {
						if !(math.Abs(x-want[i]) < 1e-12) {
							t.Fatalf("element %d is %v, want %v", i, x, want[i])
						}
					}
				})
			}
		}
	}
}
