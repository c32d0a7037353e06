package compile_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/plantest"
)

// With an epilogue, a case's left operand is computed, and so is packed. So is one whose lines are not whole vectors.
var pipelinedCases = []gpuCase{
	{dtype.Float16, 1, 256, 192, 256, 1, false, false, 0, 1},
	{dtype.BFloat16, 3, 136, 72, 200, 2, true, true, 0, 1},
	{dtype.BFloat16, 1, 130, 40, 264, 1, false, true, 12, 2},
	{dtype.Float16, 1, 259, 67, 257, 3, false, false, 1, 3},
	{dtype.Float16, 2, 24, 8200, 16, 8, false, true, 0, 2},
	{dtype.Float64, 1, 130, 50, 134, 1, false, false, 0, 1},
	{dtype.Float64, 2, 66, 38, 258, 2, true, true, 1, 2},
	{dtype.Int8, 1, 70, 272, 130, 1, false, true, 0, 1},
	{dtype.Uint8, 1, 260, 130, 257, 2, true, false, 1, 3},
}

func buildFor(t *testing.T, g *graph.Graph, target *hardware.Target) *plan.Plan {
	t.Helper()
	p, err := compile.Build(t.Context(), g, target, compile.Options{})
	expect.OK(t, err)
	return p
}

// pipelinedOnly is run for plans that have a pipelined kernel.
func pipelinedOnly(run plantest.Runner) plantest.Runner {
	return func(t *testing.T, p *plan.Plan, in [][]byte) [][]byte {
		if plantest.Pipelines(p) != 1 {
			t.Fatalf("it is not pipelined:\n%v", p)
		}
		return run(t, p, in)
	}
}

func TestPipelinedMatMul(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for _, c := range pipelinedCases {
			t.Run(c.String(), func(t *testing.T) { c.check(t, target, pipelinedOnly(run)) })
		}
	})
}

// withEachPipelineTile returns, for each tile for 16-bit floats, a copy of the target that has no other.
func withEachPipelineTile(target hardware.Target) map[string]hardware.Target {
	targets, all := make(map[string]hardware.Target), target.Pipelines
	kind, _ := target.Product(dtype.Float16)
	for _, tile := range all.Tiles {
		if one := *all; tile.Team == kind.Team && (tile.Pair == 0 || all.Clusters) {
			one.Tiles, target.Pipelines = []hardware.PipelineTile{tile}, &one
			targets[fmt.Sprint(tile.Sides, tile.Turns, tile.Pair)] = target
		}
	}
	return targets
}

func TestPipelinedMatMulByEveryTile(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for tile, target := range withEachPipelineTile(target) {
			for _, c := range []gpuCase{
				{dtype.Float16, 1, 264, 200, 264, 1, false, true, 0, 1},
				{dtype.BFloat16, 1, 264, 80, 264, 2, true, false, 0, 1},
			} {
				if target.Pipelines.Tiles[0].Pair != 0 {
					c.units *= 2
				}
				t.Run(tile+"/"+c.String(), func(t *testing.T) { c.check(t, target, pipelinedOnly(run)) })
			}
		}
	})
}

// With so small a cache, these are large weights, of whose left operand only the first rows are copied.
func TestPipelinedMatMulOfFewRows(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		target.Pipelines = new(*target.Pipelines)
		target.Pipelines.Costs.CachedBytes = 0
		for _, rows := range []int{2, 8, 17, 33, 64} {
			c := gpuCase{dtype.Float16, 1, rows, 520, 264, 1, false, rows%2 == 0, 0, 1}
			t.Run(c.String(), func(t *testing.T) { c.check(t, target, pipelinedOnly(run)) })
		}
	})
}

func TestPipelinedConvolution(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		target.Units = 1
		for _, c := range []convolution{{dtype.Float16, 8, 1, 1, 1}, {dtype.BFloat16, 24, 2, 6, 4}, {dtype.Int8, 16, 1, 0, 1}, {dtype.Float64, 6, 1, 1, 1}} {
			c.check(t, &target, pipelinedOnly(run))
		}
	})
}

// Tensor cores sum in the wider type anyway, so the casts need not be stored.
func TestPipelinedMatMulTakesWidenedOperandsAsTheyAreStored(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for narrow, wide := range map[dtype.T]dtype.T{dtype.BFloat16: dtype.Float32, dtype.Int8: dtype.Int32, dtype.Uint8: dtype.Int32} {
			c := gpuCase{dtype: narrow, batch: 1, m: 70, k: 400, n: 90, rightTransposed: true}
			x, y := graph.NewParam(0, narrow, []int{1, c.m, c.k}), graph.NewParam(1, narrow, []int{1, c.n, c.k})
			p := buildFor(t, graph.New([]*graph.Node{x, y}, []*graph.Node{x.Cast(wide).MatMul(y.Cast(wide).SwapLast())}), &target)
			values, data := c.inputs(func(r *rand.Rand) float64 { return narrow.Float(narrow.FromInt(int64(r.IntN(256) - 128))) })
			c.dtype = wide
			if len(p.Steps) != 1 || !bytes.Equal(pipelinedOnly(run)(t, p, data[:2])[0], c.expect(values)) {
				t.Errorf("%v is wrong:\n%v", narrow, p)
			}
		}
	})
}

