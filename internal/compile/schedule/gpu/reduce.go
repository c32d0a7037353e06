package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A reduction on a GPU gives each row some lanes, from one to a whole group:
//
//	for each pass:
//		for each of the lane's vectors of the row: accumulate     unrolled, if the row fits in registers
//		reduce over the row's lanes                               by shuffles, and then through shared memory
//
// A row that fits in registers is read from memory once for all its passes.

const (
	maxInRegisters = 32      // elements of a row that a lane keeps between passes
	maxUnrolledRow = 1 << 12 // the cost of the code for them
	maxWalk        = 1 << 12 // elements for one lane in one pass; far below any cap on iterations
	minPart        = 32      // elements for one lane that make a second launch worth while
	minPerLane     = 8       // with fewer, a lane spends its time on shuffles and has too few loads in flight
	columnRun      = 256     // adjacent elements that a group reads from interleaved rows
	fewLongRows    = 8
	maxGroupLanes  = 1024

	// Up to this many positions, a launch takes little more than its latency, however loosely the kernel fits.
	// So rows are padded to a power of two, and to at least minPaddedRow, which lets most lengths share a kernel.
	smallSpace   = 1 << 18
	minPaddedRow = 128
)

// rowLanes arranges a group's lanes as [rows along beside]: along of them share each row. If the rows'
// elements are interleaved, beside lanes take adjacent rows; if not, beside is 1.
type rowLanes struct {
	lanes, along, beside int
	width                int // of the vectors, which lie along a row unless rows are interleaved
	padded               int // the length that the kernel has room for, if that is chosen loosely
}

func (t *target) widestGroup() int { return min(maxGroupLanes, t.hw.MaxLanes) }

// arrangeRows aims to give a lane perAccess elements in each access, and at least perRow of each row.
func (t *target) arrangeRows(s index.Space, perAccess, perRow int) rowLanes {
	padded := max(ints.CeilPow2(s.Length), minPaddedRow)
	switch {
	case s.Rows()*padded <= smallSpace && padded <= schedule.Ways*t.widestGroup():
		return t.arrangeSmall(s, padded)
	case s.Inner == 1:
		return t.arrangeContiguous(s, perAccess, perRow)
	}
	return t.arrangeInterleaved(s, perAccess)
}

func (t *target) arrangeSmall(s index.Space, padded int) rowLanes {
	r := rowLanes{along: padded / schedule.Ways, beside: 1, width: 1, padded: padded}
	r.lanes = max(t.hw.GroupLanes(), r.along)
	if s.Inner > 1 {
		r.lanes = t.columnLanes(s)
		r.along = min(r.along, r.lanes/8)
		r.beside = r.lanes / r.along
	}
	return r
}

func (t *target) arrangeContiguous(s index.Space, perAccess, perRow int) rowLanes {
	lanes, width := t.hw.GroupLanes(), ints.GCD(perAccess, s.Length)
	vectors := s.Length / width
	along := min(ints.CeilPow2(ints.CeilDiv(vectors, max(1, perRow/width))), t.hw.Subgroup)
	// More lanes mean a barrier, so they are for rows that are long or few.
	for along < t.widestGroup() && along < vectors {
		long, few := along*t.keptInRegisters(width, along) < s.Length, along < lanes && along*s.Outer < t.hw.LanesToFill()/4
		if !long && !few {
			break
		}
		along *= 2
	}
	if 2*along == lanes { // two rows would wait for each other at every barrier
		lanes = along
	}
	return rowLanes{lanes: max(lanes, along), along: along, beside: 1, width: width}
}

// keptInRegisters is how many elements of a row each of so many lanes had best keep. Single ones also take
// registers for their addresses and guards. A few more vectors are better than twice the lanes.
func (t *target) keptInRegisters(width, along int) int {
	switch {
	case width == 1 && along < t.hw.GroupLanes():
		return maxInRegisters / 2
	case width > 1 && along < t.hw.GroupLanes():
		return maxInRegisters + maxInRegisters/4
	}
	return maxInRegisters
}

