package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// The tile loader, by which GEMM and flash attention copy from global memory to shared memory.
// Adjacent lanes take adjacent runs of a line, so that their loads are coalesced:
//
//	load:   for each of the lane's lines, and each of its runs along that line: read the run into registers
//	store:  for each of those runs: write it to shared memory
//
// The two are apart so that a kernel can multiply one tile while the next one's loads are in flight.

// sharedLines is lines in shared memory.
type sharedLines struct {
	array kernel.MemID
	pitch int // from one line to the next. An extra vector in it avoids bank conflicts
	vec   int // elements in one of the array's vectors
}

// tileCopy is a tile to be copied. Its lines run the way in which the source is best read.
type tileCopy struct {
	lines, length int
	column        int // where the tile starts in the source's lines
	run           int // adjacent elements that a lane reads at once

	// read evaluates the run that starts at a column of a line, with whatever prologue is fused into the source.
	read func(line, column kernel.Value) []kernel.Value

	to         sharedLines
	transposed bool // the tile's lines become columns there
}

// loadedTile is a lane's share of a tile, on its way to shared memory.
type loadedTile struct {
	tileCopy
	line, along kernel.Value // where in the tile the lane's first run lies
	runs        []loadedRun
}

// loadedRun is a run that lies so far from the lane's first.
type loadedRun struct {
	down, across int
	guard        kernel.Value
	elements     []kernel.Value
}

// load reads the lane's share of the tile.
func (c tileCopy) load(e *emit.Emitter) loadedTile {
	beside := ints.GCD(e.B.Lanes(), c.length/c.run) // lanes on one line
	together := e.B.Lanes() / beside                // lines
	line, place := e.SplitBits(e.Lane(), beside)
	t := loadedTile{tileCopy: c, line: line, along: e.Mul(place, e.Fixed(c.run))}
	for down := 0; down < c.lines; down += together {
		line, guard := e.Add(t.line, e.Fixed(down)), kernel.None
		if down+together > c.lines {
			guard = e.Less(line, e.Fixed(c.lines))
		}
		for across := 0; across < c.length; across += beside * c.run {
			elements := c.read(line, e.Add(t.along, e.Fixed(c.column+across)))
			t.runs = append(t.runs, loadedRun{down: down, across: across, guard: guard, elements: elements})
		}
	}
	return t
}

// store writes the lane's share to the copy that begins at start in its array.
func (t loadedTile) store(e *emit.Emitter, start kernel.Value) {
	lineStride, stride := t.to.pitch, 1
	if t.transposed {
		lineStride, stride = stride, lineStride
	}
	first := e.Add(start, e.Add(e.Mul(t.line, e.Fixed(lineStride)), e.Mul(t.along, e.Fixed(stride))))
	for _, r := range t.runs {
		offset := r.down*lineStride + r.across*stride
		if !t.transposed && t.run == t.to.vec {
			e.B.StoreVec(t.to.array, e.Add(first, e.Fixed(offset)), r.guard, r.elements...)
			continue
		}
		for i, x := range r.elements {
			e.B.Store(t.to.array, e.Add(first, e.Fixed(offset+i*stride)), r.guard, x)
		}
	}
}
