package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// cpuMatmul is a product being scheduled for a CPU. A group computes one block of the result in a Shared array.
// For each stretch of k it passes a register tile over the block, so that one operand's rows stay in the
// first cache and the other's columns in the second. The epilogue runs on each strip as it is finished.
type cpuMatmul struct {
	*matmul
	p        *planner
	lanes    int
	compiled bool    // not interpreted
	tileType dtype.T // of packed operands and of a tile's sums
	largest  int     // of the buffers made for it, in elements

	// rows and columns are the left and right operands or, if swapped, the right and left.
	rows, columns factor
	swapped       bool
	padded        *padded // not nil if the rows' padding is skipped

	tile     tile
	block    extents
	capacity extents // of a block
	piece    int     // of k, that one group sums
	traffic  traffic
}

type extents struct{ rows, columns, k int }

// tile is the part of a block that is summed in registers.
type tile struct {
	rows, columns int

	// shortRows is the height of a second tile, which ends a block with few repeated rows. It may equal rows.
	shortRows int

	// begin starts a stretch of a block. The function that it returns emits the tile of a strip at the given column,
	// and gives its sums row by row, as vectors along the columns or as single values.
	begin func(e *emitter, s site) func(t strip, column kernel.Value) []kernel.Value
}

// strip is the rows of a line of tiles.
type strip struct {
	number kernel.Value // within its block
	rows   []*index
	sums   []kernel.Value // where each row's begin in the block, less its first column
}

// site is where a group is at work: its block, and the stretch [from, to) of its piece [start, end) of k.
type site struct {
	batch                      *index
	top, bottom, left, right   kernel.Value
	start, end, step, from, to kernel.Value
}

const (
	fewRows     = 4  // no more than these are always put on the side that is not a vector
	smallestDot = 64 // multiplications; for fewer, batches make better lanes
)

