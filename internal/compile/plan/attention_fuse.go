package plan

import (
	"maps"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// fuseAttention replaces each softmax that lies between two products, and that nothing else looks at, by an Attend.
// It must be the last rewrite, as the planner keeps what such a node does.
func (p *planner) fuseAttention(g *graph.Graph) *graph.Graph {
	var matches []*match
	matched := make(map[*graph.Node]bool)
	for _, n := range g.Nodes {
		if m := matchAttention(n); m != nil && m.suits(p.target) && (!m.decodes() || p.readsRuns(m)) {
			matches, matched[n] = append(matches, m), true
			maps.Copy(matched, m.inner)
		}
	}
	if matches == nil {
		return g
	}
	users, found := usersOf(g), make(map[*graph.Node]*match)
	for _, m := range matches {
		if m.private(users, matched) {
			m.extend(users)
			found[m.last] = m
		}
	}
	copies := make(map[*graph.Node]*graph.Node, len(g.Nodes))
	for _, n := range g.Params {
		copies[n] = n
	}
	numbers := make(map[string]int) // a model's layers share one, and so their schedule
	return g.Rewrite(func(old, n *graph.Node) *graph.Node {
		if m := found[old]; m != nil {
			n = &graph.Node{Op: graph.Attend, DType: n.DType, Shape: n.Shape}
			for _, in := range m.inputs() {
				n.In = append(n.In, copies[in])
			}
			for i, in := range n.In[:attendedFactors] {
				n.In[i] = scaledFirst(unwidened(in))
			}
			key := m.key()
			if _, known := numbers[key]; !known {
				numbers[key], p.attentions = len(p.attentions), append(p.attentions, m.attention)
			}
			n.Index = numbers[key]
		}
		copies[old] = n
		return n
	})
}

// unwidened returns a factor in the 16-bit dtype that it was widened from, if it was. The kernel widens what it loads.
func unwidened(n *graph.Node) *graph.Node {
	if n.Op == graph.Cast && n.DType == dtype.Float32 && n.In[0].DType.IsHalf() {
		return n.In[0]
	}
	if isView(n) {
		if in := unwidened(n.In[0]); in != n.In[0] {
			n = n.With(in)
			n.DType = in.DType
		}
	}
	return n
}

// scaledFirst moves a factor's scale or Cast before the Transpose that splits its heads. It then joins the product that
// made the factor, where it would otherwise take a launch, and leave the keys stored across their features.
func scaledFirst(n *graph.Node) *graph.Node {
	if !n.Op.Elementwise() || len(n.In) > 2 || len(n.In) == 2 && n.In[1].Op != graph.Const {
		return n
	}
	turned := scaledFirst(n.In[0])
	if turned.Op != graph.Transpose {
		return n
	}
	scaled := n.With(turned.In[0])
	scaled.Shape = turned.In[0].Shape
	if len(n.In) == 2 {
		scaled.In = append(scaled.In, graph.Splat(n.In[1].DType, n.In[1].Bits, scaled.Shape))
	}
	return scaled.Transpose(turned.Axes...)
}

// readsRuns reports whether each key and each value lies in one run, which a decoding kernel needs to be fast.
func (p *planner) readsRuns(m *match) bool {
	batch, key := p.variable(kernel.None, m.batch, false), p.variable(kernel.None, m.keys, false)
	feature, column := p.variable(kernel.None, m.features, false), p.variable(kernel.None, m.columns, false)
	inRun := func(n *graph.Node, at, along *index) bool {
		for n = scaledFirst(n); isView(n) || n.Op == graph.Cast; n = n.In[0] {
			at = p.operandAt(n, 0, at)
		}
		by, even := at.stride(along)
		return even && by <= 1
	}
	return inRun(m.first.In[1], p.flatten(place{batch, feature, key}, m.batch, m.features, m.keys), feature) &&
		inRun(m.second.In[1], p.flatten(place{batch, key, column}, m.batch, m.keys, m.columns), column)
}

// usersOf lists each node's users, with a nil for each time that it is an output.
func usersOf(g *graph.Graph) map[*graph.Node][]*graph.Node {
	users := make(map[*graph.Node][]*graph.Node, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, in := range n.In {
			users[in] = append(users[in], n)
		}
	}
	for _, n := range g.Outputs {
		users[n] = append(users[n], nil)
	}
	return users
}
