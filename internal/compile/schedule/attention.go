package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/ints"
)

// Flash attention (Dao and others, 2022) never stores the scores. A group takes some query rows:
//
//	for each tile of keys:
//		S = f(Q·Kᵀ)                      f is whatever scales, caps and masks the scores
//		update row max and row sum       online softmax
//		O = O·rescale + exp(S - max)·V
//	store O / row sum
//
// A tile's mask is tested as the kernel runs, so any Bool mask can save work and none has to be proved causal.
// If the node has lengths, the loop ends at its batch's.
// Where rows are too few to fill the device, or keys too many, the keys are split, as in flash decoding,
// and a second launch joins the parts. This file has what the CPU's and the GPU's kernels share.

// Attention is a FlashAttention node being scheduled.
type Attention struct {
	AttentionInputs
	Stage *fuse.Stage
	Split Split // of the keys
	Out   Lines // [batch rows columns], for a kernel that does not use Store

	// These are nil unless the keys are split.
	weighted       *memory.Buffer // [parts batch rows columns]
	rowMax, rowSum *memory.Buffer // [parts batch rows]
}

// maxKeysInPart keeps sums accurate.
const maxKeysInPart = 1 << 15

// decodingTileRows is the most rows that a decoding kernel takes through the keys at once.
const decodingTileRows = 4

func (s *Scheduler) attention(g *fuse.Group) {
	stage := g.Stages[0]
	a := &Attention{AttentionInputs: s.attentionInputs(stage.Node), Stage: stage}
	a.Out = resultLines(stage, a.Layout, a.Batch, a.Rows, a.Columns)
	s.Target.Attention(a)
	if a.Split.Parts > 1 {
		s.joinAttention(a)
	}
}

// Flops is its arithmetic.
func (a *Attention) Flops() int { return 2 * a.Batch * a.Rows * a.Keys * (a.Features + a.Columns) }

// DecodingHeight is the number of rows that a decoding kernel should take at once.
func (a *Attention) DecodingHeight() int {
	return ints.CeilDiv(a.Rows, ints.CeilDiv(a.Rows, decodingTileRows))
}

// SplitKeys divides the keys into about the given number of parts, each of whole tiles.
func (a *Attention) SplitKeys(parts, tile int) {
	a.Split = NewSplit(a.Keys, max(parts, ints.CeilDiv(a.Keys, maxKeysInPart)), tile)
	rows := a.Batch * a.Rows
	a.weighted = a.Split.Partials(a.SumType, rows*a.Columns)
	a.rowMax, a.rowSum = a.Split.Partials(a.SumType, rows), a.Split.Partials(a.SumType, rows)
	if a.weighted != nil {
		a.Stage.Extent = max(a.Stage.Extent, a.weighted.Size)
	}
}

// AttentionBlock is one group's work: some rows from Top on, and the keys in [From, To).
type AttentionBlock struct {
	Batch, Part   *index.Index
	Top, From, To kernel.Value
	Groups        int // in the launch
}

// Block finds a group's work, given the rows that each takes. The last rows come first, since under a causal mask they take longest.
func (a *Attention) Block(e *emit.Emitter, rows int) AttentionBlock {
	blocks := ints.CeilDiv(a.Rows, rows)
	rest, number := e.Divide(e.GroupID(), blocks)
	batch, part := e.Divide(rest, a.Split.Parts)
	block := AttentionBlock{Batch: e.Variable(batch, a.Batch), Part: e.Variable(part, a.Split.Parts), Groups: a.Batch * a.Split.Parts * blocks}
	block.Top = e.Mul(e.Sub(e.Size(blocks-1), number), e.Size(rows))
	block.From, block.To = a.Split.Bounds(e, part)
	if a.HasLengths {
		block.To = e.Min(block.To, a.length(e, block.Batch))
	}
	return block
}

// length is the number of keys that count in a batch, as an index.
func (a *Attention) length(e *emit.Emitter, batch *index.Index) kernel.Value {
	b, in := e.B, a.Stage.Node.In
	lengths := in[len(in)-1]
	n := e.Value(lengths, e.Div(batch, a.Batch/lengths.Size()), kernel.None)
	keys := e.Size(a.Keys)
	n = b.Op(kernel.Max, b.Op(kernel.Min, n, b.Convert(lengths.DType, keys)), b.Int(lengths.DType, 0))
	return b.Convert(b.Type(keys), n)
}

