package lazy

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// Handle is one counted reference to a node. The zero Handle is closed.
type Handle struct {
	node   *graph.Node
	island *island // never changes once it is set
}

// state is what a graph.Node needs to be lazy. A node has one from the first time that it is referred to,
// and from then until it is evaluated or let go of, it refers to its inputs.
type state struct {
	refs  int
	trace *Trace // the innermost that it depends on, if any
	born  uint64 // the count of traces when it was made
	home  home   // nil for most

	data  *storage // once evaluated
	doubt *doubt
	busy  *job // that is evaluating it

	source   source          // of a Data node that is not on the device yet
	function *Function       // of a Call
	door     *multicore.Door // by which that is using its function
	results  []*graph.Node   // of a Call, or of another node that has several

	computed bool   // inside some other node's evaluation, and not stored
	named    bool   // NameChecks has passed it
	soundAt  uint64 // see failureBehind
	backlog
}

func stateOf(n *graph.Node) *state {
	s, _ := n.State.(*state)
	return s
}

func (v *visit) retain(n *graph.Node) *state {
	s := stateOf(n)
	if s == nil {
		s = new(state)
		v.adopt(n, s)
	}
	s.refs++
	return s
}

func (v *visit) adopt(n *graph.Node, s *state) {
	n.State, s.born = s, traces.Load()
	s.begin(v.uploaded.Load())
	for _, in := range n.In {
		of := v.retain(in)
		if of.trace != nil && (s.trace == nil || of.trace.id > s.trace.id) {
			s.trace = of.trace
		}
		if of.data == nil {
			s.include(n, &of.backlog)
		}
	}
	for _, in := range n.In {
		if data := stateOf(in).data; data != nil && s.trace == nil && data.isBatch() {
			s.largestBatch = max(s.largestBatch, data.bytes)
			if data.uses == 0 {
				data.setPinned(true)
			}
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

func (v *visit) release(n *graph.Node) {
	s := stateOf(n)
	if s.refs--; s.refs > 0 {
		return
	}
	if s.data != nil {
		v.dropStorage(s.data)
		if s.data = nil; s.home != nil && s.home.vacant() {
			v.garbage = append(v.garbage, s.home)
		}
	}
	v.detach(n)
}

func (v *visit) releaseAll(nodes []*graph.Node) {
	for _, n := range nodes {
		v.release(n)
	}
}

// detach lets go of all that n would be computed from.
func (v *visit) detach(n *graph.Node) {
	s, in := stateOf(n), n.In
	n.In, s.results = nil, nil
	v.releaseAll(in)
	if s.source != nil {
		v.garbage = append(v.garbage, s.source)
		s.source = nil
	}
	if s.function != nil {
		v.garbage = append(v.garbage, exit{s.door})
		s.function, s.door = nil, nil
	}
}

// settle makes data, whose reference it takes over, the value of n.
func (v *visit) settle(n *graph.Node, data *storage, doubt *doubt) {
	s := stateOf(n)
	if s == nil || s.refs == 0 || s.data != nil {
		v.dropStorage(data)
		return
	}
	s.data, s.doubt = data, doubt
	v.detach(n)
}

var (
	errTensorClosed = fault.New(fault.ErrClosed, "the tensor is closed")
	errEscaped      = fault.New(fault.ErrTraced, "the tensor was made inside a transform that has returned; return it from the function instead (for Grad, use GradAux)")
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
	defer d.visit(h).leave()
	if err := d.usable(h); err != nil {
		return false, err
	}
	return isTraced(h.node), nil
}

// Drop closes h. It may be closed already.
func (d *Device) Drop(h *Handle) {
	v := d.visit(h)
	defer v.leave()
	if n := h.node; n != nil {
		h.node = nil
		if s := stateOf(n); s.data != nil && s.refs > 1 {
			s.data.setPinned(true)
		}
		v.release(n)
	}
}

// nodesOf appends the nodes of handles to a list.
func (v *visit) nodesOf(nodes []*graph.Node, handles []*Handle) ([]*graph.Node, error) {
	nodes = slices.Grow(nodes, len(handles))
	for _, h := range handles {
		if err := v.usable(h); err != nil {
			return nodes, err
		}
		nodes = append(nodes, h.node)
	}
	return nodes, v.Err()
}

// Build points the new handles out at the nodes that f makes of those of in.
// f runs under a lock, and may use only the constructors of package graph.
func (d *Device) Build(in, out []*Handle, f func(in []*graph.Node) ([]*graph.Node, error)) error {
	v := d.visit(in...)
	defer v.leave()
	return v.build(in, out, f)
}

func (v *visit) build(in, out []*Handle, f func([]*graph.Node) ([]*graph.Node, error)) (err error) {
	defer fault.ReportBug(&err, "building a graph")
	nodes, err := v.nodesOf(nil, in)
	if err == nil {
		nodes, err = f(nodes)
	}
	if err != nil {
		return err
	}
	var overdue []*graph.Node
	for i, n := range nodes {
		v.retain(n)
		*out[i] = Handle{n, v.island}
		if overdue == nil || !sameCall(n, overdue[0]) {
			overdue = v.appendOverdue(overdue, n)
		}
	}
	if overdue != nil {
		v.claim(nil, nil, overdue)
		defer v.releaseAll(overdue)
		v.catchUp(context.Background(), overdue)
		v.settleDoubts(context.Background(), overdue)
	} else if v.pinned.Load() > v.allowance() {
		v.unpin(nodes)
	}
	return nil
}

// catchUp evaluates nodes that nobody has asked for. If that fails they stay pending, and reading them reports why.
func (v *visit) catchUp(ctx context.Context, nodes []*graph.Node) {
	var err error
	defer fault.ReportBug(&err, "evaluating")
	_ = v.advance(ctx, nodes)
}

// Type returns the type of a new handle that no other goroutine has yet.
func (h *Handle) Type() (dtype.T, []int) { return h.node.DType, h.node.Shape }
