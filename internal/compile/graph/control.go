package graph

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// Function makes the graph of f, over Params with the types of like.
func Function(like []*Node, f func(params []*Node) []*Node) *Graph {
	params := make([]*Node, len(like))
	for i, n := range like {
		params[i] = NewParam(i, n.DType, n.Shape)
	}
	return New(params, f(slices.Clone(params)))
}

// NewWhile makes a loop and returns its final state. The state's first is the Bool scalar that says whether to go on.
func NewWhile(body *Graph, state, invariants []*Node) []*Node {
	return newWhile(body, state, invariants, -1)
}

func newWhile(body *Graph, state, invariants []*Node, trips int) []*Node {
	n := &Node{Op: While, In: slices.Concat(state, invariants), Attrs: loopAttrs{len(invariants), trips}, Bodies: []*Graph{body}}
	return n.AllResults()
}

// Trips is the number of times that a While runs its body, if that is known. Then its state's second is the counter.
func (n *Node) Trips() (trips int, known bool) {
	if n.Op != While {
		return -1, false
	}
	trips = n.Attrs.(loopAttrs).trips
	return trips, trips >= 0
}

// FirstInvariant is the place of the first input that a control node hands to its bodies as it is.
func (n *Node) FirstInvariant() int {
	switch n.Op {
	case Cond:
		return 1
	case Scan:
		return n.steps().Carries + n.steps().Rows
	}
	return len(n.In) - n.Attrs.(loopAttrs).invariants
}

// SetInputs gives new inputs to a control node that is not in a graph yet, of which the invariants start at the given place.
func (n *Node) SetInputs(in []*Node, firstInvariant int) {
	n.In = in
	if attrs, ok := n.Attrs.(loopAttrs); ok {
		attrs.invariants = len(in) - firstInvariant
		n.Attrs = attrs
	}
}

// NewCond makes a choice between two functions of the operands. It takes a repeated operand once, so that a branch may overwrite it.
func NewCond(pred *Node, ifTrue, ifFalse *Graph, operands []*Node) []*Node {
	n := &Node{Op: Cond, In: []*Node{pred}, Bodies: []*Graph{ifTrue, ifFalse}}
	places := make(map[*Node]int, len(operands))
	for _, x := range operands {
		if _, ok := places[x]; !ok {
			places[x], n.In = len(n.In)-1, append(n.In, x)
		}
	}
	if len(places) < len(operands) {
		n.mapBodies(func(body *Graph) *Graph {
			return Function(n.In[1:], func(p []*Node) []*Node {
				args := make([]*Node, len(operands))
				for i, x := range operands {
					args[i] = p[places[x]]
				}
				return body.Inline(args)
			})
		})
	}
	return n.AllResults()
}

// NewMap applies body to each row of the mapped tensors, of which there is at least one.
func NewMap(body *Graph, mapped, invariants []*Node) []*Node {
	n := &Node{Op: Map, In: slices.Concat(mapped, invariants), Attrs: loopAttrs{len(invariants), -1}, Bodies: []*Graph{body}}
	return n.AllResults()
}

// Steps describes a Scan. Its inputs are the carries, then tensors with a row for each step, then invariants.
// Its body takes the carries, one row of each and the invariants, and gives the next carries and then
// outputs. Its results are the final carries, and the outputs stacked.
type Steps struct {
	Count, Carries, Rows int
	Reverse              bool // from the last row to the first
}

// NewScan makes a Scan.
func NewScan(s Steps, body *Graph, in []*Node) []*Node {
	n := &Node{Op: Scan, In: in, Attrs: s, Bodies: []*Graph{body}}
	return n.AllResults()
}

func (n *Node) steps() Steps { return n.Attrs.(Steps) }

func (n *Node) resultCount() int {
	switch n.Op {
	case CustomGrad:
		return len(n.rule().Forward.Outputs)
	case External:
		return len(n.External().Outputs)
	case Composite:
		return len(n.Whole().Outputs)
	}
	return len(n.Bodies[0].Outputs)
}

