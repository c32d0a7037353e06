package lazy

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/percore"
)

// Trace records what a function does with placeholders. Traces nest, and a later one is the inner.
type Trace struct {
	device *Device
	island *island
	id     uint64
	params []*graph.Node
	nodes  []*graph.Node // all that depend on it and on no inner one
	ended  bool
}

var traces atomic.Uint64

// Begin starts a trace, and points each new handle at a placeholder with the type of like.
func (d *Device) Begin(handles []*Handle, like []*graph.Node) *Trace {
	t := &Trace{device: d, island: new(island), id: traces.Add(1)}
	for i, l := range like {
		n := graph.NewParam(i, l.DType, l.Shape)
		n.State, *handles[i] = &state{refs: 1, trace: t}, Handle{n, t.island}
		t.params = append(t.params, n)
	}
	return t
}

// End makes the trace's tensors unusable, and lets go of the ordinary ones that they refer to.
func (t *Trace) End() {
	v := t.device.visit(&Handle{island: t.island})
	defer v.leave()
	for _, n := range t.nodes {
		v.detach(n)
	}
	t.ended, t.nodes = true, nil
}

// Function is a finished trace. Its graph's Params are the placeholders and then what it captured.
type Function struct {
	Graph *graph.Graph

	// Dependent says that it captured a placeholder of an outer trace, so that it is good only during that one.
	Dependent bool

	device   *Device
	island   *island // of captured
	captured []*graph.Node

	// It lives until refs is zero and every Call has left.
	refs  atomic.Int64
	calls *percore.Gate

	// constants are the buffers of captured, once those are all evaluated and beyond doubt.
	// Calls then leave the nodes and their island alone.
	constants atomic.Pointer[[]driver.Buffer]

	preparing sync.Once
	compiled  *graph.Graph // Graph, less the outputs that are Params
	sites     []*graph.Site

	compiling sync.Mutex
	program   atomic.Pointer[program]
}

// Function returns what the trace has done to compute outputs. The caller closes it.
func (t *Trace) Function(outputs []*Handle) (*Function, error) {
	v := t.device.visit(outputs...)
	defer v.leave()
	v.join(t.island)
	nodes, err := v.nodesOf(nil, outputs)
	if err != nil {
		return nil, err
	}
	f := &Function{device: t.device, island: v.island}
	f.calls = percore.NewGate(f.free)
	f.Retain()
	f.Graph, f.captured = graph.Extract(t.params, nodes, t.captures())
	for _, n := range f.captured {
		f.Dependent = v.retain(n).trace != nil || f.Dependent
	}
	return f, nil
}

// captures returns the test of whether a function takes a node as a Param. It must see each node before its inputs.
func (t *Trace) captures() func(n *graph.Node) bool {
	widening := make(map[*graph.Node]bool)
	return func(n *graph.Node) bool {
		if stateOf(n).trace == t || widening[n] || weightless(n, weightlessDepth) {
			return false
		}
		for _, repeated := range graph.Widening(n, func(n *graph.Node) bool { return isBoundary(n) || stateOf(n).trace != nil }) {
			widening[repeated] = true
		}
		return !widening[n]
	}
}

const weightlessDepth = 4

// weightless reports whether n is better repeated in a function than evaluated once and kept:
// it is a pending view, or a short expression of constants.
func weightless(n *graph.Node, depth int) bool {
	switch {
	case isBoundary(n) || stateOf(n).trace != nil || depth == 0:
		return false
	case n.Op.View() && n.Op != graph.Concat && depth == weightlessDepth:
		return true
	case n.Op.View() && n.Op != graph.Concat:
	case n.Op.Elementwise() || n.Op == graph.Concat:
		depth--
	default:
		return n.Op == graph.Const || n.Op == graph.Iota
	}
	return !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !weightless(in, min(depth, weightlessDepth-1)) })
}

// Captured returns the nodes behind the Params that follow the placeholders. Only in f's Build may anything be made of them.
func (f *Function) Captured() []*graph.Node { return f.captured }

// Build is Device.Build for nodes that are also made of what f and the others have captured.
func (f *Function) Build(in, out []*Handle, build func(in []*graph.Node) ([]*graph.Node, error), others ...*Function) error {
	v := f.device.visit(in...)
	defer v.leave()
	for _, g := range append(others, f) {
		if len(g.captured) > 0 {
			v.join(g.island)
		}
	}
	return v.build(in, out, build)
}

// Retain adds a reference, which Close drops.
func (f *Function) Retain() { f.refs.Add(1) }

// Close drops a reference.
func (f *Function) Close() {
	if f.refs.Add(-1) == 0 {
		f.calls.Close()
	}
}

func (f *Function) free() {
	v := f.device.visit(&Handle{island: f.island})
	defer v.leave()
	v.releaseAll(f.captured)
	f.captured = nil
	f.constants.Store(nil)
	if p := f.program.Swap(nil); p != nil {
		v.garbage = append(v.garbage, p)
	}
}
