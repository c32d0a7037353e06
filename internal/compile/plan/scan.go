package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

const (
	shortestScan = 16      // a shorter row is left to one lane
	longestScan  = 1 << 13 // bounds the additions that one after another carry a sum along a row
	scanUnroll   = 4
)

// scansWhole reports whether the CumSum n has contiguous rows, and enough of them that they need not be cut into blocks.
func scansWhole(n *graph.Node) bool {
	outer, length, inner := graph.Around(n.Shape, n.Axis)
	return inner == 1 && length <= min(longestScan, 8*outer)
}

// scheduleScan takes a running sum along contiguous rows, with a vector or a subgroup on each.
func (p *planner) scheduleScan(g *group, rows, length int) {
	if p.target.GPU {
		lanes, along := min(gpuLanes, p.target.MaxLanes), p.target.Subgroup
		e := p.newEmitter(g, "cumsum", lanes)
		row, lane := e.splitBits(e.lane(), along)
		e.scanRow(e.orLast(e.add(e.mul(e.groupID(), e.fixed(lanes/along)), row), 0, rows, e.size(rows)), length, lane, along)
		e.finish(ceilDiv(rows, lanes/along), g.size*(g.cost+2))
		return
	}
	e := p.newEmitter(g, "cumsum", min(p.cpuLanes(g, length), interpreterSpan))
	e.streams = fillsLines(length)
	band := max(1, cpuGroupCost/(length*(g.cost+8)))
	top, bottom := e.stretch(e.groupID(), band, rows)
	e.b.For(top, bottom, e.fixed(1), func(row kernel.Value) { e.scanRow(e.variable(row, rows, false), length, e.lane(), e.b.Lanes()) })
	e.finish(ceilDiv(rows, band), g.size*(g.cost+2))
}

// scanRow emits one row's running sum, for one lane of some that share it.
func (e *emitter) scanRow(row *index, length int, lane kernel.Value, lanes int) {
	b, s := e.b, e.group.stages[0]
	zero, end, reverse := e.literal(s.node.DType, 0), e.size(length), s.node.Index == 1
	carry := b.Var(zero)
	step := func(first kernel.Value, vectors int, guarded bool) {
		runs, sums := make([]run, vectors), make([]kernel.Value, vectors)
		for i := range runs {
			v := e.add(e.add(first, lane), e.fixed(i*lanes))
			if reverse {
				v = e.add(e.add(e.sub(end, first), lane), e.fixed(-(i+1)*lanes))
			}
			if guarded {
				runs[i].guard = e.both(b.Op(kernel.Le, e.fixed(0), v), e.less(v, end))
			}
			runs[i].at = []*index{e.combine(row, length, e.variable(v, length, guarded))}
			if sums[i] = e.value(s.node.In[0], runs[i].at[0], runs[i].guard); guarded {
				sums[i] = b.Select(runs[i].guard, sums[i], zero)
			}
		}
		before, passed := b.Get(carry), kernel.None
		for i, r := range runs {
			sum, total := e.scanLanes(sums[i], lane, lanes, reverse)
			if i > 0 {
				sum, total = e.add(passed, sum), e.add(passed, total)
			}
			e.store(s.buf, r, []kernel.Value{e.add(before, sum)})
			passed = total
		}
		b.Set(carry, e.add(before, passed))
	}
	unroll := max(1, min(scanUnroll, bulkyCost/(e.group.cost+1)))
	whole := e.size(length - length%(unroll*lanes))
	b.For(e.fixed(0), whole, e.fixed(unroll*lanes), func(first kernel.Value) { step(first, unroll, false) })
	b.For(whole, end, e.fixed(lanes), func(first kernel.Value) { step(first, 1, true) })
}

// scanLanes gives each lane the sum of x up to itself, or from itself on, and the sum over all of them.
// A sum of terms that are not negative never falls from one lane to the next.
func (e *emitter) scanLanes(x, lane kernel.Value, lanes int, reverse bool) (sum, total kernel.Value) {
	b, later := e.b, kernel.Ne
	if reverse {
		later = kernel.Eq
	}
	sum, total = x, x
	for bit := 1; bit < lanes; bit *= 2 {
		other := b.ShuffleXor(total, bit)
		sum = b.Select(b.Op(later, b.Op(kernel.And, lane, e.fixed(bit)), e.fixed(0)), e.add(other, sum), sum)
		total = e.add(other, total)
	}
	return sum, total
}
