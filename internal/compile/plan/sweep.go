package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
)

// sweep describes independent work at each of a number of positions.
type sweep struct {
	name  string
	size  int
	inner int // divides size; accesses are likely to be contiguous within runs of this length
	cost  int // of one position

	repeats int // if not zero, the vectors that a CPU should take at a time, all in one run of inner

	single   bool // the body has loops or side effects, and wants one position at a time
	keepRuns bool // a CPU should stay within a run of inner, however short
	tiled    bool // some access runs across the rows, so few columns should be taken at a time
}

// launchSweep makes a launch that calls body for all of a sweep's positions, some runs at a time.
func (p *planner) launchSweep(g *group, s sweep, body func(e *emitter, runs []run)) {
	if p.team != nil {
		p.team.sweep(s, body)
		return
	}
	lay := p.sweepCPU
	if p.target.GPU {
		lay = p.sweepGPU
	}
	e, groups := lay(g, s, body)
	e.finish(groups, s.size*s.cost)
}

const (
	gpuLanes     = 256
	gpuAccess    = 16 // bytes that a lane should move at once
	longChain    = 12 // the cost of a transcendental
	repeatedCost = 64 // the greatest that is written out several times to hide its latency
	bulkyCost    = 256
	lanesToFill  = 512 // per unit: below this, a lane for each element hides latency best
)

// widest is the size of the largest element that the group loads or stores in bulk.
func (g *group) widest() int {
	size := 1
	for _, s := range g.stages {
		size = max(size, s.node.DType.Size())
		for _, r := range s.reads {
			if r.from.node.Size()*64 >= g.size {
				size = max(size, r.from.node.DType.Size())
			}
		}
	}
	return size
}

// perLane is how many elements of the group make one full-sized access on a GPU.
func (g *group) perLane() int {
	if g.cost > bulkyCost {
		return 1
	}
	return min(gpuAccess/g.widest(), 8)
}

func (p *planner) sweepGPU(g *group, s sweep, body func(*emitter, []run)) (*emitter, int) {
	lanes := min(gpuLanes, p.target.MaxLanes)
	each := g.perLane()
	if s.single || s.size < each*lanesToFill*p.target.Units {
		each = 1
	}
	repeats, vectors := 1, s.size/each
	if each > 1 && g.cost <= repeatedCost { // which keeps loads in flight while other lanes start up or compute
		repeats = 2
	}

	e := p.newEmitter(g, s.name, lanes)
	first, end := e.add(e.mul(e.groupID(), e.fixed(lanes*repeats)), e.lane()), e.size(vectors)
	e.b.If(e.less(first, end), func() {
		runs := []run{{at: e.vector(e.variable(first, vectors, false), each)}}
		for i := 1; i < repeats; i++ {
			v := e.add(first, e.fixed(i*lanes))
			runs = append(runs, run{e.vector(e.variable(v, vectors, true), each), e.less(v, end)})
		}
		body(e, runs)
	})
	if left := s.size % each; left > 0 { // the first few lanes also take what fills no vector
		e.b.If(e.less(first, e.size(left)), func() {
			body(e, []run{{at: []*index{e.variable(e.add(first, e.size(s.size-left)), s.size, false)}}})
		})
	}
	return e, ceilDiv(vectors, lanes*repeats)
}

const (
	cpuGroupCost    = 1 << 17 // positions times cost: some tens of microseconds
	cpuUnrollCost   = 24
	cpuTileColumns  = 64
	interpreterSpan = 16 // the fewest lanes that repay an interpreter's dispatch
)

// cpuLanes is the number of lanes for a group that works along runs of the given length.
func (p *planner) cpuLanes(g *group, length int) int {
	lanes := p.target.MaxLanes
	switch {
	case length == 1:
		return 1
	case p.target.VectorBytes == 0:
		return min(lanes, max(interpreterSpan, ceilPow2(length)))
	case g.widest() == 8:
		return lanes / 2
	}
	return lanes
}

// tooShort reports whether runs of the given length would leave most of a CPU's vector idle.
func (p *planner) tooShort(g *group, length int) bool {
	return length*4 <= min(p.cpuLanes(g, max(length, 2)), interpreterSpan)
}