func TestPipelinedMatMulNeedsEveryWait(t *testing.T) {
	for _, named := range kerneltest.PipelineTargets {
		for tile, target := range withEachPipelineTile(named.Target) {
			if sides := target.Pipelines.Tiles[0].Sides; sides != [2]int{128, 64} {
				continue
			}
			t.Run(named.Name+"/"+tile, func(t *testing.T) {
				c := gpuCase{dtype: dtype.Float16, batch: 1, m: 136, k: 640, n: 72}
				target.Units = 1 + min(int(target.Pipelines.Tiles[0].Pair), 1)
				_, data := c.inputs((*rand.Rand).Float64)
				plantest.NeedsEveryWait(t, buildFor(t, c.graph(), &target), data, &target)
			})
		}
	}
}

func TestPipelinedMatMulKernelsServeManySizes(t *testing.T) {
	target, kernels := kerneltest.Target("Hopper"), map[kernel.Key]bool{}
	for m := 5000; m < 5100; m++ {
		p := buildFor(t, gpuCase{dtype: dtype.Float16, batch: 1, m: m, k: 8 * (m - 4900), n: 8 * m}.graph(), target)
		kernels[p.Steps[0].Kernel.Key()] = true
	}
	if len(kernels) > 4 {
		t.Errorf("100 sizes took %d kernels", len(kernels))
	}
}

// A product of zeros leaves the addend, so this shows the kernel's erf on every kind of argument.
func TestPipelinedEpilogueKeepsErfAccurate(t *testing.T) {
	const side = 128
	x, addend := graph.NewParam(0, dtype.Float16, []int{1, side, side}), graph.NewParam(1, dtype.Float32, []int{1, side, side})
	sum := x.MatMul(x).Cast(dtype.Float32).Add(addend)
	xs := []float64{math.Inf(1), math.Inf(-1), math.NaN(), 1e30, -7, 1e-20}
	for len(xs) < side*side {
		xs = append(xs, float64(len(xs)-side*side/2)/1024)
	}
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for _, added := range []float64{0, 1} {
			y := sum.Apply(graph.Erf).Add(sum.Number(added))
			p := buildFor(t, graph.New([]*graph.Node{x, addend}, []*graph.Node{y}), &target)
			out := pipelinedOnly(run)(t, p, [][]byte{make([]byte, x.Bytes()), gpuCase{dtype: dtype.Float32}.encode(xs)})[0]
			for i, x := range xs {
				got, want := dtype.Float32.Float(uint64(binary.LittleEndian.Uint32(out[4*i:]))), math.Erf(x)+added
				if math.IsNaN(got) != math.IsNaN(want) || math.Abs(got-want) > 0x1p-22*max(math.Abs(want), added) {
					t.Fatalf("erf(%v) + %v is %v, want %v", x, added, got, want)
				}
			}
		}
	})
}

// The weights are constant, so the kernel also starts to copy them early.
func TestANormAddsUpThePartsOfAMatMul(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		c := gpuCase{dtype: dtype.Float16, batch: 1, m: 70, k: 1536, n: 128}
		x, w := graph.NewParam(0, c.dtype, []int{c.m, c.k}), graph.NewParam(1, c.dtype, []int{c.k, c.n})
		y := x.MatMul(w)
		g := graph.New([]*graph.Node{x, w}, []*graph.Node{y.Sub(y.Reduce(graph.Max, 1).BroadcastTo(y.Shape...))})
		g.ConstParams = 1
		values, data := c.inputs(func(r *rand.Rand) float64 { return float64(r.IntN(5) - 2) })
		want := c.products(values)
		for row := range slices.Chunk(want, c.n) {
			greatest := slices.Max(row)
			for i := range row {
				row[i] -= greatest
			}
		}
		for units, parts := range map[int]int{1: 1, 7: 3, 16: 4} {
			target.Units = units
			p := buildFor(t, g, &target)
			split := strings.Contains(p.Steps[0].Label, fmt.Sprintf("[%d %d %d]", parts, c.m, c.k/parts))
			if len(p.Steps) != 2 || split != (parts > 1) || !bytes.Equal(pipelinedOnly(run)(t, p, data[:2])[0], c.encode(want)) {
				t.Errorf("%d parts are wrong:\n%v", parts, p)
			}
			if early := p.Steps[0].Kernel.Has(kernel.AwaitLaunch); early != target.Pipelines.CopiesTiles {
				t.Errorf("it copies early: %v", early)
			}
		}
	})
}

