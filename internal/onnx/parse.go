package onnx

import (
	"math"
	"sync/atomic"
)

// The field numbers in this file are those of onnx.proto.

type graph struct {
	nodes           []*node
	weights         []*stored
	inputs, outputs []Port
	defaults        []Port // inputs of the model that a weight stands in for, unless they are given

	captures []string // the names that it takes from the graphs around it
	flaw     error    // why its nodes cannot be put in order
}

type node struct {
	name, domain, op, overload string
	inputs, outputs            []string // "" where an optional one is left out
	attributes                 attributes
	repeated                   string // an attribute that the file gives twice

	// Linking sets these.
	opset    int
	operator *operator
	body     *graph  // in place of an operator, if the node calls a function of the model
	uses     []use   // of each output
	float8   *float8 // the format that it converts to or from, if any

	// folded is the results of a node that depends on weights alone, which all signatures share.
	folded atomic.Pointer[[]*value]
	// derived is the same for what an operator makes of those of its inputs that are weights.
	derived atomic.Pointer[[]*value]

	draws atomic.Uint64 // of a random op
}

type attributes = map[string]*attribute

type attribute struct {
	name    string
	kind    int    // an AttributeProto.AttributeType, or zero if the file does not say
	refers  string // the attribute of the enclosing function that stands in for this one
	ints    []int  // a single one too
	floats  []float64
	texts   []string
	tensor  *stored
	graph   *graph
	foreign bool // it holds what no supported op takes, such as a sparse tensor
}

type function struct {
	graph
	takes    map[string]bool // the names of its attributes
	defaults attributes
	opsets   map[string]int
}

type functionName struct{ domain, name, overload string }

// Port is an input or an output of a graph.
type Port struct {
	Name    string
	Shape   []int    // nil if the file does not say, and -1 where a size is free
	Symbols []string // the name of each free size, or ""

	element  int  // a TensorProto.DataType
	compound bool // a sequence, map, optional or sparse tensor
}

// parser copies everything out of the file but the elements of tensors.
type parser struct {
	tally
	depth   int
	tensors []*stored
}

func (p *parser) text(f field) string {
	p.countText(len(f.bytes))
	return string(f.bytes)
}

func (p *parser) model(message []byte, m *File) {
	m.Opsets, m.functions = make(map[string]int), make(map[functionName]*function)
	for f := range fields(message) {
		switch f.number {
		case 1:
			m.version = int(f.scalar)
		case 2:
			m.Producer = p.text(f)
		case 7:
			m.graph = p.graph(f.bytes)
		case 8:
			p.opset(f.bytes, m.Opsets)
		case 25:
			name, fn := p.function(f.bytes)
			m.functions[name] = fn
		}
	}
	if m.graph == nil {
		fail("the file is damaged or cut short: it has no graph")
	}
	if len(m.Opsets) == 0 && m.version >= 3 { // they are required since then, and are written after the graph
		fail("the file is damaged or cut short: it imports no opset")
	}
}

// domain gives the standard domain, which has two names, as "".
func (p *parser) domain(f field) string {
	if name := p.text(f); name != "ai.onnx" {
		return name
	}
	return ""
}

func (p *parser) opset(message []byte, into map[string]int) {
	domain, version := "", 0
	for f := range fields(message) {
		switch f.number {
		case 1:
			domain = p.domain(f)
		case 2:
			version = int(f.scalar)
		}
	}
	p.countNode()
	into[domain] = version
}

func (p *parser) function(message []byte) (name functionName, fn *function) {
	p.countNode()
	fn = &function{takes: make(map[string]bool), defaults: make(attributes), opsets: make(map[string]int)}
	for f := range fields(message) {
		switch f.number {
		case 1:
			name.name = p.text(f)
		case 4:
			p.countNode()
			fn.inputs = append(fn.inputs, Port{Name: p.text(f)})
		case 5:
			p.countNode()
			fn.outputs = append(fn.outputs, Port{Name: p.text(f)})
		case 6:
			fn.takes[p.text(f)] = true
		case 7:
			fn.nodes = append(fn.nodes, p.node(f.bytes))
		case 9:
			p.opset(f.bytes, fn.opsets)
		case 10:
			name.domain = p.domain(f)
		case 11:
			a := p.attribute(f.bytes)
			fn.takes[a.name], fn.defaults[a.name] = true, a
		case 13:
			name.overload = p.text(f)
		}
	}
	p.sortNodes(&fn.graph)
	return name, fn
}

