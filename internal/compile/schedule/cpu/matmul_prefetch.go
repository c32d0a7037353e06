package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/ints"
)

// streamAhead is how many bytes to prefetch along a row that is read in place. The next rows may share its cache sets.
const streamAhead = 256

// prefetchStep is what a tile does at each step of k. See tileStep.
type prefetchStep func(k kernel.Value, place int)

// prefetchColumns has a tile ask for part of the columns that come next, so that memory is read while the tiles compute.
func (m *matmul) prefetchColumns(e *emit.Emitter, b block, p rowPanel, column kernel.Value, panels *packing) prefetchStep {
	bulk := m.columns.Bulk
	switch {
	case !m.t.native:
	case m.traffic == fromPanels:
		return m.prefetchPanels(e, b, p, column, panels)
	case bulk == nil || bulk.Indirect || m.columns.Windowed:
	case panels != nil:
		m.prefetchForPacking(e, b, p, column)
	default:
		return func(k kernel.Value, _ int) { m.prefetchTileRow(e, b, k, column, streamAhead/m.elementBytes(m.columns)) }
	}
	return func(kernel.Value, int) {}
}

// prefetchPanels divides the lines that a round of the loop crosses among the first few row panels.
func (m *matmul) prefetchPanels(e *emit.Emitter, b block, p rowPanel, column kernel.Value, panels *packing) prefetchStep {
	load, line := m.prepareColumns(e, b, panels), m.t.caches.Line/m.tileType.Size()
	next := 0 // after the last k-block comes the first one of the next group
	if m.columnsFirst() {
		next = m.block.columns / m.tile.columns * panels.columnStride
	}
	distance := e.B.Select(e.Less(b.to, b.end), b.step, e.Add(e.Size(next), e.Sub(b.start, b.from)))
	wanted := e.Less(p.number, e.Fixed(ints.CeilDiv(m.unroll()*m.tile.columns, line)))
	offset := e.B.Select(wanted, e.Add(e.Mul(distance, e.Fixed(m.tile.columns)), e.Mul(p.number, e.Fixed(line))), e.Fixed(0))
	return func(k kernel.Value, place int) {
		if place == 0 { // the load only lends its address, and is then dead
			def := e.B.Def(load(k, column, offset))
			e.B.Prefetch(def.Mem(), def.Args[0])
		}
	}
}

// prefetchForPacking asks for a row panel's share of what the group will next pack for this tile.
func (m *matmul) prefetchForPacking(e *emit.Emitter, b block, p rowPanel, column kernel.Value) {
	line := e.Fixed(m.t.caches.Line / m.elementBytes(m.columns))
	more := e.Less(b.to, b.end)
	k, column := e.B.Select(more, b.to, b.start), e.B.Select(more, column, e.Add(column, e.Size(m.block.columns)))
	share := func(first kernel.Value, n int, body func(kernel.Value)) {
		if m.columns.Bulk.Stage.Node.Bytes() <= m.t.caches.Block { // it is soon in the cache
			n = 0
		}
		from, to := e.Chunk(p.number, ints.CeilDiv(n, ints.CeilDiv(m.block.rows, m.tile.rows)), n)
		e.B.For(e.Add(first, from), e.Add(first, to), e.Fixed(1), body)
	}
	if m.traffic == alongK {
		share(column, m.tile.columns, func(column kernel.Value) {
			e.B.For(k, e.Add(k, e.Size(min(m.block.k, m.K))), line, func(k kernel.Value) { m.prefetchElement(e, b, k, column) })
		})
		return
	}
	share(k, min(m.block.k, m.K), func(k kernel.Value) { m.prefetchTileRow(e, b, k, column, 0) })
}

// prefetchTileRow asks for a tile's width of the columns at one k, from ahead of the given column on.
func (m *matmul) prefetchTileRow(e *emit.Emitter, b block, k, column kernel.Value, ahead int) {
	for i := 0; i < m.tile.columns; i += m.t.caches.Line / m.elementBytes(m.columns) {
		m.prefetchElement(e, b, k, e.Add(column, e.Fixed(i+ahead)))
	}
}

// prefetchElement asks for what an element of the columns is mostly made from. The element need not exist.
func (m *matmul) prefetchElement(e *emit.Emitter, b block, k, column kernel.Value) {
	o := m.columns
	at := o.Position(e.Algebra, b.batch, e.Variable(column, o.Extent), e.Variable(k, m.K))
	for _, view := range o.Bulk.Views {
		at = e.Through(view, at)
	}
	e.Prefetch(o.Bulk.Stage.Buffer, at)
}

// prefetchSource asks for a padded operand's runs in the row panel after [first, end). listed gives where one starts, less b.from.
func (m *matmul) prefetchSource(e *emit.Emitter, b block, first, end kernel.Value, listed func(at kernel.Value) kernel.Value) {
	buf := m.t.StageOf(m.padded.source).Buffer
	if buf.Bytes() <= m.t.caches.Core {
		return
	}
	array := e.Array(buf, buf.DType)
	e.B.For(first, end, e.Fixed(1), func(r kernel.Value) {
		start := e.Add(listed(e.Add(r, e.Fixed(m.tile.rows))), b.from)
		e.B.For(start, e.Add(start, b.step), e.Fixed(m.t.caches.Line/buf.DType.Size()), func(i kernel.Value) { e.B.Prefetch(array, i) })
	})
}

// prefetchEpilogue asks for the lines that the epilogue will read and write in some rows of a block.
// It is for a block that is finished all at once, with no arithmetic left to hide the wait.
func (m *matmul) prefetchEpilogue(e *emit.Emitter, b block, top, bottom kernel.Value) {
	var buffers []*memory.Buffer
	for _, s := range m.Stages {
		buffers = append(buffers, s.Buffer)
		for _, r := range s.Reads {
			if s != m.Stage && r.From.Group != m.Group && m.t.InPlace(s, r) {
				buffers = append(buffers, r.From.Buffer)
			}
		}
	}
	for _, buf := range buffers {
		if buf == nil || buf.Bytes() <= m.t.caches.Core {
			continue
		}
		e.B.For(top, bottom, e.Fixed(1), func(r kernel.Value) {
			e.B.For(b.left, b.right, e.Fixed(m.t.caches.Line/buf.DType.Size()), func(j kernel.Value) {
				e.Prefetch(buf, m.Result(e, b.batch, e.Variable(r, m.M), e.Variable(j, m.N)))
			})
		})
	}
}
