package plan

import (
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

const (
	cpuLongestRow    = 1 << 18 // elements that one group may walk
	cpuPiece         = 1 << 15
	cpuLongestColumn = 1 << 10 // the same for interleaved rows, of which a group takes many
	cpuColumnPiece   = 1 << 8
	cpuWays          = 4
	cpuManyRows      = 256
	cpuCached        = 2 << 20 // bytes; a larger buffer is not in a core's own caches
	cpuAhead         = 512     // elements; hardware prefetchers do poorly on short or masked runs
	cpuLongestKept   = 1 << 15 // rows up to this length keep a few costly values from one pass to the next
	cpuKeptCost      = 12
	cpuMostKept      = 4
	fewColumns       = 4 // an interpreter walks no more interleaved rows than this one by one
)

func (p *planner) piecesCPU(s space) int {
	switch {
	case p.interleaved(s) && s.length > cpuLongestColumn:
		return min(ceilDiv(s.length, cpuColumnPiece), max(mostPieces, s.length/cpuPiece))
	case s.length > cpuLongestRow:
		return ceilDiv(s.length, cpuPiece)
	}
	return 1
}

// interleaved reports whether a space's rows are better walked side by side. In machine code,
// a vector that is mostly idle still beats one that has to gather.
func (p *planner) interleaved(s space) bool {
	return s.inner > fewColumns || s.inner > 1 && p.target.VectorBytes > 0
}

func (p *planner) rowsCPU(j rowJob) {
	s := j.space
	if length := p.nominalLength(s); p.interleaved(s) || p.tooShort(j.group, length) && (length <= 2 || p.target.VectorBytes == 0) {
		p.lanePerRow(j)
	} else {
		p.lanesAlongRow(j)
	}
}

// nominalLength is the length that a space's schedule is chosen for. Only many short rows repay a kernel of their own.
func (p *planner) nominalLength(s space) int {
	if s.rows() <= cpuManyRows {
		return max(s.length, 2*min(p.target.MaxLanes, interpreterSpan))
	}
	return s.length
}

// joinedLanes is cpuLanes for lanes that are joined at the end. An interpreter pays for that lane by lane.
func (p *planner) joinedLanes(g *group, length int) int {
	if p.target.VectorBytes == 0 && length > interpreterSpan {
		length = max(length/8, interpreterSpan)
	}
	return min(p.cpuLanes(g, length), max(ceilPow2(length), 4))
}

// lanesAlongRow walks one row at a time, a vector at a step.
func (p *planner) lanesAlongRow(j rowJob) {
	s := j.space
	nominal := p.nominalLength(s)
	lanes := p.joinedLanes(j.group, nominal)
	e := p.newEmitter(j.group, "reduce", lanes)
	e.streams = fillsLines(s.length)
	ways := 1
	if p.target.VectorBytes > 0 && j.cost <= 2*cpuUnrollCost && j.reductions <= 2 && s.length >= 2*cpuWays*lanes &&
		max(s.rows(), s.length) > cpuManyRows {
		ways = cpuWays
	}
	length := ceilDiv(ceilDiv(s.length, j.pieces), lanes*ways) * lanes * ways
	band := max(1, cpuGroupCost/(length*max(j.cost, 8)))
	bandID, piece := e.groupID(), e.fixed(0)
	if j.pieces > 1 {
		bandID, piece = e.divide(bandID, j.pieces)
	}
	start, end := e.stretch(piece, length, s.length)
	firstRow, endRow := e.stretch(bandID, band, s.rows())
	e.b.For(firstRow, endRow, e.fixed(1), func(v kernel.Value) {
		row := e.variable(v, s.rows(), false)
		passes, kept := 0, map[*stage]keptRow{}
		walk := func(step func([]visit), settle func()) {
			// A long row's second pass finds it in the cache, which leaves memory free to fetch the next.
			if passes++; s.length < cpuAhead && passes == 1 || s.length >= cpuAhead && passes == 2 {
				defer e.prefetching(max(s.length, cpuAhead))()
			}
			take := func(runs []run) {
				visits := make([]visit, len(runs))
				for i, r := range runs {
					visits[i] = visit{run: run{[]*index{e.alongRow(s, row, r.at[0])}, r.guard}, way: i}
				}
				if nominal <= lanes || s.length > cpuLongestKept {
					step(visits)
					return
				}
				j.keepingRows(e, kept, passes, runs, visits, step)
			}
			if nominal <= lanes { // without loops, the processor overlaps one row with the next
				take([]run{{[]*index{e.variable(e.lane(), s.length, true)}, e.less(e.lane(), end)}})
				return
			}
			block := e.fixed(lanes * ways * settleEvery)
			e.b.For(start, end, block, func(from kernel.Value) {
				e.vectorLoop(from, e.b.Op(kernel.Min, e.add(from, block), end), s.length, ways, take)
				settle()
			})
		}
		join := func(op graph.Op, values []kernel.Value) []kernel.Value {
			return []kernel.Value{e.acrossLanes(e.shuffleJoin(op, values[0], 1, lanes), e.b.First)}
		}
		j.emit(e, rowLayout{rows: []run{{at: []*index{row}}}, piece: e.variable(piece, j.pieces, false), ways: ways, walk: walk, join: join})
	})
	e.finish(ceilDiv(s.rows(), band)*j.pieces, j.flops())
}

// keptRow holds a stage's values along the current row, from the pass that first computes them.
type keptRow struct {
	mem  kernel.MemID
	pass int
}

// keepingRows takes a step in which costly stages are fetched if an earlier pass has kept them, and are kept
// if it computes them. What no later pass fetches is dead code. columns are the visits' places in the row.
func (j rowJob) keepingRows(e *emitter, kept map[*stage]keptRow, pass int, columns []run, visits []visit, step func([]visit)) {
	for _, s := range j.stages {
		if k, ok := kept[s]; ok && k.pass < pass {
			for i, v := range visits {
				e.supply(s.node, v.at[0], v.guard, e.b.Load(k.mem, e.compute(columns[i].at[0]), kernel.None))
			}
		}
	}
	step(visits)
	for _, s := range j.stages {
		for i, v := range visits {
			x, computed := e.values[use{s.node, v.at[0], needed(v.guard, v.at[0], j.size)}]
			k, ok := kept[s]
			if !computed || !ok && len(kept) == cpuMostKept || !e.b.Visible(x) || s.kind != pointwise || s.cost < cpuKeptCost || ok && k.pass < pass {
				continue
			}
			if !ok {
				k = keptRow{e.b.Declare(kernel.Mem{Space: kernel.Shared, Type: e.b.Type(x), Len: cpuLongestKept}), pass}
				kept[s] = k
			}
			e.b.Store(k.mem, e.compute(columns[i].at[0]), kernel.None, x)
		}
	}
}

// lanePerRow walks many rows in step, which is contiguous when they are interleaved.
func (p *planner) lanePerRow(j rowJob) {
	s := j.space
	length := ceilDiv(s.length, j.pieces)
	work := sweep{name: "reduce", size: j.pieces * s.rows(), inner: s.inner, cost: length * (j.cost + 1), single: true}
	work.keepRuns = p.interleaved(s) && s.length >= settleEvery
	if j.cost <= cpuUnrollCost && s.inner >= cpuWays*p.target.MaxLanes {
		work.repeats = cpuWays
		// Memory delivers a long run from each step much faster than a short one.
		for j.cost <= cheapCost && work.repeats < p.target.Registers/2 && s.inner >= 8*work.repeats*p.target.MaxLanes {
			work.repeats *= 2
		}
	}
	p.launchSweep(j.group, work, func(e *emitter, runs []run) {
		lay := rowLayout{ways: 1, join: func(_ graph.Op, values []kernel.Value) []kernel.Value { return values }}
		for _, r := range runs {
			var row *index
			lay.piece, row = e.rowAndColumn(r.at[0], work.size, s.rows())
			lay.rows = append(lay.rows, run{[]*index{row}, r.guard})
		}
		start, end := e.stretch(e.compute(lay.piece), length, s.length)
		lay.walk = func(step func([]visit), settle func()) {
			if work.keepRuns && s.inner < cpuWays*p.target.MaxLanes {
				defer e.prefetching(cpuAhead)()
			}
			e.blockedFor(start, end, 1, func(i kernel.Value) {
				at := e.variable(i, s.length, false)
				visits := make([]visit, len(runs))
				for n, r := range lay.rows {
					visits[n] = visit{run: run{[]*index{e.alongRow(s, r.at[0], at)}, r.guard}, row: n}
				}
				step(visits)
			}, settle)
		}
		j.emit(e, lay)
	})
}

// prefetching makes loads from large buffers also ask for a later element, until stop is called.
func (e *emitter) prefetching(distance int) (stop func()) {
	e.ahead = distance
	return func() { e.ahead = 0 }
}
