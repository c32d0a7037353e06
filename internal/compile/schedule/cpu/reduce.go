package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A reduction on a CPU has three layouts:
//
//	contiguous rows:   for each row:            for each few vectors of it: accumulate; then reduce over the lanes
//	many short rows:   for each four rows:      for each vector of them: accumulate; then reduce over the lanes
//	interleaved rows:  for each vector of rows: for each step along them: accumulate

const (
	maxRow     = 1 << 18 // elements that one group may walk
	rowPart    = 1 << 15
	maxColumn  = 1 << 10 // the same for interleaved rows, of which a group takes many
	columnPart = 1 << 8

	maxUnrolledTaps = 9
	fewColumns      = 4 // an interpreter walks no more interleaved rows than this one by one
)

func (t *target) RowSplits(s index.Space) int {
	switch {
	case t.interleaved(s) && s.Length > maxColumn:
		part := columnPart
		if s.Inner >= t.caches.PrefetchAhead && dtype.Float32.Bytes(s.Rows()*s.Length) >= t.caches.Last {
			part = t.caches.PrefetchStreams // each step along wide rows is a stream from memory
		}
		return min(ints.CeilDiv(s.Length, part), max(schedule.MaxRowSplits, s.Length/rowPart))
	case s.Length > maxRow:
		return ints.CeilDiv(s.Length, rowPart)
	}
	return 1
}

// interleaved reports whether a space's rows are better walked side by side. In machine code,
// a vector that is mostly idle still beats one that has to gather.
func (t *target) interleaved(s index.Space) bool {
	return s.Inner > fewColumns || s.Inner > 1 && t.native
}

func (t *target) Reduce(r schedule.Reduction) {
	if w := t.windowOf(r); w != nil {
		t.reduceWindows(r, w)
		return
	}
	length := t.nominalLength(r.Space)
	switch {
	case t.interleaved(r.Space) || t.tooShort(r.Group, length) && (length <= 2 || !t.native):
		t.lanePerRow(r)
	case t.suitsRowsTogether(r):
		t.rowsTogether(r)
	default:
		t.lanesAlongRow(r)
	}
}

// nominalLength is the length that a space's schedule is chosen for. Only many short rows repay a kernel of their own.
func (t *target) nominalLength(s index.Space) int {
	if s.Rows() <= manyRows {
		return max(s.Length, 2*min(t.hw.MaxLanes, schedule.InterpreterLanes))
	}
	return s.Length
}

// reducedLanes is the number of lanes where they are reduced over at the end. An interpreter pays for that lane by lane.
func (t *target) reducedLanes(g *fuse.Group, length int) int {
	if !t.native && length > schedule.InterpreterLanes {
		length = max(length/8, schedule.InterpreterLanes)
	}
	return min(t.lanes(g, length), max(ints.CeilPow2(length), 4))
}

// joinLanes returns the RowLayout.Join that reduces each value over a vector's lanes.
func joinLanes(e *emit.Emitter) func(graph.Op, []kernel.Value) []kernel.Value {
	return func(op graph.Op, values []kernel.Value) []kernel.Value {
		for i, v := range values {
			values[i] = e.OfFirstLane(e.ReduceLanes(op, v, 1, e.B.Lanes()))
		}
		return values
	}
}

func (t *target) waysAlongRow(r schedule.Reduction, lanes int) int {
	s := r.Space
	cheap := r.Cost <= 2*schedule.UnrollCost && r.Reductions <= 2
	if t.native && cheap && s.Length >= 2*schedule.Ways*lanes && max(s.Rows(), s.Length) > manyRows {
		return schedule.Ways
	}
	return 1
}

