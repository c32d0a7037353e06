package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	cpuShortRow     = 256 // up to here, starting a pass and joining its lanes take much of a row's time
	cpuRowsTogether = 4
	cpuTogetherCost = 96 // the code is repeated for each row
)

// suitsRowsTogether reports whether a job has many short rows, each of which fills a vector.
func (p *planner) suitsRowsTogether(j rowJob) bool {
	s := j.space
	return p.target.VectorBytes > 0 && s.rows() > cpuManyRows && j.cost <= cpuTogetherCost &&
		s.length > p.cpuLanes(j.group, s.length) && s.length <= cpuShortRow
}

// rowsTogether walks a few rows in step, so that one's latencies hide behind the others' work. A row's last vector
// overlaps the one before it, and so needs no guard: it stores the same values again, and counts only the new ones.
func (p *planner) rowsTogether(j rowJob) {
	const together = cpuRowsTogether
	s := j.space
	lanes := p.cpuLanes(j.group, s.length)
	e := p.newEmitter(j.group, "reduce", lanes)
	e.streams = fillsLines(s.length)
	band := roundUp(max(1, cpuGroupCost/(s.length*max(j.cost, 8))), together)
	top, bottom := e.stretch(e.groupID(), band, s.rows())
	whole, last := e.size((s.length-1)/lanes*lanes), e.add(e.size(s.length-lanes), e.lane())
	e.b.For(top, bottom, e.fixed(together), func(first kernel.Value) {
		lay := rowLayout{ways: 1, join: e.joinLanes}
		for i := range together {
			lay.rows = append(lay.rows, run{at: []*index{e.orLast(first, i, s.rows(), bottom)}})
		}
		kept := keptRows{length: together * cpuShortRow, passes: len(j.passes())}
		lay.walk = func(step func([]visit), _ func()) {
			if kept.pass++; kept.pass == 1 {
				defer e.prefetching(cpuAhead + together*s.length)()
			}
			take := func(column, counts, slot kernel.Value) {
				at := e.variable(column, s.length, false)
				visits, slots := make([]visit, together), make([]kernel.Value, together)
				for i, r := range lay.rows {
					visits[i] = visit{run: run{at: []*index{e.alongRow(s, r.at[0], at)}}, row: i, counts: counts}
					slots[i] = e.add(e.add(e.mul(slot, e.fixed(together)), e.lane()), e.fixed(i*lanes))
				}
				kept.during(e, j, visits, slots, step)
			}
			e.b.For(e.fixed(0), whole, e.fixed(lanes), func(i kernel.Value) { take(e.add(i, e.lane()), kernel.None, i) })
			take(last, e.b.Op(kernel.Le, whole, last), whole)
		}
		j.emit(e, lay)
	})
	e.finish(ceilDiv(s.rows(), band), j.flops())
}
