package plan

import "github.com/axle/axle/internal/kernel"

const (
	tallestTile = 8 // each row's address takes a general register
	cacheLine   = 64
	firstCache  = 32 << 10

	// The fewer the rows, the less each column is used, and the less it pays to rearrange the columns.
	mostRowsForDots  = 8
	mostRowsUnpacked = 48
	mostRowsInBlock  = 192 // up to here one group needs each part, and packs it for itself

	// A transposed operand takes a cache line for each k, and a tile's lines must stay in the first cache.
	longestStridedRow = 128

	shortestWindowRun = 8 // that is worth a loop of its own
)

// registers is the number of vectors that a tile may use. An interpreter has any number, in the first cache.
func (c *cpuMatmul) registers() int {
	if c.compiled {
		return c.p.target.Registers
	}
	return 12
}

// evenRows returns a tile's height: at most the given one, and less if that saves repeated rows in the last tile.
func (c *cpuMatmul) evenRows(most int) int {
	if m := c.rows.extent; m <= 4*most {
		return ceilDiv(m, ceilDiv(m, most))
	}
	return most
}

// tileVectors picks the width that wastes least on padding and on loads.
func (c *cpuMatmul) tileVectors() (vectors, rows int) {
	best := 0
	widest := c.registers() / 8
	if c.rows.extent <= 2 && c.compiled { // long runs suit a product that only streams its columns
		widest *= 2
	}
	for v := 1; v <= widest; v++ {
		r := c.evenRows(min((c.registers()-v-2)/v, tallestTile))
		// Eight independent sums hide the latency of two FMA units, and a load is worth a fraction of an FMA.
		step := 4*max(r*v, 8) + r + v
		if cost := step * ceilDiv(c.columns.extent, v*c.lanes) * ceilDiv(c.rows.extent, r); v == 1 || cost <= best {
			vectors, rows, best = v, r, cost
		}
	}
	return vectors, rows
}

// outerTile sums outer products: each step multiplies a few vectors of the columns by one element of each row.
func (c *cpuMatmul) outerTile() {
	if !c.compiled {
		c.lanes = c.p.cpuLanes(c.group, max(c.columns.extent, 2))
	}
	vectors, height := c.tileVectors()
	c.tile = tile{rows: height, columns: vectors * c.lanes}
	panels := c.arrangeColumns()
	near := c.rows.alongK || min(c.k, c.capacity.k) <= longestStridedRow || c.rows.extent <= 4*c.lanes
	if !c.rows.windowed && (!c.rows.stored || !near || c.stage.node.DType != c.sumType) {
		c.rows = c.packRows(c.rows)
	}

	c.tile.begin = func(e *emitter, s site) func(row, column kernel.Value) []kernel.Value {
		fetch := c.vectorSide(e, s, panels)
		return func(row, column kernel.Value) []kernel.Value {
			rows, ys := c.tileSide(e, c.rows, row, height), make([]kernel.Value, vectors)
			ahead := c.lookAhead(e, s, row, column, panels)
			return c.sumInRegisters(e, height*vectors, s.from, s.to, 1, func(sums []kernel.Value, k kernel.Value, at *index) {
				ahead(k)
				for v := range ys {
					ys[v] = fetch(k, column, e.fixed(v*c.lanes))
				}
				for r, i := range rows {
					x := c.rows.at(e, s.batch, i, at, kernel.None)
					for v, y := range ys {
						sums[r*vectors+v] = e.multiplyAdd(x, y, sums[r*vectors+v])
					}
				}
			})
		}
	}
}