// lanesAlongRow walks one row at a time, a few vectors at a step.
func (t *target) lanesAlongRow(r schedule.Reduction) {
	s, ahead := r.Space, t.caches.PrefetchAhead
	nominal := t.nominalLength(s)
	lanes := t.reducedLanes(r.Group, nominal)
	ways := t.waysAlongRow(r, lanes)
	streams := fillsLines(s.Length) && s.Length%lanes == 0 // only aligned vectors can bypass the caches
	isStreamed := func(result *memory.Buffer) bool { return streams && t.outgrowsCaches(result) }
	split := schedule.NewSplit(s.Length, r.Parts, lanes*ways)
	band := max(1, groupCost/(split.Length*max(r.Cost, 8)))
	room := usualCachedRow
	if s.Length > room && maxRow*r.WidestElement()*maxCachedStages <= t.hw.SharedBytes {
		room = maxRow
	}
	passes := r.Passes()
	spare := spareResult(r, passes, isStreamed)
	run := runOfRow(r, lanes)

	e := t.NewEmitter(r.Group, "reduce", lanes)
	bandID, part := e.GroupID(), e.Fixed(0)
	if r.Parts > 1 {
		bandID, part = e.Divide(bandID, r.Parts)
	}
	start, end := split.Bounds(e, part)
	firstRow, endRow := e.Chunk(bandID, band, s.Rows())
	e.B.For(firstRow, endRow, e.Fixed(1), func(v kernel.Value) {
		row := e.Variable(v, s.Rows())
		cache := rowCache{e: e, group: r.Group, length: room, passes: len(passes), spare: spare}
		if run < s.Length {
			cache.length += lanes // a run's last vector may start anywhere
		}
		walk := func(step func([]schedule.Segment), flush func()) {
			cache.pass++
			// A long row's second pass finds it in the cache, which leaves memory free to fetch the next.
			secondOfLong := s.Length >= ahead && cache.pass == 2
			if secondOfLong || s.Length < ahead && cache.pass == 1 {
				defer e.Prefetching(max(s.Length, ahead))()
			}
			take := func(runs []emit.Run) {
				segments, slots := make([]schedule.Segment, len(runs)), make([]kernel.Value, len(runs))
				for i, run := range runs {
					segments[i] = schedule.Segment{Run: emit.One(e.AlongRow(s, row, run.At[0]), run.Guard), Way: i}
					slots[i] = e.Compute(run.At[0])
				}
				if secondOfLong {
					t.prefetchResults(e, segments, func(b *memory.Buffer) bool { return b == spare || isStreamed(b) })
				}
				if nominal <= lanes || s.Length > room {
					step(segments)
				} else {
					cache.during(segments, slots, step)
				}
			}
			if nominal <= lanes { // without loops, the processor overlaps one row with the next
				take([]emit.Run{emit.One(e.GuardedVariable(e.Lane(), s.Length), e.Less(e.Lane(), end))})
				return
			}
			inBlocks := func(start, end kernel.Value, length int, take func([]emit.Run)) {
				block := e.Fixed(lanes * ways * schedule.FlushEvery)
				e.B.For(start, end, block, func(from kernel.Value) {
					vectorLoop(e, from, e.Min(e.Add(from, block), end), length, ways, take)
					flush()
				})
			}
			if run == s.Length {
				inBlocks(start, end, s.Length, take)
				return
			}
			e.B.For(e.Fixed(0), e.Size(s.Length/run), e.Fixed(1), func(number kernel.Value) {
				inBlocks(e.Fixed(0), e.Size(run), run, func(runs []emit.Run) {
					for _, r := range runs {
						r.At[0] = e.Combine(e.Variable(number, s.Length/run), run, r.At[0])
					}
					take(runs)
				})
			})
		}
		r.Emit(e, schedule.RowLayout{
			Rows: []emit.Run{emit.One(row, kernel.None)}, Part: e.Variable(part, r.Parts), Ways: ways, Walk: walk, Join: joinLanes(e),
		})
	})
	t.launch(e, ints.CeilDiv(s.Rows(), band)*r.Parts, r.Flops(), streams)
}