// NotFinite reports whether a value is infinite or NaN. Even a weight of zero passes that on, so its tile cannot be skipped.
func NotFinite(e *emit.Emitter, x kernel.Value) kernel.Value {
	return e.B.Op(kernel.Ne, e.Sub(x, x), e.Literal(e.B.Type(x), 0))
}

// AttentionRow is what a lane has of a row once it has met all its group's keys.
type AttentionRow struct {
	Row            *index.Index
	RowMax, RowSum kernel.Value
	First          kernel.Value // guards what is stored once for the row

	Columns  []emit.Run
	Weighted [][]kernel.Value // for each position of each of the Columns
}

// Store stores a row's results or, if the keys are split, its partial results.
func (a *Attention) Store(e *emit.Emitter, block AttentionBlock, r AttentionRow) {
	row, split := e.Combine(block.Batch, a.Rows, r.Row), a.Split.Parts > 1
	if split {
		row = e.Combine(block.Part, a.Batch*a.Rows, row)
		e.Store(a.rowMax, emit.One(row, r.First), r.RowMax)
		e.Store(a.rowSum, emit.One(row, r.First), r.RowSum)
	}
	for i, c := range r.Columns {
		to := emit.Run{Guard: c.Guard}
		for _, column := range c.At {
			to.At = append(to.At, e.Combine(row, a.Columns, column))
		}
		if split {
			e.Store(a.weighted, to, r.Weighted[i]...)
		} else {
			a.normalise(e, to, r.Weighted[i], r.RowSum)
		}
	}
}

// normalise divides weighted sums by their row's sum, and stores them.
func (a *Attention) normalise(e *emit.Emitter, r emit.Run, weighted []kernel.Value, rowSum kernel.Value) {
	scale := a.Normaliser(e, rowSum)
	to, results := emit.Run{Guard: r.Guard}, make([]kernel.Value, len(weighted))
	for i, at := range r.At {
		to.At = append(to.At, a.Out.stored(e.Algebra, at))
		results[i] = e.Mul(weighted[i], scale)
	}
	e.Store(a.Stage.Buffer, to, results...)
}

// joinAttention adds the launch that brings the parts of each row to one maximum, and adds them up.
func (s *Scheduler) joinAttention(a *Attention) {
	const together = 8 // parts whose loads are in flight at once. Those past the last repeat it, and count for nothing
	rows, parts := a.Batch*a.Rows, a.Split.Parts
	sweep := Sweep{Name: "attention_join", Size: rows * a.Columns, Inner: a.Columns, Cost: 24 * parts, Single: true}
	s.Target.Sweep(a.Stage.Group, sweep, func(e *emit.Emitter, runs []emit.Run) {
		b, guard := e.B, runs[0].Guard
		row, column := e.RowAndColumn(runs[0].At[0], sweep.Size, a.Columns)
		eachPart := func(body func(row *index.Index, partMax, exists kernel.Value)) {
			end := e.Size(parts)
			b.For(e.Fixed(0), end, e.Fixed(together), func(first kernel.Value) {
				for i := range together {
					part := e.Add(first, e.Fixed(i))
					at, exists := e.Combine(e.OrLast(part, end, parts), rows, row), e.Less(part, end)
					body(at, e.Load(a.rowMax, at, guard), exists)
				}
			})
		}
		rowMax, sums := b.Var(a.Lowest(e)), e.ZeroSums(a.SumType, 2)
		rowSum, weighted := sums[0], sums[1]
		eachPart(func(_ *index.Index, partMax, _ kernel.Value) {
			b.Set(rowMax, MaxWith(e, kernel.Max, b.Get(rowMax), partMax))
		})
		shift := a.ShiftFor(e, b.Get(rowMax))
		eachPart(func(row *index.Index, partMax, exists kernel.Value) {
			add := func(sum kernel.Value, from *memory.Buffer, at *index.Index, weight kernel.Value) {
				b.Set(sum, e.Add(b.Get(sum), e.OrZero(exists, e.Mul(e.Load(from, at, guard), weight))))
			}
			w := a.Weigh(e, partMax, shift)
			add(rowSum, a.rowSum, row, w.InSum)
			add(weighted, a.weighted, e.Combine(row, a.Columns, column), w.InWeighted)
		})
		a.normalise(e, runs[0], []kernel.Value{b.Get(weighted)}, b.Get(rowSum))
	})
}
