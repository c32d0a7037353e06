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
	domain *lockDomain // never changes once it is set
}

// state is the lazy-evaluation state of a graph.Node. A node gets one with its first reference. It then holds
// references to its inputs until it is evaluated or released.
type state struct {
	refs  int
	trace *Trace // the innermost that it depends on, if any
	born  uint64 // its creation time: the value of traces then
	owner owner  // nil unless the node is pooled

	data  *storage      // once evaluated
	check *pendingCheck // that data depends on, if any
	busy  *job          // that is evaluating it

	source   source         // of a Data node that is not on the device yet
	function *Function      // of a Call
	ref      *multicore.Ref // the Call's reference to its function
	results  []*graph.Node  // of a Call, or of another node that has several

	computed bool   // it was computed inside another node's kernel, and not stored
	named    bool   // NameChecks has reached it
	cleanAt  uint64 // see failureBehind

	beforeZeros bool // it is a Slice that leaves out only zeros; see padding.go
	backlog
	marks
}

func stateOf(n *graph.Node) *state {
	s, _ := n.State.(*state)
	return s
}

func (tx *txn) retain(n *graph.Node) *state {
	s := stateOf(n)
	if s == nil {
		s = new(state)
		tx.adopt(n, s)
	}
	s.refs++
	return s
}

func (tx *txn) retainAll(nodes []*graph.Node) {
	for _, n := range nodes {
		tx.retain(n)
	}
}

// adopt makes s the state of a new node, and retains the node's inputs.
func (tx *txn) adopt(n *graph.Node, s *state) {
	n.State, s.born = s, traces.Load()
	s.begin(tx.uploaded.Load())
	for _, in := range n.In {
		of := tx.retain(in)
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

func (tx *txn) release(n *graph.Node) {
	s := stateOf(n)
	s.refs--
	if s.refs > 0 {
		return
	}
	if s.data != nil {
		tx.dropStorage(s.data)
		s.data = nil
		if s.owner != nil && s.owner.unused() {
			tx.garbage = append(tx.garbage, s.owner)
		}
	}
	tx.detach(n)
}

func (tx *txn) releaseAll(nodes []*graph.Node) {
	for _, n := range nodes {
		tx.release(n)
	}
}

// detach releases everything that n would be computed from.
func (tx *txn) detach(n *graph.Node) {
	s, in := stateOf(n), n.In
	n.In, s.results = nil, nil
	tx.releaseAll(in)
	if s.source != nil {
		tx.garbage = append(tx.garbage, s.source)
		s.source = nil
	}
	if s.function != nil {
		tx.garbage = append(tx.garbage, s.ref)
		s.function, s.ref = nil, nil
	}
}

// setValue makes data the value of n, and takes over the reference to it.
func (tx *txn) setValue(n *graph.Node, data *storage, check *pendingCheck) {
	s := stateOf(n)
	if s == nil || s.refs == 0 || s.data != nil {
		tx.dropStorage(data)
		return
	}
	s.data, s.check = data, check
	tx.detach(n)
}

var (
	errTensorClosed = fault.New(fault.ErrClosed, "the tensor is closed")
	errEscaped      = fault.New(fault.ErrTraced,
		"the tensor was made inside a transform that has returned; "+
			"return it from the function instead (for Grad, use GradAux)")
	errTraced = fault.New(fault.ErrTraced,
		"the tensor is a placeholder inside a transform and has no value; "+
			"return it from the function and read the result")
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
	defer d.beginTxn(h).end()
	if err := d.usable(h); err != nil {
		return false, err
	}
	return isTraced(h.node), nil
}

// Drop closes h. It may be closed already.
func (d *Device) Drop(h *Handle) {
	tx := d.beginTxn(h)
	defer tx.end()
	if n := h.node; n != nil {
		h.node = nil
		if s := stateOf(n); s.data != nil && s.refs > 1 {
			s.data.setPinned(true)
		}
		tx.release(n)
	}
}

// nodesOf appends the nodes of handles to a list.
func (tx *txn) nodesOf(nodes []*graph.Node, handles []*Handle) ([]*graph.Node, error) {
	nodes = slices.Grow(nodes, len(handles))
	for _, h := range handles {
		if err := tx.usable(h); err != nil {
			return nodes, err
		}
		nodes = append(nodes, h.node)
	}
	return nodes, tx.Err()
}

// Build calls f on the nodes of in, and sets the new handles in out to the nodes that it returns. f runs under a lock,
// and may use only the constructors of package graph.
func (d *Device) Build(in, out []*Handle, f func(in []*graph.Node) ([]*graph.Node, error)) error {
	tx := d.beginTxn(in...)
	defer tx.end()
	return tx.build(in, out, f)
}

func (tx *txn) build(in, out []*Handle, f func([]*graph.Node) ([]*graph.Node, error)) (err error) {
	defer fault.ReportBug(&err, "building a graph")
	nodes, err := tx.nodesOf(nil, in)
	if err == nil {
		nodes, err = f(nodes)
	}
	if err != nil {
		return err
	}
	var overdue []*graph.Node
	for i, n := range nodes {
		tx.retain(n)
		*out[i] = Handle{node: n, domain: tx.domain}
		if overdue == nil || !sameCall(n, overdue[0]) {
			overdue = tx.appendOverdue(overdue, n)
		}
	}
	if overdue != nil {
		tx.retainAll(overdue)
		defer tx.releaseAll(overdue)
		tx.evaluateEagerly(context.Background(), overdue)
		tx.awaitChecks(context.Background(), overdue)
	} else if tx.pinned.Load() > tx.allowance() {
		tx.unpin(nodes)
	}
	return nil
}

// evaluateEagerly evaluates nodes that nobody has read yet. If that fails they stay pending, and a read reports why.
func (tx *txn) evaluateEagerly(ctx context.Context, nodes []*graph.Node) {
	var err error
	defer fault.ReportBug(&err, "evaluating")
	_ = tx.advance(ctx, nodes)
}

// Type returns the type of a new handle that no other goroutine has yet.
func (h *Handle) Type() (dtype.T, []int) { return h.node.DType, h.node.Shape }