func (t *target) arrangeInterleaved(s index.Space, perAccess int) rowLanes {
	r := rowLanes{lanes: t.hw.GroupLanes(), width: 1}
	if s.Rows()*s.Length >= perAccess*t.hw.LanesToFill()*schedule.Ways {
		r.width = ints.GCD(min(perAccess, 4), s.Inner)
	}
	r.beside = min(ints.CeilPow2(s.Inner/r.width), max(32, min(columnRun/r.width, r.lanes)))
	if s.Rows()*s.Length <= 1<<20 {
		r.lanes, r.beside = t.columnLanes(s), min(r.beside, 8)
	}
	r.along = min(r.lanes/r.beside, ints.CeilPow2(s.Length/schedule.Ways))
	r.beside = r.lanes / r.along
	return r
}

// columnLanes is the size of a group for a small space of interleaved rows. If they are long, the time
// is that of one lane's walk, so as many lanes share it as can.
func (t *target) columnLanes(s index.Space) int {
	if s.Length > 4*minPaddedRow {
		return t.widestGroup()
	}
	return t.hw.GroupLanes()
}

func (t *target) RowSplits(s index.Space) int {
	r := t.arrangeRows(s, 4, minPerLane)
	busy := s.Rows() * r.along
	if s.Inner > 1 {
		busy /= 2 // interleaved rows need more lanes to keep as many bytes in flight
	}
	return min(partsOfWalk(ints.CeilDiv(s.Length, r.along), 4*t.hw.LanesToFill()/max(busy, 1)), schedule.MaxRowSplits)
}

// partsOfWalk is the number of parts for a sum of which each lane would take so many terms. toFill of them fill the device.
func partsOfWalk(walk, toFill int) int {
	parts := ints.CeilDiv(walk, maxWalk)
	if walk > 4*minPart {
		parts = max(parts, min(walk/minPart, toFill))
	}
	return parts
}

// isIndexCheck reports whether a reduction looks like the flag of an index check, whose length is that of a program's input.
func isIndexCheck(r schedule.Reduction) bool {
	return r.Space.Outer == 1 && !slices.ContainsFunc(r.Stages, func(s *fuse.Stage) bool {
		return s.Kind == fuse.Reduction && s.Node.DType != dtype.Bool && !s.Node.DType.IsUnsigned()
	})
}

// chooseRowLanes also reports whether the kernel should be one loop that serves all lengths.
// That suits a few long rows, which leave the device idle anyway, and one pass, which has nothing to keep in registers.
func (t *target) chooseRowLanes(r schedule.Reduction, onePass bool) (a rowLanes, anyLength bool) {
	s, perAccess := r.Space, t.perLane(r.Group)
	a = t.arrangeRows(s, perAccess, max(1, min(minPerLane, maxUnrolledRow/(4*r.Cost+1))))
	anyLength = s.Inner == 1 && s.Outer <= fewLongRows && (a.padded == 0 || onePass && (isIndexCheck(r) || s.Length > minPaddedRow))
	if anyLength {
		a = rowLanes{lanes: t.widestGroup(), along: t.widestGroup(), beside: 1, width: 1}
		if s.Length%perAccess == 0 {
			a.width = perAccess
		}
	}
	for a.along > 1 && a.lanes*sharedBytesPerLane(r, a) > t.hw.SharedBytes {
		a.lanes, a.along = a.lanes/2, a.along/2
	}
	return a, anyLength
}

// sharedBytesPerLane is what the group's reducer takes: an array for each type of reduction.
func sharedBytesPerLane(r schedule.Reduction, a rowLanes) (bytes int) {
	counted := make(map[dtype.T]bool)
	for _, s := range r.Stages {
		if dt := s.Node.DType.Wide(); s.Kind == fuse.Reduction && !counted[dt] {
			counted[dt] = true
			bytes += max(dt.Size(), 4)
		}
	}
	if r.Space.Inner > 1 {
		bytes *= a.width
	}
	return bytes
}

