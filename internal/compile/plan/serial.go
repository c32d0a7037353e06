package plan

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// The schedules here give each lane a column to walk along, because the order of its steps matters.

func (p *planner) scheduleCumSum(g *group) {
	s := g.stages[0]
	n := s.node
	outer, length, inner := graph.Around(n.Shape, n.Axis)
	if inner == 1 && length >= shortestScan && p.team == nil {
		p.scheduleScan(g, outer, length)
		return
	}
	work := sweep{name: "cumsum", size: outer * inner, inner: inner, cost: length * (g.cost + 2), single: true}
	p.launchSweep(g, work, func(e *emitter, runs []run) {
		guard := runs[0].guard
		at := e.locate(runs[0].at[0], outer, 1, inner)
		total, end := e.b.Var(e.literal(n.DType, 0)), e.size(length)
		e.b.For(e.fixed(0), end, e.fixed(1), func(k kernel.Value) {
			if n.Index == 1 {
				k = e.sub(e.sub(end, e.fixed(1)), k)
			}
			at.along = e.variable(k, length, false)
			ix := e.flatten(at, outer, length, inner)
			sum := e.add(e.b.Get(total), e.value(n.In[0], ix, guard))
			e.b.Set(total, sum)
			e.store(s.buf, run{[]*index{ix}, guard}, []kernel.Value{e.round(n.DType, sum)})
		})
	})
}

// scatterStretch is the number of indices that one launch walks, which keeps it short of watchdogs and loop caps.
const scatterStretch = 1 << 14

// scheduleScatter adds updates in the order of their indices, with no atomics, so the result repeats
// bit for bit. To fill a GPU the destination is cut into bands; each walks every index and takes its own.
func (p *planner) scheduleScatter(g *group) {
	s := g.stages[0]
	indices, updates := s.node.In[1], s.node.In[2]
	outer, length, inner := graph.Around(s.node.Shape, 1)
	count := updates.Shape[1]
	p.fill(g, s.node.In[0])

	bands := 1
	if p.target.GPU && count > p.target.Subgroup {
		lanes := lanesToFill * p.target.Units
		if p.team != nil {
			lanes = p.team.lanes
		}
		bands = max(1, min(length, lanes/(outer*inner)))
	}
	band := ceilDiv(length, bands)
	bands = ceilDiv(length, band)
	for first := 0; first < count; first += scatterStretch {
		last := min(count, first+scatterStretch)
		work := sweep{name: "scatter", size: bands * outer * inner, inner: inner, cost: (last - first) * (g.cost + 4), single: true}
		p.launchSweep(g, work, func(e *emitter, runs []run) {
			guard := runs[0].guard
			own := e.locate(runs[0].at[0], bands, outer, inner)
			lo, hi := e.stretch(e.compute(own.outer), band, length)
			e.b.For(e.size(first), e.size(last), e.fixed(1), func(k kernel.Value) {
				from := place{own.along, e.variable(k, count, false), own.inner}
				target := e.value(indices, e.flatten(from, indices.Shape...), guard)
				to := place{own.along, e.clamped(target, length), own.inner}
				add := func() {
					ix := e.flatten(to, s.node.Shape...)
					nothing := e.literal(updates.DType, updates.DType.FromFloat(math.Copysign(0, -1)))
					term := e.b.Select(e.inRange(target, length), e.value(updates, e.flatten(from, updates.Shape...), guard), nothing)
					e.store(s.buf, run{[]*index{ix}, guard}, []kernel.Value{e.round(s.node.DType, e.add(e.load(s.buf, ix, guard), term))})
				}
				mine := kernel.None
				if at := e.compute(to.along); bands > 1 {
					mine = e.both(e.b.Op(kernel.Le, lo, at), e.less(at, hi))
				}
				// An idle lane's load may lose its guard, and must not race with another's store.
				if p.target.GPU && s.buf.size > 1 {
					mine = e.both(mine, guard)
				}
				if mine == kernel.None {
					add()
				} else {
					e.b.If(mine, add)
				}
			})
		})
	}
}
