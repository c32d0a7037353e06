package lazy

import "github.com/axle/axle/internal/compile/graph"

// KnownFailure returns the error of a failed index check that h's value is already known to depend on. It evaluates
// nothing.
func (d *Device) KnownFailure(h *Handle) error {
	failures := d.checks.failures.Load()
	if failures == 0 {
		return nil
	}
	defer d.beginTxn(h).end()
	if h.node == nil || isTraced(h.node) {
		return nil
	}
	return failureBehind(h.node, failures)
}

// failureBehind searches n's pending graph for a failed check. failures is the device's count of them, and a subgraph
// that was found clean at the same count is skipped.
func failureBehind(n *graph.Node, failures uint64) error {
	s := stateOf(n)
	switch {
	case s.data != nil:
		return s.check.failure()
	case s.cleanAt == failures || n.Op == graph.Salvage:
		return nil
	}
	for _, in := range sourcesOf(n) {
		if err := failureBehind(in, failures); err != nil {
			return err
		}
	}
	s.cleanAt = failures
	return nil
}

// sourcesOf returns the inputs whose checks a pending node will inherit. For a result of a Call, that is known only
// once the program is compiled.
func sourcesOf(n *graph.Node) (sources []*graph.Node) {
	if n.Op == graph.Result && n.In[0].Whole() != nil {
		return n.In[0].Sources(n.Position())
	}
	if n.Op != graph.Result || n.In[0].Op != graph.Call {
		return n.In
	}
	call := n.In[0]
	p := stateOf(call).function.program.Load()
	if p == nil || !p.finished() || p.err != nil {
		return nil
	}
	for _, i := range p.classes[p.class[n.Position()]].params {
		if i < len(call.In) {
			sources = append(sources, call.In[i])
		}
	}
	return sources
}

// NameChecks labels the pending index checks behind the handles with the part of a model that they belong to. It skips
// the nodes that an earlier call has reached.
func (d *Device) NameChecks(handles []*Handle, within string) {
	defer d.beginTxn(handles...).end()
	var name func(n *graph.Node)
	name = func(n *graph.Node) {
		if s := stateOf(n); !s.named {
			s.named = true
			if n.Op == graph.Checked && within != "" && n.Site().Within == "" {
				n.Site().Within = within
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
