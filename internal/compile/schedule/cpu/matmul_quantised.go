package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A matmul by weights that are quantised in blocks. They are never widened in memory. A group has one panel of columns:
//
//	for each few rows:
//		for each block of k:
//			for each word of codes: unpack it in registers, and multiply-add it by each row
//			scale the block's sums, and add them to the totals
//		run the epilogue
//
// Rounded rows are multiplied as bytes, and other rows as floats.

// quantised is such a matmul being scheduled.
type quantised struct {
	*schedule.MatMul
	graph.Quantisation
	t *target
	e *emit.Emitter

	height, vectors int // of a tile
	blocks, words   int // the latter in one block
	panel           *index.Index
}

// The inputs of the node.
const (
	rowsInput = iota
	codesInput
	scalesInput
	zerosInput
	stepsInput
	sumsInput
)

const (
	quantisedBand = 8 // tiles of rows in a group

	// codesAhead is how many words to prefetch. A single row does so little with each that memory sets its pace.
	codesAhead = 1024
)

// storeQuantised stores each input of n that a vector of columns could not load at once.
func (t *target) storeQuantised(o *fuse.Operands, n *graph.Node) {
	a, lanes := o.Algebra, t.hw.MaxLanes
	for _, in := range n.In[codesInput : zerosInput+1] {
		lane := a.Unknown(lanes)
		x, at := in, a.Combine(a.Unknown(in.Size()/lanes), lanes, lane)
		for ; x.Op.View(); x = x.In[0] {
			at = a.Through(x, at)
		}
		if !at.Contiguous(lane) {
			x = in.Unshaped()
		}
		if !x.IsConst() {
			o.Stored[x] = true
		}
	}
}

func (t *target) quantisedMatMul(mm *schedule.MatMul) {
	n, width := mm.Stage.Node, t.hw.PanelWidth()
	e := t.NewEmitter(mm.Group, "matmul", t.hw.MaxLanes)
	q := &quantised{MatMul: mm, Quantisation: n.Quantisation(), t: t, e: e, vectors: width / t.hw.MaxLanes}
	q.blocks = n.In[scalesInput].Shape[0]
	q.words = n.In[codesInput].Shape[0] / q.blocks
	q.height = q.tileHeight()

	band, panels := quantisedBand*q.height, mm.N/width
	bandID, panel := e.Divide(e.GroupID(), panels)
	q.panel = e.Variable(panel, panels)
	top, bottom := e.Chunk(bandID, band, mm.M)
	totals := e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Float32, Len: q.height * width})
	total := func(first kernel.Value, i int) kernel.Value {
		return e.Add(e.Add(first, e.Lane()), e.Fixed(i*e.B.Lanes()))
	}
	finish := func(top, bottom kernel.Value, sum func(row kernel.Value, v int) kernel.Value) {
		e.B.For(top, bottom, e.Fixed(1), func(r kernel.Value) {
			runs, sums := make([]emit.Run, q.vectors), make([][]kernel.Value, q.vectors)
			for v := range runs {
				runs[v] = emit.One(e.Combine(e.Variable(r, mm.M), mm.N, q.column(v)), kernel.None)
				sums[v] = []kernel.Value{sum(e.Sub(r, top), v)}
			}
			mm.Epilogue(e, runs, sums)
		})
	}
	multiply := func(top, bottom kernel.Value) {
		e.B.For(top, bottom, e.Fixed(q.height), func(first kernel.Value) {
			rows := tileSide(e, schedule.Operand{Extent: mm.M}, first, q.height)
			for i := range q.height * q.vectors {
				e.B.Store(totals, total(e.Fixed(0), i), kernel.None, e.Literal(dtype.Float32, 0))
			}
			e.B.For(e.Fixed(0), e.Size(q.blocks), e.Fixed(1), func(i kernel.Value) {
				block := e.Variable(i, q.blocks)
				for i, sum := range q.sumBlock(rows, block) {
					at := total(e.Fixed(0), i)
					sum = q.withoutZeroPoint(sum, rows[i/q.vectors], block, i%q.vectors)
					e.B.Store(totals, at, kernel.None, e.MultiplyAdd(sum, q.ofColumns(scalesInput, block, i%q.vectors), e.B.Load(totals, at, kernel.None)))
				}
			})
			finish(first, e.Min(e.Add(first, e.Fixed(q.height)), bottom), func(row kernel.Value, v int) kernel.Value {
				return e.B.Load(totals, total(e.Mul(row, e.Fixed(width)), v), kernel.None)
			})
		})
	}
	if mask := t.RowMaskOf(mm); mask != nil && mm.M > 1 {
		eachRun(e, mask, e.Constant(0), mm.M, top, bottom, multiply, func(top, bottom kernel.Value) {
			finish(top, bottom, func(kernel.Value, int) kernel.Value { return e.Literal(dtype.Float32, 0) })
		})
	} else {
		multiply(top, bottom)
	}
	t.Launch(e, ints.CeilDiv(mm.M, band)*panels, 2*mm.M*mm.N*q.blocks*n.Block())
}

// tileHeight is a power of two for a few rows, and otherwise what the registers hold beside the codes and their fields.
func (q *quantised) tileHeight() int {
	tallest := (q.t.hw.Registers - 2*q.vectors - 4) / q.vectors
	if q.M > shortTileRows {
		return tallest
	}
	return min(ints.CeilPow2(q.M), tallest)
}

