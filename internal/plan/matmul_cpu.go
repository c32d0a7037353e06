package plan

import (
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

// cpuMatmul is a product being scheduled for a CPU. A group computes one block of the result in a Shared array.
// For each stretch of k it passes a register tile over the block, so that one operand's rows stay in the
// first cache and the other's columns in the second. The epilogue runs on each strip as it is finished.
type cpuMatmul struct {
	*matmul
	p        *planner
	lanes    int
	compiled bool // not interpreted
	largest  int  // of the buffers made for it, in elements

	// rows and columns are the left and right operands or, if swapped, the right and left.
	rows, columns factor
	swapped       bool

	tile     tile
	block    extents
	capacity extents // of a block; part of the kernel
	piece    int     // of k, that one group sums
}

type extents struct{ rows, columns, k int }

// tile is the part of a block that is summed in registers.
type tile struct {
	rows, columns int

	// begin starts a stretch of a block. The function that it returns emits the tile with the given corner,
	// and gives its sums row by row, as vectors along the columns or as single values.
	begin func(e *emitter, s site) func(row, column kernel.Value) []kernel.Value

	// wholeColumns says that each block fetches or packs its columns, so blocks should not be cut across them.
	wholeColumns bool
}

// site is where a group is at work: its block, and the stretch [from, to) of k.
type site struct {
	batch                      *index
	top, left, right, from, to kernel.Value
}

const (
	fewRows     = 4  // no more than these are always put on the side that is not a vector
	smallestDot = 64 // multiplications; for fewer, batches make better lanes
	groupsToAim = 32 // enough to share out evenly; no result may depend on the real number of threads

	longestK      = 1 << 14 // of a piece, which keeps groups short
	mostStretches = 512     // in a piece, which keeps long sums accurate
	shortestK     = 1 << 9
	leastGroup    = 1 << 18 // multiplications
)

func (p *planner) matmulCPU(mm *matmul) {
	if mm.k == 0 {
		p.matmulPlain(mm)
		return
	}
	c := &cpuMatmul{matmul: mm, p: p, lanes: p.target.MaxLanes, compiled: p.target.VectorBytes > 0}
	c.rows, c.columns = p.factors(mm)
	if c.columns.shared && mm.batch > 1 {
		c.foldBatch()
	}
	narrow := fewRows
	if !c.compiled {
		narrow = 2 * interpreterSpan
	}
	if c.batch > 1 && (c.m*c.n*c.k <= smallestDot || !c.compiled && max(c.m, c.n, c.k) < interpreterSpan) {
		p.matmulPlain(mm)
		return
	}
	if c.swapped = c.n <= narrow && c.m > 2*c.n; c.swapped {
		c.rows, c.columns = c.columns, c.rows
	}
	if c.compiled && c.sumType.Size() == 8 {
		c.lanes /= 2
	}
	if c.suitsDots() {
		c.dotTile()
	} else {
		c.outerTile()
	}
	c.chooseBlocks()
	c.launch()
}

// foldBatch makes one product of a batch that shares its right operand, if the left's rows stay evenly spaced.
func (c *cpuMatmul) foldBatch() {
	folded := *c.matmul
	folded.batch, folded.m = 1, c.batch*c.m
	if rows, columns := c.p.factors(&folded); rows.stored || !c.rows.stored && rows.alongK {
		c.matmul, c.rows, c.columns = &folded, rows, columns
	}
}

func (c *cpuMatmul) newEmitter(name string) *emitter {
	e := c.p.newEmitter(c.group, name, c.lanes)
	if c.largest >= narrowIndexLimit {
		e.intType = dtype.Int64
	}
	return e
}

// chooseBlocks starts from the largest block and cuts it down, and then k, until there are enough groups.
func (c *cpuMatmul) chooseBlocks() {
	t, b := c.tile, &c.block
	even := func(n, most, unit int) int { return roundUp(ceilDiv(n, ceilDiv(n, most/unit*unit)), unit) }
	b.rows = even(c.rows.extent, c.capacity.rows, t.rows)
	b.columns = even(c.columns.extent, c.capacity.columns, t.columns)
	b.k = c.capacity.k
	enough := func() bool {
		return c.blocks()*ceilDiv(c.k, c.piece) >= groupsToAim || b.rows*b.columns*c.piece*c.weight() < 2*leastGroup
	}
	c.piece = even(c.k, min(longestK, b.k*mostStretches), c.lanes)
	for !enough() {
		switch {
		case b.rows >= 8*t.rows && !t.wholeColumns:
			b.rows = even(c.rows.extent, roundUp(b.rows/2, t.rows), t.rows)
		case b.columns >= 2*t.columns && b.columns > 2*c.piece:
			b.columns = even(c.columns.extent, roundUp(b.columns/2, t.columns), t.columns)
		case c.piece >= 2*shortestK:
			c.piece = roundUp(c.piece/2, c.lanes)
		case b.rows >= 2*t.rows && !t.wholeColumns:
			b.rows = even(c.rows.extent, roundUp(b.rows/2, t.rows), t.rows)
		case b.columns >= 2*t.columns:
			b.columns = even(c.columns.extent, roundUp(b.columns/2, t.columns), t.columns)
		default:
			return
		}
	}
}

// weight is the relative time of a multiplication. With few rows, fetching the columns takes most of it.
func (c *cpuMatmul) weight() int { return max(1, 8/c.rows.extent) }

func (c *cpuMatmul) blocks() int {
	return c.batch * ceilDiv(c.rows.extent, c.block.rows) * ceilDiv(c.columns.extent, c.block.columns)
}

func (c *cpuMatmul) launch() {
	pieces := ceilDiv(c.k, c.piece)
	var partials *buffer
	if pieces > 1 {
		partials = newBuffer(c.sumType, pieces*c.size)
		c.largest = max(c.largest, partials.size)
	}
	e := c.newEmitter("matmul")
	b, t := e.b, c.tile
	rest, rowBlock := e.divide(e.groupID(), ceilDiv(c.rows.extent, c.block.rows))
	rest, columnBlock := e.divide(rest, ceilDiv(c.columns.extent, c.block.columns))
	batchID, piece := e.divide(rest, pieces)
	batch := e.variable(batchID, c.batch, false)
	top, bottom := e.stretch(rowBlock, c.block.rows, c.rows.extent)
	left, right := e.stretch(columnBlock, c.block.columns, c.columns.extent)
	firstK, endK := e.stretch(piece, c.piece, c.k)

	// If one stretch covers k, every strip is finished before the next begins and can use the same memory.
	pitch, advance := c.capacity.columns+c.lanes, 0
	if c.piece > c.block.k {
		advance = pitch
	}
	sums := b.Declare(kernel.Mem{Space: kernel.Shared, Type: c.sumType, Len: c.capacity.rows * pitch})

	step := e.size(c.block.k)
	b.For(firstK, endK, step, func(from kernel.Value) {
		to := b.Op(kernel.Min, e.add(from, step), endK)
		sum := t.begin(e, site{batch, top, left, right, from, to})
		b.For(top, bottom, e.fixed(t.rows), func(row kernel.Value) {
			strip := e.sub(e.mul(e.sub(row, top), e.size(advance)), left)
			b.For(left, right, e.fixed(t.columns), func(column kernel.Value) {
				c.accumulate(e, sums, e.add(strip, column), pitch, e.less(firstK, from), sum(row, column))
			})
			b.Barrier()
			b.If(b.Op(kernel.Eq, to, endK), func() {
				b.For(row, b.Op(kernel.Min, e.add(row, e.fixed(t.rows)), bottom), e.fixed(1), func(r kernel.Value) {
					start := e.add(strip, e.mul(e.sub(r, row), e.fixed(pitch)))
					e.vectorLoop(left, right, c.columns.extent, 1, func(runs []run) {
						i, j := e.variable(r, c.rows.extent, false), runs[0].at[0]
						total := []kernel.Value{b.Load(sums, e.add(start, e.compute(j)), kernel.None)}
						if c.swapped {
							i, j = j, i
						}
						at := &runs[0].at[0]
						if *at = c.result(e, batch, i, j); partials == nil {
							c.finish(e, runs, [][]kernel.Value{total})
							return
						}
						*at = e.combine(e.variable(piece, pieces, false), c.size, *at)
						e.store(partials, runs[0], total)
					})
				})
			})
		})
	})
	e.finish(c.blocks()*pieces, c.flops())
	if partials != nil {
		c.joinPieces(partials, pieces)
	}
}

// accumulate puts a tile's values in the block, where they are added to what is there if more holds.
func (c *cpuMatmul) accumulate(e *emitter, sums kernel.MemID, corner kernel.Value, pitch int, more kernel.Value, values []kernel.Value) {
	each := len(values) / c.tile.rows
	width := c.tile.columns / each
	if width > 1 {
		corner = e.add(corner, e.lane())
	}
	write := func(add bool) {
		for i, x := range values {
			at := e.add(corner, e.fixed(i/each*pitch+i%each*width))
			if add {
				x = e.add(x, e.b.Load(sums, at, kernel.None))
			}
			e.b.Store(sums, at, kernel.None, x)
		}
	}
	e.b.IfElse(more, func() { write(true) }, func() { write(false) })
}

// joinPieces adds up the partial products, in order, and runs the epilogue.
func (c *cpuMatmul) joinPieces(partials *buffer, pieces int) {
	work := sweep{name: "matmul_join", size: c.size, inner: c.p.contiguous(c.group), cost: pieces + c.cost, single: true}
	c.p.launchSweep(c.group, work, func(e *emitter, runs []run) {
		sum := newTotal(e, &graph.Node{Op: graph.Sum, DType: c.sumType}, 1, 1)
		e.blockedFor(e.fixed(0), e.size(pieces), 1, func(piece kernel.Value) {
			at := e.combine(e.variable(piece, pieces, false), c.size, runs[0].at[0])
			sum.take(visit{}, 0, e.load(partials, at, runs[0].guard))
		}, sum.settle)
		c.finish(e, runs, [][]kernel.Value{sum.values()})
	})
}