// arrangeColumns chooses the blocks' capacity and how the columns are read. It returns nil to read them in place.
func (c *cpuMatmul) arrangeColumns() *packing {
	f, m, width, size := c.columns, c.rows.extent, c.tile.columns, c.sumType.Size()
	span := func(bytes int) int { return max(width, bytes/size/width*width) }
	c.capacity = extents{rows: mostRowsInBlock, columns: span(1 << 10), k: 256}
	if c.k <= 64 { // then writing the result is most of the work, and long runs suit that
		c.capacity = extents{rows: mostRowsUnpacked, columns: span(4 << 10), k: 64}
	} else if f.extent <= width { // then the rows are used once, and have to stream from where they lie
		c.capacity.columns, c.capacity.k = width, 1024
		if !c.rows.alongK {
			c.capacity.k = 64
		}
	}
	switch inPlace := f.alongExtent && f.stored && !f.once; {
	case inPlace && (f.extent*c.k*size <= firstCache || f.extent <= width):
		return nil
	case inPlace && m <= mostRowsUnpacked, m <= c.tile.rows && (f.alongExtent || !f.alongK || !c.compiled && !f.once):
		c.tile.wholeColumns = true
		if f.extent > 4*width { // prefetchers follow a few long streams
			c.capacity = extents{rows: roundUp(mostRowsUnpacked, c.tile.rows), columns: span(4 << 10), k: 16}
			if m <= fewRows {
				c.capacity = extents{rows: roundUp(fewRows, c.tile.rows), columns: span(16 << 10), k: 4}
			}
		}
		return nil
	case !f.once && (m <= c.capacity.rows || c.batch >= groupsToAim && !f.shared):
		c.tile.wholeColumns = true
		return c.panelsOf(f, c.capacity.k)
	}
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
			j, guard := e.lanesFrom(e.add(column, offset), c.columns.extent, end, c.tile.columns)
			return c.columns.at(e, s.batch, j, e.variable(k, c.k, false), guard)
		}
	}
	var mem kernel.MemID
	start, rowStride, columnStride := e.fixed(0), e.fixed(panels.rowStride), e.size(panels.columnStride)
	if panels.buffer == nil {
		mem = e.b.Declare(kernel.Mem{Space: kernel.Shared, Type: c.sumType, Len: c.capacity.columns * panels.columnStride})
		start = e.sub(start, e.add(e.mul(s.from, rowStride), e.mul(s.left, columnStride)))
		panels.copy(e, mem, start, s.batch, s.from, s.to, s.left, s.right)
		e.b.Barrier()
	} else if mem = e.mem(panels.buffer, c.sumType); panels.batches > 1 {
		start = e.mul(e.compute(s.batch), e.size(panels.buffer.size/panels.batches))
	}
	return func(k, column, offset kernel.Value) kernel.Value {
		at := e.add(e.add(start, e.mul(column, columnStride)), e.mul(k, rowStride))
		return e.b.Load(mem, e.add(e.add(at, e.lane()), offset), kernel.None)
	}
}

// lookAhead returns a function that, at each k, asks for part of the columns' next stretch.
// The first few strips share that out, so that memory is read while they compute.
func (c *cpuMatmul) lookAhead(e *emitter, s site, row, column kernel.Value, panels *packing) func(k kernel.Value) {
	if panels != nil && panels.buffer == nil {
		panels = nil
	}
	if !c.compiled || c.k <= c.capacity.k || panels == nil && (!c.columns.stored || !c.columns.alongExtent) {
		return func(kernel.Value) {}
	}
	fetch, line := c.vectorSide(e, s, panels), cacheLine/c.sumType.Size()
	lines := ceilDiv(c.tile.columns, line)
	each := ceilDiv(lines, ceilDiv(c.block.rows, c.tile.rows))
	strip, _ := e.divide(e.sub(row, s.top), c.tile.rows)
	first := e.mul(strip, e.fixed(each*line))
	wanted := e.less(first, e.fixed(c.tile.columns))
	distance, first := e.b.Select(wanted, e.size(c.block.k), e.fixed(0)), e.b.Select(wanted, first, e.fixed(0))
	return func(k kernel.Value) {
		for i := range each {
			// The load only lends its address, and is then dead.
			if load := e.b.Def(fetch(e.add(k, distance), column, e.add(first, e.fixed(i*line)))); load.Op == kernel.Load {
				e.b.Prefetch(load.Mem(), load.Args[0])
			}
		}
	}
}

// sumInRegisters keeps n sums, which step updates, while k goes from from to to in strides.
// With a stride of 1, step also gets k as an index.
func (c *cpuMatmul) sumInRegisters(e *emitter, n int, from, to kernel.Value, stride int, step func(sums []kernel.Value, k kernel.Value, at *index)) []kernel.Value {
	vars := make([]kernel.Value, n)
	for i := range vars {
		vars[i] = e.b.Var(e.literal(c.sumType, 0))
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
					step(sums, e.add(start, k), e.combine(first, 1, e.variable(k, limit, false)))
				}
				for i, v := range vars {
					e.b.Set(v, sums[i])
				}
			})
		}
		// Few registers make a step short, and an interpreter has to copy its variables.
		if c.registers() < 32 {
			const unroll = 4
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
