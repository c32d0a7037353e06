package graph

// Walk calls visit on every node that roots depend on, once each and inputs first.
// It does not look past a node for which leaf, which may be nil, reports true.
func Walk(roots []*Node, leaf func(*Node) bool, visit func(n *Node, isLeaf bool)) {
	walk(roots, 0, leaf, visit)
}

// walk is Walk, given about how many nodes there are.
func walk(roots []*Node, count int, leaf func(*Node) bool, visit func(n *Node, isLeaf bool)) {
	seen := make(map[*Node]struct{}, count)
	var from func(n *Node)
	from = func(n *Node) {
		if _, ok := seen[n]; ok {
			return
		}
		seen[n] = struct{}{}
		isLeaf := leaf != nil && leaf(n)
		if !isLeaf {
			for _, in := range n.In {
				from(in)
			}
		}
		visit(n, isLeaf)
	}
	for _, n := range roots {
		from(n)
	}
}

// New makes the graph that computes outputs from params.
func New(params, outputs []*Node) *Graph {
	g := &Graph{Params: params, Outputs: outputs}
	Walk(outputs, nil, func(n *Node, _ bool) { g.Nodes = append(g.Nodes, n) })
	return g
}

// Extract copies what outputs depend on into a graph. Its Params stand for the given inputs,
// and then for the other leaves that it met, which it returns.
func Extract(inputs, outputs []*Node, leaf func(*Node) bool) (g *Graph, leaves []*Node) {
	g = &Graph{}
	copies := make(map[*Node]*Node)
	declare := func(n *Node) {
		copies[n] = NewParam(len(g.Params), n.DType, n.Shape)
		g.Params = append(g.Params, copies[n])
	}
	for _, n := range inputs {
		declare(n)
	}
	Walk(outputs, func(n *Node) bool { return copies[n] != nil || leaf(n) }, func(n *Node, isLeaf bool) {
		switch {
		case !isLeaf:
			copies[n] = n.With(lookUp(copies, n.In)...)
		case copies[n] == nil:
			declare(n)
			leaves = append(leaves, n)
		}
		g.Nodes = append(g.Nodes, copies[n])
	})
	g.Outputs = lookUp(copies, outputs)
	return g, leaves
}

func lookUp(m map[*Node]*Node, nodes []*Node) []*Node {
	out := make([]*Node, len(nodes))
	for i, n := range nodes {
		out[i] = m[n]
	}
	return out
}

// With returns a copy of n that has other inputs.
func (n *Node) With(in ...*Node) *Node {
	c := *n
	c.In, c.State = in, nil
	return &c
}

// Inline returns new nodes that compute g's outputs from args.
func (g *Graph) Inline(args []*Node) []*Node {
	return g.Replay(args, func(_, n *Node) *Node { return n })
}

// Rewrite returns a graph with the same Params in which f has replaced every other node.
// f gets the old node and a copy of it whose inputs are already replaced.
func (g *Graph) Rewrite(f func(old, n *Node) *Node) *Graph {
	return g.withOutputs(g.Replay(g.Params, f))
}

func (g *Graph) withOutputs(outputs []*Node) *Graph {
	out := &Graph{Params: g.Params, Nodes: make([]*Node, 0, len(g.Nodes)), Outputs: outputs, ConstParams: g.ConstParams}
	walk(outputs, len(g.Nodes), nil, func(n *Node, _ bool) { out.Nodes = append(out.Nodes, n) })
	return out
}

// Replay is Rewrite on args, and returns the new outputs.
func (g *Graph) Replay(args []*Node, f func(old, n *Node) *Node) []*Node {
	copies := make(map[*Node]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		if n.Op == Param {
			copies[n] = args[n.Position()]
		} else {
			copies[n] = f(n, n.With(lookUp(copies, n.In)...))
		}
	}
	return lookUp(copies, g.Outputs)
}