// runOfRow is the length of the parts in which a row is walked. Within one, no read jumps, as those of a group norm's gains do
// from one channel to the next. So no lane has to divide its position, or to gather.
func runOfRow(r schedule.Reduction, lanes int) int {
	s := r.Space
	run := ints.GCD(r.Contiguous(), s.Length)
	if r.Parts > 1 || s.Inner > 1 || s.Rows()*s.Length != r.Size || run < 2*lanes {
		return s.Length
	}
	return run
}

// prefetchResults asks for the lines that a later pass will write at the segments' places, in all but the skipped results.
func (t *target) prefetchResults(e *emit.Emitter, segments []schedule.Segment, skip func(*memory.Buffer) bool) {
	for _, s := range e.Group.Stages {
		if s.Buffer == nil || s.Node.Size() != e.Group.Size || s.Buffer.Bytes() <= t.caches.Core || skip(s.Buffer) {
			continue
		}
		for i := 0; i < len(segments); i += max(1, t.caches.Line/s.Buffer.DType.Bytes(e.B.Lanes())) {
			e.Prefetch(s.Buffer, segments[i].At[0])
		}
	}
}

// lanePerRow walks many rows in step, which is contiguous when they are interleaved.
func (t *target) lanePerRow(r schedule.Reduction) {
	s, lanes := r.Space, t.hw.MaxLanes
	split := schedule.NewSplit(s.Length, r.Parts, 1)
	sweep := schedule.Sweep{
		Name: "reduce", Size: r.Parts * s.Rows(), Inner: s.Inner, Cost: split.Length * (r.Cost + 1), Single: true,
		KeepRuns: t.interleaved(s) && s.Length >= schedule.FlushEvery,
	}
	if r.Cost <= schedule.UnrollCost && s.Inner >= schedule.Ways*lanes {
		sweep.Unroll = schedule.Ways
		// Memory delivers a long run from each step much faster than a short one.
		for r.Cost <= fuse.CheapCost && sweep.Unroll < t.hw.Registers/2 && s.Inner >= 8*sweep.Unroll*lanes {
			sweep.Unroll *= 2
		}
	}
	// With a small window's taps written out, their indices and guards are worked out once for all the channels.
	unrolled := t.native && s.Length <= maxUnrolledTaps && s.Inner >= lanes && r.Cost <= schedule.UnrollCost && t.readsWindows(r.Group)
	if unrolled {
		sweep.Unroll = 2
	}
	t.Sweep(r.Group, sweep, func(e *emit.Emitter, runs []emit.Run) {
		layout := schedule.RowLayout{Ways: 1}
		for _, run := range runs {
			var row *index.Index
			layout.Part, row = e.RowAndColumn(run.At[0], sweep.Size, s.Rows())
			layout.Rows = append(layout.Rows, emit.One(row, run.Guard))
		}
		start, end := split.Bounds(e, e.Compute(layout.Part))
		layout.Walk = func(step func([]schedule.Segment), flush func()) {
			if sweep.KeepRuns && s.Inner < schedule.Ways*lanes {
				defer e.Prefetching(t.caches.PrefetchAhead)()
			}
			take := func(at *index.Index) { step(schedule.SegmentsAt(e, s, layout.Rows, at)) }
			if !unrolled {
				schedule.BlockedFor(e, start, end, 1, func(i kernel.Value) { take(e.Variable(i, s.Length)) }, flush)
				return
			}
			for i := range s.Length {
				take(e.Constant(i))
			}
			flush()
		}
		r.Emit(e, layout)
	})
}

// readsWindows reports whether a group reads through Windows, as a pool does.
func (t *target) readsWindows(g *fuse.Group) (found bool) {
	for _, s := range g.Stages {
		for _, in := range s.Node.In {
			t.Follow(in, nil, func(n *graph.Node, path fuse.Path, _ *index.Index) {
				found = found || n.Op == graph.Windows && path.Stage == nil
			})
		}
	}
	return found
}
