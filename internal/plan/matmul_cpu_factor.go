package plan

import (
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

// factor is an operand of a product, seen as [batch extent k] whichever side it is on.
type factor struct {
	extent int
	at     func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value

	alongExtent, alongK bool // a step that way is a step to the next element of all that it reads
	stored              bool // an element is one load, at an index that needs no division by i or k
	shared              bool // it is the same in every batch
	once                bool // it depends only on Fixed params
}

// factors returns the left and right operands.
func (p *planner) factors(mm *matmul) (left, right factor) {
	left = factor{extent: mm.m, at: mm.left}
	right = factor{extent: mm.n, at: func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
		return mm.right(e, batch, k, i, guard)
	}}
	unknown := func(n int) *index { return p.variable(kernel.None, n, false) }
	batch, row, column, k := unknown(mm.batch), unknown(mm.m), unknown(mm.n), unknown(mm.k)
	in := mm.stage.node.In
	p.survey(&left, in[0], p.flatten(place{batch, row, k}, mm.batch, mm.m, mm.k), batch, row, k)
	p.survey(&right, in[1], p.flatten(place{batch, k, column}, mm.batch, mm.k, mm.n), batch, column, k)
	return left, right
}

// survey finds f's layout from the places where n, at position own, reads other stages.
func (p *planner) survey(f *factor, n *graph.Node, own, batch, i, k *index) {
	f.alongExtent, f.alongK, f.stored, f.shared, f.once = true, true, true, true, true
	reads := 0
	var walk func(n *graph.Node, at *index)
	walk = func(n *graph.Node, at *index) {
		if s := p.stageOf[n]; s != nil {
			reads++
			byI, evenI := at.stride(i)
			byK, evenK := at.stride(k)
			f.alongExtent = f.alongExtent && evenI && byI <= 1
			f.alongK = f.alongK && evenK && byK <= 1
			f.stored = f.stored && evenI && evenK
			f.once = f.once && s.once
			byBatch, even := at.stride(batch)
			f.shared = f.shared && even && byBatch == 0
			return
		}
		f.stored = f.stored && isView(n)
		if !isView(n) && !n.Op.Elementwise() && n.Op != graph.Const {
			// Such a node's value depends on its position in ways that its reads do not show.
			by, even := at.stride(batch)
			f.shared = f.shared && even && by == 0
		}
		for arg, in := range n.In {
			walk(in, p.operandAt(n, arg, at))
		}
	}
	walk(n, own)
	f.once = f.once && reads > 0
}

// stride says how far ix moves for each step of a variable, if that is always the same.
func (ix *index) stride(variable *index) (by int, even bool) {
	for _, t := range ix.terms {
		if t.atom == variable.terms[0].atom {
			by = t.times
		} else if t.of != nil {
			if inner, even := t.of.stride(variable); inner != 0 || !even {
				return 0, false
			}
		}
	}
	return by, true
}

// packing is a copy of a matrix [batch rows columns] in the type of the sums, with its prologue applied.
// The columns are cut into panels, and both sides are padded, so that kernels need no guards.
type packing struct {
	*buffer
	batches, rows, columns int
	width                  int // of a panel; a multiple of the lanes
	rowStride, panelStride int
}

// packPanels lays f out for the vector side of a register tile: each panel holds all of k, contiguously.
func (c *cpuMatmul) packPanels(f factor, width int) *packing {
	pk := &packing{rows: c.k, columns: f.extent, width: width, rowStride: width, panelStride: roundUp(c.k, c.lanes) * width}
	c.pack(pk, f, ceilDiv(f.extent, width)*pk.panelStride, f.alongK && !f.alongExtent,
		func(e *emitter, batch, k, i *index, guard kernel.Value) kernel.Value {
			return f.at(e, batch, i, k, guard)
		})
	return pk
}

