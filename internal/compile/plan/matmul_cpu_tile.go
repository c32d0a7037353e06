package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	tallestTile = 8 // each row's address takes a general register
	shortTile   = 4

	shortestWindowRun = 8 // that is worth a loop of its own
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

// tileSide returns n positions along f, from first on.
func (c *cpuMatmul) tileSide(e *emitter, f factor, first kernel.Value, n int) []*index {
	side, end := make([]*index, n), e.size(f.extent)
	for i := range side {
		side[i] = e.orLast(first, i, f.extent, end)
	}
	return side
}

// unroll is the number of steps in a round of the loop over k. Few registers or a single row make
// a step short, and an interpreter has to copy its variables.
func (c *cpuMatmul) unroll() int {
	if c.registers() < 32 || c.tile.rows == 1 && c.traffic == across {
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
