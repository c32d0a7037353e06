package compile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

const side = 512

var (
	cpuTarget = hardware.New(hardware.Target{MaxLanes: 8, Subgroup: 8, VectorBytes: 32, Registers: 16, SharedBytes: 256 << 10, FusedFMA: true})
	gpuTarget = hardware.New(hardware.Target{GPU: true, MaxLanes: 1024, Subgroup: 32, SharedBytes: 48 << 10, Units: 8, FusedFMA: true})
)

// onTargets plans a function of two square matrices, of which the last fixed never change, for a CPU and a GPU.
func onTargets(t *testing.T, fixed int, f func(x, y *graph.Node) []*graph.Node, check func(*testing.T, *plan.Plan)) {
	t.Helper()
	like := graph.NewParam(0, dtype.Float32, []int{side, side})
	g := graph.Function([]*graph.Node{like, like}, func(p []*graph.Node) []*graph.Node { return f(p[0], p[1]) })
	g.ConstParams = fixed
	lowered, _ := g.Lower()
	for name, target := range map[string]*hardware.Target{"cpu": cpuTarget, "gpu": gpuTarget} {
		t.Run(name, func(t *testing.T) {
			p := onePlan(t, lowered, target)
			if check(t, p); t.Failed() {
				t.Log(p)
			}
		})
	}
}

// onePlan plans g, whose control flow must all fit in a loop kernel.
func onePlan(t *testing.T, g *graph.Graph, target *hardware.Target) *plan.Plan {
	t.Helper()
	p, host, err := compile.Compile(t.Context(), g, target, compile.Options{})
	expect.OK(t, err)
	if host == nil {
		return p
	}
	if len(host.Steps) != 1 || host.Steps[0].Plan == nil {
		t.Fatalf("want one plan, not\n%v", host)
	}
	return host.Steps[0].Plan
}

func nodes(ns ...*graph.Node) []*graph.Node { return ns }

func lessRowSums(x *graph.Node) *graph.Node {
	return x.Sub(x.Reduce(graph.Sum, 1).BroadcastTo(x.Shape...))
}

func TestFusionCounts(t *testing.T) {
	for name, c := range map[string]struct {
		steps int
		f     func(x, y *graph.Node) []*graph.Node
	}{
		"a shared value and its users": {1, func(x, y *graph.Node) []*graph.Node {
			e := x.Apply(graph.Exp)
			return nodes(e.Add(y), e.Mul(y))
		}},
		"views":                {1, func(x, y *graph.Node) []*graph.Node { return nodes(x.SwapLast().Add(y).Slice(0, 3, 9)) }},
		"two passes over rows": {1, func(x, y *graph.Node) []*graph.Node { return nodes(lessRowSums(lessRowSums(x).Mul(y))) }},
		"a shared value read across": {2, func(x, _ *graph.Node) []*graph.Node {
			e := x.Apply(graph.Exp)
			return nodes(e.Add(e.SwapLast()))
		}},
		"row sums read across": {2, func(x, y *graph.Node) []*graph.Node {
			return nodes(y.Mul(x.Reduce(graph.Sum, 1).SwapLast().BroadcastTo(side, side)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onTargets(t, 0, c.f, func(t *testing.T, p *plan.Plan) {
				if len(p.Steps) != c.steps {
					t.Errorf("%d steps, want %d", len(p.Steps), c.steps)
				}
			})
		})
	}
}

func TestAChainOfKernelsSharesTwoSlots(t *testing.T) {
	onTargets(t, 0, func(x, _ *graph.Node) []*graph.Node {
		for range 10 {
			x = x.Apply(graph.Exp)
			x = x.Add(x.SwapLast())
		}
		return nodes(x)
	}, func(t *testing.T, p *plan.Plan) {
		if temporaries := len(p.Slots) - p.Inputs - p.Outputs; len(p.Steps) < 10 || temporaries > 2 {
			t.Errorf("%d steps and %d temporaries", len(p.Steps), temporaries)
		}
	})
}

func TestIndependentLaunchesOnAGPUShareNoSlot(t *testing.T) {
	onTargets(t, 0, func(x, y *graph.Node) (out []*graph.Node) {
		for _, e := range nodes(x.Apply(graph.Exp), y.Slice(0, 0, 500).Slice(1, 0, 500).Apply(graph.Exp)) {
			out = append(out, e.Add(e.SwapLast()))
		}
		return out
	}, func(t *testing.T, p *plan.Plan) {
		want := map[bool]int{false: 1, true: 2}[strings.HasSuffix(t.Name(), "gpu")]
		if temporaries := len(p.Slots) - p.Inputs - p.Outputs; temporaries != want {
			t.Errorf("%d temporaries, want %d", temporaries, want)
		}
	})
}

func TestOnlyAnInputReadInPlaceIsADonor(t *testing.T) {
	onTargets(t, 0, func(x, y *graph.Node) []*graph.Node { return nodes(x.SwapLast().Add(y), x.SwapLast().Mul(y)) }, func(t *testing.T, p *plan.Plan) {
		donors := []int{p.Slots[2].Donor, p.Slots[3].Donor}
		if slices.Sort(donors); !slices.Equal(donors, []int{-1, 1}) {
			t.Errorf("the donors are %v; want y for one output, and none for the other", donors)
		}
	})
}

func TestWorkOnConstParamsIsDoneOnce(t *testing.T) {
	onTargets(t, 1, func(x, y *graph.Node) []*graph.Node {
		return nodes(x.Mul(y.Reduce(graph.Sum, 1).BroadcastTo(side, side)))
	}, func(t *testing.T, p *plan.Plan) {
		if len(p.Steps) != 2 || !p.Steps[0].Const || p.Steps[1].Const || !p.Slots[3].Const {
			t.Error("want a step that runs once and whose result is kept, and then one that always runs")
		}
	})
}

func TestASliceNarrowsOnlyWhatNothingElseNeeds(t *testing.T) {
	for _, alsoWhole := range []bool{false, true} {
		onTargets(t, 0, func(x, _ *graph.Node) []*graph.Node {
			e := x.Apply(graph.Exp)
			column := e.Mul(e).Add(e).Slice(1, 2, 3)
			if alsoWhole {
				return nodes(column, e.Mul(e.SwapLast()))
			}
			return nodes(column)
		}, func(t *testing.T, p *plan.Plan) {
			stored := slices.ContainsFunc(p.Slots[p.Inputs+p.Outputs:], func(s plan.Slot) bool { return s.Bytes >= 4*side*side })
			if stored != alsoWhole {
				t.Errorf("stored whole: %v, want %v", stored, alsoWhole)
			}
		})
	}
}

func TestACPUsMatMulLooksForHiddenRows(t *testing.T) {
	x, w := graph.NewParam(0, dtype.Float32, []int{32, 64}), graph.NewParam(1, dtype.Float32, []int{64, 64})
	rows := graph.NewParam(2, dtype.Bool, []int{32, 1})
	y := x.MatMul(w)
	g, _ := graph.New(nodes(x, w, rows), nodes(rows.BroadcastTo(32, 64).Select(y, y.Number(0)))).Lower()
	steps := onePlan(t, g, cpuTarget).Steps
	if !slices.ContainsFunc(steps[len(steps)-1].Kernel.Body, func(in kernel.Instr) bool { return in.Op == kernel.Break }) {
		t.Error("no loop ends where the mask changes")
	}
}
