package plan

import "github.com/axle/axle/internal/kernel"

const (
	tallestTile = 8 // each row's address takes a general register
	shortTile   = 4

	// The fewer the rows, the less each column is used, and the less it pays to rearrange the columns.
	mostRowsForDots  = 8
	mostRowsStreamed = 48
	mostRowsInBlock  = 192 // up to here one group needs each part, and packs it for itself

	longestStretch = 512

	// A transposed operand takes a cache line for each k, and a tile's lines must stay in the first cache.
	longestStridedRow = 128

	shortestWindowRun = 8 // that is worth a loop of its own

	// No cache holds a larger constant, so a packed copy would save little time for its memory.
	largestKept = 32 << 20
)

// registers is the number of vectors that a tile may use. An interpreter has any number, in the first cache.
func (c *cpuMatmul) registers() int {
	if c.compiled {
		return c.p.target.Registers
	}
	return 12
}

// chooseTile picks the width that wastes least on padding and on loads. Any number of rows but one gets
// the same tile, and so the same kernel and the same packed columns.
func (c *cpuMatmul) chooseTile() {
	widest := c.registers() / 8
	if c.rows.extent == 1 && c.padded == nil {
		if c.compiled { // long runs suit a product that only streams its columns
			widest = 4
		}
		c.tile = tile{rows: 1, shortRows: 1, columns: min(widest, ceilDiv(c.columns.extent, c.lanes)) * c.lanes}
		return
	}
	best := 0.0
	for v := 1; v <= widest; v++ {
		r := min((c.registers()-v-2)/v, tallestTile)
		// Eight independent sums hide the latency of two FMA units, and a load is worth a fraction of an FMA.
		step := 4*max(r*v, 8) + r + v
		if cost := float64(step*ceilDiv(c.columns.extent, v*c.lanes)) / float64(r); v == 1 || cost <= best {
			c.tile, best = tile{rows: r, shortRows: shortTile, columns: v * c.lanes}, cost
		}
	}
}

// outerTile sums outer products: each step multiplies a few vectors of the columns by one element of each row.
func (c *cpuMatmul) outerTile() {
	if !c.compiled {
		c.lanes = c.p.cpuLanes(c.group, max(c.columns.extent, 2))
	}
	c.multiplyAsFloats()
	c.chooseTile()
	panels := c.arrangeColumns()
	near := c.rows.alongK || min(c.k, c.capacity.k) <= longestStridedRow || c.rows.extent <= 4*c.lanes
	if c.padded == nil && !c.rows.windowed && (!c.rows.stored || !near || c.stage.node.DType != c.tileType) {
		c.rows = c.packRows(c.rows)
	}

	vectors := c.tile.columns / c.lanes
	c.tile.begin = func(e *emitter, s site) func(strip, kernel.Value) []kernel.Value {
		fetch := c.vectorSide(e, s, panels)
		return func(t strip, column kernel.Value) []kernel.Value {
			ys, ahead := make([]kernel.Value, vectors), c.lookAhead(e, s, t, column, panels)
			return c.sumInRegisters(e, len(t.rows)*vectors, s.from, s.to, 1, func(sums []kernel.Value, k kernel.Value, at *index, place int) {
				ahead(k, place)
				for v := range ys {
					ys[v] = fetch(k, column, e.fixed(v*c.lanes))
				}
				for r, i := range t.rows {
					var x kernel.Value
					if c.padded != nil {
						x = c.padded.element(e, i, k)
					} else {
						x = c.rows.at(e, s.batch, i, at, kernel.None)
					}
					for v, y := range ys {
						sums[r*vectors+v] = e.multiplyAdd(x, y, sums[r*vectors+v])
					}
				}
			})
		}
	}
}

// keepsColumns reports whether the columns are a constant whose packed copy is worth its memory.
// One that is stored in a narrower type is packed as it is used instead, unless that would have to gather.
func (c *cpuMatmul) keepsColumns() bool {
	f, size := c.columns, c.tileType.Size()
	narrow := c.elementBytes(f) < size && (f.alongExtent || f.alongK || !c.compiled)
	return f.once && !narrow && f.extent*c.k*size <= largestKept
}

