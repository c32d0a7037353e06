package loop_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/schedule/loop"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/devicetest"
)

// Gradient descent on grouped data, for each of two rows. Its gradient is a scatter by the groups.
func TestGroupedGradientsInALoop(t *testing.T) {
	const rows, steps, rate = 2, 3, 1e-3
	r := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		count, groups, columns int
		group                  func(i int) int
	}{
		"sorted":      {700, 20, 1, func(i int) int { return i * i / 24500 }},
		"random":      {301, 150, 1, func(int) int { return r.IntN(150) }},
		"all in one":  {1500, 3, 1, func(int) int { return 1 }},
		"one of each": {130, 130, 1, func(i int) int { return 129 - i }},
		"columns":     {257, 9, 3, func(int) int { return r.IntN(8) }},
	} {
		ids, y, start := make([]int32, c.count), make([]float64, c.count*c.columns), make([]float64, rows*c.groups*c.columns)
		for i := range ids {
			ids[i] = int32(c.group(i))
		}
		for _, values := range [][]float64{y, start} {
			for i := range values {
				values[i] = r.NormFloat64()
			}
		}
		want := slices.Clone(start)
		for effects := range slices.Chunk(want, c.groups*c.columns) {
			for range steps {
				old := slices.Clone(effects)
				for i, seen := range y {
					at := int(ids[i/c.columns])*c.columns + i%c.columns
					effects[at] -= rate * (math.Exp(old[at]) - seen)
				}
			}
		}
		for _, target := range []string{"a large GPU", "the least GPU"} {
			t.Run(name+" on "+target, func(t *testing.T) {
				d := devicetest.Simulate(t, kerneltest.Target(target))
				group, seen := axle.FromSlice(d, ids), axle.FromSlice(d, y, c.count, c.columns)
				loss := func(in ...*axle.Tensor) *axle.Tensor {
					x := in[0].Take(group, 0)
					return x.Exp().Sub(x.Mul(seen)).Sum()
				}
				got := axle.Map(func(row ...*axle.Tensor) []*axle.Tensor {
					final, _ := axle.Scan(steps, func(x []*axle.Tensor) (next, out []*axle.Tensor) {
						_, slope := axle.Grad(loss, x[0])
						return []*axle.Tensor{x[0].Sub(slope[0].Mul(rate))}, nil
					}, row[0])
					return final
				})(axle.FromSlice(d, start, rows, c.groups, c.columns))[0]
				for i, x := range devicetest.Floats(t, got) {
					if !(math.Abs(x-want[i]) < 1e-12) {
						t.Fatalf("element %d is %v, want %v", i, x, want[i])
					}
				}
			})
		}
	}
}

// An index out of range selects nothing, and a NaN reaches only its own destination.
func TestInvertedScattersKeepDestinationsApart(t *testing.T) {
	d := devicetest.Simulate(t, kerneltest.Target("a large GPU"))
	ids, updates := make([]int64, 200), slices.Repeat([]float32{1}, 200)
	for i := range ids {
		ids[i] = int64(i % 4)
	}
	ids[1], ids[5], updates[0], updates[1] = 1<<32+1, -6, float32(math.NaN()), float32(math.Inf(1))
	at, added := axle.FromSlice(d, ids), axle.FromSlice(d, updates)
	final, _ := axle.Scan(2, func(x []*axle.Tensor) (next, out []*axle.Tensor) {
		return []*axle.Tensor{x[0].ScatterAdd(at, added.Mul(x[1]), 0), x[1].Add(1)}, nil
	}, axle.FromSlice(d, []float32{0, 0, 0, 0, float32(math.Copysign(0, -1))}), axle.Full(d, axle.Float32, 1))
	got := devicetest.Floats(t, final[0].Salvage())
	if !math.IsNaN(got[0]) || !slices.Equal(got[1:], []float64{144, 150, 150, 0}) || !math.Signbit(got[4]) {
		t.Errorf("the sums are %v", got)
	}
}

func TestOnlyInvariantIndicesAreInverted(t *testing.T) {
	like := []*graph.Node{
		graph.Splat(dtype.Bool, 1, nil), graph.Splat(dtype.Float32, 0, []int{1, 8, 1}),
		graph.Splat(dtype.Int32, 0, []int{1, 500, 1}), graph.Splat(dtype.Int32, 0, []int{1, 500, 1}),
	}
	for indices, stays := range map[int]bool{2: true, 3: false} {
		body := graph.Function(like, func(p []*graph.Node) []*graph.Node {
			return []*graph.Node{p[0].Apply(graph.Not), p[1].ScatterAdd(p[indices], p[1].Gather(p[3])), p[2].Add(p[3])}
		})
		g := graph.Function(like, func(p []*graph.Node) []*graph.Node { return graph.NewWhile(body, p[:3], p[3:]) })
		if loop.InvertScatters(g, kerneltest.Target("a large GPU")).Outputs[1].In[0].Bodies[0].Has(graph.ScatterAdd) != stays {
			t.Errorf("with input %d as the indices, whether the scatter stays is not %v", indices, stays)
		}
	}
}
