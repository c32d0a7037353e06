package plan

import "github.com/axle/axle/internal/compile/kernel"

// packing copies a matrix [batch rows columns] into the type of the sums, with its prologue applied.
// The columns are cut into panels, and both sides are padded, so that kernels need no guards.
type packing struct {
	source        func(e *emitter, batch, row, column *index, guard kernel.Value) kernel.Value
	rows, columns int
	turned        bool // the source is contiguous down its columns, and is read by squares
	divided       bool // its index divides the position along which it is read
	width         int  // of a panel; a multiple of the lanes

	// An element lies at its row times rowStride, plus its panel's first column times columnStride,
	// plus its place in the panel.
	rowStride, columnStride int

	buffer  *buffer // nil if each group packs its own part
	batches int
}

// panelsOf lays f out for the vector side of a register tile: each panel holds a stretch of k, contiguously.
// A spare row keeps the panels in different cache sets.
func (c *cpuMatmul) panelsOf(f factor, stretch int) *packing {
	return &packing{
		source: func(e *emitter, batch, k, i *index, guard kernel.Value) kernel.Value {
			return f.at(e, batch, i, k, guard)
		},
		rows: c.k, columns: f.extent, turned: f.alongK && !f.alongExtent && c.compiled, divided: f.divided,
		width: c.tile.columns, rowStride: c.tile.columns, columnStride: roundUp(stretch, c.lanes) + 1,
	}
}

// packRows returns f as a stored matrix that is contiguous along k.
func (c *cpuMatmul) packRows(f factor) factor {
	// An odd number of vectors keeps the rows of a tile in different cache sets.
	pitch := (ceilDiv(c.k, c.lanes) | 1) * c.lanes
	pk := &packing{
		source: f.at, rows: f.extent, columns: c.k, turned: f.alongExtent && !f.alongK && f.extent*2 >= c.lanes && c.compiled,
		divided: f.divided, width: c.lanes, rowStride: pitch, columnStride: 1,
	}
	rows := f.extent
	if pk.turned {
		rows = roundUp(rows, c.lanes)
	}
	f.once = f.once && c.elementBytes(f) == c.tileType.Size() // a narrow constant is widened for each run, and not kept
	c.packAhead(pk, f, rows*pitch)
	f.stored = true
	f.at = func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
		return e.load(pk.buffer, e.flatten(place{batch, i, k}, pk.batches, rows, pitch), guard)
	}
	return f
}

const (
	packGroup = 1 << 14 // elements
	packRun   = 1 << 10 // that are read in a row
)

// packAhead adds a launch that packs all of f, into size elements for each batch.
func (c *cpuMatmul) packAhead(pk *packing, f factor, size int) {
	if pk.batches = c.batch; f.shared {
		pk.batches = 1
	}
	pk.buffer = newBuffer(c.tileType, pk.batches*size)
	c.largest = max(c.largest, pk.buffer.size)
	e := c.newEmitter("pack")
	e.launch.Once = e.launch.Once || f.once

	span := packRun
	if pk.turned {
		span = 4 * c.lanes
	}
	span = roundUp(min(span, pk.columns), pk.width)
	band := roundUp(max(1, packGroup/span), c.lanes)
	spans, bands := ceilDiv(pk.columns, span), ceilDiv(pk.rows, band)
	rest, spanID := e.divide(e.groupID(), spans)
	batch, bandID := e.divide(rest, bands)
	top, bottom := e.stretch(bandID, band, pk.rows)
	left, right := e.stretch(spanID, span, pk.columns)
	pk.copy(e, e.mem(pk.buffer, c.tileType), e.mul(batch, e.size(size)), e.variable(batch, c.batch, false), top, bottom, left, right)
	e.finish(pk.batches*bands*spans, pk.buffer.size*(c.stage.cost+4))
}

