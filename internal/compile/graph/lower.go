package graph

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/pass"
	"github.com/axle/axle/internal/compile/verify"
)

// lowering is the passes of Lower, in order.
var lowering = pass.NewTable([]pass.Pass[*Graph]{
	{Name: "drop-gradient-marks", Run: (*Graph).dropGradientMarks},
	{Name: "prune", Run: (*Graph).prune, After: []string{"drop-gradient-marks"}},
	{Name: "hoist-invariants", Run: (*Graph).hoistInvariants, After: []string{"prune"}},
	{Name: "expand-linear-algebra", Run: (*Graph).expandLinear, After: []string{"hoist-invariants"}},
	{Name: "lower-scans", Run: (*Graph).lowerScans, After: []string{"expand-linear-algebra"}},
	{Name: "unpack", Run: (*Graph).unpack},
	{Name: "simplify", Run: (*Graph).Simplify, After: []string{"lower-scans", "unpack"}},
}...)

// Lower returns the simplified graph that a device compiles. It has no Scan, StopGrad, check or packed
// dtype: a packed Param or output has become a vector of its bytes.
//
// After g's own outputs come the flags of its index checks.
// flags has one entry for each Checked node of g, in order: its flag's place among those,
// or -1 if it cannot fail.
func (g *Graph) Lower() (lowered *Graph, flags []int) {
	lowered, flags, _ = g.LowerUntil(context.Background())
	return lowered, flags
}

// LowerUntil is Lower, but gives up once ctx is done.
func (g *Graph) LowerUntil(ctx context.Context) (lowered *Graph, flags []int, err error) {
	defer pass.Stopped(&err)
	outputs, failed, _ := g.Verified("tracing").withoutChecks()
	lowered = lowering.Run(ctx, g.withOutputs(append(outputs, failed...)).Verified("removing checks"))
	verify.After("lowering", lowered.verifyLowered)

	own := len(g.Outputs)
	var distinct []*Node
	for _, flag := range lowered.Outputs[own:] {
		at := slices.Index(distinct, flag)
		if at < 0 && !flag.Is(0) {
			at = len(distinct)
			distinct = append(distinct, flag)
		}
		flags = append(flags, at)
	}
	if len(distinct) < len(failed) {
		lowered = lowered.withOutputs(append(lowered.Outputs[:own:own], distinct...))
	}
	return lowered, flags, nil
}

// dropGradientMarks drops every StopGrad, StraightThrough and CustomGrad.
func (g *Graph) dropGradientMarks() *Graph {
	if !g.has(func(n *Node) bool { return n.Op == StopGrad || n.Op == StraightThrough || n.Op == CustomGrad }) {
		return g
	}
	return g.Rewrite(func(_, n *Node) *Node {
		if n.Op == StopGrad || n.Op == StraightThrough {
			return n.In[0]
		}
		if n.Op == Result && n.In[0].Op == CustomGrad {
			return n.In[0].In[n.Position()]
		}
		n.mapBodies((*Graph).dropGradientMarks)
		return n
	})
}

// lowerScans turns every Scan into a While.
func (g *Graph) lowerScans() *Graph {
	return g.RewriteControl(func(n *Node) []*Node {
		if n.mapBodies((*Graph).lowerScans); n.Op == Scan {
			return n.scanAsWhile()
		}
		return nil
	})
}
