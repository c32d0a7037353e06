package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// isView reports whether n is one input read in another order. A Concat has to choose among several.
func isView(n *graph.Node) bool { return n.Op.View() && n.Op != graph.Concat }

// axis is a run of a view's axes that steps evenly through its input.
type axis struct{ size, stride int }

// axesOf lists the axes of a view other than a Reshape, outermost first and merged where they can be.
func axesOf(n *graph.Node) []axis {
	var axes []axis
	for i, size := range n.Shape {
		if size == 1 {
			continue
		}
		stride := strideOf(n, i)
		if last := len(axes) - 1; last >= 0 && axes[last].stride == size*stride {
			axes[last] = axis{axes[last].size * size, stride}
		} else {
			axes = append(axes, axis{size, stride})
		}
	}
	return axes
}

// strideOf says how far a step along an axis of the view n goes in its input.
func strideOf(n *graph.Node, axis int) int {
	from := n.In[0].Shape
	switch {
	case n.Op == graph.Transpose:
		axis = n.Axes[axis]
	case n.Op == graph.Windows && axis > n.Axis+1:
		axis--
	case n.Op == graph.Windows && axis >= n.Axis:
		return n.Axes[axis-n.Axis] * graph.Size(from[n.Axis+1:])
	}
	if from[axis] == 1 {
		return 0
	}
	return graph.Size(from[axis+1:])
}

// through returns where element ix of the view n lies in its input.
func (a *algebra) through(n *graph.Node, ix *index) *index {
	if n.Op == graph.Reshape {
		return ix
	}
	at := a.constant(0)
	if n.Op == graph.Slice || n.Op == graph.Windows {
		at = a.constant(n.Index * graph.Size(n.In[0].Shape[n.Axis+1:]))
	}
	inner := 1
	for i, ax := range slices.Backward(axesOf(n)) {
		if ax.stride != 0 {
			step := a.div(ix, inner)
			if i > 0 {
				step = a.mod(step, ax.size)
			}
			at = a.combine(step, ax.stride, at)
		}
		inner *= ax.size
	}
	return at
}

// rowAndColumn splits ix, in a tensor of the given size, into rows of the given length.
func (a *algebra) rowAndColumn(ix *index, size, length int) (row, column *index) {
	if length == size {
		return a.constant(0), ix
	}
	return a.div(ix, length), a.mod(ix, length)
}

// place is a position in a tensor seen as [O N I].
type place struct{ outer, along, inner *index }

func (a *algebra) locate(ix *index, outer, along, inner int) place {
	o, rest := a.rowAndColumn(ix, outer*along*inner, along*inner)
	k, i := a.rowAndColumn(rest, along*inner, inner)
	return place{o, k, i}
}

// flatten undoes locate for a shape of rank 3, whose axes of size 1 repeat.
func (a *algebra) flatten(p place, shape ...int) *index {
	ix := a.constant(0)
	for i, step := range []*index{p.outer, p.along, p.inner} {
		if shape[i] > 1 {
			ix = a.combine(ix, shape[i], step)
		}
	}
	return ix
}

// part is the stretch [start, end) of each row of a Concat that one input fills.
type part struct {
	node       *graph.Node
	start, end int
}

// partsOf returns the inputs of a Concat and the length of its rows.
func partsOf(n *graph.Node) (parts []part, length int) {
	for _, in := range n.In {
		end := length + graph.Size(in.Shape[n.Axis:])
		parts = append(parts, part{in, length, end})
		length = end
	}
	return parts, length
}

// within returns where the Concat's element at row and column lies in p's input, if it is in p at all.
func (a *algebra) within(p part, row, column *index) *index {
	return a.combine(row, p.end-p.start, a.shift(column, -p.start))
}