func (t *target) Reduce(r schedule.Reduction) {
	s, onePass := r.Space, len(r.Passes()) == 1
	a, anyLength := t.chooseRowLanes(r, onePass)
	e := t.NewEmitter(r.Group, "reduce", a.lanes)
	across := s.Inner > 1
	rowWidth, stepWidth := 1, a.width
	if across {
		rowWidth, stepWidth = a.width, 1
	}
	rows, steps, rowsPerGroup := s.Rows()/rowWidth, s.Length/stepWidth, a.lanes/a.along
	bands := ints.CeilDiv(rows, rowsPerGroup)

	if a.padded > 0 && t.prefetchConstants(e, r.Group, nil, 0) {
		e.B.AwaitLaunch()
	}

	localRow, along := e.SplitBits(e.Lane(), a.along)
	if across {
		along, localRow = e.SplitBits(e.Lane(), a.beside)
	}
	part, band := e.Fixed(0), e.GroupID()
	if r.Parts > 1 {
		part, band = e.Divide(band, bands)
	}
	// Lanes past the last row repeat it, and store the same values, so that loads need no guard for their row.
	row, end := e.Add(e.Mul(band, e.Fixed(rowsPerGroup)), localRow), e.Size(rows)
	exists := e.Less(row, end)
	own := e.Vector(e.OrLast(row, end, rows), rowWidth)

	segments := func(first, end kernel.Value, count, unguarded int) []schedule.Segment {
		out := make([]schedule.Segment, count)
		for i := range out {
			v, guarded := e.Add(first, e.Fixed(i*a.along)), i >= unguarded
			out[i].Across = across
			if guarded {
				out[i].Guard = e.Less(v, end)
			}
			for _, step := range e.Vector(e.VariableIf(v, steps, guarded), stepWidth) {
				for _, row := range own {
					out[i].At = append(out[i].At, e.AlongRow(s, row, step))
				}
			}
		}
		return out
	}

	reducer := &schedule.GroupReducer{Along: a.along, Beside: a.beside, Subgroup: t.hw.Subgroup, Serial: across}
	layout := schedule.RowLayout{
		Rows: []emit.Run{{At: own, Guard: exists}}, Part: e.Variable(part, r.Parts), First: e.Equal(along, e.Fixed(0)), Ways: 1,
		Join: func(op graph.Op, values []kernel.Value) []kernel.Value { return reducer.Reduce(e, op, values) },
	}
	count, unguarded := a.stepsPerLane(steps)
	inRegisters := count*a.width <= max(maxInRegisters, t.keptInRegisters(a.width, a.along)) && (count == 1 || count*a.width*r.Cost <= maxUnrolledRow)
	if !anyLength && r.Parts == 1 && inRegisters {
		all := segments(along, e.Size(steps), count, unguarded)
		for i := 0; i < len(all) && a.padded > 0 && !onePass; i++ {
			t.loadAhead(e, r.Group, all[i].Run)
		}
		layout.Walk = func(step func([]schedule.Segment), _ func()) { step(all) }
	} else {
		r.Online = !across && r.Parts == 1 && !onePass
		loop := rowLoop{rowLanes: a, r: r, e: e, segments: segments, lane: along, row: own[0]}
		loop.start, loop.end = schedule.NewSplit(steps, r.Parts, a.along).Bounds(e, part)
		if r.Online && !anyLength && steps >= headElements*a.along && r.Cost <= schedule.BulkyCost {
			loop.keepHead()
		}
		layout.Walk = loop.walk
	}
	r.Emit(e, layout)
	t.Launch(e, bands*r.Parts, r.Flops())
}

// stepsPerLane is the number of steps that a lane takes along a row without a loop, and how many of them need no guard.
func (a rowLanes) stepsPerLane(steps int) (count, unguarded int) {
	count = ints.CeilDiv(max(steps, a.padded), a.along)
	class := max(ints.CeilPow2(count)/8, 1) // four counts in each octave keep the kernels few
	count = ints.RoundUp(count, class)
	switch {
	case a.padded > 0:
		return count, 0
	case count*a.along == steps:
		return count, count
	}
	return count, count - class
}
