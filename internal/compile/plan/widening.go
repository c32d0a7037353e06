package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// Quantised weights stay narrow in memory, and a product widens them as it reads them.

// fixedNodes marks the nodes that depend on no params but the Fixed ones.
func fixedNodes(g *graph.Graph) map[*graph.Node]bool {
	fixed := make(map[*graph.Node]bool)
	if g.Fixed == 0 {
		return fixed
	}
	for _, n := range g.Nodes {
		varies := n.Op == graph.Param && n.Index < len(g.Params)-g.Fixed
		if !varies && !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !fixed[in] }) {
			fixed[n] = true
		}
	}
	return fixed
}

// widening is graph.Widening of what a product's operand is a view of. That node is the last.
func widening(operand *graph.Node) []*graph.Node {
	for isView(operand) {
		operand = operand.In[0]
	}
	return graph.Widening(operand, func(*graph.Node) bool { return false })
}

// shuffles reports whether n is a Transpose that leaves neither of its last two axes contiguous for long.
func shuffles(n *graph.Node) bool {
	if n.Op != graph.Transpose {
		return false
	}
	axes := axesOf(n)
	return len(axes) > 2 && axes[len(axes)-1].stride > 1 && axes[len(axes)-2].stride > 1
}

// shuffleNarrow moves the views between a widening and its product, if one of them shuffles,
// to the narrow tensors. A convolution's weights can then be reordered once without being widened.
func shuffleNarrow(g *graph.Graph) *graph.Graph {
	if g.Fixed == 0 || !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return shuffledWidening(n) != nil }) {
		return g
	}
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		views := shuffledWidening(n)
		if views == nil {
			return n
		}
		steps := widening(n.In[1])
		var move func(x *graph.Node) *graph.Node
		move = func(x *graph.Node) *graph.Node {
			if !x.Op.Elementwise() || x.DType.Size() < n.DType.Size() || !slices.Contains(steps, x) {
				for _, view := range slices.Backward(views) {
					view = view.With(x)
					view.DType, x = x.DType, view
				}
				return x
			}
			moved := x.With()
			for _, in := range x.In {
				moved.In = append(moved.In, move(in))
			}
			moved.Shape = n.In[1].Shape
			return moved
		}
		return n.With(n.In[0], move(steps[len(steps)-1]))
	}).Simplify()
}

// shuffledWidening returns the views above a product's right operand, if that is a widening and one of them shuffles.
func shuffledWidening(n *graph.Node) (views []*graph.Node) {
	if n.Op != graph.MatMul {
		return nil
	}
	for x := n.In[1]; isView(x); x = x.In[0] {
		views = append(views, x)
	}
	if !slices.ContainsFunc(views, shuffles) || widening(n.In[1]) == nil {
		return nil
	}
	return views
}
