package loop

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Values of the program counter.
const (
	finished   = 0
	firstBlock = 1
)

func (k *builder) newLabel() int {
	k.labels++
	return k.labels
}

func (k *builder) word(n int) kernel.Value { return k.e.B.Int(dtype.Int32, n) }

// isAt emits the test that the row is at the given label.
func (k *builder) isAt(label int) kernel.Value { return k.e.Equal(k.e.B.Get(k.counter), k.word(label)) }

func (k *builder) openBlock(label int) {
	k.e.B.Emit(kernel.Instr{Op: kernel.If, Args: []kernel.Value{k.isAt(label)}})
}

// closeBlock ends the open block, which the one with the given label follows.
func (k *builder) closeBlock(next kernel.Value) {
	k.e.B.Set(k.counter, next)
	k.barrier()
	k.e.B.Emit(kernel.Instr{Op: kernel.End})
}

// branch ends the open block, and goes on at one of two labels as the Bool in a cell says.
func (k *builder) branch(on *memory.Buffer, ifTrue, ifFalse int) {
	k.closeBlock(k.e.B.Select(k.Load(on, k.e.Constant(0), kernel.None), k.word(ifTrue), k.word(ifFalse)))
}

// controlFlow emits a While or a Cond.
func (f *frame) controlFlow(s *fuse.Stage) {
	n, in := s.Node, graph.Unshaped(s.Node.In)
	operands := make([]*memory.Buffer, len(in))
	for i, m := range in {
		if from := f.StageOf(m); from != nil {
			operands[i] = from.Buffer
		}
	}
	results := f.resultCells(s, in)
	for i, m := range in {
		switch {
		case n.Op == graph.While && i < len(results):
			f.assign(results[i], m)
			operands[i] = results[i]
		case operands[i] == nil:
			operands[i] = f.claim(m, nil, f.now)
			f.assign(operands[i], m)
		}
	}
	switch {
	case n.Op == graph.Cond:
		f.cond(n, operands, results)
	case f.isBrief(n):
		f.repeat(n, operands, results)
	default:
		f.while(n, operands, results)
	}
}

// resultCells gives a cell to each result of a control stage: that of the input which it updates, if nothing else needs that.
func (f *frame) resultCells(s *fuse.Stage, in []*graph.Node) []*memory.Buffer {
	results := s.Node.AllResults()
	users := make([]*fuse.Stage, len(results))
	for _, u := range s.Users {
		users[u.Node.Position()] = u
	}
	cells := make([]*memory.Buffer, len(results))
	for i, r := range results {
		last := f.lastUse[users[i]]
		if from := updatedFrom(r); from != nil && !slices.Contains(in[slices.Index(in, from)+1:], from) {
			cells[i] = f.inherit(f.StageOf(from), last)
		}
		if cells[i] == nil {
			cells[i] = f.claim(r, f.preferred[users[i]], last)
		}
		if users[i] != nil {
			users[i].Buffer = cells[i]
		}
	}
	return cells
}

// staysInOutput reports whether a control node's result should lie in the kernel's output all along.
// State that is read again is faster near the lanes, and where chunks overlap, it is not safe elsewhere.
func (f *frame) staysInOutput(r *graph.Node, output *memory.Buffer) bool {
	if from := updatedFrom(r); from != nil && from.IsUndefined() {
		return true
	}
	space, _ := f.spaceFor(r.DType, r.Size())
	byRows := r.In[0].Bodies[0].Outputs[r.Position()].Unshaped().Op == graph.Update // and so seldom touched
	return (space == kernel.Global || byRows) && !f.cellOf[output].chunked
}

func (k *builder) cond(n *graph.Node, operands, results []*memory.Buffer) {
	yes, no, after := k.newLabel(), k.newLabel(), k.newLabel()
	k.branch(operands[0], yes, no)
	for i, label := range []int{yes, no} {
		k.openBlock(label)
		k.run(n.Bodies[i], operands[1:], results)
		k.closeBlock(k.word(after))
	}
	k.openBlock(after)
}

// isBrief reports whether the loop n takes so small a part of a time slice that a GPU's row need not be able to stop in it.
// The tests of the program counter and the budget would take longer than a recurrence's step.
func (k *builder) isBrief(n *graph.Node) bool {
	trips, known := n.Trips()
	if body := n.Bodies[0]; known && k.hw.GPU && k.hw.MaxIterations == 0 && k.groupLanes == k.lanes && !body.HasControl() {
		var s survey
		s.add(body, false)
		return float64(trips)*float64(len(body.Nodes)*ints.CeilDiv(s.largestStep, k.lanes)) <= float64(k.allowance()/256)
	}
	return false
}

// repeat emits a brief loop as a plain one, within the open block.
func (k *builder) repeat(n *graph.Node, operands, state []*memory.Buffer) {
	trips, _ := n.Trips()
	k.barrier()
	charge, work := k.charge, k.work
	k.loop(trips, 1, func(kernel.Value) {
		k.spend(1, 1)
		k.run(n.Bodies[0], operands, state)
		k.barrier()
	}, nil)
	each := k.charge - charge
	k.charge, k.work = charge+each*float64(trips), work+each*float64(trips)
}

func (k *builder) while(n *graph.Node, operands, state []*memory.Buffer) {
	head, after := k.newLabel(), k.newLabel()
	k.branch(state[0], head, after)
	charge, work, trips := k.charge, k.work, min(k.trips, math.MaxFloat32)
	body := func() {
		k.openBlock(head)
		k.spend(1, 1)
		k.run(n.Bodies[0], operands, state)
		k.branch(state[0], head, after)
	}
	if k.groupLanes > k.lanes { // the loop over all blocks repeats it
		body()
	} else {
		k.e.B.Loop(func() {
			body()
			k.endIteration(k.e.B.Op(kernel.Not, k.isAt(head)), k.charge-charge)
		})
	}
	k.openBlock(after)

	times := math.Inf(1)
	if count, known := n.Trips(); known {
		times = float64(max(count, 1))
	}
	if !math.IsInf(k.work, 1) {
		k.work = work + (k.work-work)*times
	}
	k.trips = trips + (k.trips-trips+1)*times
}
