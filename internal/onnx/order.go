package onnx

import (
	"fmt"
	"slices"
)

// sortNodes puts the nodes of g and its subgraphs in topological order, which ONNX asks of a file but ONNX Runtime
// does not: its float16 converter appends its casts. Nodes that are in order already stay so.
// It also finds what each graph captures, and notes a cycle or a name that is given to two values.
func (p *parser) sortNodes(g *graph) {
	const given = -1
	source := make(map[string]int, len(g.nodes)+len(g.weights))
	for _, s := range g.weights {
		source[s.name] = given
	}
	for _, port := range g.inputs {
		source[port.Name] = given
	}
	for i, n := range g.nodes {
		for _, name := range n.outputs {
			if _, taken := source[name]; taken && name != "" {
				g.flaw = fmt.Errorf("two values are named %.200q", name)
			}
			source[name] = i
		}
	}
	captured := make(map[string]bool)
	sourceOf := func(name string) int {
		i, local := source[name]
		if name != "" && !local && !captured[name] {
			p.count()
			captured[name], g.captures = true, append(g.captures, name)
		}
		if name == "" || !local {
			return given
		}
		return i
	}

	// The search is depth first, with a stack of its own since a chain may be a million nodes long.
	type visit struct {
		node   int
		unread []string
	}
	entered, placed := make([]bool, len(g.nodes)), make([]bool, len(g.nodes))
	sorted := make([]*node, 0, len(g.nodes))
	var stack []visit
	enter := func(i int) {
		if !entered[i] {
			entered[i], stack = true, append(stack, visit{i, g.nodes[i].reads()})
		}
	}
	for first := range g.nodes {
		for enter(first); len(stack) > 0; {
			top := &stack[len(stack)-1]
			if len(top.unread) == 0 {
				placed[top.node], sorted = true, append(sorted, g.nodes[top.node])
				stack = stack[:len(stack)-1]
				continue
			}
			name := top.unread[0]
			top.unread = top.unread[1:]
			if i := sourceOf(name); i != given {
				if entered[i] && !placed[i] {
					g.flaw = fmt.Errorf("%.200q is computed from itself", name)
				}
				enter(i)
			}
		}
	}
	for _, port := range g.outputs {
		sourceOf(port.Name)
	}
	g.nodes = sorted
}

// reads returns the names of a node's inputs, and those that its subgraphs capture.
func (n *node) reads() []string {
	var captures []string
	for _, a := range n.attributes {
		if a.graph != nil {
			captures = append(captures, a.graph.captures...)
		}
	}
	if captures == nil {
		return n.inputs
	}
	slices.Sort(captures) // attributes come in no fixed order
	return slices.Concat(n.inputs, captures)
}
