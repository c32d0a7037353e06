package attention_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/plantest"
)

// checkPipelined compares a pipelined kernel with the plain loops, on each of the inputs that inputs gives.
func (p problem) checkPipelined(t *testing.T, target *hardware.Target, run plantest.Runner, inputs func(check func(in [][]float64))) {
	t.Helper()
	made := p.plan(t, devicetest.Open(t, "cpu"), target)
	if plantest.Pipelines(made) != 1 {
		t.Fatalf("%v is not pipelined:\n%v", p, made)
	}
	inputs(func(in [][]float64) { p.compare(t, p.outputs(t, run, made, in)[0], p.plain(in)) })
}

func (p problem) usual(check func(in [][]float64)) { check(p.inputs()) }

func TestPipelinedAttention(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		problems := []problem{
			{library, axle.Float16, 1, 2, 1, 400, 400, 64, 64, false, false, true, 0},
			{library, axle.BFloat16, 1, 2, 2, 300, 130, 128, 128, false, false, true, 0},
			{library, axle.Float16, 2, 6, 2, 5, 300, 256, 256, false, false, true, 0},
			{guarded, axle.Float16, 2, 2, 2, 128, 128, 64, 64, false, true, false, 0},
			{library, axle.Float16, 1, 1, 1, 20, 1100, 32, 7, false, false, true, 0},
		}
		r := rand.New(rand.NewPCG(1, 6))
		for len(problems) < 20 {
			if p := randomProblem(r); dtype.T(p.dtype).IsHalf() && p.queries > 8 && p.keys > 2 && p.values > 1 {
				problems = append(problems, p)
			}
		}
		for _, p := range problems {
			p.checkPipelined(t, &target, run, p.usual)
		}
	})
}

// withEachAttentionTile returns, for each tile, a copy of the target that has no other.
func withEachAttentionTile(target hardware.Target) map[string]*hardware.Target {
	targets := make(map[string]*hardware.Target)
	kind, _ := target.Product(dtype.Float16)
	for _, tile := range target.Pipelines.AttentionTiles {
		if own, one := target, *target.Pipelines; tile.Team == kind.Team {
			one.AttentionTiles, own.Pipelines = []hardware.PipelineAttentionTile{tile}, &one
			targets[fmt.Sprint(tile.Teams, "x", tile.Met)] = &own
		}
	}
	return targets
}

func TestPipelinedAttentionByEveryTile(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		p := problem{library, axle.Float16, 1, 2, 2, 390, 410, 24, 40, false, false, true, 0}
		for tile, target := range withEachAttentionTile(target) {
			t.Run(tile, func(t *testing.T) { p.checkPipelined(t, target, run, p.usual) })
		}
	})
}

func TestPipelinedAttentionSpreadsNaNsAndInfinities(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for _, p := range []problem{
			{library, axle.Float16, 1, 2, 1, 270, 270, 8, 8, false, false, true, 0},
			{guarded, axle.BFloat16, 1, 1, 1, 40, 150, 8, 8, true, true, false, 0},
		} {
			p.checkPipelined(t, &target, run, p.spoil)
		}
	})
}

// Maxima that keep rising make each tile rescale the sums, and huge ones cannot be folded into a multiply-add.
func TestPipelinedAttentionWithLargeScores(t *testing.T) {
	plantest.EachPipelineTarget(t, func(t *testing.T, target hardware.Target, run plantest.Runner) {
		for _, dt := range []axle.DType{axle.Float16, axle.BFloat16} {
			p := problem{library, dt, 1, 1, 1, 40, 500, 8, 8, false, false, false, 0}
			p.checkPipelined(t, &target, run, func(check func(in [][]float64)) {
				for _, size := range []float64{1, 4, 4096} {
					in := p.inputs()
					for i := range in[0] {
						in[0][i] *= size
					}
					for i := range in[1] {
						in[1][i] *= math.Ldexp(size, i/p.features/128)
					}
					check(in)
				}
			})
		}
	})
}

func TestPipelinedAttentionNeedsEveryWait(t *testing.T) {
	target := *kerneltest.Target("Hopper")
	target.Units = 1
	p, one := problem{library, axle.Float16, 1, 12, 12, 16, 130, 8, 8, false, false, false, 0}, withEachAttentionTile(target)["1x32"]
	plantest.NeedsEveryWait(t, p.plan(t, devicetest.Open(t, "cpu"), one), p.encode(p.inputs()), one)
}

// Consumer GPUs have the least shared memory. Heads that are not whole vectors are packed, and others have slow producers.
func TestEveryHeadHasALayout(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, named := range kerneltest.PipelineTargets {
		for _, bytes := range []int{99 << 10, named.Pipelines.SharedBytes} {
			for _, tiles := range []bool{false, named.Pipelines.CopiesTiles} {
				target, pipelines := named.Target, *named.Pipelines
				pipelines.SetSharedBytes(bytes)
				pipelines.CopiesTiles, target.Pipelines = tiles, &pipelines
				if pipelines.MovesRegisters && bytes < named.Pipelines.SharedBytes {
					continue // there is no such GPU
				}
				for _, head := range [][2]int{{3, 256}, {128, 128}, {250, 6}, {256, 256}} {
					p := problem{library, axle.BFloat16, 1, 2, 1, 70, 70, head[0], head[1], false, true, true, 0}
					for _, s := range build(t, p.lower(t, d, ofOperands(p)), &target).Steps {
						plantest.CheckFits(t, s.Kernel, &target)
					}
				}
			}
		}
	}
}

func TestAFloat32ResultKeepsItsWeights(t *testing.T) {
	d, target := devicetest.Open(t, "cpu"), kerneltest.Target("Hopper")
	for _, head := range []int{16, 160} {
		p := problem{library, axle.BFloat16, 1, 1, 1, 40, 50, head, head, false, false, false, 0}
		wide := p
		wide.dtype = axle.Float32
		made := build(t, p.lower(t, d, wide.apply), target)
		data := plantest.Interpreter(target)(t, made, p.encode(p.inputs()))[0]
		for i, want := range p.plain(p.inputs()) {
			if got := math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])); !(math.Abs(float64(got)-want) <= 0x1p-15) {
				t.Fatalf("%v: element %d is %v, want %v", p, i, got, want)
			}
		}

		p.queries, p.keys, wide.queries, wide.keys = 4096, 4096, 4096, 4096
		if g := rewrite.DecomposeWideAttention(p.lower(t, d, wide.apply), target); g.HasControl() != (head > 128) {
			t.Errorf("%v: in blocks is %v", p, g.HasControl())
		}
	}
}
