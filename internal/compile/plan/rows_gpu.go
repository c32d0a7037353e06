package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

const (
	heldElements  = 32      // a lane keeps up to this many of a row in registers between passes
	heldCost      = 1 << 12 // and up to this much code for them
	longestWalk   = 1 << 12 // elements for one lane in one pass; far below any cap on iterations
	shortestPiece = 32      // elements for one lane that make a second launch worth while
	mostPieces    = 1 << 12
	leastPerRow   = 8 // with fewer, a lane spends its time on joining and has too few loads in flight
	walkUnroll    = 4
	columnRun     = 128 // adjacent elements that a group reads from interleaved rows
	fewLongRows   = 8
	widestGroup   = 1024

	// Up to this many positions, a launch takes little more than its latency, however loosely the kernel fits.
	// So rows are padded to a power of two, and to at least looseLength, which lets most lengths share a kernel.
	looseSpace  = 1 << 18
	looseLength = 128
)

// gpuRows arranges a group's lanes as [rows along beside]: along of them share each row. If the rows'
// elements are interleaved, beside lanes take adjacent rows; if not, beside is 1.
type gpuRows struct {
	lanes, along, beside int
	width                int // of the vectors, which lie along a row unless rows are interleaved
	padded               int // the length that the kernel has room for, if that is chosen loosely
}

// arrangeRows aims to give a lane perLane elements in each access, and at least perRow of each row.
func (p *planner) arrangeRows(s space, perLane, perRow int) gpuRows {
	lanes := min(gpuLanes, p.target.MaxLanes)
	if padded := max(ceilPow2(s.length), looseLength); s.rows()*padded <= looseSpace && padded <= walkUnroll*min(widestGroup, p.target.MaxLanes) {
		r := gpuRows{along: padded / walkUnroll, beside: 1, width: 1, padded: padded}
		if r.lanes = max(lanes, r.along); s.inner > 1 {
			r.lanes = p.columnLanes(s)
			r.along = min(r.along, r.lanes/8)
			r.beside = r.lanes / r.along
		}
		return r
	}
	if s.inner == 1 {
		width := gcd(perLane, s.length)
		vectors := s.length / width
		along := min(ceilPow2(ceilDiv(vectors, max(1, perRow/width))), p.target.Subgroup)
		// More lanes mean a barrier, so they are for rows that are long or few.
		for along < min(widestGroup, p.target.MaxLanes) && along < vectors &&
			(along*heldElements < s.length || along < lanes && along*s.outer < lanesToFill*p.target.Units/4) {
			along *= 2
		}
		return gpuRows{lanes: max(lanes, along), along: along, beside: 1, width: width}
	}
	r := gpuRows{lanes: lanes, width: 1}
	if s.rows()*s.length >= perLane*lanesToFill*p.target.Units*walkUnroll {
		r.width = gcd(min(perLane, 4), s.inner)
	}
	r.beside = min(ceilPow2(s.inner/r.width), max(32, min(columnRun/r.width, lanes)))
	if s.rows()*s.length <= 1<<20 {
		r.lanes, r.beside = p.columnLanes(s), min(r.beside, 8)
	}
	r.along = min(r.lanes/r.beside, ceilPow2(s.length/walkUnroll))
	r.beside = r.lanes / r.along
	return r
}

// columnLanes is the size of a group for a small space of interleaved rows. If they are long, the time
// is that of one lane's walk, so as many lanes share it as can.
func (p *planner) columnLanes(s space) int {
	if s.length > 4*looseLength {
		return min(widestGroup, p.target.MaxLanes)
	}
	return min(gpuLanes, p.target.MaxLanes)
}

func (p *planner) piecesGPU(s space) int {
	r := p.arrangeRows(s, 4, leastPerRow)
	walk := ceilDiv(s.length, r.along)
	pieces := ceilDiv(walk, longestWalk)
	if walk > 4*shortestPiece {
		busy := s.rows() * r.along
		if s.inner > 1 {
			busy /= max(r.width, 2) // single elements need more lanes to keep as many bytes in flight
		}
		pieces = max(pieces, min(walk/shortestPiece, 4*lanesToFill*p.target.Units/busy))
	}
	return min(pieces, mostPieces)
}