// packRows returns f as a stored matrix that is contiguous along k.
func (c *cpuMatmul) packRows(f factor) factor {
	// An odd number of vectors keeps the rows of a tile in different cache sets.
	pitch := (ceilDiv(c.k, c.lanes) | 1) * c.lanes
	pk := &packing{rows: f.extent, columns: c.k, width: c.lanes, rowStride: pitch, panelStride: c.lanes}
	turned := f.alongExtent && !f.alongK && f.extent*2 >= c.lanes && c.compiled
	rows := f.extent
	if turned {
		rows = roundUp(rows, c.lanes)
	}
	c.pack(pk, f, rows*pitch, turned, f.at)
	f.at = func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
		return e.load(pk.buffer, e.flatten(place{batch, i, k}, pk.batches, rows, pitch), guard)
	}
	return f
}

func roundUp(n, to int) int { return ceilDiv(n, to) * to }

const (
	packGroup   = 1 << 14 // elements
	packStreams = 16      // of the source at a time, which prefetchers can follow
)

// pack adds the launch that fills pk, which has size elements for each batch.
// turned says that the source is contiguous down its columns.
func (c *cpuMatmul) pack(pk *packing, f factor, size int, turned bool,
	source func(e *emitter, batch, row, column *index, guard kernel.Value) kernel.Value,
) {
	if pk.batches = c.batch; f.shared {
		pk.batches = 1
	}
	pk.buffer = newBuffer(c.sumType, pk.batches*size)
	c.largest = max(c.largest, pk.size)
	e := c.newEmitter("pack")
	e.launch.Once = e.launch.Once || f.once
	turned = turned && c.compiled

	panels := ceilDiv(pk.columns, pk.width)
	span := min(panels, max(1, packGroup/packStreams/pk.width))
	if turned {
		span = min(panels, ceilDiv(4*c.lanes, pk.width))
	}
	band := roundUp(max(1, packGroup/(span*pk.width)), min(c.lanes, packStreams))
	spans, bands := ceilDiv(panels, span), ceilDiv(pk.rows, band)
	rest, spanID := e.divide(e.groupID(), spans)
	batchID, bandID := e.divide(rest, bands)
	batch := e.variable(batchID, c.batch, false)
	firstRow, endRow := e.stretch(bandID, band, pk.rows)
	firstPanel, endPanel := e.stretch(spanID, span, panels)
	rows, columns, rowStride := e.size(pk.rows), e.size(pk.columns), e.size(pk.rowStride)
	start, out := e.mul(batchID, e.size(size)), e.mem(pk.buffer, pk.dtype)

	e.b.For(firstPanel, endPanel, e.fixed(1), func(panel kernel.Value) {
		first, base := e.mul(panel, e.fixed(pk.width)), e.add(start, e.mul(panel, e.size(pk.panelStride)))
		store := func(row, offset, x kernel.Value) {
			e.b.Store(out, e.add(e.add(e.add(base, e.mul(row, rowStride)), e.lane()), offset), kernel.None, x)
		}
		if !turned {
			e.b.For(firstRow, endRow, e.fixed(1), func(row kernel.Value) {
				for offset := 0; offset < pk.width; offset += c.lanes {
					column, guard := e.lanesFrom(e.add(first, e.fixed(offset)), pk.columns, columns, pk.width)
					store(row, e.fixed(offset), source(e, batch, e.variable(row, pk.rows, false), column, guard))
				}
			})
			return
		}
		e.b.For(e.fixed(0), e.fixed(pk.width), e.fixed(c.lanes), func(offset kernel.Value) {
			e.b.For(firstRow, endRow, e.fixed(c.lanes), func(top kernel.Value) {
				row, guard := e.lanesFrom(top, pk.rows, rows, c.lanes)
				square := make([]kernel.Value, c.lanes)
				for i := range square {
					square[i] = source(e, batch, row, e.orLast(e.add(first, offset), i, pk.columns, columns), guard)
				}
				for i, x := range e.transposeLanes(square) {
					store(e.add(top, e.fixed(i)), offset, x)
				}
			})
		})
	})
	e.finish(pk.batches*bands*spans, pk.size*(c.stage.cost+4))
}

// lanesFrom gives the lanes adjacent positions among n, which the kernel has as end.
// They need a guard unless n is a multiple of the unit in which it is covered.
func (e *emitter) lanesFrom(first kernel.Value, n int, end kernel.Value, unit int) (*index, kernel.Value) {
	v := e.add(first, e.lane())
	if n%unit == 0 {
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