// AllResults makes a Result for each of a node's results.
func (n *Node) AllResults() []*Node {
	results := make([]*Node, n.resultCount())
	for i := range results {
		results[i] = n.result(i)
	}
	return results
}

func (n *Node) result(i int) *Node {
	r := n.resultLike(i)
	r.Op, r.In, r.Attrs = Result, []*Node{n}, Position(i)
	return r
}

// resultLike is a node with the type of n's result i, and no value.
func (n *Node) resultLike(i int) *Node {
	var out *Node
	switch n.Op {
	case AttentionGrad, CustomGrad:
		out = n.In[i]
	case External:
		out = n.External().Outputs[i]
	case Composite:
		out = n.Whole().Outputs[i]
	default:
		out = n.Bodies[0].Outputs[i]
	}
	like := &Node{DType: out.DType, Shape: out.Shape}
	switch {
	case n.Op == Map:
		like.Shape = withRows(n.In[0].Shape[0], out.Shape)
	case n.Op == Scan && i >= n.steps().Carries:
		like.Shape = withRows(n.steps().Count, out.Shape)
	}
	return like
}

func withRows(rows int, shape []int) []int { return append([]int{rows}, shape...) }

// RowOf is a node with the type of one of n's rows, and no value.
func RowOf(n *Node) *Node { return &Node{DType: n.DType, Shape: n.Shape[1:]} }

// mapBodies replaces the bodies of a node that is not in a graph yet.
func (n *Node) mapBodies(f func(*Graph) *Graph) {
	n.Bodies = slices.Clone(n.Bodies)
	for i, body := range n.Bodies {
		n.Bodies[i] = f(body)
	}
}

// RewriteControl is Rewrite for control nodes. f may change the copy that it gets, and returns its results or nil to keep them.
func (g *Graph) RewriteControl(f func(n *Node) []*Node) *Graph {
	if !g.HasControl() {
		return g
	}
	replaced := make(map[*Node][]*Node)
	return g.Rewrite(func(old, n *Node) *Node {
		if len(n.Bodies) > 0 {
			replaced[old] = f(n)
		} else if n.Op == Result && replaced[old.In[0]] != nil {
			return replaced[old.In[0]][n.Position()]
		}
		return n
	})
}

// HasControl reports whether g has control flow.
func (g *Graph) HasControl() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return len(n.Bodies) > 0 })
}

// scanAsWhile counts the steps, and writes each one's outputs into their stacks in place.
func (n *Node) scanAsWhile() []*Node {
	s, body := n.steps(), n.Bodies[0]
	counter := Splat(IndexType(s.Count+1), 0, nil)
	state := append([]*Node{Splat(dtype.Bool, 1, nil), counter}, n.In[:s.Carries]...)
	for _, r := range n.AllResults()[s.Carries:] {
		state = append(state, &Node{Op: Const, DType: r.DType, Shape: r.Shape, Attrs: undefined})
	}
	if s.Count == 0 {
		return state[2:]
	}
	step := Function(slices.Concat(state, n.In[s.Carries:]), func(p []*Node) []*Node {
		at, count := p[1], p[1].Add(counter.Number(1))
		if s.Reverse {
			at = counter.Integer(s.Count).Sub(count)
		}
		args := slices.Concat(p[2:][:s.Carries], p[len(state):])
		for i, rows := range args[s.Carries:][:s.Rows] {
			args[s.Carries+i] = rows.Fold(0).Window(at, 1).KnownInRange().Reshape(rows.Shape[1:]...)
		}
		next := body.Inline(args)
		for i := s.Carries; i < len(next); i++ {
			stack := p[2+i]
			next[i] = stack.Fold(0).Update(at, next[i].Reshape(1, 1, next[i].Size())).KnownInRange().Reshape(stack.Shape...)
		}
		return append([]*Node{count.Apply(Less, counter.Integer(s.Count)), count}, next...)
	})
	return newWhile(step, state, n.In[s.Carries:], s.Count)[2:]
}
