package loop

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// unrolledSteps is the most steps of a row's lanes along an array that are written out without a loop.
const unrolledSteps = 2

// step is the one at which each lane takes its element from start on, of an array of that size.
type step struct{ size, start int }

// runAt returns the same run for every array of a size, so that values are found again in registers.
func (k *builder) runAt(s step) emit.Run {
	e := k.e
	v := e.Add(k.lane(), e.Fixed(s.start))
	ix := k.steps[s]
	if ix == nil || !e.B.Visible(ix.Terms[0].Value) {
		ix = e.VariableIf(v, s.size, s.start+k.lanes > s.size)
		k.steps[s], k.padded[ix] = ix, s.start+k.lanes
	}
	if !ix.Guarded {
		return emit.One(ix, kernel.None)
	}
	return emit.One(ix, e.Less(v, e.Fixed(s.size)))
}

// lane is the lane's number among those of its row.
func (k *builder) lane() kernel.Value {
	if k.lanes == 1 {
		return k.e.Fixed(0)
	}
	return k.e.Lane()
}

// distribute shares size elements among the row's lanes, and calls body for up to unroll steps at a time.
// flush, if not nil, is called after every so many steps of a long array.
func (k *builder) distribute(size, unroll int, body func(runs []emit.Run), flush func()) {
	e, stride := k.e, k.lanes*unroll
	start := 0
	if size > max(unrolledSteps*k.lanes, stride) {
		start = size / stride * stride
		k.loop(start, stride, func(i kernel.Value) {
			runs := make([]emit.Run, unroll)
			for r := range runs {
				runs[r] = emit.One(e.Variable(e.Add(e.Add(i, k.lane()), e.Fixed(r*k.lanes)), size), kernel.None)
			}
			body(runs)
		}, flush)
	}
	for ; start < size; start += k.lanes {
		body([]emit.Run{k.runAt(step{size, start})})
	}
}

// distributeRows is distribute for each of some rows in turn. A CPU's vector must stay within one to find its elements side by side.
func (k *builder) distributeRows(rows, length int, body func(runs []emit.Run)) {
	k.loop(rows, 1, func(v kernel.Value) {
		row := k.e.Variable(v, rows)
		k.distribute(length, 1, func(runs []emit.Run) {
			body([]emit.Run{emit.One(k.e.Combine(row, length, runs[0].At[0]), runs[0].Guard)})
		}, nil)
	}, nil)
}

func (k *builder) loop(end, step int, body func(i kernel.Value), flush func()) {
	if e := k.e; flush != nil && end > step*schedule.FlushEvery {
		schedule.BlockedFor(e, e.Fixed(0), e.Fixed(end), step, body, flush)
	} else {
		e.B.For(e.Fixed(0), e.Fixed(end), e.Fixed(step), body)
	}
}

// Sweep shares the positions among the row's lanes.
func (k *builder) Sweep(_ *fuse.Group, s schedule.Sweep, body schedule.Body) {
	if steps := ints.CeilDiv(s.Size, k.lanes); s.Single {
		k.spend(steps*s.Cost/2+1, 1)
	} else {
		k.spend(steps, s.Cost)
	}
	each := func(runs []emit.Run) { body(k.e, runs) }
	switch {
	case s.Size == 1 && (!s.Single || !k.threaded()):
		// Every lane does it, so that all have the value. None may store before all have loaded.
		k.barrierOwed = true
		each([]emit.Run{emit.One(k.e.Constant(0), kernel.None)})
	case s.Inner > 1 && s.Inner < s.Size && !k.hw.GPU && 2*s.Inner >= k.lanes:
		k.distributeRows(s.Size/s.Inner, s.Inner, each)
	default:
		k.distribute(s.Size, 1, each, nil)
	}
	k.barrier()
}

func (k *builder) move(dst, src *memory.Buffer) {
	if dst != src && dst.Size > 0 {
		k.fill(dst, func(r emit.Run) kernel.Value { return k.Load(src, r.At[0], r.Guard) })
	}
}

func (k *builder) fill(dst *memory.Buffer, value func(emit.Run) kernel.Value) {
	k.Sweep(nil, schedule.Sweep{Size: dst.Size, Cost: 2}, func(_ *emit.Emitter, runs []emit.Run) {
		k.Store(dst, runs[0].At[0], runs[0].Guard, value(runs[0]))
	})
}
