package lazy

import "github.com/axle/axle/internal/compile/graph"

// KnownFailure returns the error of a failed index check that h's value is already known to depend on. It evaluates nothing.
func (d *Device) KnownFailure(h *Handle) error {
	failures := d.doubts.failures.Load()
	if failures == 0 {
		return nil
	}
	defer d.visit(h).leave()
	if h.node == nil || isTraced(h.node) {
		return nil
	}
	return failureBehind(h.node, failures)
}

// failureBehind looks through n's pending graph, but for the parts that were found sound when as many checks had failed.
func failureBehind(n *graph.Node, failures uint64) error {
	s := stateOf(n)
	switch {
	case s.data != nil:
		return s.doubt.failure()
	case s.soundAt == failures || n.Op == graph.Salvage:
		return nil
	}
	for _, in := range sourcesOf(n) {
		if err := failureBehind(in, failures); err != nil {
			return err
		}
	}
	s.soundAt = failures
	return nil
}

// sourcesOf returns the inputs whose doubts a pending node will have. For a result of a Call, only a compiled program can tell.
func sourcesOf(n *graph.Node) (sources []*graph.Node) {
	if n.Op != graph.Result || n.In[0].Op != graph.Call {
		return n.In
	}
	call := n.In[0]
	p := stateOf(call).function.program.Load()
	if p == nil || !p.finished() || p.err != nil {
		return nil
	}
	for _, i := range p.classes[p.class[n.Index]].params {
		if i < len(call.In) {
			sources = append(sources, call.In[i])
		}
	}
	return sources
}

// NameChecks says which part of a model the pending index checks behind the handles belong to,
// unless an earlier call has passed them.
func (d *Device) NameChecks(handles []*Handle, within string) {
	defer d.visit(handles...).leave()
	var name func(n *graph.Node)
	name = func(n *graph.Node) {
		if s := stateOf(n); !s.named {
			s.named = true
			if n.Op == graph.Checked && within != "" && n.Site.Within == "" {
				n.Site.Within = within
			}
			for _, in := range n.In {
				name(in)
			}
		}
	}
	for _, h := range handles {
		if h.node != nil {
			name(h.node)
		}
	}
}