// copy packs part of one batch into an array, in which the whole would begin at start.
func (pk *packing) copy(e *emitter, to kernel.MemID, start kernel.Value, batch *index, top, bottom, left, right kernel.Value) {
	b, lanes := e.b, e.b.Lanes()
	rows, columns, rowStride, columnStride := e.size(pk.rows), e.size(pk.columns), e.size(pk.rowStride), e.size(pk.columnStride)
	store := func(row, panel, offset, x kernel.Value) {
		at := e.add(e.add(start, e.mul(row, rowStride)), e.mul(panel, columnStride))
		b.Store(to, e.add(e.add(at, e.lane()), offset), kernel.None, x)
	}
	if !pk.turned {
		b.For(top, bottom, e.fixed(1), func(row kernel.Value) {
			b.For(left, right, e.fixed(pk.width), func(panel kernel.Value) {
				for offset := 0; offset < pk.width; offset += lanes {
					column, guard := e.lanesFrom(e.add(panel, e.fixed(offset)), pk.columns, columns, pk.width, pk.divided)
					store(row, panel, e.fixed(offset), pk.source(e, batch, e.variable(row, pk.rows, false), column, guard))
				}
			})
		})
		return
	}
	b.For(left, right, e.fixed(pk.width), func(panel kernel.Value) {
		b.For(e.fixed(0), e.fixed(pk.width), e.fixed(lanes), func(offset kernel.Value) {
			b.For(top, bottom, e.fixed(lanes), func(first kernel.Value) {
				row, guard := e.lanesFrom(first, pk.rows, rows, lanes, pk.divided)
				square := make([]kernel.Value, lanes)
				for i := range square {
					square[i] = pk.source(e, batch, row, e.orLast(e.add(panel, offset), i, pk.columns, columns), guard)
				}
				for i, x := range e.transposeLanes(square) {
					store(e.add(first, e.fixed(i)), panel, offset, x)
				}
			})
		})
	})
}

// longestVaried is the longest side that is taken to be a sequence's length, whose kernels should not depend on it.
const longestVaried = 256

// lanesFrom gives the lanes adjacent positions among n, which the kernel has as end. They need a guard unless
// n is a multiple of the unit in which it is covered. first is a multiple of the lanes.
//
// For an index that will be divided, the position is a vector's number and a place in it, if n allows.
// Dividing that by a multiple of the lanes gives all of them one quotient, so they need not gather.
func (e *emitter) lanesFrom(first kernel.Value, n int, end kernel.Value, unit int, divided bool) (*index, kernel.Value) {
	lanes, v := e.b.Lanes(), e.add(first, e.lane())
	aligned, whole := divided && n%lanes == 0 && e.p.target.VectorBytes > 0, n%unit == 0
	if aligned {
		number, _ := e.splitBits(first, lanes)
		at := e.combine(e.variable(number, n/lanes, !whole), lanes, e.variable(e.lane(), lanes, false))
		if whole {
			return at, kernel.None
		}
		return at, e.less(first, end)
	}
	if whole && n > longestVaried {
		return e.variable(v, n, false), kernel.None
	}
	return e.variable(v, n, true), e.less(v, end)
}

// orLast is position first+i among n, or the last one if that is past the end. Repeating work is cheaper than a guard.
func (e *emitter) orLast(first kernel.Value, i, n int, end kernel.Value) *index {
	return e.variable(e.b.Op(kernel.Min, e.add(first, e.fixed(i)), e.sub(end, e.fixed(1))), n, false)
}

// transposeLanes takes a value for each lane, and gives lane i of value j what lane j of value i had.
func (e *emitter) transposeLanes(square []kernel.Value) []kernel.Value {
	b := e.b
	for bit := 1; bit < len(square); bit *= 2 {
		low := b.Op(kernel.Eq, b.Op(kernel.And, e.lane(), e.fixed(bit)), e.fixed(0))
		for i, x := range square {
			if i&bit == 0 {
				y := square[i|bit]
				square[i], square[i|bit] = b.Select(low, x, b.ShuffleXor(y, bit)), b.Select(low, b.ShuffleXor(x, bit), y)
			}
		}
	}
	return square
}
