package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

const (
	cpuLongestRow    = 1 << 18 // elements that one group may walk
	cpuPiece         = 1 << 15
	cpuLongestColumn = 1 << 10 // the same for interleaved rows, of which a group takes many
	cpuColumnPiece   = 1 << 8
	cpuStreams       = 16      // the same for wide ones from memory, where prefetchers follow only so many streams
	cpuUncached      = 1 << 23 // elements
	cpuWays          = 4
	cpuManyRows      = 256
	cpuCached        = 2 << 20 // bytes; a larger buffer is not in a core's own caches
	cpuAhead         = 512     // elements; hardware prefetchers do poorly on short or masked runs
	cpuMostTaps      = 9
	fewColumns       = 4 // an interpreter walks no more interleaved rows than this one by one
)

func (p *planner) piecesCPU(s space) int {
	switch {
	case p.interleaved(s) && s.length > cpuLongestColumn:
		piece := cpuColumnPiece
		if s.inner >= cpuAhead && s.rows()*s.length >= cpuUncached {
			piece = cpuStreams
		}
		return min(ceilDiv(s.length, piece), max(mostPieces, s.length/cpuPiece))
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
	} else if p.suitsRowsTogether(j) {
		p.rowsTogether(j)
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
	e.streams = fillsLines(s.length) && s.length%lanes == 0 // only aligned vectors can bypass the caches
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
	room := cpuUsualKept
	if s.length > room && cpuLongestRow*j.widest()*cpuMostKept <= p.target.SharedBytes {
		room = cpuLongestRow
	}
	passes := j.passes()
	spare := j.spareResult(e, passes)
	start, end := e.stretch(piece, length, s.length)
	firstRow, endRow := e.stretch(bandID, band, s.rows())
	e.b.For(firstRow, endRow, e.fixed(1), func(v kernel.Value) {
		row := e.variable(v, s.rows(), false)
		kept := keptRows{length: room, passes: len(passes), spare: spare}
		walk := func(step func([]visit), settle func()) {
			// A long row's second pass finds it in the cache, which leaves memory free to fetch the next.
			if kept.pass++; s.length < cpuAhead && kept.pass == 1 || s.length >= cpuAhead && kept.pass == 2 {
				defer e.prefetching(max(s.length, cpuAhead))()
			}
			take := func(runs []run) {
				visits, slots := make([]visit, len(runs)), make([]kernel.Value, len(runs))
				for i, r := range runs {
					visits[i] = visit{run: run{[]*index{e.alongRow(s, row, r.at[0])}, r.guard}, way: i}
					slots[i] = e.compute(r.at[0])
				}
				if kept.pass == 2 && s.length >= cpuAhead {
					j.prefetchResults(e, visits, spare)
				}
				if nominal <= lanes || s.length > room {
					step(visits)
					return
				}
				kept.during(e, j, visits, slots, step)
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
		j.emit(e, rowLayout{rows: []run{{at: []*index{row}}}, piece: e.variable(piece, j.pieces, false), ways: ways, walk: walk, join: e.joinLanes})
	})
	e.finish(ceilDiv(s.rows(), band)*j.pieces, j.flops())
}

// prefetchResults asks for the lines that a later pass will write at the visits' places, unless those bypass the caches
// or are the spare result's, which is being written already.
func (j rowJob) prefetchResults(e *emitter, visits []visit, spare *buffer) {
	for _, s := range j.stages {
		if s.buf == nil || s.buf == spare || s.node.Size() != j.size || s.buf.bytes() <= cpuCached || e.bypassesCaches(s.buf) {
			continue
		}
		mem := e.mem(s.buf, s.buf.dtype)
		for i := 0; i < len(visits); i += max(1, cacheLine/s.buf.dtype.Bytes(e.b.Lanes())) {
			e.b.Prefetch(mem, e.address(mem, visits[i].at[0], 1))
		}
	}
}

// joinLanes reduces each value over a vector's lanes.
func (e *emitter) joinLanes(op graph.Op, values []kernel.Value) []kernel.Value {
	for i, v := range values {
		values[i] = e.acrossLanes(e.shuffleJoin(op, v, 1, e.b.Lanes()), e.b.First)
	}
	return values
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
	// With a small window's taps written out, their indices and guards are worked out once for all the channels.
	unrolled := p.target.VectorBytes > 0 && s.length <= cpuMostTaps && s.inner >= p.target.MaxLanes && j.cost <= cpuUnrollCost && p.slides(j.group)
	if unrolled {
		work.repeats = 2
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
			take := func(at *index) {
				visits := make([]visit, len(runs))
				for n, r := range lay.rows {
					visits[n] = visit{run: run{[]*index{e.alongRow(s, r.at[0], at)}, r.guard}, row: n}
				}
				step(visits)
			}
			if !unrolled {
				e.blockedFor(start, end, 1, func(i kernel.Value) { take(e.variable(i, s.length, false)) }, settle)
				return
			}
			for i := range s.length {
				take(e.constant(i))
			}
			settle()
		}
		j.emit(e, lay)
	})
}

// slides reports whether a group reads through Windows.
func (p *planner) slides(g *group) (found bool) {
	for _, s := range g.stages {
		for _, in := range s.node.In {
			p.follow(in, nil, func(n *graph.Node, from reached, _ *index) {
				found = found || n.Op == graph.Windows && from.stage == nil
			})
		}
	}
	return found
}

// prefetching makes loads from large buffers also ask for a later element, until stop is called.
func (e *emitter) prefetching(distance int) (stop func()) {
	e.ahead = distance
	return func() { e.ahead = 0 }
}