func (p *planner) matmulCPU(mm *matmul) {
	if mm.k == 0 {
		p.matmulPlain(mm)
		return
	}
	c := &cpuMatmul{matmul: mm, p: p, lanes: p.target.MaxLanes, compiled: p.target.VectorBytes > 0, tileType: mm.sumType}
	if c.compiled && c.sumType.Size() == 8 {
		c.lanes /= 2
	}
	c.rows, c.columns = c.p.factors(mm)
	if c.padded = p.paddedOperand(mm.stage.node); c.padded != nil {
		c.outerTile()
		c.chooseBlocks()
		c.launch()
		return
	}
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

func (c *cpuMatmul) launch() {
	pieces := c.pieces()
	var partials *buffer
	if pieces > 1 {
		partials = newBuffer(c.sumType, pieces*c.size)
		c.largest = max(c.largest, partials.size)
	}
	e := c.newEmitter("matmul")
	b := e.b
	rest, rowBlock, columnBlock := c.placeBlock(e)
	batchID, piece := e.divide(rest, pieces)
	s := site{batch: e.variable(batchID, c.batch, false)}
	s.top, s.bottom = e.stretch(rowBlock, c.block.rows, c.rows.extent)
	s.left, s.right = e.stretch(columnBlock, c.block.columns, c.columns.extent)
	s.start, s.end = e.stretch(piece, c.piece, c.k)

	sums := b.Declare(kernel.Mem{Space: kernel.Shared, Type: c.sumType, Len: c.room((c.block.rows + c.tile.rows) * c.pitch())})
	finish := func(top, bottom, corner kernel.Value) {
		b.For(top, bottom, e.fixed(1), func(r kernel.Value) {
			start := e.add(corner, e.mul(e.sub(r, top), e.size(c.pitch())))
			e.vectorLoop(s.left, s.right, c.columns.extent, c.finishedTogether(), func(runs []run) {
				totals := make([][]kernel.Value, len(runs))
				for n, run := range runs {
					i, j := e.variable(r, c.rows.extent, false), run.at[0]
					totals[n] = []kernel.Value{b.Load(sums, e.add(start, e.compute(j)), kernel.None)}
					if c.swapped {
						i, j = j, i
					}
					if run.at[0] = c.result(e, s.batch, i, j); partials != nil {
						run.at[0] = e.combine(e.variable(piece, pieces, false), c.size, run.at[0])
						e.store(partials, run, totals[n])
					}
				}
				if partials == nil {
					c.finish(e, runs, totals)
				}
			})
		})
	}
	if c.padded != nil {
		c.sumPadded(e, s, sums, finish)
	} else {
		c.sumBlock(e, s, sums, finish)
	}
	e.finish(c.blocks()*pieces, c.flops())
	if partials != nil {
		c.joinPieces(partials, pieces)
	}
}

// finishedTogether is the number of vectors in a round of the epilogue. A second one fills the waits of the first.
func (c *cpuMatmul) finishedTogether() int {
	if c.compiled && c.tile.columns%(2*c.lanes) == 0 {
		return 2
	}
	return 1
}

// finisher runs the epilogue on some rows of a block. The first one's sums begin at corner, plus the first column.
type finisher func(top, bottom, corner kernel.Value)

// sumBlock sums a block over its piece of k, and finishes each strip as soon as it can.
func (c *cpuMatmul) sumBlock(e *emitter, whole site, sums kernel.MemID, finish finisher) {
	// If one stretch covers k, every strip is finished before the next begins and can use the same memory.
	advance := 0
	if c.piece > c.block.k {
		advance = c.pitch()
	}
	pitch := e.size(c.pitch())
	c.stretches(e, whole, func(s site) {
		sum := c.tile.begin(e, s)
		c.strips(e, e.sub(s.bottom, s.top), func(number, first, end kernel.Value, either func(func(height int))) {
			row, corner := e.add(s.top, first), e.sub(e.mul(first, e.size(advance)), s.left)
			either(func(height int) {
				t := strip{number: number, rows: c.tileSide(e, c.rows, row, height)}
				for r := range height {
					t.sums = append(t.sums, e.add(corner, e.mul(e.fixed(r), pitch)))
				}
				e.b.For(s.left, s.right, e.fixed(c.tile.columns), func(column kernel.Value) {
					values := sum(t, column)
					e.b.IfElse(e.less(s.start, s.from),
						func() { c.put(e, sums, t, column, values, true) },
						func() { c.put(e, sums, t, column, values, false) })
				})
			})
			e.b.Barrier()
			e.b.If(e.b.Op(kernel.Eq, s.to, s.end), func() { finish(row, e.add(s.top, end), corner) })
		})
	})
}

// stretches cuts a site's piece of k into stretches.
func (c *cpuMatmul) stretches(e *emitter, s site, body func(s site)) {
	s.step = e.size(c.block.k)
	e.b.For(s.start, s.end, s.step, func(from kernel.Value) {
		s.from, s.to = from, e.b.Op(kernel.Min, e.add(from, s.step), s.end)
		body(s)
	})
}

// strips covers a number of rows with tall strips, and then with as many short ones as save work.
// The body gets a strip's rows [first, end), and a function that emits its argument for each height.
func (c *cpuMatmul) strips(e *emitter, rows kernel.Value, body func(number, first, end kernel.Value, either func(func(height int)))) {
	b, tall, short := e.b, c.tile.rows, c.tile.shortRows
	count, _ := e.divide(e.add(rows, e.fixed(tall-1)), tall)
	talls := count
	if short < tall {
		shorts, _ := e.divide(e.sub(e.mul(count, e.fixed(tall)), rows), tall-short)
		talls = b.Op(kernel.Max, e.sub(count, shorts), e.fixed(0))
	}
	start := func(number kernel.Value) kernel.Value {
		return e.add(e.mul(number, e.fixed(short)), e.mul(b.Op(kernel.Min, number, talls), e.fixed(tall-short)))
	}
	b.For(e.fixed(0), count, e.fixed(1), func(number kernel.Value) {
		body(number, start(number), b.Op(kernel.Min, start(e.add(number, e.fixed(1))), rows), func(emit func(height int)) {
			if short == tall {
				emit(tall)
				return
			}
			b.IfElse(e.less(number, talls), func() { emit(tall) }, func() { emit(short) })
		})
	})
}

// put stores a tile's values in the block, or adds them to what is there.
func (c *cpuMatmul) put(e *emitter, sums kernel.MemID, t strip, column kernel.Value, values []kernel.Value, add bool) {
	each := len(values) / len(t.rows)
	width := c.tile.columns / each
	if width > 1 {
		column = e.add(column, e.lane())
	}
	for i, x := range values {
		at := e.add(e.add(t.sums[i/each], column), e.fixed(i%each*width))
		if x = e.b.Convert(c.sumType, x); add {
			x = e.add(x, e.b.Load(sums, at, kernel.None))
		}
		e.b.Store(sums, at, kernel.None, x)
	}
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
