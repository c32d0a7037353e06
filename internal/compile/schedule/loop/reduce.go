package loop

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// Within a loop kernel, a reduction takes whichever of two layouts is estimated to cost less:
//
//	along: for each of its rows in turn, the lanes share the row, and then reduce over the lanes
//	across: each lane takes some of its rows, and walks along them

// Costs, roughly in instructions.
const (
	gatherCost = 6 // of a load whose lanes are not side by side
	joinCost   = 24
)

// Reduce emits a group of reductions.
func (k *builder) Reduce(r schedule.Reduction) {
	s := r.Space
	along := s.Rows() * (ints.CeilDiv(s.Length, k.lanes)*(r.Cost+gatherCost*k.gathers(r, s.Inner)) + joinCost*r.Reductions)
	nextRow := s.Length
	if s.Inner > 1 {
		nextRow = 1
	}
	across := ints.CeilDiv(s.Rows(), k.lanes) * s.Length * (r.Cost + gatherCost*k.gathers(r, nextRow))
	if s.Rows() == 1 || k.lanes > 1 && along < across {
		k.reduceAlong(r)
	} else {
		k.reduceAcross(r)
	}
	k.barrier()
}

// gathers counts the group's loads whose elements are not adjacent for positions the given distance apart.
func (k *builder) gathers(r schedule.Reduction, distance int) (count int) {
	for _, s := range r.Stages {
		for _, read := range s.Reads {
			if s.Domain() == r.Size && read.From.Group != r.Group && read.From.Buffer.Size > 1 {
				at := k.withinCell(k.Algebra, read.From.Buffer, read.At)
				if jump := at.Evaluate(distance) - at.Evaluate(0); jump != 0 && jump != 1 {
					count++
				}
			}
		}
	}
	return count
}

// ways is the number of steps to take at a time, out of so many.
func (k *builder) ways(r schedule.Reduction, steps int) int {
	vectors := k.hw.VectorBytes > 0 && k.lanes > 1 && r.Reductions <= 2 && steps >= 4*schedule.Ways
	threads := k.threaded() && steps >= 2*schedule.Ways
	if r.Cost <= schedule.UnrollCost && (vectors || threads) {
		return schedule.Ways
	}
	return 1
}

func (k *builder) reduceAlong(r schedule.Reduction) {
	e, s := k.e, r.Space
	steps := ints.CeilDiv(s.Length, k.lanes)
	ways := k.ways(r, steps)
	k.spend(s.Rows()*(steps*len(r.Passes())+2), r.Cost+joinCost/steps)
	each := func(row *index.Index) {
		walk := func(step func([]schedule.Segment), flush func()) {
			k.distribute(s.Length, ways, func(runs []emit.Run) {
				segments := make([]schedule.Segment, len(runs))
				for i, run := range runs {
					segments[i] = schedule.Segment{Run: emit.One(e.AlongRow(s, row, run.At[0]), run.Guard), Way: i}
				}
				step(segments)
			}, flush)
		}
		join := func(op graph.Op, values []kernel.Value) []kernel.Value { return k.join(op, values, s.Length) }
		r.Emit(e, schedule.RowLayout{Rows: []emit.Run{emit.One(row, kernel.None)}, Ways: ways, Walk: walk, Join: join})
	}
	if s.Rows() == 1 {
		each(e.Constant(0))
		return
	}
	k.loop(s.Rows(), 1, func(v kernel.Value) { each(e.Variable(v, s.Rows())) }, nil)
}

// join reduces over the row's lanes, of which the first length may have something.
func (k *builder) join(op graph.Op, values []kernel.Value, length int) []kernel.Value {
	switch {
	case k.lanes == 1:
		return values
	case k.lanes <= k.hw.Subgroup:
		values[0] = k.e.ReduceLanes(op, values[0], 1, min(k.lanes, ints.CeilPow2(length)))
	default:
		if k.reducer == nil {
			k.reducer = &schedule.GroupReducer{Along: k.lanes, Beside: 1, Subgroup: k.hw.Subgroup}
		}
		values, k.touched = k.reducer.Reduce(k.e, op, values), true
		k.barrier()
	}
	return []kernel.Value{k.e.OfFirstLane(values[0])}
}

func (k *builder) reduceAcross(r schedule.Reduction) {
	e, s := k.e, r.Space
	steps := ints.CeilDiv(s.Rows(), k.lanes)
	k.spend(steps*(s.Length*len(r.Passes())+2), r.Cost)
	each := func(rows []emit.Run) {
		walk := func(step func([]schedule.Segment), flush func()) {
			take := func(i kernel.Value) { step(schedule.SegmentsAt(e, s, rows, e.Variable(i, s.Length))) }
			if s.Length*len(rows)*r.Cost > schedule.RepeatedCost {
				k.loop(s.Length, 1, take, flush)
				return
			}
			for i := range s.Length {
				take(e.Fixed(i))
			}
		}
		r.Emit(e, schedule.RowLayout{Rows: rows, Ways: 1, Walk: walk})
	}
	if k.hw.GPU || s.Outer == 1 || 2*s.Inner < max(k.lanes, 4) {
		k.distribute(s.Rows(), k.ways(r, steps), each, nil)
	} else {
		k.distributeRows(s.Outer, s.Inner, each)
	}
}
