// Package rewrite has the graph passes that prepare for fusion. Each gives an equal graph that makes better kernels.
package rewrite

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// window is count places from start on, along the middle of a tensor seen as [outer along inner].
// It means the same elements under any shape. The zero window is all of them.
type window struct{ outer, along, inner, start, count int }

const (
	narrowShare = 4       // a Slice is narrow if it keeps at most one part in so many
	minNarrowed = 1 << 16 // elements; computing all of a smaller tensor costs little
)

// NarrowSlices moves each narrow Slice of a large tensor before the elementwise nodes that nothing else needs.
// One of those that has two uses would otherwise become a stage, and be computed and stored whole.
func NarrowSlices(g *graph.Graph) *graph.Graph {
	windows := make(map[*graph.Node]window, len(g.Nodes))
	for _, n := range g.Outputs {
		windows[n] = window{}
	}
	narrowed := func(n *graph.Node) bool {
		return (n.Op.Elementwise() || n.Op == graph.Reshape) && windows[n] != window{}
	}
	worth := false
	for _, n := range slices.Backward(g.Nodes) {
		var w window
		switch {
		case narrowed(n):
			w, worth = windows[n], worth || n.Op.Elementwise()
		case n.Op == graph.Slice && n.In[0].Size() > max(minNarrowed, narrowShare*n.Size()):
			w.outer, w.along, w.inner = graph.Around(n.In[0].Shape, n.Axis)
			w.start, w.count = n.Start(), n.Shape[n.Axis]
		}
		for _, in := range n.In {
			if other, seen := windows[in]; seen && other != w {
				windows[in] = window{}
			} else {
				windows[in] = w
			}
		}
	}
	if !worth {
		return g
	}
	return g.Rewrite(func(old, n *graph.Node) *graph.Node {
		if w := windows[old]; narrowed(old) {
			n.Shape = []int{w.outer, w.count, w.inner}
			for i, in := range old.In {
				if !narrowed(in) {
					n.In[i] = n.In[i].Reshape(w.outer, w.along, w.inner).Slice(1, w.start, w.start+w.count)
				}
			}
		} else if old.Op == graph.Slice && narrowed(old.In[0]) {
			return n.In[0].Reshape(n.Shape...)
		}
		return n
	}).Simplify()
}
