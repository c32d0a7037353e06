package plan

import (
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

const (
	tallestTile = 8 // each row's address takes a general register
	firstCache  = 32 << 10

	// Up to this many rows, reading the columns where they lie costs less than packing them first.
	mostRowsUnpacked = 32
	mostRowsForDots  = 8

	// A transposed operand takes a cache line for each k, and a tile's lines must stay in the first cache.
	longestStridedRow = 128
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
	for v := 1; v <= c.registers()/8; v++ {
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
	width, size := vectors*c.lanes, c.sumType.Size()
	c.tile = tile{rows: height, columns: width}
	c.capacity = extents{rows: 192, columns: max(width, 1024/size/width*width), k: 256}
	if !c.compiled {
		c.capacity.rows = 64
	}

	var panels *packing
	switch f := c.columns; {
	case c.rows.extent <= height && (f.alongExtent || !f.alongK || !c.compiled && !f.once),
		f.alongExtent && !f.once && c.rows.extent <= mostRowsUnpacked:
		// Prefetchers follow a few long streams.
		c.capacity = extents{rows: roundUp(mostRowsUnpacked, height), columns: max(width, 4096/size/width*width), k: 32}
		if f.extent <= 4*width {
			c.capacity.k = 256
		}
	case f.alongExtent && f.stored && !f.once && f.extent*c.k*size <= firstCache:
	default:
		panels = c.packPanels(f, width)
	}
	near := c.rows.alongK || c.k <= longestStridedRow || c.rows.extent <= 4*c.lanes
	if !c.rows.stored || !near || c.stage.node.DType != c.sumType {
		c.rows = c.packRows(c.rows)
	}

	c.tile.sum = func(e *emitter, batch *index, row, column, from, to kernel.Value) []kernel.Value {
		rows := c.tileSide(e, c.rows, row, height)
		fetch := c.vectorSide(e, panels, batch, column, vectors)
		return c.sumInRegisters(e, height*vectors, from, to, 1, func(sums []kernel.Value, k kernel.Value) {
			at := e.variable(k, c.k, false)
			ys := fetch(at)
			for r, i := range rows {
				x := c.rows.at(e, batch, i, at, kernel.None)
				for v, y := range ys {
					sums[r*vectors+v] = e.multiplyAdd(x, y, sums[r*vectors+v])
				}
			}
		})
	}
}

// tileSide returns n positions along f, from first on.
func (c *cpuMatmul) tileSide(e *emitter, f factor, first kernel.Value, n int) []*index {
	side, end := make([]*index, n), e.size(f.extent)
	for i := range side {
		side[i] = e.orLast(first, i, f.extent, end)
	}
	return side
}

// vectorSide returns a function that loads a tile's columns for one k, from the panels if there are any.
func (c *cpuMatmul) vectorSide(e *emitter, panels *packing, batch *index, column kernel.Value, vectors int) func(k *index) []kernel.Value {
	ys := make([]kernel.Value, vectors)
	if panels == nil {
		end := e.size(c.columns.extent)
		return func(k *index) []kernel.Value {
			for v := range ys {
				j, guard := e.lanesFrom(e.add(column, e.fixed(v*c.lanes)), c.columns.extent, end, c.tile.columns)
				ys[v] = c.columns.at(e, batch, j, k, guard)
			}
			return ys
		}
	}
	start := e.add(e.mul(column, e.size(panels.panelStride/panels.width)), e.lane())
	if panels.batches > 1 {
		start = e.add(start, e.mul(e.compute(batch), e.size(panels.size/panels.batches)))
	}
	return func(k *index) []kernel.Value {
		at := e.add(start, e.mul(e.compute(k), e.fixed(panels.width)))
		for v := range ys {
			ys[v] = e.b.Load(e.mem(panels.buffer, panels.dtype), e.add(at, e.fixed(v*c.lanes)), kernel.None)
		}
		return ys
	}
}

// sumInRegisters keeps n sums, which step updates, while k goes from from to to in strides.
func (c *cpuMatmul) sumInRegisters(e *emitter, n int, from, to kernel.Value, stride int, step func(sums []kernel.Value, k kernel.Value)) []kernel.Value {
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
	loop := func(from, to kernel.Value, unroll int) {
		e.b.For(from, to, e.fixed(unroll*stride), func(k kernel.Value) {
			sums := get()
			for i := range unroll {
				step(sums, e.add(k, e.fixed(i*stride)))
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
	return get()
}

// suitsDots reports whether the columns are contiguous only along k, and used too little to be worth turning.
func (c *cpuMatmul) suitsDots() bool {
	f, most := c.columns, mostRowsForDots
	if f.once {
		most = fewRows
	}
	long := c.k >= 2*min(c.lanes, 2*interpreterSpan)
	return long && (f.extent <= fewRows && c.rows.extent <= most || f.alongK && !f.alongExtent && c.rows.extent <= most)
}

// dotTile sums dot products, with the lanes along k.
func (c *cpuMatmul) dotTile() {
	if !c.compiled {
		c.lanes = c.p.cpuLanes(c.group, c.k)
	}
	height, width := c.evenRows(c.registers()/8), min(c.columns.extent, 4)
	c.tile = tile{rows: height, columns: width}
	c.capacity = extents{rows: roundUp(mostRowsForDots, height), columns: 16 * width, k: 4 * settleEvery * c.lanes}
	if !c.rows.alongK && c.columns.extent > fewRows {
		c.rows = c.packRows(c.rows)
	}
	c.tile.sum = func(e *emitter, batch *index, row, column, from, to kernel.Value) []kernel.Value {
		rows, columns := c.tileSide(e, c.rows, row, height), c.tileSide(e, c.columns, column, width)
		sums := c.sumInRegisters(e, height*width, from, to, c.lanes, func(sums []kernel.Value, first kernel.Value) {
			k, guard := e.lanesFrom(first, c.k, to, c.lanes)
			fetch := func(f factor, i *index) kernel.Value {
				x := f.at(e, batch, i, k, guard)
				if guard != kernel.None {
					x = e.b.Select(guard, x, e.literal(c.sumType, 0))
				}
				return x
			}
			for r, i := range rows {
				for v, j := range columns {
					sums[r*width+v] = e.multiplyAdd(fetch(c.rows, i), fetch(c.columns, j), sums[r*width+v])
				}
			}
		})
		for i, x := range sums {
			sums[i] = e.b.First(e.shuffleJoin(graph.Sum, x, 1, c.lanes))
		}
		return sums
	}
}
