// Package graph describes tensor programs as a few primitives over concrete shapes, and transforms
// them: simplification, derivatives, and the removal of what back ends need not know.
//
// Constructors trust their arguments, which package axle has checked, and never look past their
// direct inputs' types, so they are safe on nodes that another goroutine is evaluating.
package graph

import "github.com/axle/axle/internal/dtype"

// Node is one operation and its result's type. Tensors are dense and row-major.
type Node struct {
	Op    Op
	DType dtype.T
	Shape []int // never written to, so nodes share it
	In    []*Node

	// The comments on the Op constants say which of these apply.
	Axis   int
	Index  int
	Axes   []int
	Bits   uint64
	Bodies []*Graph
	Site   *Site

	// State belongs to package lazy, and is nil in a Graph.
	State any
}

// Graph is an immutable function from Params to Outputs.
type Graph struct {
	Params  []*Node // Params[i].Index == i; one may be unused
	Nodes   []*Node // all that Outputs depend on, used Params too, inputs first
	Outputs []*Node // one may repeat, or be a Param

	// Fixed counts the Params, at the end of the list, that are the same buffers in every launch
	// of the compiled program. Work that depends only on them may be done once.
	Fixed int
}

// Size is the number of elements of a shape.
func Size(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Size is the number of elements.
func (n *Node) Size() int { return Size(n.Shape) }

// Bytes is the room that the result takes.
func (n *Node) Bytes() int { return n.DType.Bytes(n.Size()) }

// Moved returns the inputs whose elements n passes on unchanged.
func (n *Node) Moved() []*Node {
	switch {
	case n.Op.View():
		return n.In
	case n.Op == Gather:
		return n.In[:1]
	case n.Op == Update:
		return []*Node{n.In[0], n.In[2]}
	case n.Op == Where:
		return n.In[1:]
	}
	return nil
}
