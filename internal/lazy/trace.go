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
	domain *lockDomain
	id     uint64
	params []*graph.Node
	nodes  []*graph.Node // all that depend on it and on no inner one
	ended  bool

	conditional bool // its function may not run; see Trace.owns
}

// traces counts the traces that have begun. It is the logical clock that orders nodes against traces.
var traces atomic.Uint64

// Begin starts a trace, and sets each new handle to a placeholder with the type of like. conditional says that the
// function is a branch, or a body that may never run.
func (d *Device) Begin(handles []*Handle, like []*graph.Node, conditional bool) *Trace {
	t := &Trace{device: d, domain: new(lockDomain), id: traces.Add(1), conditional: conditional}
	if conditional {
		d.conditionals.add(t.id)
	}
	for i, l := range like {
		n := graph.NewParam(i, l.DType, l.Shape)
		n.State = &state{refs: 1, trace: t}
		*handles[i] = Handle{node: n, domain: t.domain}
		t.params = append(t.params, n)
	}
	return t
}

// End makes the trace's tensors unusable, and lets go of the ordinary ones that they refer to.
func (t *Trace) End() {
	tx := t.device.beginTxn(&Handle{domain: t.domain})
	defer tx.end()
	for _, n := range t.nodes {
		tx.detach(n)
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

	// Composite says that a call within a trace adds one node, and not all of the graph's. It must capture nothing.
	Composite bool

	device   *Device
	began    uint64      // the id of its trace
	domain   *lockDomain // of captured
	captured []*graph.Node

	// It lives until refs is zero and no Call node refers to it.
	refs  atomic.Int64
	calls *multicore.RefCount

	// constants are the buffers of captured, once those are all evaluated and their index checks have passed. Calls
	// then need neither the nodes nor their domain's lock.
	constants atomic.Pointer[[]device.Buffer]

	preparing sync.Once
	compiled  *graph.Graph // Graph, less the outputs that are Params
	sites     []*graph.Site
	endless   bool // it has a loop that may never end

	compiling                 sync.Mutex
	program, noPrepackProgram atomic.Pointer[program]
}

// Function returns what the trace has done to compute outputs. The caller expands its graph's Composites, and closes it.
func (t *Trace) Function(outputs []*Handle) (*Function, error) {
	tx := t.device.beginTxn(outputs...)
	defer tx.end()
	tx.union(t.domain)
	g, captured, err := tx.extract(t, outputs)
	if err != nil {
		return nil, err
	}
	f := &Function{Graph: g, device: t.device, began: t.id, domain: tx.domain, captured: captured}
	f.calls = multicore.NewRefCount(f.free)
	f.Retain()
	for _, n := range f.captured {
		f.Dependent = tx.retain(n).trace != nil || f.Dependent
	}
	return f, nil
}

// extract copies a trace's function out of the pending graph. It may drop the lock.
func (tx *txn) extract(t *Trace, outputs []*Handle) (g *graph.Graph, captured []*graph.Node, err error) {
	for {
		nodes, err := tx.nodesOf(nil, outputs)
		if err != nil {
			return nil, nil, err
		}
		g, captured = graph.Extract(t.params, nodes, t.captures())
		if !slices.ContainsFunc(captured, t.ownsCall) {
			return g, captured, nil
		}
		nodes, missing := t.withoutCalls(nodes, tx.domain)
		if missing == nil {
			g, captured = graph.Extract(t.params, nodes, t.captures())
			return g, captured, nil
		}
		tx.union(missing)
	}
}

// HoistConstants moves what f's branches and loops compute from its constants alone out of f, as further captured
// values. It is for a new function that will be called many times.
func (f *Function) HoistConstants() {
	if f.Dependent || len(f.captured) == 0 || !f.Graph.HasControl() {
		return
	}
	first := len(f.Graph.Params) - len(f.captured)
	rest, constants := f.Graph.HoistConstants(first)
	if len(constants.Outputs) == 0 {
		return
	}
	tx := f.device.beginTxn(&Handle{domain: f.domain})
	defer tx.end()
	values := constants.Inline(append(make([]*graph.Node, first), f.captured...))
	tx.retainAll(values)
	f.Graph = rest.Verified("hoisting constants")
	f.captured = append(f.captured, values...)
}

// What one Jit keeps. It traces a forgotten signature again.
const (
	MostTraces     = 256
	MostTraceBytes = 128 << 20
)

// HeapForNode is about what a node takes of Go's heap while its function is kept, with its share of the plan.
const HeapForNode = 320

// HeapBytes estimates what f and its program keep on Go's heap.
func (f *Function) HeapBytes() int { return HeapForNode * countNodes(f.Graph) }

func countNodes(g *graph.Graph) int {
	count := len(g.Nodes)
	for _, n := range g.Nodes {
		for _, body := range n.Bodies {
			count += countNodes(body)
		}
	}
	return count
}

// Captured returns the nodes behind the Params that follow the placeholders. Only the callback of f.Build may use them
// as inputs.
func (f *Function) Captured() []*graph.Node { return f.captured }

// Build is Device.Build for nodes that are also made of what f and the others have captured.
func (f *Function) Build(
	in, out []*Handle, build func(in []*graph.Node) ([]*graph.Node, error), others ...*Function,
) error {
	tx := f.device.beginTxn(in...)
	defer tx.end()
	for _, g := range append(others, f) {
		if len(g.captured) > 0 {
			tx.union(g.domain)
		}
	}
	return tx.build(in, out, build)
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
	tx := f.device.beginTxn(&Handle{domain: f.domain})
	defer tx.end()
	tx.releaseAll(f.captured)
	f.captured = nil
	f.constants.Store(nil)
	for _, p := range []*program{f.program.Swap(nil), f.noPrepackProgram.Swap(nil)} {
		if p != nil {
			tx.garbage = append(tx.garbage, p)
		}
	}
}