func (p *parser) graph(message []byte) *graph {
	if p.depth++; p.depth > mostNesting {
		fail("graphs are nested over %d deep, which is the limit", mostNesting)
	}
	g := new(graph)
	for f := range fields(message) {
		switch f.number {
		case 1:
			g.nodes = append(g.nodes, p.node(f.bytes))
		case 5:
			g.weights = append(g.weights, p.tensor(f.bytes))
		case 11:
			g.inputs = append(g.inputs, p.port(f.bytes))
		case 12:
			g.outputs = append(g.outputs, p.port(f.bytes))
		case 15:
			unsupported("sparse weights are not supported")
		}
	}
	p.depth--
	p.sortNodes(g)
	return g
}

func (p *parser) node(message []byte) *node {
	p.countNode()
	n := new(node)
	for f := range fields(message) {
		switch f.number {
		case 1:
			n.inputs = append(n.inputs, p.text(f))
		case 2:
			n.outputs = append(n.outputs, p.text(f))
		case 3:
			n.name = p.text(f)
		case 4:
			n.op = p.text(f)
		case 5:
			if n.attributes == nil {
				n.attributes = make(attributes)
			}
			a := p.attribute(f.bytes)
			if n.attributes[a.name] != nil {
				n.repeated = a.name
			}
			n.attributes[a.name] = a
		case 7:
			n.domain = p.domain(f)
		case 8:
			n.overload = p.text(f)
		}
	}
	return n
}

func (p *parser) attribute(message []byte) *attribute {
	p.countNode()
	a := new(attribute)
	for f := range fields(message) {
		switch f.number {
		case 1:
			a.name = p.text(f)
		case 2, 7:
			for bits := range f.fixed32s {
				p.count()
				a.floats = append(a.floats, float64(math.Float32frombits(bits)))
			}
		case 3, 8:
			for v := range f.varints {
				p.count()
				a.ints = append(a.ints, int(v))
			}
		case 4, 9:
			a.texts = append(a.texts, p.text(f))
		case 5:
			a.tensor = p.tensor(f.bytes)
		case 6:
			a.graph = p.graph(f.bytes)
		case 20:
			a.kind = int(f.scalar)
		case 21:
			a.refers = p.text(f)
		case 10, 11, 14, 15, 22, 23:
			a.foreign = true
		}
	}
	// Writers built on proto3 leave out a single value that is zero.
	switch {
	case a.kind == attributeKinds["float"] && a.floats == nil:
		a.floats = []float64{0}
	case a.kind == attributeKinds["int"] && a.ints == nil:
		a.ints = []int{0}
	case a.kind == attributeKinds["string"] && a.texts == nil:
		a.texts = []string{""}
	}
	return a
}

func (p *parser) port(message []byte) (port Port) {
	p.countNode()
	for f := range fields(message) {
		switch f.number {
		case 1:
			port.Name = p.text(f)
		case 2:
			for kind := range fields(f.bytes) {
				switch kind.number {
				case 1:
					p.tensorType(kind.bytes, &port)
				case 4, 5, 8, 9:
					port.compound = true
				}
			}
		}
	}
	return port
}

func (p *parser) tensorType(message []byte, port *Port) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			port.element = int(f.scalar)
		case 2:
			port.Shape, port.Symbols = []int{}, nil
			for dimension := range fields(f.bytes) {
				p.count()
				size, symbol := -1, ""
				for d := range fields(dimension.bytes) {
					switch d.number {
					case 1:
						size = max(int(d.scalar), -1)
					case 2:
						symbol = p.text(d)
					}
				}
				port.Shape, port.Symbols = append(port.Shape, size), append(port.Symbols, symbol)
			}
		}
	}
}
