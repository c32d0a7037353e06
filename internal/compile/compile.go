// Package compile is axle's fusing compiler. It turns a lowered graph into a plan of kernel launches for one target.
// This package has the table of passes, and the driver for control flow. The passes are in the packages below it:
//
//	graph     the graph IR, derivatives, and lowering, which every device shares
//	rewrite   graph passes that prepare for fusion
//	fuse      which nodes share a kernel
//	schedule  each kernel's loops: cpu, gpu, and loop for whole loops in one kernel
//	emit      the kernel IR for each element, with addresses from package index
//	memory    buffer assignment
//	plan      the result, whose kernels are in the IR of package kernel
//
// Package hardware describes a target, and package pass runs a table.
package compile

import (
	"context"
	"errors"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/pass"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/compile/schedule/cpu"
	"github.com/axle/axle/internal/compile/schedule/gpu"
	"github.com/axle/axle/internal/compile/schedule/loop"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Options adjusts compilation.
type Options struct {
	schedule.Options

	// NoPrepack asks for a plan that keeps nothing between runs, for when memory is short.
	NoPrepack bool
}

// Compile plans a graph that has been through graph.Lower. It returns a plan or, if that cannot do without
// loops or branches, a host program. It gives up once ctx is done.
func Compile(ctx context.Context, g *graph.Graph, hw *hardware.Target, o Options) (_ *plan.Plan, _ *plan.HostProgram, err error) {
	defer pass.Stopped(&err)
	if err := checkSupported(g, hw); err != nil {
		return nil, nil, err
	}
	g = rewrite.DecomposeWideAttention(g, hw)
	if g.HasControl() {
		g = loop.InvertScatters(g, hw).Verified("inverting scatters")
		return nil, buildHostProgram(ctx, g, func(i int) bool { return g.IsConstParam(g.Params[i]) }, hw, o), nil
	}
	return build(ctx, g, hw, o), nil, nil
}

// Build is Compile for a graph that is to be one plan.
func Build(ctx context.Context, g *graph.Graph, hw *hardware.Target, o Options) (*plan.Plan, error) {
	p, host, err := Compile(ctx, g, hw, o)
	if host != nil {
		return nil, errors.New("the graph needs control flow")
	}
	return p, err
}

func build(ctx context.Context, g *graph.Graph, hw *hardware.Target, o Options) *plan.Plan {
	u := &unit{ctx: ctx, hw: hw, prepack: !o.NoPrepack, graph: g, scheduler: schedule.New(ctx, hw, o.Options, schedulesFor(hw))}
	return passes.Run(ctx, u).plan
}

// schedulesFor is the one place that picks a kind of hardware.
func schedulesFor(hw *hardware.Target) func(*schedule.Scheduler) schedule.Target {
	if hw.GPU {
		return gpu.New
	}
	return cpu.New
}

// maxElements keeps a launch's groups below 2^31. Only a broadcast can come near it.
const maxElements = 1 << 38

func checkSupported(g *graph.Graph, hw *hardware.Target) error {
	for _, n := range g.Nodes {
		switch {
		case n.DType == dtype.Float64 && !hw.Float64:
			return fault.New(fault.ErrUnsupported, "the device has no float64")
		case n.Size() > maxElements:
			return fault.New(fault.ErrOutOfMemory, "%s is too large to compute", n.Type())
		}
		for _, body := range n.Bodies {
			if err := checkSupported(body, hw); err != nil {
				return err
			}
		}
	}
	return nil
}
