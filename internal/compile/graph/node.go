// Package graph describes tensor programs as a few primitives over concrete shapes, and transforms
// them: simplification, derivatives, and the removal of what back ends need not know.
//
// Constructors trust their arguments, which package axle has checked, and never look past their
// direct inputs' types, so they are safe on nodes that another goroutine is evaluating.
package graph

import (
	"crypto/sha256"
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/dtype"
)

// Node is one operation and its result's type. Tensors are dense and row-major.
type Node struct {
	Op    Op
	DType dtype.T
	Shape []int // never written to, so nodes share it
	In    []*Node

	// The op table says which of these an op has.
	Axis   int
	Axes   []int
	Attrs  Attrs
	Bits   uint64   // of a Const
	Bodies []*Graph // of control flow

	// State belongs to package lazy, and is nil in a Graph.
	State any
}

// Graph is an immutable function from Params to Outputs.
type Graph struct {
	Params  []*Node // Params[i] has Position i; one may be unused
	Nodes   []*Node // all that Outputs depend on, used Params too, inputs first
	Outputs []*Node // one may repeat, or be a Param

	// ConstParams counts the Params, at the end of the list, that are the same buffers in every launch
	// of the compiled program. Work that depends only on them may be done once.
	ConstParams int

	key atomic.Pointer[[sha256.Size]byte] // once appendKey has found it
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
	case n.Op.View() || n.Op == Concat:
		return n.In
	case n.Op == Gather:
		return n.In[:1]
	case n.Op == Update || n.Op == Scatter && n.Combining().By == Update:
		return []*Node{n.In[0], n.In[2]}
	case n.Op == Where:
		return n.In[1:]
	}
	return nil
}

// HasResults reports whether n has no value of its own, but several that Result picks from.
func (n *Node) HasResults() bool {
	return len(n.Bodies) > 0 || n.Op == AttentionGrad || n.Op == CustomGrad || n.Op == External || n.Whole() != nil
}

// IsConst reports whether n is a Const.
func (n *Node) IsConst() bool { return n.Op == Const }

// IsConstParam reports whether n is one of the Params that ConstParams counts.
func (g *Graph) IsConstParam(n *Node) bool {
	return n.Op == Param && n.Position() >= len(g.Params)-g.ConstParams
}

// ConstNodes marks the nodes that depend on no Params but the constant ones, if there are any.
func (g *Graph) ConstNodes() map[*Node]bool {
	constant := make(map[*Node]bool)
	if g.ConstParams == 0 {
		return constant
	}
	for _, n := range g.Nodes {
		varies := n.Op == Param && !g.IsConstParam(n)
		if !varies && !slices.ContainsFunc(n.In, func(in *Node) bool { return !constant[in] }) {
			constant[n] = true
		}
	}
	return constant
}

// Has reports whether g or one of its bodies has a node of the op.
func (g *Graph) Has(op Op) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return n.Op == op || slices.ContainsFunc(n.Bodies, func(body *Graph) bool { return body.Has(op) })
	})
}

// Users lists the users of each node, once for each use.
func (g *Graph) Users() map[*Node][]*Node {
	users := make(map[*Node][]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, in := range n.In {
			users[in] = append(users[in], n)
		}
	}
	return users
}