// What comes before a split matmul is stored in 16 bits by the kernel that makes it.
func TestAFeedForwardLayerAndItsNormAreThreeLaunches(t *testing.T) {
	param := func(i int, shape ...int) *graph.Node { return graph.NewParam(i, dtype.Float16, shape) }
	x, up, down := param(0, 100, 512), param(1, 512, 2048), param(2, 2048, 512)
	y := x.MatMul(up).Widen().Apply(graph.Erf).Cast(x.DType).MatMul(down)
	p := buildFor(t, graph.New([]*graph.Node{x, up, down}, []*graph.Node{y.Sub(y.Reduce(graph.Max, 1).BroadcastTo(y.Shape...))}), ptx.Target(ptx.HopperAlone, 132))
	if len(p.Steps) != 3 || plantest.Pipelines(p) != 2 {
		t.Error(p)
	}
}

func TestConstantWeightsAndBiasesArePrefetched(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for _, rows := range []int{1, 70} {
			c := gpuCase{dtype: dtype.Float16, batch: 1, m: rows, k: 136, n: 264, epilogue: 1}
			g := c.graph()
			g.ConstParams = 2
			p := buildFor(t, g, &target)
			values, data := c.inputs(func(r *rand.Rand) float64 { return float64(r.IntN(5) - 2) })
			if k := p.Steps[len(p.Steps)-1].Kernel; k.Has(kernel.Prefetch) != target.Costs.StartsEarly || !bytes.Equal(run(t, p, data)[0], c.expect(values)) {
				t.Errorf("%v is wrong:\n%v", c, k)
			}
		}
	})
}

func TestAMeanBeforeAMatMulIsDividedByTheKernelThatSums(t *testing.T) {
	x, w := graph.NewParam(0, dtype.Float32, []int{8, 16, 7}), graph.NewParam(1, dtype.Float32, []int{16, 24})
	sums := x.Reduce(graph.Sum, 2).Reshape(8, 16)
	p := buildFor(t, graph.New([]*graph.Node{x, w}, []*graph.Node{sums.Div(sums.Number(7)).MatMul(w)}), ptx.Target(ptx.HopperAlone, 132))
	divides := func(in kernel.Instr) bool { return in.Op == kernel.Div && in.Type.IsFloat() }
	if len(p.Steps) != 2 || !slices.ContainsFunc(p.Steps[0].Kernel.Body, divides) || slices.ContainsFunc(p.Steps[1].Kernel.Body, divides) {
		t.Error(p)
	}
}

func TestOneHotRowsAreNotPacked(t *testing.T) {
	const rows, classes, columns = 50000, 32768, 256
	labels, table := graph.NewParam(0, dtype.Int32, []int{rows, 1}), graph.NewParam(1, dtype.Float16, []int{classes, columns})
	all := graph.Range(dtype.Int32, classes).Reshape(1, classes).BroadcastTo(rows, classes)
	y := labels.BroadcastTo(rows, classes).Apply(graph.Equal, all).Cast(table.DType).MatMul(table)
	p := buildFor(t, graph.New([]*graph.Node{labels, table}, []*graph.Node{y}), ptx.Target(ptx.HopperAlone, 132))
	for _, s := range p.Slots {
		if s.Bytes > 16*y.Bytes() {
			t.Fatalf("it stores %d bytes:\n%v", s.Bytes, p)
		}
	}
}

// Weights that are copied early are copied in two places, by one tensor map with two axes for their batch.
func TestEarlyWeightsThatAreBroadcastBetweenBatchAxes(t *testing.T) {
	c := gpuCase{dtype: dtype.Float16, batch: 12, m: 40, k: 48, n: 64}
	x, w := graph.NewParam(0, c.dtype, []int{1, 2, 3, c.m, c.k}), graph.NewParam(1, c.dtype, []int{2, 1, 3, c.k, c.n})
	g := graph.New([]*graph.Node{x, w}, []*graph.Node{x.BroadcastTo(2, 2, 3, c.m, c.k).MatMul(w.BroadcastTo(2, 2, 3, c.k, c.n))})
	g.ConstParams = 1
	values, data := c.inputs(func(r *rand.Rand) float64 { return float64(r.IntN(5) - 2) })
	left, right := values[0][:x.Size()], slices.Collect(slices.Chunk(values[1], 3*c.k*c.n))
	values[0], values[1] = slices.Concat(left, left), slices.Concat(right[0], right[0], right[1], right[1])
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		got := pipelinedOnly(run)(t, buildFor(t, g, &target), [][]byte{data[0][:x.Bytes()], data[1][:w.Bytes()]})[0]
		if !bytes.Equal(got, c.encode(c.products(values))) {
			t.Error("the products are wrong")
		}
	})
}

func TestRegisterTilesOfTargetsWithPipelines(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for tile, target := range withEachTile(target) {
			t.Run(tile, func(t *testing.T) { tileCases[0].check(t, target, run) })
		}
	})
}
