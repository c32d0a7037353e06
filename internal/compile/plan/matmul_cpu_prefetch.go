package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	cacheLine   = 64
	streamAhead = 256 // bytes along a row that is read in place. The next rows may share its cache sets
)

// lookAhead has a tile ask for part of the columns that come next, so that memory is read while the tiles compute.
// It returns what the tile should do at each step of k.
func (c *cpuMatmul) lookAhead(e *emitter, s site, t strip, column kernel.Value, panels *packing) func(k kernel.Value, place int) {
	switch bulk := c.columns.bulk; {
	case !c.compiled:
	case c.traffic == fromPanels:
		return c.aheadInPanels(e, s, t, column, panels)
	case bulk == nil || bulk.moved || c.columns.windowed:
	case panels != nil:
		c.aheadOfPacking(e, s, t, column)
	default:
		return func(k kernel.Value, _ int) {
			for i := 0; i < c.tile.columns; i += cacheLine / c.elementBytes(c.columns) {
				c.askFor(e, s, k, e.add(column, e.fixed(i+streamAhead/c.elementBytes(c.columns))))
			}
		}
	}
	return func(kernel.Value, int) {}
}

// aheadInPanels shares the lines that a round of the loop crosses among the first few strips.
func (c *cpuMatmul) aheadInPanels(e *emitter, s site, t strip, column kernel.Value, panels *packing) func(k kernel.Value, place int) {
	b, fetch, line := e.b, c.vectorSide(e, s, panels), cacheLine/c.tileType.Size()
	next := 0 // after the last stretch comes the first one of the next group
	if c.columnsFirst() {
		next = c.block.columns / c.tile.columns * panels.columnStride
	}
	distance := b.Select(e.less(s.to, s.end), s.step, e.add(e.size(next), e.sub(s.start, s.from)))
	wanted := e.less(t.number, e.fixed(ceilDiv(c.unroll()*c.tile.columns, line)))
	offset := b.Select(wanted, e.add(e.mul(distance, e.fixed(c.tile.columns)), e.mul(t.number, e.fixed(line))), e.fixed(0))
	return func(k kernel.Value, place int) {
		if place == 0 { // the load only lends its address, and is then dead
			load := b.Def(fetch(k, column, offset))
			b.Prefetch(load.Mem(), load.Args[0])
		}
	}
}

// aheadOfPacking asks for a strip's share of what the group will next pack for this tile.
func (c *cpuMatmul) aheadOfPacking(e *emitter, s site, t strip, column kernel.Value) {
	b, line := e.b, e.fixed(cacheLine/c.elementBytes(c.columns))
	more := e.less(s.to, s.end)
	k, column := b.Select(more, s.to, s.start), b.Select(more, column, e.add(column, e.size(c.block.columns)))
	share := func(first kernel.Value, n int, body func(kernel.Value)) {
		if c.columns.bulk.stage.node.Bytes() <= blockBytes { // it is soon in the cache
			n = 0
		}
		from, to := e.stretch(t.number, ceilDiv(n, ceilDiv(c.block.rows, c.tile.rows)), n)
		b.For(e.add(first, from), e.add(first, to), e.fixed(1), body)
	}
	if c.traffic == alongK {
		share(column, c.tile.columns, func(column kernel.Value) {
			b.For(k, e.add(k, e.size(min(c.block.k, c.k))), line, func(k kernel.Value) { c.askFor(e, s, k, column) })
		})
		return
	}
	share(k, min(c.block.k, c.k), func(k kernel.Value) {
		for i := 0; i < c.tile.columns; i += cacheLine / c.elementBytes(c.columns) {
			c.askFor(e, s, k, e.add(column, e.fixed(i)))
		}
	})
}

// askFor prefetches what an element of the columns is mostly made from. The element need not exist.
func (c *cpuMatmul) askFor(e *emitter, s site, k, column kernel.Value) {
	f := c.columns
	at := f.position(e.algebra, s.batch, e.variable(column, f.extent, false), e.variable(k, c.k, false))
	for _, view := range f.bulk.views {
		at = e.through(view, at)
	}
	mem := e.mem(f.bulk.stage.buf, f.bulk.stage.buf.dtype)
	e.b.Prefetch(mem, e.address(mem, at, 1))
}

// aheadInSource asks for a padded operand's runs in the strip after [first, end). listed gives where one starts, less s.from.
func (c *cpuMatmul) aheadInSource(e *emitter, s site, first, end kernel.Value, listed func(at kernel.Value) kernel.Value) {
	buf := c.p.stageOf[c.padded.source].buf
	if buf.bytes() <= cpuCached {
		return
	}
	mem := e.mem(buf, buf.dtype)
	e.b.For(first, end, e.fixed(1), func(r kernel.Value) {
		start := e.add(listed(e.add(r, e.fixed(c.tile.rows))), s.from)
		e.b.For(start, e.add(start, s.step), e.fixed(cacheLine/buf.dtype.Size()), func(i kernel.Value) { e.b.Prefetch(mem, i) })
	})
}

// aheadOfEpilogue asks for the lines that the epilogue will read and write in some rows of a block.
// It is for a block that is finished all at once, with no arithmetic left to hide the wait.
func (c *cpuMatmul) aheadOfEpilogue(e *emitter, s site, top, bottom kernel.Value) {
	var buffers []*buffer
	for _, st := range c.stages {
		buffers = append(buffers, st.buf)
		for _, r := range st.reads {
			if st != c.stage && r.from.group != c.group && c.p.inPlace(st, r) {
				buffers = append(buffers, r.from.buf)
			}
		}
	}
	for _, buf := range buffers {
		if buf == nil || buf.bytes() <= cpuCached {
			continue
		}
		mem := e.mem(buf, buf.dtype)
		e.b.For(top, bottom, e.fixed(1), func(r kernel.Value) {
			e.b.For(s.left, s.right, e.fixed(cacheLine/buf.dtype.Size()), func(j kernel.Value) {
				at := c.result(e, s.batch, e.variable(r, c.m, false), e.variable(j, c.n, false))
				e.b.Prefetch(mem, e.address(mem, at, 1))
			})
		})
	}
}