func (p *planner) rowsGPU(j rowJob) {
	s := j.space
	r := p.arrangeRows(s, j.perLane(), max(1, min(leastPerRow, heldCost/(4*j.cost+1))))
	// A few long rows leave the device idle anyway, so one loop serves all lengths. One pass has nothing to hold.
	// So it is with index checks, whose lengths are those of a program's inputs.
	onePass := len(j.passes()) == 1
	checks := s.outer == 1 && !slices.ContainsFunc(j.stages, func(s *stage) bool {
		return s.kind == reduction && s.node.DType != dtype.Bool && !s.node.DType.IsUnsigned()
	})
	looped := s.inner == 1 && s.outer <= fewLongRows && (r.padded == 0 || onePass && (checks || s.length > looseLength))
	if lanes := min(widestGroup, p.target.MaxLanes); looped {
		if r = (gpuRows{lanes: lanes, along: lanes, beside: 1, width: 1}); s.length%j.perLane() == 0 {
			r.width = j.perLane()
		}
	}
	for r.along > 1 && r.lanes*j.joinedBytes(r) > p.target.SharedBytes {
		r.lanes, r.along = r.lanes/2, r.along/2
	}
	e := p.newEmitter(j.group, "reduce", r.lanes)
	across := s.inner > 1
	rowWidth, stepWidth := 1, r.width
	if across {
		rowWidth, stepWidth = r.width, 1
	}
	rows, steps, rowsPerGroup := s.rows()/rowWidth, s.length/stepWidth, r.lanes/r.along
	bands := ceilDiv(rows, rowsPerGroup)

	localRow, along := e.splitBits(e.lane(), r.along)
	if across {
		along, localRow = e.splitBits(e.lane(), r.beside)
	}
	piece, band := e.fixed(0), e.groupID()
	if j.pieces > 1 {
		piece, band = e.divide(band, bands)
	}
	// Lanes past the last row repeat it, and store the same values, so that loads need no guard for their row.
	row, end := e.add(e.mul(band, e.fixed(rowsPerGroup)), localRow), e.size(rows)
	exists := e.less(row, end)
	own := e.vector(e.variable(e.b.Op(kernel.Min, row, e.sub(end, e.fixed(1))), rows, false), rowWidth)

	// visits guards all but the first sure.
	visits := func(first, end kernel.Value, count, sure int) []visit {
		out := make([]visit, count)
		for i := range out {
			v := e.add(first, e.fixed(i*r.along))
			out[i].across = across
			guarded := i >= sure
			if guarded {
				out[i].guard = e.less(v, end)
			}
			for _, step := range e.vector(e.variable(v, steps, guarded), stepWidth) {
				for _, row := range own {
					out[i].at = append(out[i].at, e.alongRow(s, row, step))
				}
			}
		}
		return out
	}

	lay := rowLayout{
		rows: []run{{own, exists}}, piece: e.variable(piece, j.pieces, false),
		first: e.b.Op(kernel.Eq, along, e.fixed(0)), ways: 1, join: r.joiner(e, across),
	}
	count := ceilDiv(max(steps, r.padded), r.along)
	class := max(ceilPow2(count)/8, 1) // four counts in each octave keep the kernels few
	count = roundUp(count, class)
	if !looped && j.pieces == 1 && count*r.width <= heldElements && (count == 1 || count*r.width*j.cost <= heldCost) {
		// With no loop, later passes find the values of earlier ones still in registers.
		sure := count - class
		if r.padded > 0 {
			sure = 0
		} else if count*r.along == steps {
			sure = count
		}
		held := visits(along, e.size(steps), count, sure)
		lay.walk = func(step func([]visit), _ func()) { step(held) }
	} else {
		j.streamed = !across && j.pieces == 1 && !onePass
		loop := rowLoop{gpuRows: r, job: j, e: e, visits: visits, lane: along, row: own[0]}
		loop.start, loop.end = e.stretch(piece, roundUp(ceilDiv(steps, j.pieces), r.along), steps)
		if j.streamed && !looped && steps >= headElements*r.along && j.cost <= bulkyCost {
			loop.holdHead()
		}
		lay.walk = loop.walk
	}
	j.emit(e, lay)
	e.finish(bands*j.pieces, j.flops())
}

// joinedBytes is the shared memory that joiner takes for each lane: an array for each type of reduction.
func (j rowJob) joinedBytes(r gpuRows) (bytes int) {
	counted := make(map[dtype.T]bool)
	for _, s := range j.stages {
		if dt := s.node.DType.Wide(); s.kind == reduction && !counted[dt] {
			counted[dt], bytes = true, bytes+max(dt.Size(), 4)
		}
	}
	if j.space.inner > 1 {
		bytes *= r.width
	}
	return bytes
}

// joiner reduces over a row's lanes: by shuffles within a subgroup, and between them through shared memory.
func (r gpuRows) joiner(e *emitter, across bool) func(graph.Op, []kernel.Value) []kernel.Value {
	b, subgroup := e.b, e.p.target.Subgroup
	lo, hi := r.beside, r.beside*r.along
	shared := make(map[dtype.T]kernel.MemID)
	return func(op graph.Op, values []kernel.Value) []kernel.Value {
		for i, v := range values {
			values[i] = e.shuffleJoin(op, v, lo, min(hi, subgroup))
		}
		apart := max(lo, subgroup)
		if hi <= apart {
			return values
		}
		dt := b.Type(values[0])
		mem, used := shared[dt]
		if used {
			b.Barrier() // the last reduction's readers must be done
		} else {
			mem = b.Declare(kernel.Mem{Space: kernel.Shared, Type: dt, Len: r.lanes * len(values)})
			shared[dt] = mem
		}
		for i, v := range values {
			b.Store(mem, e.add(e.lane(), e.fixed(i*r.lanes)), kernel.None, v)
		}
		b.Barrier()
		base := b.Op(kernel.And, e.lane(), e.fixed(^(hi - apart)))
		for i := range values {
			read := func(at kernel.Value) kernel.Value { return b.Load(mem, e.add(at, e.fixed(i*r.lanes)), kernel.None) }
			if count := hi / apart; !across && count <= subgroup {
				_, which := e.splitBits(e.lane(), count)
				values[i] = e.shuffleJoin(op, read(e.add(base, e.mul(which, e.fixed(apart)))), 1, count)
				continue
			}
			values[i] = read(base)
			for other := apart; other < hi; other += apart {
				values[i] = e.accumulate(op, values[i], read(e.add(base, e.fixed(other))))
			}
		}
		return values
	}
}
