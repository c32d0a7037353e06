package rewrite

import (
	"cmp"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Horizontal fusion of matmuls. The queries, keys and values of attention are projections of one input. If their
// weights lie side by side in one matrix, one matmul computes all three, and each is a Slice of its result:
//
//	x·W[:, :n] + a,  (x·W[:, n:2n] + b)·s,  x·W[:, 2n:]      become slices of      (x·W + [a b -0])·[1 s 1]
//
// The biases, scales and casts move before the slices, so that they are still that matmul's epilogue.

// leastProjections leaves out pairs. Those are usually a gate and its input, which meet in the second one's epilogue.
const leastProjections = 3

// projection is some columns of a merged matmul.
type projection struct {
	node     *graph.Node // what they stand for
	from, to int
}

// operands are those that some matmuls have in common.
type operands struct{ input, matrix *graph.Node }

func findSiblings(g *graph.Graph) map[operands][]projection {
	siblings := make(map[operands][]projection)
	for _, n := range g.Nodes {
		if n.Op == graph.MatMul && n.DType.IsFloat() && len(n.Shape) == 2 && n.In[1].Op == graph.Slice && n.In[1].Axis == 1 && n.In[1].In[0].Op == graph.Param {
			key, from := operands{n.In[0], n.In[1].In[0]}, n.In[1].Start()
			siblings[key] = append(siblings[key], projection{node: n, from: from, to: from + n.Shape[1]})
		}
	}
	return siblings
}

// scaleBeforeTransposes moves the scales and casts that follow the split into heads before it, as PyTorch exports them after.
func scaleBeforeTransposes(g *graph.Graph, siblings map[operands][]projection) *graph.Graph {
	users, late := usersOf(g), make(map[*graph.Node]bool)
	for _, parts := range siblings {
		for _, p := range parts {
			n := soleUser(p.node, users)
			for n != nil && (n.Op == graph.Add || n.Op == graph.Cast) {
				n = soleUser(n, users)
			}
			if n == nil || n.Op != graph.Transpose {
				continue
			}
			for n = soleUser(n, users); n != nil && (n.Op == graph.Mul || n.Op == graph.Cast); n = soleUser(n, users) {
				late[n] = true
			}
		}
	}
	if len(late) == 0 {
		return g
	}
	return g.Rewrite(func(old, n *graph.Node) *graph.Node {
		if late[old] {
			return beforeTranspose(n)
		}
		return n
	}).Simplify()
}

// MergeProjections makes one matmul of those that multiply one input by adjacent columns of a matrix.
func MergeProjections(g *graph.Graph) *graph.Graph {
	siblings := findSiblings(g)
	if len(siblings) == 0 {
		return g
	}
	g = scaleBeforeTransposes(g, siblings)
	siblings = findSiblings(g)
	users := usersOf(g)
	merged := make(map[*graph.Node]func(input *graph.Node) *graph.Node) // by the node that it replaces
	inputs := make(map[*graph.Node]*graph.Node)
	for key, parts := range siblings {
		slices.SortFunc(parts, func(a, b projection) int { return a.from - b.from })
		if len(parts) < leastProjections || !adjacent(parts) {
			continue
		}
		first := parts[0].from
		parts, steps := commonEpilogue(parts, users)
		for _, p := range parts {
			inputs[p.node] = key.input
			merged[p.node] = func(input *graph.Node) *graph.Node {
				whole := input.MatMul(key.matrix.Slice(1, first, parts[len(parts)-1].to))
				for _, step := range steps {
					whole = step(whole)
				}
				return whole.Slice(1, p.from-first, p.to-first).Cast(p.node.DType).Reshape(p.node.Shape...)
			}
		}
	}
	return rewriteWithCopies(g, func(old, n *graph.Node, copies map[*graph.Node]*graph.Node) *graph.Node {
		if build := merged[old]; build != nil {
			n = build(copies[inputs[old]])
		}
		return n
	}).Simplify() // which finds that the parts have one whole
}

func adjacent(parts []projection) bool {
	for i := 1; i < len(parts); i++ {
		if parts[i].from != parts[i-1].to {
			return false
		}
	}
	return true
}

// step is an elementwise op on all the columns of a merged matmul.
type step func(whole *graph.Node) *graph.Node

// commonEpilogue follows each part through its casts, biases and scales, and returns steps that do those for all the
// parts at once. A part that lacks one passes through it unchanged. The result is never wider than the matmul's.
func commonEpilogue(parts []projection, users map[*graph.Node][]*graph.Node) (ends []projection, steps []step) {
	ends = slices.Clone(parts)
	var all []step
	for own, dt := parts[0].node.DType, parts[0].node.DType; ; {
		// next gives each part's next node, where that is of the given op and dtype.
		next := func(op graph.Op, dt dtype.T) (nodes []*graph.Node, found int) {
			nodes = make([]*graph.Node, len(parts))
			for i, p := range parts {
				if n := soleUser(p.node, users); n != nil && n.Op == op && n.DType == dt && (op == graph.Cast || perColumn(n, p) != nil) {
					nodes[i], found = n, found+1
				}
			}
			return nodes, found
		}
		var taken []*graph.Node
		if adds, found := next(graph.Add, dt); found > 0 {
			taken, all = adds, append(all, byColumns(graph.Add, dt, math.Copysign(0, -1), parts, adds))
		} else if scales, found := next(graph.Mul, dt); found > 0 {
			taken, all = scales, append(all, byColumns(graph.Mul, dt, 1, parts, scales))
		} else if casts, found := next(graph.Cast, own.Wide()); found > 0 && dt.IsHalf() {
			taken, all, dt = casts, append(all, (*graph.Node).Widen), own.Wide()
		} else if casts, found := next(graph.Cast, own); found == countWide(parts) && dt != own {
			taken, all, dt = casts, append(all, func(whole *graph.Node) *graph.Node { return whole.Cast(own) }), own
		} else {
			return ends, steps
		}
		for i, n := range taken {
			parts[i].node = cmp.Or(n, parts[i].node)
		}
		if dt == own {
			ends, steps = slices.Clone(parts), all
		}
	}
}

func countWide(parts []projection) (wide int) {
	for _, p := range parts {
		wide += ints.Bit(!p.node.DType.IsHalf())
	}
	return wide
}

// soleUser looks through Reshapes for the only node that uses n, and returns nil if there is none.
func soleUser(n *graph.Node, users map[*graph.Node][]*graph.Node) *graph.Node {
	for len(users[n]) == 1 {
		if n = users[n][0]; n == nil || n.Op != graph.Reshape {
			return n
		}
	}
	return nil
}

// perColumn returns the vector that the binary node n applies to each row of p, if that is a constant or a parameter.
func perColumn(n *graph.Node, p projection) *graph.Node {
	other, width := n.In[1].Unshaped(), p.to-p.from
	if other == p.node.Unshaped() {
		other = n.In[0].Unshaped()
	}
	if other.IsConst() {
		return graph.Splat(other.DType, other.Bits, []int{width})
	}
	if other.Op == graph.Broadcast {
		if axes := index.AxesOf(other); axes[len(axes)-1] != (index.Axis{Size: width, Stride: 1}) {
			return nil
		}
		other = other.In[0].Unshaped()
	}
	if other.Size() != width || other.Op != graph.Param && (!other.Widens() || other.In[0].Unshaped().Op != graph.Param) {
		return nil
	}
	return other.Reshape(width)
}

// byColumns returns the step that applies op with the vector of each part's node, or with the identity where that is nil.
func byColumns(op graph.Op, dt dtype.T, identity float64, parts []projection, nodes []*graph.Node) step {
	vectors := make([]*graph.Node, len(parts))
	for i, p := range parts {
		if vectors[i] = graph.Splat(dt, dt.FromFloat(identity), []int{p.to - p.from}); nodes[i] != nil {
			vectors[i] = perColumn(nodes[i], p)
		}
	}
	return func(whole *graph.Node) *graph.Node {
		return whole.Apply(op, graph.Join(0, vectors...).BroadcastTo(whole.Shape...))
	}
}
