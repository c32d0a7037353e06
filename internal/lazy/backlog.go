package lazy

import (
	"cmp"

	"github.com/axle/axle/internal/compile/graph"
)

// backlog measures the pending graph behind a node, so that a loop that never reads can be
// evaluated from time to time.
type backlog struct {
	weight   int32 // too high where paths meet again, or where inputs were evaluated since
	checks   int32 // likewise, the index checks
	depth    int32
	lookAt   int32 // the depth before which it is not worth measuring again
	uploaded int64 // Device.uploaded when its oldest node was made

	largestBatch int64  // bytes; see unpin
	dueSince     uint64 // unless zero, the count of traces when it first seemed overdue
}

const (
	mostWeight    = 2048
	callWeight    = 128 // a Call stands for a whole program
	mostChecks    = 16  // so that a failed one is soon known
	lookEvery     = 32
	mostNewInputs = 1 << 30 // bytes
)

func weightOf(n *graph.Node) int32 {
	switch {
	case n.Op == graph.Call || n.Op == graph.Data || len(n.Bodies) > 0:
		return callWeight
	case n.Op == graph.Const || n.Op == graph.Result:
		return 0
	}
	return 1
}

func (b *backlog) begin(uploaded int64) { b.uploaded = uploaded }

func (b *backlog) include(n *graph.Node, of *backlog) {
	if n.Op == graph.Call { // its inputs are mostly results of one earlier call
		b.weight = max(b.weight, of.weight)
	} else {
		b.weight = min(b.weight+of.weight, 2*mostWeight)
	}
	b.depth, b.lookAt = max(b.depth, of.depth), max(b.lookAt, of.lookAt)
	b.checks = min(b.checks+of.checks, mostChecks)
	b.dueSince, b.largestBatch = max(b.dueSince, of.dueSince), max(b.largestBatch, of.largestBatch)
	if of.weight > 0 {
		b.uploaded = min(b.uploaded, of.uploaded)
	}
}

func (b *backlog) add(n *graph.Node) {
	b.weight += weightOf(n)
	b.depth += weightOf(n)
	if n.Op == graph.Checked {
		b.checks++
	}
}

// appendOverdue adds to a list what should be evaluated now for n's sake, which is usually n or nothing.
func (v *visit) appendOverdue(list []*graph.Node, n *graph.Node) []*graph.Node {
	s := stateOf(n)
	if !v.seemsOverdue(n) {
		return list
	}
	if !v.conditionals.mayOwn(s.born) {
		if v.overdue(n) {
			list = append(list, n)
		}
		return list
	}
	// It may be part of a branch that is being traced. Other goroutines could always be tracing one,
	// so the work that was put off for traces that have since ended is evaluated in its place.
	if s.dueSince = cmp.Or(s.dueSince, s.born); v.conditionals.mayOwn(s.dueSince) {
		return list
	}
	s.dueSince = s.born
	unowned := func(m *graph.Node) bool { return evaluated(m) || !v.conditionals.mayOwn(stateOf(m).born) }
	graph.Walk([]*graph.Node{n}, unowned, func(m *graph.Node, isLeaf bool) {
		hasValue := m.Op != graph.Call && m.Op != graph.Checked && len(m.Bodies) == 0
		if isLeaf && hasValue && stateOf(m).dueSince != 0 && v.seemsOverdue(m) && v.overdue(m) {
			list = append(list, m)
		}
	})
	return list
}

// seemsOverdue reports whether n's estimated backlog is worth measuring.
func (v *visit) seemsOverdue(n *graph.Node) bool {
	s := stateOf(n)
	if s.trace != nil || s.data != nil || n.Op == graph.Broadcast {
		return false
	}
	return v.uploaded.Load()-s.uploaded > v.allowance() || (s.weight > mostWeight || s.checks >= mostChecks) && s.depth >= s.lookAt
}

// overdue reports whether n has so much pending behind it that it should be evaluated now: too many
// nodes or index checks, or a claim on too much data that was uploaded while they were being added.
func (v *visit) overdue(n *graph.Node) bool {
	s, allowance, uploaded := stateOf(n), v.allowance(), v.uploaded.Load()
	hoarding := uploaded-s.uploaded > allowance
	s.weight, s.checks, s.uploaded, s.lookAt, s.dueSince = 0, 0, uploaded, s.depth+lookEvery, 0
	var held, largest int64
	endless := false
	graph.Walk([]*graph.Node{n}, evaluated, func(m *graph.Node, isLeaf bool) {
		if isLeaf {
			held, largest = held+int64(m.Bytes()), max(largest, int64(m.Bytes()))
		} else {
			s.weight += weightOf(m)
			s.uploaded = min(s.uploaded, stateOf(m).uploaded)
			if endless = endless || mayNeverEnd(m); m.Op == graph.Checked {
				s.checks++
			}
		}
	})
	if hoarding {
		s.uploaded = max(s.uploaded, uploaded-min(held, allowance/2))
	}
	if !graph.WorthStoring(n, int(largest)) && s.weight <= 2*mostWeight { // wait for a smaller one
		return false
	}
	return s.weight > mostWeight || s.checks >= mostChecks && !endless || hoarding && held > allowance
}

// sameCall reports whether evaluating one of two nodes evaluates the other.
func sameCall(x, y *graph.Node) bool {
	return x.Op == graph.Result && y.Op == graph.Result && len(x.In) > 0 && x.In[0] == y.In[0] && x.In[0].Op == graph.Call
}

// allowance is the bytes of new inputs that a pending graph may hold on to.
func (d *Device) allowance() int64 {
	if d.Info.Memory > 0 {
		return min(mostNewInputs, d.Info.Memory/4)
	}
	return mostNewInputs
}

func pending(n *graph.Node) bool { return !evaluated(n) }

func evaluated(n *graph.Node) bool { return stateOf(n).data != nil }