func (p *planner) sweepCPU(g *group, s sweep, body func(*emitter, []run)) (*emitter, int) {
	if s.inner == 1 || p.tooShort(g, s.inner) && s.size > cpuManyRows*s.inner && !s.keepRuns {
		s.inner = s.size
	}
	lanes, rows := p.cpuLanes(g, s.inner), s.size/s.inner
	repeats := max(1, s.repeats)
	if s.repeats == 0 && !s.single && p.target.VectorBytes > 0 {
		// Long chains of arithmetic overlap only if they are written side by side.
		if s.cost >= longChain && s.cost <= repeatedCost && s.inner >= cpuShortRow {
			repeats = cpuWays
		} else if s.cost <= cpuUnrollCost {
			repeats = 2
		}
	}
	share := ceilDiv(cpuGroupCost, max(s.cost, 8))
	span := share
	if s.tiled && rows > 1 {
		span = cpuTileColumns
	}
	span = ceilDiv(min(span, s.inner), lanes*repeats) * lanes * repeats
	spans, band := ceilDiv(s.inner, span), max(1, share/span)

	e := p.newEmitter(g, s.name, lanes)
	e.streams = !s.single && !s.tiled && fillsLines(s.inner)
	columns := func(spanID kernel.Value, row *index) {
		start, end := e.stretch(spanID, span, s.inner)
		e.vectorLoop(start, end, s.inner, repeats, func(runs []run) {
			for _, r := range runs {
				r.at[0] = e.combine(row, s.inner, r.at[0])
			}
			body(e, runs)
		})
	}
	if rows == 1 {
		columns(e.groupID(), e.constant(0))
		return e, spans
	}
	if s.inner < cpuAhead && !s.single && !s.tiled {
		defer e.prefetching(cpuAhead)()
	}
	bandID, spanID := e.divide(e.groupID(), spans)
	start, end := e.stretch(bandID, band, rows)
	e.b.For(start, end, e.fixed(1), func(row kernel.Value) { columns(spanID, e.variable(row, rows, false)) })
	return e, ceilDiv(rows, band) * spans
}

// stretch is the bounds of piece id, when total is cut into pieces of the given length.
func (e *emitter) stretch(id kernel.Value, length, total int) (start, end kernel.Value) {
	step := e.size(length)
	start = e.mul(id, step)
	return start, e.b.Op(kernel.Min, e.add(start, step), e.size(total))
}

// vectorLoop covers [start, end), a part of [0, n), with a CPU's lanes: first some whole vectors
// at a time with no guard, then what is left one guarded vector at a time.
func (e *emitter) vectorLoop(start, end kernel.Value, n, repeats int, body func(runs []run)) {
	lanes := e.b.Lanes()
	_, left := e.splitBits(e.sub(end, start), lanes*repeats)
	whole := e.sub(end, left)
	e.b.For(start, whole, e.fixed(lanes*repeats), func(i kernel.Value) {
		runs := make([]run, repeats)
		for r := range runs {
			runs[r].at = []*index{e.variable(e.add(e.add(i, e.lane()), e.fixed(r*lanes)), n, false)}
		}
		body(runs)
	})
	if lanes*repeats > 1 {
		e.b.For(whole, end, e.fixed(lanes), func(i kernel.Value) {
			v := e.add(i, e.lane())
			body([]run{{[]*index{e.variable(v, n, true)}, e.less(v, end)}})
		})
	}
}

// contiguous is the longest run of the group's positions within which no read jumps.
func (p *planner) contiguous(g *group) int {
	length := g.size
	seen := make(map[*index]bool)
	var cut func(ix *index)
	cut = func(ix *index) {
		seen[ix] = true
		for _, t := range ix.terms {
			switch {
			case t.of == nil:
			case slices.ContainsFunc(t.of.terms, func(u term) bool { return u.kind == variable && !u.loose }):
				length = gcd(length, t.by)
			case !seen[t.of]:
				cut(t.of)
			}
		}
	}
	for _, s := range g.stages {
		for _, r := range s.reads {
			if r.at != nil {
				cut(r.at)
			}
		}
	}
	return length
}
