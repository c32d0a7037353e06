package index

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// Axis is a run of a view's axes that steps evenly through its input.
type Axis struct{ Size, Stride int }

// AxesOf lists the axes of a view other than a Reshape, outermost first and merged where they can be.
func AxesOf(n *graph.Node) []Axis {
	var axes []Axis
	for i, size := range n.Shape {
		if size == 1 {
			continue
		}
		stride := strideOf(n, i)
		if last := len(axes) - 1; last >= 0 && axes[last].Stride == size*stride {
			axes[last] = Axis{Size: axes[last].Size * size, Stride: stride}
		} else {
			axes = append(axes, Axis{Size: size, Stride: stride})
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
	case n.Op == graph.Windows && axis == n.Axis+1:
		return n.Sliding().Dilation * graph.Size(from[n.Axis+1:])
	case n.Op == graph.Windows && axis == n.Axis:
		return n.Sliding().Step * graph.Size(from[n.Axis+1:])
	}
	if from[axis] == 1 {
		return 0
	}
	return graph.Size(from[axis+1:])
}

// IsStrided reports whether n is a Transpose whose neighbouring elements lie apart in its input.
func IsStrided(n *graph.Node) bool {
	if n.Op != graph.Transpose {
		return false
	}
	axes := AxesOf(n)
	return len(axes) > 0 && axes[len(axes)-1].Stride > 1
}

// IsShuffle reports whether n is a Transpose that is strided along both of its last two axes.
func IsShuffle(n *graph.Node) bool {
	if !IsStrided(n) {
		return false
	}
	axes := AxesOf(n)
	return len(axes) > 2 && axes[len(axes)-2].Stride > 1
}

// Through returns where element ix of the view n lies in its input.
func (a *Algebra) Through(n *graph.Node, ix *Index) *Index {
	if n.Op == graph.Reshape {
		return ix
	}
	at := a.Constant(0)
	if n.Op == graph.Slice || n.Op == graph.Windows {
		at = a.Constant(n.Start() * graph.Size(n.In[0].Shape[n.Axis+1:]))
	}
	inner := 1
	for i, ax := range slices.Backward(AxesOf(n)) {
		if ax.Stride != 0 {
			step := a.Div(ix, inner)
			if i > 0 {
				step = a.Mod(step, ax.Size)
			}
			at = a.Combine(step, ax.Stride, at)
		}
		inner *= ax.Size
	}
	return at
}

// RowAndColumn splits ix, in a tensor of the given size, into rows of the given length.
func (a *Algebra) RowAndColumn(ix *Index, size, length int) (row, column *Index) {
	if length == size {
		return a.Constant(0), ix
	}
	return a.Div(ix, length), a.Mod(ix, length)
}

// Coordinates are those of an element of a tensor with three axes.
type Coordinates struct{ Outer, Along, Inner *Index }

// Locate returns the coordinates of element ix of a tensor of the given shape.
func (a *Algebra) Locate(ix *Index, outer, along, inner int) Coordinates {
	o, rest := a.RowAndColumn(ix, outer*along*inner, along*inner)
	k, i := a.RowAndColumn(rest, along*inner, inner)
	return Coordinates{Outer: o, Along: k, Inner: i}
}

// Flatten undoes Locate. An axis of size 1 is broadcast, so its coordinate is ignored.
func (a *Algebra) Flatten(c Coordinates, shape ...int) *Index {
	return a.At(c.Outer, c.Along, c.Inner, shape...)
}

// At is Flatten for coordinates that are given one by one.
func (a *Algebra) At(outer, along, inner *Index, shape ...int) *Index {
	ix := a.Constant(0)
	for i, step := range []*Index{outer, along, inner} {
		if shape[i] > 1 {
			ix = a.Combine(ix, shape[i], step)
		}
	}
	return ix
}

// Part is the range [Start, End) of each row of a Concat that one input fills.
type Part struct {
	Node       *graph.Node
	Start, End int
}

// PartsOf returns the inputs of a Concat and the length of its rows.
func PartsOf(n *graph.Node) (parts []Part, length int) {
	for _, in := range n.In {
		end := length + graph.Size(in.Shape[n.Axis:])
		parts = append(parts, Part{Node: in, Start: length, End: end})
		length = end
	}
	return parts, length
}

// Within returns where the Concat's element at row and column lies in p's input, if it is in p at all.
func (a *Algebra) Within(p Part, row, column *Index) *Index {
	return a.Combine(row, p.End-p.Start, a.Shift(column, -p.Start))
}

// Space is a reduction's input seen as [Outer Length Inner]. Each pair of an outer and an inner coordinate is a row.
type Space struct{ Outer, Length, Inner int }

// SpaceOf takes a reduction's length to be its last run of axes, which in normal form is all of them.
func SpaceOf(n *graph.Node) Space {
	from := n.In[0].Shape
	last := n.Axes[len(n.Axes)-1]
	first := last
	for first > 0 && n.Shape[first-1] == 1 {
		first--
	}
	return Space{Outer: graph.Size(from[:first]), Length: graph.Size(from[first : last+1]), Inner: graph.Size(from[last+1:])}
}

// Rows is the number of results.
func (s Space) Rows() int { return s.Outer * s.Inner }

// AlongRow is the position of one element of a row.
func (a *Algebra) AlongRow(s Space, row, step *Index) *Index {
	at := a.Locate(row, s.Outer, 1, s.Inner)
	return a.At(at.Outer, step, at.Inner, s.Outer, s.Length, s.Inner)
}
