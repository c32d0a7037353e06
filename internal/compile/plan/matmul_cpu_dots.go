package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// suitsDots reports whether the columns are contiguous only along k, and used too little to be worth turning.
func (c *cpuMatmul) suitsDots() bool {
	f, most := c.columns, mostRowsForDots
	if c.keepsColumns() {
		most = fewRows
	}
	long := c.k >= 2*min(c.lanes, 2*interpreterSpan)
	return long && (f.extent <= fewRows && c.rows.extent <= most || f.alongK && !f.alongExtent && c.rows.extent <= most)
}

// dotTile sums dot products, with the lanes along k.
func (c *cpuMatmul) dotTile() {
	if !c.compiled {
		c.lanes = c.p.joinedLanes(c.group, c.k)
	}
	height, width := min(c.rows.extent, c.registers()/8), min(c.columns.extent, 4)
	if height == 1 && c.compiled && c.columns.stored && c.columns.extent > longestVaried { // more streams draw more from memory
		width = 8
	}
	c.tile, c.traffic = tile{rows: height, shortRows: max(height-1, 1), columns: width}, alongK
	c.capacity = extents{rows: roundUp(mostRowsForDots, height), columns: 16 * width, k: 8 * settleEvery * c.lanes}
	if !c.rows.alongK && !c.rows.windowed && c.columns.extent > fewRows {
		c.rows = c.packRows(c.rows)
	}
	c.tile.begin = func(e *emitter, s site) func(strip, kernel.Value) []kernel.Value {
		return func(t strip, column kernel.Value) []kernel.Value { return c.dots(e, s, t.rows, column) }
	}
}

func (c *cpuMatmul) dots(e *emitter, s site, rows []*index, column kernel.Value) []kernel.Value {
	if c.k < cpuAhead || c.k%c.lanes != 0 {
		defer e.prefetching(cpuAhead)()
	}
	width := c.tile.columns
	columns := c.tileSide(e, c.columns, column, width)
	sums := c.sumInRegisters(e, len(rows)*width, s.from, s.to, c.lanes, func(sums []kernel.Value, first kernel.Value, _ *index, _ int) {
		var ks [2]*index
		var guards [2]kernel.Value
		for side, f := range []factor{c.rows, c.columns} {
			ks[side], guards[side] = e.lanesFrom(first, c.k, s.to, c.lanes, f.divided)
		}
		fetch := func(side int, f factor, i *index) kernel.Value {
			guard := guards[side]
			x := f.at(e, s.batch, i, ks[side], guard)
			if guard != kernel.None {
				x = e.b.Select(guard, x, e.literal(c.sumType, 0))
			}
			return x
		}
		for r, i := range rows {
			for v, j := range columns {
				sums[r*width+v] = e.multiplyAdd(fetch(0, c.rows, i), fetch(1, c.columns, j), sums[r*width+v])
			}
		}
	})
	for i, x := range sums {
		sums[i] = e.b.First(e.shuffleJoin(graph.Sum, x, 1, c.lanes))
	}
	return sums
}
