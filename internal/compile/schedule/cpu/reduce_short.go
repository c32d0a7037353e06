package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

const (
	shortRow        = 256 // up to here, starting a pass and reducing over its lanes take much of a row's time
	rowsAtOnce      = 4
	maxTogetherCost = 96 // the code is repeated for each row
)

// suitsRowsTogether reports whether a reduction has many short rows, each of which fills a vector.
func (t *target) suitsRowsTogether(r schedule.Reduction) bool {
	s := r.Space
	return t.native && s.Rows() > manyRows && r.Cost <= maxTogetherCost && s.Length > t.lanes(r.Group, s.Length) && s.Length <= shortRow
}

// rowsTogether walks a few rows in step, so that one's latencies hide behind the others' work. A row's last vector
// overlaps the one before it, and so needs no guard: it stores the same values again, and counts only the new ones.
func (t *target) rowsTogether(r schedule.Reduction) {
	s := r.Space
	lanes := t.lanes(r.Group, s.Length)
	e := t.NewEmitter(r.Group, "reduce", lanes)
	band := ints.RoundUp(max(1, groupCost/(s.Length*max(r.Cost, 8))), rowsAtOnce)
	top, bottom := e.Chunk(e.GroupID(), band, s.Rows())
	whole, last := e.Size((s.Length-1)/lanes*lanes), e.Add(e.Size(s.Length-lanes), e.Lane())
	e.B.For(top, bottom, e.Fixed(rowsAtOnce), func(first kernel.Value) {
		layout := schedule.RowLayout{Ways: 1, Join: joinLanes(e)}
		for i := range rowsAtOnce {
			layout.Rows = append(layout.Rows, emit.One(e.OrLast(e.Add(first, e.Fixed(i)), bottom, s.Rows()), kernel.None))
		}
		cache := rowCache{e: e, group: r.Group, length: rowsAtOnce * shortRow, passes: len(r.Passes())}
		layout.Walk = func(step func([]schedule.Segment), _ func()) {
			cache.pass++
			if cache.pass == 1 {
				defer e.Prefetching(t.caches.PrefetchAhead + rowsAtOnce*s.Length)()
			}
			take := func(column, counts, slot kernel.Value) {
				segments := schedule.SegmentsAt(e, s, layout.Rows, e.Variable(column, s.Length))
				slots := make([]kernel.Value, rowsAtOnce)
				for i := range segments {
					segments[i].Counts = counts
					slots[i] = e.Add(e.Add(e.Mul(slot, e.Fixed(rowsAtOnce)), e.Lane()), e.Fixed(i*lanes))
				}
				cache.during(segments, slots, step)
			}
			e.B.For(e.Fixed(0), whole, e.Fixed(lanes), func(i kernel.Value) { take(e.Add(i, e.Lane()), kernel.None, i) })
			take(last, e.B.Op(kernel.Le, whole, last), whole)
		}
		r.Emit(e, layout)
	})
	t.launch(e, ints.CeilDiv(s.Rows(), band), r.Flops(), fillsLines(s.Length))
}
