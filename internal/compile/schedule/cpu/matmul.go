package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
)

// GEMM on a CPU, blocked for the caches as in GotoBLAS and BLIS. A group computes one block of the result:
//
//	for each k-block of the group's part of k:       there are several parts under split-K
//		pack the block's columns, unless a launch has
//		for each row panel of the block:             a few rows, which stay in the first cache
//			for each register tile along it:         the columns come from the second cache
//				microkernel; add the tile to the block's sums
//			after the last k-block, run the epilogue on the panel

// matmul is a GEMM being scheduled.
type matmul struct {
	*schedule.MatMul
	t        *target
	lanes    int
	tileType dtype.T // of packed operands and of a tile's sums
	largest  int     // of the buffers made for it, in elements

	// rows and columns are the left and right operands or, if swapped, the right and left.
	rows, columns schedule.Operand
	swapped       bool
	paneled       bool    // the columns are stored in panels
	padded        *padded // not nil if the rows' padding is skipped

	tile     tile
	block    extents
	capacity extents // of a block
	split    schedule.Split
	traffic  traffic
}

type extents struct{ rows, columns, k int }

// tile is the part of a block that is summed in registers.
type tile struct {
	rows, columns int

	// shortRows is the height of a second tile, which ends a block with few repeated rows. It may equal rows.
	shortRows int

	// begin starts a k-block, and returns the microkernel for it.
	begin func(e *emit.Emitter, b block) microkernel
}

// microkernel emits the tile of a row panel at the given column. It gives the sums row by row,
// as vectors along the columns or as single values.
type microkernel func(p rowPanel, column kernel.Value) []kernel.Value

// rowPanel is the rows of a line of tiles.
type rowPanel struct {
	number kernel.Value // within its block
	rows   []*index.Index
	sums   []kernel.Value // where each row's begin in the block's sums, less its first column
}

// block is where a group is at work: its part of the result, and the k-block [from, to) of its part [start, end) of k.
type block struct {
	batch                      *index.Index
	top, bottom, left, right   kernel.Value
	start, end, step, from, to kernel.Value
}

const (
	fewRows      = 4  // no more than these are always put on the side that is not a vector
	minBatchedMM = 64 // multiplications; for fewer, batches make better lanes
)

func (t *target) MatMul(mm *schedule.MatMul) {
	if mm.Stage.Node.Op == graph.QuantisedMatMul {
		t.quantisedMatMul(mm)
		return
	}
	if mm.K == 0 {
		t.NaiveMatMul(mm)
		return
	}
	m := &matmul{MatMul: mm, t: t, lanes: t.hw.MaxLanes, tileType: mm.SumType}
	if t.native && mm.SumType.Size() == 8 {
		m.lanes /= 2
	}
	m.rows, m.columns = t.operands(mm)
	m.padded = t.paddedOperand(t.Program, mm.Stage.Node)
	if m.padded == nil {
		m.foldBatch()
		if m.isTinyBatch() {
			t.NaiveMatMul(mm)
			return
		}
		m.swapIfNarrow()
	}
	m.paneled = m.storedInPanels()
	if n := m.columns.Extent; t.native && !m.paneled && n > fewRows && 2*n <= m.lanes { // many processors run half a vector twice as fast
		m.lanes /= 2
	}
	if m.padded == nil && !m.paneled && m.suitsDots() {
		m.useDotProducts()
	} else {
		m.useOuterProducts()
	}
	m.chooseBlocks()
	m.launch()
}

func (t *target) operands(mm *schedule.MatMul) (left, right schedule.Operand) {
	return t.Operands(mm, func(*schedule.Operand) int {
		if !t.native {
			return 0
		}
		return max(t.hw.VectorBytes/mm.SumType.Size(), 4) // see lanesFrom
	})
}

// foldBatch makes one matmul of a batch that shares its right operand, if the left's rows stay evenly spaced.
func (m *matmul) foldBatch() {
	if !m.columns.Shared || m.Batch == 1 {
		return
	}
	folded := m.Folded()
	rows, columns := m.t.operands(folded)
	if rows.Stored || !m.rows.Stored && rows.AlongK {
		m.MatMul, m.rows, m.columns = folded, rows, columns
	}
}

func (m *matmul) isTinyBatch() bool {
	return m.Batch > 1 && !m.ofBytes() && (m.M*m.N*m.K <= minBatchedMM || !m.t.native && max(m.M, m.N, m.K) < schedule.InterpreterLanes)
}

// swapIfNarrow computes the transposed result if the columns are too few to fill a vector.
func (m *matmul) swapIfNarrow() {
	narrow := fewRows
	if !m.t.native {
		narrow = 2 * schedule.InterpreterLanes
	}
	if m.N <= narrow && m.M > 2*m.N {
		m.rows, m.columns, m.swapped = m.columns, m.rows, true
	}
}