// arrangeColumns chooses the blocks' capacity and how the columns are read. It returns nil to read them in place.
func (c *cpuMatmul) arrangeColumns() *packing {
	f, m, width, size := c.columns, c.rows.extent, c.tile.columns, c.tileType.Size()
	span := func(bytes int) int { return max(width, bytes/size/width*width) }
	c.capacity = extents{rows: mostRowsInBlock, columns: span(256 * max(c.lanes*size/32, 1)), k: longestStretch}
	if c.tileType != c.sumType {
		c.capacity.k = longestExact
	}
	c.capacity.k = roundUp(ceilDiv(c.k, ceilDiv(c.k, c.capacity.k)), c.lanes)
	switch {
	case c.padded != nil:
		c.capacity.k = c.padded.run
	case c.k <= 64: // then writing the result is most of the work, and long runs suit that
		c.capacity.columns, c.capacity.k = span(4<<10), 64
		if f.extent > span(1<<10) {
			c.capacity.rows = mostRowsStreamed
		}
	case c.rows.strided && (c.rows.windowed || c.rows.stored && m <= longestStridedRow):
		c.capacity.columns, c.capacity.k = span(1<<10), longestStridedRow
	case f.extent <= width && c.tileType == c.sumType: // then the rows are used once, and have to stream from where they lie
		c.capacity.columns, c.capacity.k = width, min(2*longestStretch, blockBytes/size/width)
		if !c.rows.alongK {
			c.capacity.k = 64
		}
	}
	kept := c.keepsColumns()
	if c.traffic = across; f.alongK && !f.alongExtent {
		c.traffic = alongK
	}
	wide := c.traffic == across && f.extent > 4*width && c.padded == nil // prefetchers follow a few long streams
	switch {
	case c.padded == nil && m <= c.tile.rows && (m == 1 || !kept) && (c.traffic == across || !c.compiled && !kept):
		if wide {
			c.capacity = extents{rows: c.tile.rows, columns: span(16 << 10 / min(m, 4)), k: 8 * min(m, 2)}
		}
		return nil
	case !kept && (f.once || m <= c.capacity.rows || c.batch >= groupsToAim && !f.shared):
		if wide && m <= mostRowsStreamed {
			c.capacity = extents{rows: mostRowsStreamed, columns: span(4 << 10), k: 32}
		} else if wide {
			c.capacity.columns, c.capacity.k = span(1<<10), min(c.capacity.k, 128)
		}
		return c.panelsOf(f, c.capacity.k)
	}
	c.traffic = fromPanels
	panels := c.panelsOf(f, c.k)
	c.packAhead(panels, f, roundUp(f.extent, width)*panels.columnStride)
	return panels
}

// tileSide returns n positions along f, from first on.
func (c *cpuMatmul) tileSide(e *emitter, f factor, first kernel.Value, n int) []*index {
	side, end := make([]*index, n), e.size(f.extent)
	for i := range side {
		side[i] = e.orLast(first, i, f.extent, end)
	}
	return side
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

// unroll is the number of steps in a round of the loop over k. Few registers make a step short,
// and an interpreter has to copy its variables.
func (c *cpuMatmul) unroll() int {
	if c.registers() < 32 {
		return 4
	}
	return 1
}

// sumInRegisters keeps n sums, which step updates, while k goes from from to to in strides.
// With a stride of 1, step also gets k as an index. place counts the steps within a round of the loop.
func (c *cpuMatmul) sumInRegisters(e *emitter, n int, from, to kernel.Value, stride int, step func(sums []kernel.Value, k kernel.Value, at *index, place int)) []kernel.Value {
	vars := make([]kernel.Value, n)
	for i := range vars {
		vars[i] = e.b.Var(e.literal(c.tileType, 0))
	}
	get := func() []kernel.Value {
		sums := make([]kernel.Value, n)
		for i, v := range vars {
			sums[i] = e.b.Get(v)
		}
		return sums
	}
	// cover takes k from start+from to start+to, where first is start as an index and to is at most limit.
	cover := func(start kernel.Value, first *index, from, to kernel.Value, limit int) {
		loop := func(from, to kernel.Value, unroll int) {
			e.b.For(from, to, e.fixed(unroll*stride), func(k kernel.Value) {
				sums := get()
				for i := range unroll {
					k := e.add(k, e.fixed(i*stride))
					step(sums, e.add(start, k), e.combine(first, 1, e.variable(k, limit, false)), i)
				}
				for i, v := range vars {
					e.b.Set(v, sums[i])
				}
			})
		}
		if unroll := c.unroll(); unroll > 1 {
			_, left := e.splitBits(e.sub(to, from), unroll*stride)
			loop(from, e.sub(to, left), unroll)
			from = e.sub(to, left)
		}
		loop(from, to, 1)
	}
	run := c.rows.run
	if !c.rows.windowed || stride > 1 || run < shortestWindowRun {
		cover(e.fixed(0), e.constant(0), from, to, c.k)
		return get()
	}
	// A loop for each row of the window leaves the divisions outside.
	firstRun, _ := e.divide(from, run)
	lastRun, _ := e.divide(e.sub(to, e.fixed(1)), run)
	length := e.size(run)
	e.b.For(firstRun, e.add(lastRun, e.fixed(1)), e.fixed(1), func(r kernel.Value) {
		start, first := e.mul(r, length), e.combine(e.variable(r, ceilDiv(c.k, run), false), run, e.constant(0))
		cover(start, first, e.b.Op(kernel.Max, e.sub(from, start), e.fixed(0)), e.b.Op(kernel.Min, e.sub(to, start), length), run)
	})
	return get()
}
