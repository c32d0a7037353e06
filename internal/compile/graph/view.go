package graph

import "slices"

// WithDim returns a copy of shape in which axis has the given size.
func WithDim(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// Around returns the number of elements before axis, along it and after it.
func Around(shape []int, axis int) (outer, along, inner int) {
	return Size(shape[:axis]), shape[axis], Size(shape[axis+1:])
}

// Fold reshapes n to three axes, with the given one in the middle.
func (n *Node) Fold(axis int) *Node { return n.Reshape(Around(n.Shape, axis)) }

// Reshape gives n's elements another shape, which it keeps.
func (n *Node) Reshape(shape ...int) *Node {
	if slices.Equal(shape, n.Shape) {
		return n
	}
	return &Node{Op: Reshape, DType: n.DType, Shape: shape, In: []*Node{n}}
}

// Transpose permutes the axes.
func (n *Node) Transpose(axes ...int) *Node {
	shape := make([]int, len(axes))
	for i, a := range axes {
		shape[i] = n.Shape[a]
	}
	return &Node{Op: Transpose, DType: n.DType, Shape: shape, In: []*Node{n}, Axes: axes}
}

// MoveAxis puts one axis in another place.
func (n *Node) MoveAxis(from, to int) *Node {
	return n.Transpose(slices.Insert(slices.Delete(AllAxes(len(n.Shape)), from, from+1), to, from)...)
}

// SwapLast exchanges the last two axes.
func (n *Node) SwapLast() *Node {
	axes := AllAxes(len(n.Shape))
	slices.Reverse(axes[len(axes)-2:])
	return n.Transpose(axes...)
}

// AllAxes returns 0, 1, ..., rank-1.
func AllAxes(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// BroadcastTo repeats n to fill shape, adding leading axes if need be.
func (n *Node) BroadcastTo(shape ...int) *Node {
	if extra := len(shape) - len(n.Shape); extra > 0 {
		n = n.Reshape(append(slices.Repeat([]int{1}, extra), n.Shape...)...)
	}
	if slices.Equal(shape, n.Shape) {
		return n
	}
	return &Node{Op: Broadcast, DType: n.DType, Shape: shape, In: []*Node{n}}
}

// Slice keeps [from, end) along axis.
func (n *Node) Slice(axis, from, end int) *Node {
	if from == 0 && end == n.Shape[axis] {
		return n
	}
	return &Node{Op: Slice, DType: n.DType, Shape: WithDim(n.Shape, axis, end-from), In: []*Node{n}, Axis: axis, Attrs: start(from)}
}

// Join concatenates along axis, leaving out empty parts.
func Join(axis int, parts ...*Node) *Node {
	var in []*Node
	size := 0
	for _, p := range parts {
		if p.Shape[axis] > 0 {
			in = append(in, p)
			size += p.Shape[axis]
		}
	}
	switch len(in) {
	case 0:
		return parts[0]
	case 1:
		return in[0]
	}
	return &Node{Op: Concat, DType: in[0].DType, Shape: WithDim(in[0].Shape, axis, size), In: in, Axis: axis}
}

// Pad puts constant elements before and after n along axis.
func (n *Node) Pad(axis, before, after int, bits uint64) *Node {
	border := func(size int) *Node { return Splat(n.DType, bits, WithDim(n.Shape, axis, size)) }
	return Join(axis, border(before), n, border(after))
}

// InversePermutation returns the axes of the Transpose that undoes one.
func InversePermutation(axes []int) []int {
	inverse := make([]int, len(axes))
	for to, from := range axes {
		inverse[from] = to
	}
	return inverse
}

// Unshaped looks through Reshapes, as a buffer has no shape.
func (n *Node) Unshaped() *Node {
	for n.Op == Reshape {
		n = n.In[0]
	}
	return n
}

// Unshaped applies Node.Unshaped to each of the nodes.
func Unshaped(nodes []*Node) []*Node {
	out := make([]*Node, len(nodes))
	for i, n := range nodes {
		out[i] = n.Unshaped()
	}
	return out
}

// BehindViews returns the node whose elements n shows, which is n itself unless that is a view.
func (n *Node) BehindViews() *Node {
	for n.Op.View() {
		n = n.In[0]
	}
	return n
}