func (m *matmul) ofBytes() bool { return m.Stage.Node.MultipliesBytes() }

// multiplyAdd is how a tile takes in the product of a row's element and a column's.
func (m *matmul) multiplyAdd(e *emit.Emitter) multiplyAdd {
	if !m.ofBytes() {
		return e.MultiplyAdd
	}
	return func(x, y, sum kernel.Value) kernel.Value {
		if m.swapped {
			x, y = y, x
		}
		return e.B.Dot(m.t.dotKind(), x, y, sum)
	}
}

// dotKind is the target's kind for whole bytes.
func (t *target) dotKind() kernel.DotKind {
	if t.hw.Dots == hardware.SignedDots {
		return kernel.SignedBytes
	}
	return kernel.UnsignedBytes
}

func (m *matmul) newEmitter(name string) *emit.Emitter {
	e := m.t.NewEmitter(m.Group, name, m.lanes)
	e.Reaches(m.largest)
	return e
}

func (m *matmul) launch() {
	parts, partials := m.split.Parts, m.split.Partials(m.SumType, m.Size)
	if partials != nil {
		m.largest = max(m.largest, partials.Size)
	}
	e := m.newEmitter("matmul")
	rest, rowBlock, columnBlock := m.placeBlock(e)
	batch, part := e.Divide(rest, parts)
	b := block{batch: e.Variable(batch, m.Batch)}
	b.top, b.bottom = e.Chunk(rowBlock, m.block.rows, m.rows.Extent)
	b.left, b.right = e.Chunk(columnBlock, m.block.columns, m.columns.Extent)
	b.start, b.end = m.split.Bounds(e, part)

	sums := e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: m.SumType, Len: m.room((m.block.rows + m.tile.rows) * m.pitch())})
	finish := func(top, bottom, corner kernel.Value) {
		e.B.For(top, bottom, e.Fixed(1), func(r kernel.Value) {
			start := corner
			if corner != kernel.None {
				start = e.Add(corner, e.Mul(e.Sub(r, top), e.Size(m.pitch())))
			}
			vectorLoop(e, b.left, b.right, m.columns.Extent, m.epilogueUnroll(), func(runs []emit.Run) {
				totals := make([][]kernel.Value, len(runs))
				for n, run := range runs {
					i, j := e.Variable(r, m.rows.Extent), run.At[0]
					totals[n] = []kernel.Value{e.Literal(m.SumType, 0)}
					if corner != kernel.None {
						totals[n][0] = e.B.Load(sums, e.Add(start, e.Compute(j)), kernel.None)
					}
					if m.swapped {
						i, j = j, i
					}
					run.At[0] = m.Result(e, b.batch, i, j)
					if partials != nil {
						run.At[0] = e.Combine(e.Variable(part, parts), m.Size, run.At[0])
						e.Store(partials, run, totals[n]...)
					}
				}
				if partials == nil {
					m.Epilogue(e, runs, totals)
				}
			})
		})
	}
	switch mask := m.t.RowMaskOf(m.MatMul); {
	case m.padded != nil:
		m.sumPadded(e, b, sums, finish)
	case mask != nil && m.t.native && !m.swapped && m.M > 1:
		eachRun(e, mask, b.batch, m.M, b.top, b.bottom, func(top, bottom kernel.Value) {
			run := b
			run.top, run.bottom = top, bottom
			m.sumBlock(e, run, sums, finish)
		}, func(top, bottom kernel.Value) { finish(top, bottom, kernel.None) })
	default:
		m.sumBlock(e, b, sums, finish)
	}
	m.t.Launch(e, m.blocks()*parts, m.Flops())
	if partials != nil {
		m.joinParts(partials)
	}
}

// epilogueUnroll is the number of vectors in a round of the epilogue. Each fills the waits of the others.
func (m *matmul) epilogueUnroll() int {
	if vectors := m.tile.columns / m.lanes; m.t.native && vectors > 2 && m.Cost-m.Stage.Cost >= longChain {
		return vectors
	}
	if m.t.native && m.tile.columns%(2*m.lanes) == 0 {
		return 2
	}
	return 1
}

// finisher runs the epilogue on some rows of a block. The first one's sums begin at corner, plus the first column.
// Without a corner they are zeros.
type finisher func(top, bottom, corner kernel.Value)

