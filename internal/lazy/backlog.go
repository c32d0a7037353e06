package lazy

import (
	"cmp"

	"github.com/axle/axle/internal/compile/graph"
)

// backlog estimates the size of the pending graph behind a node. A loop that never reads would grow that graph without
// bound, so a node whose backlog is too large is overdue, and is evaluated eagerly. The estimate is kept up in constant
// time for each op, and the graph is walked only when the estimate is over a limit.
type backlog struct {
	weight    int32 // the nodes, by weightOf; an overestimate where paths rejoin or inputs were evaluated since
	checks    int32 // the index checks; likewise an overestimate
	depth     int32 // the weight of the longest path
	measureAt int32 // the depth before which it is not worth measuring again
	uploaded  int64 // Device.uploaded when its oldest node was made

	largestBatch int64  // bytes; see unpin
	dueSince     uint64 // the value of traces when it first seemed overdue, or zero
}

const (
	mostWeight    = 2048
	callWeight    = 128 // a Call stands for a whole program
	formulaWeight = 16  // and a Composite for a formula
	mostChecks    = 16  // so that a failed check is reported soon
	measureEvery  = 32
	mostNewInputs = 1 << 30 // bytes
)

func weightOf(n *graph.Node) int32 {
	switch {
	case n.Op == graph.Call || n.Op == graph.Data || len(n.Bodies) > 0:
		return callWeight
	case n.Whole() != nil:
		return int32(min(len(n.Whole().Nodes), mostWeight))
	case n.Op == graph.Composite:
		return formulaWeight
	case n.Op == graph.Const || n.Op == graph.Result:
		return 0
	}
	return 1
}

func (b *backlog) begin(uploaded int64) { b.uploaded = uploaded }

// include adds the backlog of one of n's inputs.
func (b *backlog) include(n *graph.Node, of *backlog) {
	if n.Op == graph.Call { // its inputs are mostly results of one earlier call
		b.weight = max(b.weight, of.weight)
	} else {
		b.weight = min(b.weight+of.weight, 2*mostWeight)
	}
	b.depth = max(b.depth, of.depth)
	b.measureAt = max(b.measureAt, of.measureAt)
	b.checks = min(b.checks+of.checks, mostChecks)
	b.dueSince = max(b.dueSince, of.dueSince)
	b.largestBatch = max(b.largestBatch, of.largestBatch)
	if of.weight > 0 {
		b.uploaded = min(b.uploaded, of.uploaded)
	}
}

// add adds n itself.
func (b *backlog) add(n *graph.Node) {
	b.weight += weightOf(n)
	b.depth += weightOf(n)
	if n.Op == graph.Checked {
		b.checks++
	}
}

// appendOverdue appends the nodes to evaluate now in order to bound n's backlog. That is usually n or nothing.
func (tx *txn) appendOverdue(list []*graph.Node, n *graph.Node) []*graph.Node {
	s := stateOf(n)
	if !tx.seemsOverdue(n) {
		return list
	}
	if !tx.conditionals.mayOwn(s.born) {
		if tx.overdue(n) {
			list = append(list, n)
		}
		return list
	}
	// n may belong to a branch that is being traced, and must not run. Under concurrency some trace may always be open,
	// so evaluate instead the ancestors of n that were deferred for traces that have since ended.
	s.dueSince = cmp.Or(s.dueSince, s.born)
	if tx.conditionals.mayOwn(s.dueSince) {
		return list
	}
	s.dueSince = s.born
	unowned := func(m *graph.Node) bool { return evaluated(m) || !tx.conditionals.mayOwn(stateOf(m).born) }
	graph.Walk([]*graph.Node{n}, unowned, func(m *graph.Node, isLeaf bool) {
		hasValue := m.Op != graph.Call && m.Op != graph.Checked && !m.HasResults()
		if isLeaf && hasValue && stateOf(m).dueSince != 0 && tx.seemsOverdue(m) && tx.overdue(m) {
			list = append(list, m)
		}
	})
	return list
}

// seemsOverdue reports whether n's estimated backlog is worth measuring.
func (tx *txn) seemsOverdue(n *graph.Node) bool {
	s := stateOf(n)
	if s.trace != nil || s.data != nil || n.Op == graph.Broadcast {
		return false
	}
	if tx.uploaded.Load()-s.uploaded > tx.allowance() {
		return true
	}
	return (s.weight > mostWeight || s.checks >= mostChecks) && s.depth >= s.measureAt
}

// overdue measures n's backlog, and reports whether n should be evaluated now. It should if it has too many pending
// nodes or index checks, or if it keeps alive too much data that was uploaded while they were being added.
func (tx *txn) overdue(n *graph.Node) bool {
	s, allowance, uploaded := stateOf(n), tx.allowance(), tx.uploaded.Load()
	manyUploads := uploaded-s.uploaded > allowance
	s.weight, s.checks, s.dueSince = 0, 0, 0
	s.uploaded = uploaded
	s.measureAt = s.depth + measureEvery
	var held, largest int64
	endless := false
	graph.Walk([]*graph.Node{n}, evaluated, func(m *graph.Node, isLeaf bool) {
		if isLeaf {
			held += int64(m.Bytes())
			largest = max(largest, int64(m.Bytes()))
		} else {
			s.weight += weightOf(m)
			s.uploaded = min(s.uploaded, stateOf(m).uploaded)
			endless = endless || mayNeverEnd(m)
			if m.Op == graph.Checked {
				s.checks++
			}
		}
	})
	if manyUploads {
		s.uploaded = max(s.uploaded, uploaded-min(held, allowance/2))
	}
	if !graph.WorthStoring(n, int(largest)) && s.weight <= 2*mostWeight { // wait for a node with a smaller value
		return false
	}
	return s.weight > mostWeight || s.checks >= mostChecks && !endless || manyUploads && held > allowance
}

// sameCall reports whether evaluating one of two nodes evaluates the other.
func sameCall(x, y *graph.Node) bool {
	if x.Op != graph.Result || y.Op != graph.Result || len(x.In) == 0 {
		return false
	}
	return x.In[0] == y.In[0] && x.In[0].Op == graph.Call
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
