package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/axle/axle/internal/plaintext"
)

// linker copies graphs, giving each node its operator, and each call of a function its own copy of the body.
type linker struct {
	tally
	file     *File
	problems map[string]bool
}

// site is where a graph is: in the model, or in one call of a function.
type site struct {
	opsets    map[string]int
	arguments map[string]*attribute
	depth     int
}

func (f *File) link() {
	l := linker{tally: tally{form: " with its functions expanded"}, file: f, problems: make(map[string]bool)}
	f.Ops = make(map[string]int)
	f.graph = l.graph(f.graph, site{opsets: f.Opsets})
	for _, s := range f.tensors {
		l.checkType(s.element)
	}
	f.Unsupported = slices.Sorted(maps.Keys(l.problems))
}

func (l *linker) checkType(code int) {
	if dtypes[code] == 0 {
		l.problems["tensors of "+typeName(code)] = true
	}
}

func (l *linker) graph(g *graph, at site) *graph {
	if at.depth++; at.depth > mostNesting {
		fail("graphs and function calls are nested over %d deep, which is the limit", mostNesting)
	}
	for _, p := range slices.Concat(g.inputs, g.outputs) {
		l.countText(len(p.Name))
		if l.countNode(); p.compound && at.depth == 1 {
			l.problems["sequences, maps and optional values as the model's inputs or outputs"] = true
		} else if p.element != 0 {
			l.checkType(p.element)
		}
	}
	for _, s := range g.weights {
		l.countText(len(s.name))
	}
	linked := &graph{weights: g.weights, inputs: g.inputs, outputs: g.outputs}
	for _, n := range g.nodes {
		linked.nodes = append(linked.nodes, l.node(n, at))
	}
	return linked
}

func (l *linker) node(from *node, at site) *node {
	l.countNode()
	l.countText(len(from.domain) + len(from.op) + len(from.overload))
	for _, name := range slices.Concat(from.inputs, from.outputs) {
		l.countText(len(name))
	}
	n := &node{
		name: from.name, domain: from.domain, op: from.op, inputs: from.inputs, outputs: from.outputs,
		attributes: make(map[string]*attribute, len(from.attributes)), opset: at.opsets[from.domain],
	}
	for name, a := range from.attributes {
		l.countNode()
		l.countText(len(name) + len(a.refers))
		switch {
		case a.refers != "":
			a = at.arguments[a.refers]
		case a.graph != nil:
			a = &attribute{name: name, graph: l.graph(a.graph, at)}
		case a.unusable:
			l.problems["sparse tensors"] = true
		}
		if a != nil {
			n.attributes[name] = a
		}
	}
	if fn := l.file.functions[functionName{n.domain, n.op, from.overload}]; fn != nil {
		inner := site{opsets: fn.opsets, arguments: maps.Clone(fn.defaults), depth: at.depth}
		for name := range fn.defaults {
			l.countNode()
			l.countText(len(name))
		}
		maps.Copy(inner.arguments, n.attributes)
		n.body = l.graph(&fn.graph, inner)
		return n
	}

	name := n.op
	if n.domain != "" {
		name = n.domain + "." + n.op
	}
	l.file.Ops[name]++
	n.operator = operators[name]
	// Before opset 7, attributes had other meanings.
	if n.operator == nil || n.opset < 1 || n.opset > newestOpset || n.domain == "" && n.opset < oldestOpset && len(n.attributes) > 0 {
		l.problems[fmt.Sprintf("%s (%s, opset %d)", plaintext.Name(n.op), plaintext.Name(cmp.Or(n.domain, "ai.onnx")), n.opset)] = true
	}
	if to := n.attributes["to"]; name == "Cast" && to != nil && len(to.ints) == 1 {
		l.checkType(to.ints[0])
	}
	return n
}
