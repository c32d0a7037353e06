package rewrite

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
)

// maxUnrolledWindow is the most elements of a window that are worth a load each in one lane's code.
const maxUnrolledWindow = 9

// VectorisePools has pools read whole vectors of adjacent channels. Like SinkTransposes, it is for graphs with Windows.
func VectorisePools(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	if !hasWindows(g) || !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return vectorised(n, hw) != n }) {
		return g
	}
	return g.Rewrite(func(_, n *graph.Node) *graph.Node { return vectorised(n, hw) }).Simplify()
}

func vectorised(n *graph.Node, hw *hardware.Target) *graph.Node {
	if !n.Op.Reduction() || n.In[0].Op != graph.Transpose {
		return n
	}
	view, s := n.In[0], index.SpaceOf(n)
	switch source := view.In[0]; {
	case s.Rows() != n.Size():
	case s.Inner == 1 && index.IsStrided(view) && source.Op != graph.Param: // a global pool, after the channels were put first
		var axes []int
		for _, a := range n.Axes {
			axes = append(axes, view.Axes[a])
		}
		slices.Sort(axes)
		before := source.Reduce(n.Op, axes...)
		if before.Attrs = n.Attrs; index.SpaceOf(before).Rows() == n.Size() {
			return before.Transpose(view.Axes...)
		}
	case hw.GPU && n.Op == graph.Max && n.DType.IsHalf() && source.Op == graph.Windows && s.Inner > 1 && s.Length <= maxUnrolledWindow:
		windows := view.Reshape(s.Outer, s.Length, s.Inner)
		highest := windows.Slice(1, 0, 1)
		for i := 1; i < s.Length; i++ {
			highest = highest.Apply(graph.Maximum, windows.Slice(1, i, i+1))
		}
		return highest.Reshape(n.Shape...)
	}
	return n
}
