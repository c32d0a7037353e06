package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	headElements = 4  // of a row too long to hold, that a lane takes before its loop. More would leave room for fewer groups
	gpuLine      = 32 // elements
)

// rowLoop walks a GPU lane's share of the steps [start, end) of rows that do not fit in its registers.
type rowLoop struct {
	gpuRows
	job    rowJob
	e      *emitter
	visits func(first, end kernel.Value, count, sure int) []visit

	row              *index
	lane, start, end kernel.Value
	head             []visit // the steps before start
	passes           int     // so far
}

// holdHead takes the row's first steps out of the loop, so that they are read only once.
func (l *rowLoop) holdHead() {
	count := ceilDiv(headElements, l.width)
	l.head, l.start = l.visits(l.lane, l.end, count, count), l.e.fixed(count*l.along)
}

// unroll is the number of steps whose loads are in flight together.
func (l *rowLoop) unroll() int {
	cost := l.job.cost
	n := min(walkUnroll, ceilPow2(bulkyCost/(2*cost+2)))
	if l.width == 1 && cost <= repeatedCost {
		n *= 2
	}
	if l.job.space.inner > 1 && cost <= cheapCost {
		n *= 2
	}
	return n
}

func (l *rowLoop) walk(step func([]visit), settle func()) {
	e, lane, limit, unroll := l.e, l.lane, l.end, l.unroll()
	pass := l.job.passes()[l.passes]
	// Each pass starts where the last one ended, since that is what the caches still hold.
	backward := l.job.streamed && l.passes%2 == 1
	l.passes++
	if l.head != nil {
		step(l.head)
		// Stores are faster from the start of a line, which writes a little of the head again.
		// A pass that reduces is not shifted, or equal rows would be summed in different orders.
		if line := min(l.along, gpuLine); l.width == 1 && len(pass.reductions) == 0 {
			_, past := e.splitBits(e.mul(e.compute(l.row), l.end), line)
			lane, limit = e.sub(lane, past), e.add(limit, e.fixed(line))
		}
	}
	stride := unroll * l.along
	_, left := e.splitBits(e.sub(l.end, l.start), stride)
	whole := e.b.Op(kernel.Max, e.sub(l.end, left), l.start) // the last pieces may start past the end
	e.blockedFor(l.start, whole, stride, func(i kernel.Value) {
		if backward {
			i = e.sub(e.add(l.start, e.sub(whole, e.fixed(stride))), i)
		}
		step(l.visits(e.add(i, lane), l.end, unroll, unroll))
	}, settle)
	e.b.For(whole, limit, e.fixed(stride), func(i kernel.Value) { step(l.visits(e.add(i, lane), l.end, unroll, 0)) })
}