// column is that of the lane, in vector v of the panel.
func (q *quantised) column(v int) *index.Index {
	e, lanes := q.e, q.e.B.Lanes()
	return e.Combine(q.panel, q.vectors*lanes, e.Variable(e.Add(e.Lane(), e.Fixed(v*lanes)), q.vectors*lanes))
}

// ofColumns reads an input that is [lines N].
func (q *quantised) ofColumns(input int, line *index.Index, v int) kernel.Value {
	return q.e.Value(q.Stage.Node.In[input], q.e.Combine(line, q.N, q.column(v)), kernel.None)
}

// ofRow reads an input that has a line for each row.
func (q *quantised) ofRow(input int, row, place *index.Index) kernel.Value {
	n := q.Stage.Node.In[input]
	return q.e.Value(n, q.e.Combine(row, n.Shape[1], place), kernel.None)
}

func (q *quantised) zeroPoint(block *index.Index, v int) kernel.Value {
	return q.e.Cast(q.Stage.Node.In[zerosInput].DType, dtype.Float32, q.ofColumns(zerosInput, block, v))
}

// sumBlock returns a tile's sums over one block.
func (q *quantised) sumBlock(rows []*index.Index, block *index.Index) []kernel.Value {
	e, dt, multiply := q.e, dtype.Float32, q.multiplyFloats
	if q.Rounded {
		dt, multiply = dtype.Int32, q.multiplyBytes
	}
	tile := newRegisterTile(e, dt, len(rows)*q.vectors)
	unroll := 1
	if q.Rounded {
		unroll = ints.GCD(q.words, 4)
	}
	tile.rounds(e.Fixed(0), e.Fixed(q.words), 1, unroll, func(sums []kernel.Value, first kernel.Value, place int) {
		word := e.Add(e.Add(e.Mul(e.Compute(block), e.Fixed(q.words)), first), e.Fixed(place))
		codes := make([]kernel.Value, q.vectors)
		for v := range codes {
			codes[v] = q.ofColumns(codesInput, e.Variable(word, q.blocks*q.words), v)
			if def := e.B.Def(codes[v]); def.Op == kernel.Load && v*q.t.hw.VectorBytes%q.t.caches.Line == 0 {
				e.B.Prefetch(def.Mem(), e.Add(def.Args[0], e.Fixed(codesAhead)))
			}
		}
		multiply(sums, codes, block, func(r, i, of int) kernel.Value {
			place := e.Variable(e.Add(e.Mul(word, e.Fixed(of)), e.Fixed(i)), q.K)
			return q.ofRow(rowsInput, rows[r], place)
		})
	})
	return tile.values()
}

// rowElement reads a row's element i, of so many that go with a word of codes.
type rowElement func(row, i, of int) kernel.Value

func (q *quantised) multiplyBytes(sums, codes []kernel.Value, _ *index.Index, element rowElement) {
	b, kind := q.e.B, kernel.SmallBytes
	if q.Bits == 8 {
		kind = q.t.dotKind()
	}
	for field := range q.Fields() {
		addOuterProduct(func(x, y, sum kernel.Value) kernel.Value { return b.Dot(kind, y, x, sum) }, sums, q.vectors,
			func(v int) kernel.Value {
				if q.flipsCodes() {
					return b.Op(kernel.Xor, codes[v], b.Bits(dtype.Int32, 0x80808080))
				}
				shifted := b.Op(kernel.Shr, codes[v], b.Int(dtype.Int32, field*q.Bits))
				return b.Op(kernel.And, shifted, b.Bits(dtype.Int32, (1<<q.Bits-1)*0x01010101))
			},
			func(r int) kernel.Value { return element(r, field, q.Fields()) })
	}
}

// flipsCodes reports whether the codes are made signed, and so 128 less.
func (q *quantised) flipsCodes() bool { return q.Bits == 8 && q.t.hw.Dots == hardware.SignedDots }

func (q *quantised) multiplyFloats(sums, codes []kernel.Value, block *index.Index, element rowElement) {
	e, b, count := q.e, q.e.B, graph.WordBytes*q.Fields()
	for i := range count {
		// A code is masked where it lies, which saves a shift, unless it holds the sign. Scaling it back is exact.
		shift, moved := i%graph.WordBytes*8+i/graph.WordBytes*q.Bits, 0
		if shift+q.Bits == 32 {
			shift, moved = 0, shift
		}
		addOuterProduct(e.MultiplyAdd, sums, q.vectors,
			func(v int) kernel.Value {
				code := b.Op(kernel.And, b.Op(kernel.Shr, codes[v], b.Int(dtype.Int32, moved)), b.Int(dtype.Int32, (1<<q.Bits-1)<<shift))
				return e.MultiplyAdd(b.Convert(dtype.Float32, code), b.Float(dtype.Float32, 1/float64(int(1)<<shift)), b.Op(kernel.Neg, q.zeroPoint(block, v)))
			},
			func(r int) kernel.Value { return element(r, i, count) })
	}
}

// withoutZeroPoint makes a block's sum of products of bytes that of the rounded row by the centred codes.
func (q *quantised) withoutZeroPoint(sum kernel.Value, row, block *index.Index, v int) kernel.Value {
	if !q.Rounded {
		return sum
	}
	e, zero := q.e, q.zeroPoint(block, v)
	if q.flipsCodes() {
		zero = e.Sub(zero, e.B.Float(dtype.Float32, 128))
	}
	return e.MultiplyAdd(e.B.Convert(dtype.Float32, sum), q.ofRow(stepsInput, row, block), e.Mul(zero, q.ofRow(sumsInput, row, block)))
}
