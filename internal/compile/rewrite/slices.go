// Package rewrite has the graph passes that prepare for fusion. Each gives an equal graph that makes better kernels.
package rewrite

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
)

// window is count places from start on, along the middle of a tensor seen as [outer along inner].
// It means the same elements under any shape. The zero window is all of them.
type window struct {
	outer, along, inner, start, count int

	at *graph.Node // if it is not nil, the index of the one place, which is in range
}

// windowOf returns what n keeps of its first input, if it is a narrow Slice or a Gather of one place.
func windowOf(n *graph.Node) (w window, ok bool) {
	picks := n.Op == graph.Gather && n.In[1].Size() == 1 && n.InRange()
	if n.Op != graph.Slice && !picks || n.In[0].Size() <= max(minNarrowed, narrowShare*n.Size()) {
		return w, false
	}
	if picks {
		return window{outer: n.Shape[0], along: n.In[0].Shape[1], inner: n.Shape[2], count: 1, at: n.In[1]}, true
	}
	w.outer, w.along, w.inner = graph.Around(n.In[0].Shape, n.Axis)
	w.start, w.count = n.Start(), n.Shape[n.Axis]
	return w, true
}

func (w window) of(n *graph.Node) *graph.Node {
	n = n.Reshape(w.outer, w.along, w.inner)
	if w.at != nil {
		return n.Gather(w.at).KnownInRange()
	}
	return n.Slice(1, w.start, w.start+w.count)
}

const (
	narrowShare = 4       // a Slice is narrow if it keeps at most one part in so many
	minNarrowed = 1 << 16 // elements; computing all of a smaller tensor costs little
)

// NarrowSlices moves each narrow Slice of a large tensor before the nodes that nothing else needs, as far as those
// are elementwise or work row by row. One of them would otherwise become a stage, and be computed and stored whole.
// So a classifier that looks at one token runs the norms and linear layers after the last attention on that alone.
func NarrowSlices(g *graph.Graph) *graph.Graph {
	windows := make(map[*graph.Node]window, len(g.Nodes))
	for _, n := range g.Outputs {
		windows[n] = window{}
	}
	narrowed := func(n *graph.Node) bool { return windows[n].through(n) != window{} }
	worth := false
	for _, n := range slices.Backward(g.Nodes) {
		w := windows[n].through(n)
		worth = worth || narrowed(n) && !n.Op.View()
		if kept, ok := windowOf(n); ok {
			w = kept
		}
		for i, in := range n.In {
			if other, seen := windows[in]; seen && other != w || !byRows(n, i) {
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
		if (old.Op == graph.Slice || old.Op == graph.Gather) && narrowed(old.In[0]) {
			return n.In[0].Reshape(n.Shape...)
		}
		if !narrowed(old) {
			return n
		}
		w := windows[old].through(old)
		for i, in := range old.In {
			if !narrowed(in) && byRows(old, i) {
				n.In[i] = w.of(n.In[i])
			}
		}
		shape := []int{w.outer, w.count, windows[old].inner}
		if old.Op.Elementwise() || old.Op == graph.Reshape {
			n.Shape = shape
			return n
		}
		from, to := rowLengths(old)
		rows := graph.Size(shape) / to
		n.In[0], n.Shape = n.In[0].Reshape(rows, from), []int{rows, to}
		if n.Op.Reduction() {
			n.Axes = []int{1}
		}
		return n.Reshape(shape...)
	}).Simplify()
}

// byRows is false for the inputs that n reads whole, such as a matmul's weights.
func byRows(n *graph.Node, input int) bool {
	return input == 0 || n.Op != graph.MatMul && n.Op != graph.QuantisedMatMul && n.Op != graph.Gather
}

// through returns the window of n's inputs that gives the window w of n, or the zero window if there is none.
// For a MatMul, it is that of the left one.
func (w window) through(n *graph.Node) window {
	if w == (window{}) || n.Op.Elementwise() || n.Op == graph.Reshape {
		return w
	}
	from, to := rowLengths(n)
	if from == 0 || w.inner%to != 0 {
		return window{}
	}
	w.inner = w.inner / to * from
	return w
}

// rowLengths returns those of n's first input and of n, if each row of n is made from one row of that. Otherwise they are zero.
func rowLengths(n *graph.Node) (from, to int) {
	switch {
	case n.Op == graph.MatMul && len(n.Shape) == 2, n.Op == graph.QuantisedMatMul:
		return n.In[0].Shape[1], n.Shape[1]
	case n.Op.Reduction():
		if s := index.SpaceOf(n); s.Outer == n.Size() {
			return s.Length, 1
		}
	case n.Op == graph.Broadcast:
		if axes := index.AxesOf(n); len(axes) == 2 && axes[0].Stride == 1 && axes[1].Stride == 0 {
			return 1, axes[1].Size
		}
	}
	return 0, 0
}
