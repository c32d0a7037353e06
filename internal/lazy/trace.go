package lazy

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
)

// Trace records what a function does with placeholders. Traces nest, and a later one is the inner.
type Trace struct {
	device *Device
	island *island
	id     uint64
	params []*graph.Node
	nodes  []*graph.Node // all that depend on it and on no inner one
	ended  bool

	conditional bool // its function may not run; see Trace.owns
}

// traces counts those that have begun, and so is a clock by which nodes are older or younger than each.
var traces atomic.Uint64

// Begin starts a trace, and points each new handle at a placeholder with the type of like.
// conditional says that the function is a branch, or a body that may never run.
func (d *Device) Begin(handles []*Handle, like []*graph.Node, conditional bool) *Trace {
	t := &Trace{device: d, island: new(island), id: traces.Add(1), conditional: conditional}
	if conditional {
		d.conditionals.add(t.id)
	}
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
	if t.conditional {
		t.device.conditionals.remove(t.id)
	}
}

// Function is a finished trace. Its graph's Params are the placeholders and then what it captured.
type Function struct {
	Graph *graph.Graph

	// Dependent says that it captured a placeholder of an outer trace, so that it is good only during that one.
	Dependent bool

	device   *Device
	began    uint64  // the id of its trace
	island   *island // of captured
	captured []*graph.Node

	// It lives until refs is zero and every Call has left.
	refs  atomic.Int64
	calls *multicore.Gate

	// constants are the buffers of captured, once those are all evaluated and beyond doubt.
	// Calls then leave the nodes and their island alone.
	constants atomic.Pointer[[]device.Buffer]

	preparing sync.Once
	compiled  *graph.Graph // Graph, less the outputs that are Params
	sites     []*graph.Site
	endless   bool // it has a loop that may never end

	compiling            sync.Mutex
	program, leanProgram atomic.Pointer[program]
}

// Function returns what the trace has done to compute outputs. The caller closes it.
func (t *Trace) Function(outputs []*Handle) (*Function, error) {
	v := t.device.visit(outputs...)
	defer v.leave()
	v.join(t.island)
	g, captured, err := v.extract(t, outputs)
	if err != nil {
		return nil, err
	}
	f := &Function{Graph: g, device: t.device, began: t.id, island: v.island, captured: captured}
	f.calls = multicore.NewGate(f.free)
	f.Retain()
	for _, n := range f.captured {
		f.Dependent = v.retain(n).trace != nil || f.Dependent
	}
	return f, nil
}

// extract copies a trace's function out of the pending graph. It may drop the lock.
func (v *visit) extract(t *Trace, outputs []*Handle) (g *graph.Graph, captured []*graph.Node, err error) {
	for {
		nodes, err := v.nodesOf(nil, outputs)
		if err != nil {
			return nil, nil, err
		}
		g, captured = graph.Extract(t.params, nodes, t.captures())
		if !slices.ContainsFunc(captured, t.ownsCall) {
			return g, captured, nil
		}
		nodes, missing := t.withoutCalls(nodes, v.island)
		if missing == nil {
			g, captured = graph.Extract(t.params, nodes, t.captures())
			return g, captured, nil
		}
		v.join(missing)
	}
}

// HoistConstants has a new function, which will be called many times, capture what its branches and loops
// compute from its constants alone.
func (f *Function) HoistConstants() {
	if f.Dependent || len(f.captured) == 0 || !f.Graph.HasControl() {
		return
	}
	first := len(f.Graph.Params) - len(f.captured)
	rest, constants := f.Graph.HoistConstants(first)
	if len(constants.Outputs) == 0 {
		return
	}
	v := f.device.visit(&Handle{island: f.island})
	defer v.leave()
	values := constants.Inline(append(make([]*graph.Node, first), f.captured...))
	v.claim(nil, nil, values)
	f.Graph, f.captured = rest.Verified("hoisting constants"), append(f.captured, values...)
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
	for _, p := range []*program{f.program.Swap(nil), f.leanProgram.Swap(nil)} {
		if p != nil {
			v.garbage = append(v.garbage, p)
		}
	}
}
