package plan

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// control emits a While or a Cond.
func (f *frame) control(s *stage) {
	n, in := s.node, unshaped(s.node.In)
	results := n.AllResults()
	users := make([]*stage, len(results))
	for _, u := range s.users {
		users[u.node.Index] = u
	}
	operands := make([]*buffer, len(in))
	for i, m := range in {
		if from := f.p.stageOf[m]; from != nil {
			operands[i] = from.buf
		}
	}

	cells := make([]*buffer, len(results))
	for i, r := range results {
		last, want := f.lastUse[users[i]], f.wants[users[i]]
		if from := origin(r); from != nil && slices.Index(in, from) == lastIndex(in, from) {
			cells[i] = f.inherit(f.p.stageOf[from], last)
		}
		if cells[i] == nil {
			cells[i] = f.claim(r, want, last)
		}
		if users[i] != nil {
			users[i].buf = cells[i]
		}
	}
	for i, m := range in {
		switch {
		case n.Op == graph.While && i < len(cells):
			f.assign(cells[i], m)
			operands[i] = cells[i]
		case operands[i] == nil:
			operands[i] = f.claim(m, nil, f.now)
			f.assign(operands[i], m)
		}
	}
	if n.Op == graph.While {
		f.while(n, operands, cells)
	} else {
		f.cond(n, operands, cells)
	}
}

// keepsInOutput reports whether a control node's result should lie in the kernel's output all along.
// State that is read again is faster near the lanes, and where strips overlap, it is not safe elsewhere.
func (f *frame) keepsInOutput(r *graph.Node, output *buffer) bool {
	if from := origin(r); from != nil && from.Op == graph.Const && from.Index == 1 {
		return true
	}
	space, _ := f.spaceFor(r.DType, r.Size())
	byRows := unshaped(r.In[0].Bodies[0].Outputs)[r.Index].Op == graph.Update // and so seldom touched
	return (space == kernel.Global || byRows) && !output.cell.striped
}

func lastIndex(nodes []*graph.Node, n *graph.Node) int {
	for i, m := range slices.Backward(nodes) {
		if m == n {
			return i
		}
	}
	return -1
}

// branch ends the open block, and goes on at one of two labels as the Bool in a cell says.
func (t *team) branch(on *buffer, ifTrue, ifFalse int) {
	t.close(t.e.b.Select(t.load(on, t.e.constant(0), kernel.None), t.word(ifTrue), t.word(ifFalse)))
}

func (t *team) cond(n *graph.Node, operands, results []*buffer) {
	yes, no, after := t.label(), t.label(), t.label()
	t.branch(operands[0], yes, no)
	for i, label := range []int{yes, no} {
		t.open(label)
		t.run(n.Bodies[i], operands[1:], results)
		t.close(t.word(after))
	}
	t.open(after)
}

func (t *team) while(n *graph.Node, operands, state []*buffer) {
	head, after := t.label(), t.label()
	t.branch(state[0], head, after)
	charge, work, turns := t.charge, t.work, min(t.turns, math.MaxFloat32)
	body := func() {
		t.open(head)
		t.spend(1, 1)
		t.run(n.Bodies[0], operands, state)
		t.branch(state[0], head, after)
	}
	if t.group > t.lanes {
		body()
	} else {
		t.e.b.Loop(func() {
			body()
			t.leaveIf(t.e.b.Op(kernel.Not, t.at(head)), t.charge-charge)
		})
	}
	t.open(after)
	times := math.Inf(1)
	if trips, known := n.Trips(); known {
		times = float64(max(trips, 1))
	}
	if !math.IsInf(t.work, 1) {
		t.work = work + (t.work-work)*times
	}
	t.turns = turns + (t.turns-turns+1)*times
}
