package compile

import (
	"context"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/pass"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/compile/schedule"
)

// passes takes a lowered graph to a plan. Before it come those of graph.Lower, and after it a device optimises each kernel.
var passes = pass.NewTable([]pass.Pass[*unit]{
	{Name: "decompose-fourier", Run: forTarget(decomposeFourier)},
	{Name: "narrow-slices", Run: onGraph(rewrite.NarrowSlices)},
	{Name: "plan-quantised", Run: forTarget(rewrite.PlanQuantised), After: []string{"narrow-slices"}},
	{Name: "cancel-casts", Run: onGraph(rewrite.CancelCasts)},
	{Name: "sink-transposes", Run: onGraph(rewrite.SinkTransposes), After: []string{"cancel-casts"}},
	{Name: "vectorise-pools", Run: forTarget(rewrite.VectorisePools), After: []string{"sink-transposes"}},
	{Name: "multiply-bytes", Run: forTarget(rewrite.MultiplyBytes), After: []string{"narrow-slices", "sink-transposes"}},
	{Name: "shuffle-quantised", Run: onGraph(rewrite.ShuffleQuantised), After: []string{"multiply-bytes"}},
	{Name: "normal-forms", Run: onGraph(rewrite.NormalForms), After: []string{"sink-transposes"}},
	{Name: "sort-scatters", Run: forTarget(rewrite.SortScatters), After: []string{"normal-forms"}},
	{Name: "transpose-scatters", Run: forTarget(rewrite.TransposeScatters), After: []string{"normal-forms"}},
	{Name: "fuse-attention", Run: forTarget(rewrite.FuseAttention), After: []string{"narrow-slices", "normal-forms"}},
	{Name: "merge-projections", Run: onGPUGraph(rewrite.MergeProjections), After: []string{"fuse-attention"}},
	{Name: "split-matmuls", Run: forTarget(rewrite.SplitMatMulsBeforeNorms), After: []string{"merge-projections"}},
	{Name: "find-stages", Run: (*unit).findStages, After: []string{"shuffle-quantised", "fuse-attention"}},
	{Name: "fuse", Run: (*unit).fuse, After: []string{"find-stages"}},
	{Name: "schedule", Run: (*unit).schedule, After: []string{"fuse"}},
	{Name: "assign-buffers", Run: (*unit).assignBuffers, After: []string{"schedule"}},
}...)

// unit is a graph being compiled. The passes fill in its last three fields in turn.
type unit struct {
	ctx       context.Context
	hw        *hardware.Target
	prepack   bool
	scheduler *schedule.Scheduler

	graph    *graph.Graph
	fused    *fuse.Program
	launches *memory.Program
	plan     *plan.Plan
}

// String lists the latest form.
func (u *unit) String() string {
	switch {
	case u.plan != nil:
		return u.plan.String()
	case u.launches != nil:
		return u.launches.String()
	case u.fused != nil:
		return u.fused.String()
	}
	return u.graph.String()
}

// Verify checks the latest form. Stages and groups are checked by what is made of them.
func (u *unit) Verify() error {
	switch {
	case u.plan != nil:
		return memory.Verify(u.launches, u.plan)
	case u.launches != nil:
		return u.launches.VerifyKernels()
	case u.fused != nil:
		return nil
	}
	return u.graph.Verify()
}

func onGraph(rewrite func(*graph.Graph) *graph.Graph) func(*unit) *unit {
	return func(u *unit) *unit {
		u.graph = rewrite(u.graph)
		return u
	}
}

// onGPUGraph is onGraph for a rewrite that would not help a CPU.
func onGPUGraph(rewrite func(*graph.Graph) *graph.Graph) func(*unit) *unit {
	return func(u *unit) *unit {
		if u.hw.GPU {
			u.graph = rewrite(u.graph)
		}
		return u
	}
}

// forTarget is onGraph for a rewrite that depends on the target.
func forTarget(rewrite func(*graph.Graph, *hardware.Target) *graph.Graph) func(*unit) *unit {
	return func(u *unit) *unit {
		u.graph = rewrite(u.graph, u.hw)
		return u
	}
}

// decomposeFourier leaves only the transforms for which the target has a kernel.
func decomposeFourier(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	return g.DecomposeFourier(func(n *graph.Node) bool { return schedule.FourierLanes(n, hw) > 0 })
}

func (u *unit) findStages() *unit {
	outputs := graph.Unshaped(u.graph.Outputs)
	g := graph.New(u.graph.Params, outputs)
	g.ConstParams = u.graph.ConstParams
	u.graph, u.fused = g, fuse.FindStages(u.ctx, g, outputs, u.scheduler.Target, u.prepack)
	u.fused.BitExact = fuse.BitExactNodes(g)
	return u
}

func (u *unit) fuse() *unit {
	u.fused.Fuse()
	return u
}

func (u *unit) schedule() *unit {
	u.launches = u.scheduler.Run(u.fused, u.graph)
	return u
}

func (u *unit) assignBuffers() *unit {
	u.plan = memory.Assign(u.launches, u.hw.Costs.OverlapBytes)
	return u
}
