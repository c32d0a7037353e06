package lazy

import (
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/graph"
)

// Trace records what a function does with placeholders. Traces nest, and a later one is the inner.
type Trace struct {
	device *Device
	id     uint64
	params []*graph.Node
	nodes  []*graph.Node // all that depend on it and on no inner one
	ended  bool
}

var traces atomic.Uint64

// Begin starts a trace, and points each new handle at a placeholder with the type of like.
func (d *Device) Begin(handles []*Handle, like []*graph.Node) *Trace {
	t := &Trace{device: d, id: traces.Add(1)}
	for i, l := range like {
		n := graph.NewParam(i, l.DType, l.Shape)
		n.State, handles[i].node = &state{refs: 1, trace: t}, n
		t.params = append(t.params, n)
	}
	return t
}

// End makes the trace's tensors unusable, and lets go of the ordinary ones that they refer to.
func (t *Trace) End() {
	d := t.device
	d.mu.Lock()
	defer d.unlock()
	for _, n := range t.nodes {
		d.detach(n)
	}
	t.ended, t.nodes = true, nil
}

// Function is a finished trace. Its graph's Params are the placeholders and then what it captured.
type Function struct {
	Graph *graph.Graph

	// Dependent says that it captured a placeholder of an outer trace, so that it is good only during that one.
	Dependent bool

	device   *Device
	refs     int
	captured []*graph.Node

	compiled *graph.Graph // Graph, less the outputs that are Params
	sites    []*graph.Site
	program  *program
}

// Function returns what the trace has done to compute outputs. The caller closes it.
func (t *Trace) Function(outputs []*Handle) (*Function, error) {
	d := t.device
	d.mu.Lock()
	defer d.unlock()
	nodes, err := d.nodesOf(outputs)
	if err != nil {
		return nil, err
	}
	f := &Function{device: d, refs: 1}
	f.Graph, f.captured = graph.Extract(t.params, nodes, func(n *graph.Node) bool {
		return stateOf(n).trace != t && !weightless(n, weightlessDepth)
	})
	for _, n := range f.captured {
		f.Dependent = d.retain(n).trace != nil || f.Dependent
	}
	return f, nil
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

// Captured returns the nodes behind the Params that follow the placeholders, for use in Build.
func (f *Function) Captured() []*graph.Node { return f.captured }

// Retain adds a reference, which Close drops.
func (f *Function) Retain() {
	f.device.mu.Lock()
	defer f.device.unlock()
	f.refs++
}

// Close drops a reference.
func (f *Function) Close() {
	f.device.mu.Lock()
	defer f.device.unlock()
	f.device.dropFunction(f)
}

func (d *Device) dropFunction(f *Function) {
	if f.refs--; f.refs > 0 {
		return
	}
	d.releaseAll(f.captured)
	f.captured = nil
	if f.program != nil {
		d.dropProgram(f.program)
		f.program = nil
	}
}

// Call points the new handles out at f's results for in. Inside a trace it repeats f's nodes, which
// that transform needs to see; elsewhere it adds one node that replays f's compiled program.
func (f *Function) Call(in, out []*Handle) error {
	d := f.device
	return d.Build(in, out, func(args []*graph.Node) ([]*graph.Node, error) {
		args = append(args, f.captured...)
		if slices.ContainsFunc(args, func(n *graph.Node) bool { return stateOf(n).trace != nil }) {
			return f.Graph.Inline(args), nil
		}
		if f.compiled == nil {
			computed := slices.DeleteFunc(slices.Clone(f.Graph.Outputs), func(n *graph.Node) bool { return n.Op == graph.Param })
			f.compiled = graph.New(f.Graph.Params, computed)
			f.compiled.Fixed, f.sites = len(f.captured), sitesOf(f.compiled)
		}
		var results []*graph.Node
		if len(f.compiled.Outputs) > 0 {
			call := &graph.Node{Op: graph.Call, In: args}
			results = call.Results(f.compiled.Outputs)
			f.refs++
			d.adopt(call, &state{function: f, results: results})
		}
		if len(results) == len(out) {
			return results, nil
		}
		all := make([]*graph.Node, len(out))
		for i, n := range f.Graph.Outputs {
			if n.Op == graph.Param {
				all[i] = args[n.Index]
			} else {
				all[i], results = results[0], results[1:]
			}
		}
		return all, nil
	})
}
