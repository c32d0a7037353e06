package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

const (
	headElements = 4  // of a row too long for registers, that a lane takes before its loop. More would lower the occupancy
	lineElements = 32 // in a line of the cache
)

// rowLoop walks a lane's share of the steps [start, end) of rows that do not fit in its registers.
type rowLoop struct {
	rowLanes
	r schedule.Reduction
	e *emit.Emitter

	// segments returns count steps from first on, and guards all but the first few against end.
	segments func(first, end kernel.Value, count, unguarded int) []schedule.Segment

	row              *index.Index
	lane, start, end kernel.Value
	head             []schedule.Segment // the steps before start
	passes           int                // so far
}

// keepHead takes the row's first steps out of the loop, so that they are read only once.
func (l *rowLoop) keepHead() {
	count := ints.CeilDiv(headElements, l.width)
	l.head, l.start = l.segments(l.lane, l.end, count, count), l.e.Fixed(count*l.along)
}

// unroll is the number of steps whose loads are in flight together.
func (l *rowLoop) unroll() int {
	cost := l.r.Cost
	n := min(schedule.Ways, ints.CeilPow2(schedule.BulkyCost/(2*cost+2)))
	if l.width == 1 && cost <= schedule.RepeatedCost {
		n *= 2
	}
	if l.r.Space.Inner > 1 && cost <= fuse.CheapCost {
		n *= 2
	}
	return n
}

func (l *rowLoop) walk(step func([]schedule.Segment), flush func()) {
	e, lane, limit, unroll := l.e, l.lane, l.end, l.unroll()
	pass := l.r.Passes()[l.passes]
	// Each pass starts where the last one ended, since that is what the caches still hold.
	backward := l.r.Online && l.passes%2 == 1
	l.passes++
	if l.head != nil {
		step(l.head)
		// Stores are faster from the start of a line, which writes a little of the head again.
		// A pass that reduces is not shifted, or equal rows would be summed in different orders.
		if l.width == 1 && len(pass.Reductions) == 0 {
			line := min(l.along, lineElements)
			_, past := e.SplitBits(e.Mul(e.Compute(l.row), l.end), line)
			lane, limit = e.Sub(lane, past), e.Add(limit, e.Fixed(line))
		}
	}
	stride := unroll * l.along
	_, left := e.SplitBits(e.Sub(l.end, l.start), stride)
	whole := e.B.Op(kernel.Max, e.Sub(l.end, left), l.start) // the last parts may start past the end
	schedule.BlockedFor(e, l.start, whole, stride, func(i kernel.Value) {
		if backward {
			i = e.Sub(e.Add(l.start, e.Sub(whole, e.Fixed(stride))), i)
		}
		step(l.segments(e.Add(i, lane), l.end, unroll, unroll))
	}, flush)
	e.B.For(whole, limit, e.Fixed(stride), func(i kernel.Value) { step(l.segments(e.Add(i, lane), l.end, unroll, 0)) })
}
