package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// A sweep on a CPU gives each group a band of rows, or a span of one long row:
//
//	for each row of the band:
//		for each few whole vectors of the span: body, with no guard
//		for each vector that is left:           body, under a guard

const (
	groupCost    = 1 << 17 // positions times their cost, in one group: some tens of microseconds
	manyRows     = 256     // from here on, short rows repay a kernel of their own
	longHashed   = 1 << 12 // positions that repay compiling a hash several times over
	tiledColumns = 64
	longChain    = 12 // the cost of a transcendental
)

// lanes is the number of lanes for a group that works along runs of the given length.
func (t *target) lanes(g *fuse.Group, length int) int {
	switch {
	case length == 1:
		return 1
	case !t.native:
		return min(t.hw.MaxLanes, max(schedule.InterpreterLanes, ints.CeilPow2(length)))
	case g.WidestElement() == 8 && (length < longHashed || !isHash(g)): // a hash has 32 bits, whatever is made of it
		return t.hw.MaxLanes / 2
	}
	return t.hw.MaxLanes
}

// tooShort reports whether runs of the given length would leave most of a vector idle.
func (t *target) tooShort(g *fuse.Group, length int) bool {
	return length*4 <= min(t.lanes(g, max(length, 2)), schedule.InterpreterLanes)
}

// unrollFor is the number of vectors that a sweep takes at a time.
func (t *target) unrollFor(s schedule.Sweep) int {
	switch {
	case s.Unroll != 0:
		return s.Unroll
	case s.Single || !t.native:
		return 1
	case s.Cost >= longChain && s.Cost <= schedule.RepeatedCost && s.Inner >= shortRow:
		return schedule.Ways // long chains of arithmetic overlap only if they are written side by side
	case s.Cost <= schedule.UnrollCost:
		return 2
	}
	return 1
}

// isHash reports whether a group is mostly a long chain of integer arithmetic. That has few live values, and waits on each step.
func isHash(g *fuse.Group) bool {
	const leastCost, mostCost = 96, 2048
	integers := 0
	for _, s := range g.Stages {
		if s.Node.DType.IsInt() {
			integers += s.Cost
		}
	}
	return g.Kind == fuse.Pointwise && integers >= leastCost && 3*integers >= 2*g.Cost && g.Cost <= mostCost && len(g.Stages) >= leastCost/4
}

func (t *target) Sweep(g *fuse.Group, s schedule.Sweep, body schedule.Body) {
	if s.Inner == 1 || t.tooShort(g, s.Inner) && s.Size > manyRows*s.Inner && !s.KeepRuns {
		s.Inner = s.Size
	}
	lanes, rows, unroll := t.lanes(g, s.Inner), s.Size/s.Inner, t.unrollFor(s)
	if s.Unroll == 0 && !s.Single && t.native && s.Inner >= longHashed && isHash(g) {
		unroll = schedule.Ways
	}
	share := ints.CeilDiv(groupCost, max(s.Cost, 8))
	span := share
	if s.Tiled && rows > 1 {
		span = tiledColumns
	}
	span = ints.RoundUp(min(span, s.Inner), lanes*unroll)
	spans, band := ints.CeilDiv(s.Inner, span), max(1, share/span)
	inOrder := !s.Single && !s.Tiled

	e := t.NewEmitter(g, s.Name, lanes)
	columns := func(spanID kernel.Value, row *index.Index) {
		start, end := e.Chunk(spanID, span, s.Inner)
		vectorLoop(e, start, end, s.Inner, unroll, func(runs []emit.Run) {
			for _, r := range runs {
				r.At[0] = e.Combine(row, s.Inner, r.At[0])
			}
			body(e, runs)
		})
	}
	if rows == 1 {
		columns(e.GroupID(), e.Constant(0))
	} else {
		if s.Inner < t.caches.PrefetchAhead && inOrder {
			defer e.Prefetching(t.caches.PrefetchAhead)()
		}
		bandID, spanID := e.Divide(e.GroupID(), spans)
		start, end := e.Chunk(bandID, band, rows)
		e.B.For(start, end, e.Fixed(1), func(row kernel.Value) { columns(spanID, e.Variable(row, rows)) })
	}
	t.launch(e, ints.CeilDiv(rows, band)*spans, s.Size*s.Cost, inOrder && fillsLines(s.Inner))
}

// vectorLoop covers [start, end), a part of [0, n), with the lanes: first some whole vectors
// at a time with no guard, then what is left one guarded vector at a time.
func vectorLoop(e *emit.Emitter, start, end kernel.Value, n, unroll int, body func(runs []emit.Run)) {
	lanes := e.B.Lanes()
	_, left := e.SplitBits(e.Sub(end, start), lanes*unroll)
	if ints.CeilPow2(unroll) != unroll {
		_, left = e.Divide(e.Sub(end, start), lanes*unroll)
	}
	whole := e.Sub(end, left)
	e.B.For(start, whole, e.Fixed(lanes*unroll), func(i kernel.Value) {
		runs := make([]emit.Run, unroll)
		for r := range runs {
			runs[r] = emit.One(e.Variable(e.Add(e.Add(i, e.Lane()), e.Fixed(r*lanes)), n), kernel.None)
		}
		body(runs)
	})
	if lanes*unroll > 1 {
		e.B.For(whole, end, e.Fixed(lanes), func(i kernel.Value) {
			v := e.Add(i, e.Lane())
			body([]emit.Run{emit.One(e.GuardedVariable(v, n), e.Less(v, end))})
		})
	}
}
