package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	// The fewer the rows, the less each column is used, and the less it pays to rearrange the columns.
	mostRowsForDots  = 8
	mostRowsStreamed = 48
	mostRowsInBlock  = 192 // up to here one group needs each part, and packs it for itself

	longestStretch = 512

	// A transposed operand takes a cache line for each k, and a tile's lines must stay in the first cache.
	longestStridedRow = 128

	// No cache holds a larger constant, so a packed copy would save little time for its memory.
	largestKept = 32 << 20
)

// keepsColumns reports whether the columns are a constant whose packed copy is worth its memory.
// One that is stored in a narrower type is packed as it is used instead, unless that would have to gather.
func (c *cpuMatmul) keepsColumns() bool {
	f, size := c.columns, c.tileType.Size()
	narrow := c.elementBytes(f) < size && (f.alongExtent || f.alongK || !c.compiled)
	return f.once && !narrow && f.extent*c.k*size <= largestKept
}

// span is the number of columns, in whole tiles, that take about so many bytes.
func (c *cpuMatmul) span(bytes int) int {
	return max(1, bytes/c.tileType.Size()/c.tile.columns) * c.tile.columns
}

// chooseCapacity sizes the largest block, for columns that are in panels.
func (c *cpuMatmul) chooseCapacity() {
	n, width, size := c.columns.extent, c.tile.columns, c.tileType.Size()
	stretch := longestStretch
	switch {
	case c.padded != nil:
		stretch = c.padded.run
	case c.tileType != c.sumType:
		stretch = longestExact
	}
	stretch = roundUp(ceilDiv(c.k, ceilDiv(c.k, stretch)), c.lanes)
	// A stretch of the columns takes part of the second cache, which is larger where vectors are wider.
	vector := max(c.lanes*size, 32)
	c.capacity = extents{rows: mostRowsInBlock, columns: c.span(vector * min(16, 8*longestStretch/stretch)), k: stretch}
	switch {
	case c.padded != nil:
	case c.k <= 64: // then writing the result is most of the work, and long runs suit that
		c.capacity.columns, c.capacity.k = c.span(4<<10), 64
		if n > c.span(1<<10) {
			c.capacity.rows = mostRowsStreamed
		}
	case c.rows.strided && (c.rows.windowed || c.rows.stored && c.rows.extent <= longestStridedRow):
		c.capacity.columns, c.capacity.k = c.span(1<<10), longestStridedRow
	case n <= width && c.tileType == c.sumType: // then the rows are used once, and have to stream from where they lie
		c.capacity.columns, c.capacity.k = width, min(2*longestStretch, blockBytes/size/width)
		if !c.rows.alongK {
			c.capacity.k = 64
		}
	}
}

// arrangeColumns chooses how the columns are read, and the blocks' capacity. It returns nil to read them in place.
func (c *cpuMatmul) arrangeColumns() *packing {
	f, m, width := c.columns, c.rows.extent, c.tile.columns
	c.chooseCapacity()
	kept := c.keepsColumns()
	if c.traffic = across; f.alongK && !f.alongExtent {
		c.traffic = alongK
	}
	wide := c.traffic == across && f.extent > 4*width && c.padded == nil // prefetchers follow a few long streams
	switch {
	case c.padded == nil && m <= c.tile.rows && (m == 1 || !kept) && (c.traffic == across || !c.compiled && !kept):
		if wide {
			c.capacity = extents{rows: c.tile.rows, columns: c.span(16 << 10 / min(m, 4)), k: 8 * min(m, 2)}
		}
		return nil
	case !kept && (f.once || m <= c.capacity.rows || c.batch >= groupsToAim && !f.shared):
		if wide && m <= mostRowsStreamed {
			c.capacity = extents{rows: mostRowsStreamed, columns: c.span(2 << 10), k: 64}
		} else if wide {
			c.capacity.columns, c.capacity.k = c.span(1<<10), min(c.capacity.k, 128)
		}
		return c.panelsOf(f, c.capacity.k)
	}
	c.traffic = fromPanels
	panels := c.panelsOf(f, c.k)
	c.packAhead(panels, f, roundUp(f.extent, width)*panels.columnStride)
	return panels
}

// fetcher loads, for one k, the vector at an offset in the tile that starts at the given column.
type fetcher func(k, column, offset kernel.Value) kernel.Value

// vectorSide gets a stretch of the columns ready: from the panels if there are any, which it may have to fill.
func (c *cpuMatmul) vectorSide(e *emitter, s site, panels *packing) fetcher {
	if panels == nil {
		end := e.size(c.columns.extent)
		return func(k, column, offset kernel.Value) kernel.Value {
			j, guard := e.lanesFrom(e.add(column, offset), c.columns.extent, end, c.tile.columns, c.columns.divided)
			return c.columns.at(e, s.batch, j, e.variable(k, c.k, false), guard)
		}
	}
	var mem kernel.MemID
	start, rowStride, columnStride := e.fixed(0), e.fixed(panels.rowStride), e.size(panels.columnStride)
	if panels.buffer == nil {
		mem = e.b.Declare(kernel.Mem{Space: kernel.Shared, Type: c.tileType, Len: c.room(c.capacity.columns * panels.columnStride)})
		start = e.sub(start, e.add(e.mul(s.from, rowStride), e.mul(s.left, columnStride)))
		panels.copy(e, mem, start, s.batch, s.from, s.to, s.left, s.right)
		e.b.Barrier()
	} else if mem = e.mem(panels.buffer, c.tileType); panels.batches > 1 {
		start = e.mul(e.compute(s.batch), e.size(panels.buffer.size/panels.batches))
	}
	return func(k, column, offset kernel.Value) kernel.Value {
		at := e.add(e.add(start, e.mul(column, columnStride)), e.mul(k, rowStride))
		return e.b.Load(mem, e.add(e.add(at, e.lane()), offset), kernel.None)
	}
}
