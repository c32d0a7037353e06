package lazy

import (
	"context"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/graph"
)

// Handle is one counted reference to a node. The zero Handle is closed.
type Handle struct{ node *graph.Node }

// state is what a graph.Node needs to be lazy. A node has one from the first time that it is referred to,
// and from then until it is evaluated or let go of, it refers to its inputs.
type state struct {
	refs  int
	trace *Trace // the innermost that it depends on, if any

	data  *storage // once evaluated
	doubt *doubt
	busy  *job // that is evaluating it

	source   source        // of a Data node that is not on the device yet
	function *Function     // of a Call
	results  []*graph.Node // of a Call, or of another node that has several

	computed bool // inside some other node's evaluation, and not stored
	backlog
}

func stateOf(n *graph.Node) *state {
	s, _ := n.State.(*state)
	return s
}

func (d *Device) retain(n *graph.Node) *state {
	s := stateOf(n)
	if s == nil {
		s = new(state)
		d.adopt(n, s)
	}
	s.refs++
	return s
}

func (d *Device) adopt(n *graph.Node, s *state) {
	n.State = s
	s.begin(d.uploaded)
	for _, in := range n.In {
		of := d.retain(in)
		if of.trace != nil && (s.trace == nil || of.trace.id > s.trace.id) {
			s.trace = of.trace
		}
		if of.data == nil {
			s.include(n, &of.backlog)
		}
	}
	if n.Op == graph.Result && n.In[0].Op != graph.Call {
		of := stateOf(n.In[0])
		of.results = append(of.results, n)
	}
	s.add(n)
	if s.trace != nil {
		s.trace.nodes = append(s.trace.nodes, n)
	}
}

func (d *Device) release(n *graph.Node) {
	s := stateOf(n)
	if s.refs--; s.refs > 0 {
		return
	}
	if s.data != nil {
		d.dropStorage(s.data)
		s.data = nil
	}
	d.detach(n)
}

func (d *Device) releaseAll(nodes []*graph.Node) {
	for _, n := range nodes {
		d.release(n)
	}
}

// detach lets go of all that n would be computed from.
func (d *Device) detach(n *graph.Node) {
	s, in := stateOf(n), n.In
	n.In, s.results = nil, nil
	d.releaseAll(in)
	if s.source != nil {
		d.garbage = append(d.garbage, s.source)
		s.source = nil
	}
	if s.function != nil {
		d.dropFunction(s.function)
		s.function = nil
	}
}

// settle makes data, whose reference it takes over, the value of n.
func (d *Device) settle(n *graph.Node, data *storage, doubt *doubt) {
	s := stateOf(n)
	if s == nil || s.refs == 0 || s.data != nil {
		d.dropStorage(data)
		return
	}
	s.data, s.doubt = data, doubt
	d.detach(n)
}

var (
	errTensorClosed = fault.New(fault.ErrClosed, "the tensor is closed")
	errEscaped      = fault.New(fault.ErrTraced, "the tensor was made inside a transform that has returned; return it from the function instead")
	errTraced       = fault.New(fault.ErrTraced, "the tensor is a placeholder inside a transform and has no value; return it from the function and read the result")
)

// usable reports why a new node may not refer to h.
func (d *Device) usable(h *Handle) error {
	switch {
	case h.node == nil:
		return errTensorClosed
	case stateOf(h.node).trace != nil && stateOf(h.node).trace.ended:
		return errEscaped
	}
	return d.Err()
}

// Check reports why h can no longer be used, and whether it is a placeholder.
func (d *Device) Check(h *Handle) (traced bool, err error) {
	d.mu.Lock()
	defer d.unlock()
	if err := d.usable(h); err != nil {
		return false, err
	}
	return stateOf(h.node).trace != nil, nil
}

// Drop closes h. It may be closed already.
func (d *Device) Drop(h *Handle) {
	d.mu.Lock()
	if n := h.node; n != nil {
		h.node = nil
		d.release(n)
	}
	d.unlock()
}

func (d *Device) nodesOf(handles []*Handle) ([]*graph.Node, error) {
	nodes := make([]*graph.Node, len(handles))
	for i, h := range handles {
		if err := d.usable(h); err != nil {
			return nil, err
		}
		nodes[i] = h.node
	}
	return nodes, d.Err()
}

// Build points the new handles out at the nodes that f makes of those of in.
// f runs under the device's lock, and may use only the constructors of package graph.
func (d *Device) Build(in, out []*Handle, f func(in []*graph.Node) ([]*graph.Node, error)) error {
	d.mu.Lock()
	nodes, err := d.nodesOf(in)
	if err == nil {
		nodes, err = f(nodes)
	}
	if err != nil {
		d.unlock()
		return err
	}
	var overdue []*graph.Node
	for i, n := range nodes {
		d.retain(n)
		out[i].node = n
		if d.overdue(n) {
			overdue = append(overdue, n)
		}
	}
	d.unlock()
	if overdue != nil {
		// If this fails the nodes stay pending, and reading them reports why.
		_ = d.evaluate(context.Background(), overdue)
	}
	return nil
}

// Type returns the type of a new handle that no other goroutine has yet.
func (h *Handle) Type() (dtype.T, []int) { return h.node.DType, h.node.Shape }