// sumBlock sums a block over its part of k, and finishes each row panel as soon as it can.
func (m *matmul) sumBlock(e *emit.Emitter, whole block, sums kernel.MemID, finish finisher) {
	// If one k-block covers k, every panel is finished before the next begins and can use the same memory.
	advance := 0
	if m.split.Length > m.block.k {
		advance = m.pitch()
	}
	pitch := e.Size(m.pitch())
	m.eachKBlock(e, whole, func(b block) {
		multiply := m.tile.begin(e, b)
		m.eachPanel(e, e.Sub(b.bottom, b.top), func(number, first, end kernel.Value, byHeight func(func(height int))) {
			row, corner := e.Add(b.top, first), e.Sub(e.Mul(first, e.Size(advance)), b.left)
			byHeight(func(height int) {
				p := rowPanel{number: number, rows: tileSide(e, m.rows, row, height)}
				for r := range height {
					p.sums = append(p.sums, e.Add(corner, e.Mul(e.Fixed(r), pitch)))
				}
				e.B.For(b.left, b.right, e.Fixed(m.tile.columns), func(column kernel.Value) {
					values := multiply(p, column)
					e.B.IfElse(e.Less(b.start, b.from),
						func() { m.storeTile(e, sums, p, column, values, true) },
						func() { m.storeTile(e, sums, p, column, values, false) })
				})
			})
			e.B.Barrier()
			e.B.If(e.Equal(b.to, b.end), func() { finish(row, e.Add(b.top, end), corner) })
		})
	})
}

// eachKBlock cuts a block's part of k into k-blocks.
func (m *matmul) eachKBlock(e *emit.Emitter, b block, body func(b block)) {
	b.step = e.Size(m.block.k)
	e.B.For(b.start, b.end, b.step, func(from kernel.Value) {
		b.from, b.to = from, e.Min(e.Add(from, b.step), b.end)
		body(b)
	})
}

// panelBody gets a row panel's rows [first, end), and a function that emits its argument for each height that the panel may have.
type panelBody func(number, first, end kernel.Value, byHeight func(func(height int)))

// eachPanel covers a number of rows with tall panels, and then with as many short ones as save work.
func (m *matmul) eachPanel(e *emit.Emitter, rows kernel.Value, body panelBody) {
	tall, short := m.tile.rows, m.tile.shortRows
	count, _ := e.Divide(e.Add(rows, e.Fixed(tall-1)), tall)
	talls := count
	if short < tall {
		shorts, _ := e.Divide(e.Sub(e.Mul(count, e.Fixed(tall)), rows), tall-short)
		talls = e.B.Op(kernel.Max, e.Sub(count, shorts), e.Fixed(0))
	}
	start := func(number kernel.Value) kernel.Value {
		return e.Add(e.Mul(number, e.Fixed(short)), e.Mul(e.Min(number, talls), e.Fixed(tall-short)))
	}
	e.B.For(e.Fixed(0), count, e.Fixed(1), func(number kernel.Value) {
		body(number, start(number), e.Min(start(e.Add(number, e.Fixed(1))), rows), func(write func(height int)) {
			if short == tall {
				write(tall)
			} else {
				e.B.IfElse(e.Less(number, talls), func() { write(tall) }, func() { write(short) })
			}
		})
	})
}

// storeTile stores a tile's values in the block's sums, or adds them to what is there.
func (m *matmul) storeTile(e *emit.Emitter, sums kernel.MemID, p rowPanel, column kernel.Value, values []kernel.Value, add bool) {
	each := len(values) / len(p.rows)
	width := m.tile.columns / each
	if width > 1 {
		column = e.Add(column, e.Lane())
	}
	for i, x := range values {
		at := e.Add(e.Add(p.sums[i/each], column), e.Fixed(i%each*width))
		x = e.B.Convert(m.SumType, x)
		if add {
			x = e.Add(x, e.B.Load(sums, at, kernel.None))
		}
		e.B.Store(sums, at, kernel.None, x)
	}
}

// joinParts adds the launch that ends a split-K matmul: it adds up the partial results, in order, and runs the epilogue.
func (m *matmul) joinParts(partials *memory.Buffer) {
	parts := m.split.Parts
	sweep := schedule.Sweep{Name: "matmul_join", Size: m.Size, Inner: m.Contiguous(), Cost: parts + m.Cost, Single: true}
	m.t.Sweep(m.Group, sweep, func(e *emit.Emitter, runs []emit.Run) {
		sum := schedule.NewAccumulator(e, &graph.Node{Op: graph.Sum, DType: m.SumType}, 1, 1)
		schedule.BlockedFor(e, e.Fixed(0), e.Size(parts), 1, func(part kernel.Value) {
			at := e.Combine(e.Variable(part, parts), m.Size, runs[0].At[0])
			sum.Take(schedule.Segment{}, 0, e.Load(partials, at, runs[0].Guard))
		}, sum.Flush)
		m.Epilogue(e, runs, [][]kernel.Value{sum.Values()})
	})
}
