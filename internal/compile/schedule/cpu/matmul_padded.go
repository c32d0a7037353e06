package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Indirect convolution (Dukhan, 2019), which neither stores the padding nor multiplies it. For each run of k,
// a row of the windows is either all padding or contiguous in the source:
//
//	zero the block's sums
//	for each run of k:
//		list where the rows of the second kind lie in the source
//		for each row panel of that list, and each register tile: microkernel
//	run the epilogue on the block

// padded is a left operand that is windows over a stored tensor with zeros around or between its elements.
type padded struct {
	path   []*graph.Node // the views and pads, from the operand down
	source *graph.Node
	run    int
}

const minPaddedRun = 32 // a shorter one does not repay listing the rows

// SkipsPadding reports whether a convolution of so many channels and columns leaves out the zeros that pad its input.
func SkipsPadding(hw *hardware.Target, dt dtype.T, channels, columns int) bool {
	return maySkipPadding(hw, dt, columns) && channels >= minPaddedRun && channels%hw.MaxLanes == 0
}

func maySkipPadding(hw *hardware.Target, dt dtype.T, columns int) bool {
	return hw.VectorBytes > 0 && dt == dt.Wide() && columns > fewRows
}

// paddedOperand returns the left operand of n, if that is a matmul whose padding is skipped.
// Its source is the first stage below it or, before there are stages, what its last pad surrounds.
func (t *target) paddedOperand(p *fuse.Program, n *graph.Node) *padded {
	if n.Op != graph.MatMul || !maySkipPadding(t.hw, n.DType, n.Shape[len(n.Shape)-1]) {
		return nil
	}
	var path []*graph.Node
	var found *padded
	windowed := false
	for n = n.In[0]; p.StageOf(n) == nil && (n.Op.View() || padsWithZeros(n)); n = fuse.Inside(n) {
		path = append(path, n)
		windowed = windowed || n.Op == graph.Windows
		if n.Op == graph.Concat && windowed {
			found = &padded{path: path, source: fuse.Inside(n).Unshaped()}
		}
	}
	if found == nil || len(p.Stages) > 0 && p.StageOf(found.source) == nil || !found.findRun(p.Algebra, t.hw.MaxLanes) {
		return nil
	}
	return found
}

func padsWithZeros(n *graph.Node) bool {
	return fuse.IsPad(n) && !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return in.IsConst() && in.Bits != 0 })
}

// findRun looks for a length of run that divides the channels, and in which the operand is contiguous.
func (pd *padded) findRun(a *index.Algebra, lanes int) bool {
	operand := pd.path[0]
	k := operand.Shape[len(operand.Shape)-1]
	channels := k
	for _, n := range pd.path {
		if n.Op == graph.Concat {
			channels = ints.GCD(channels, graph.Size(n.Shape[n.Axis+1:]))
		}
	}
	for pd.run = min(channels, maxKBlock); pd.run >= minPaddedRun; pd.run-- {
		if channels%pd.run != 0 || pd.run%lanes != 0 {
			continue
		}
		// Pads move an index by whole runs, so a run that is contiguous at each of them is on one side of every edge.
		within, whole := a.Unknown(pd.run), true
		check := func(ix *index.Index) {
			start := a.Combine(within, -1, ix)
			by, uniform := start.Stride(within)
			whole = whole && uniform && by == 0 && a.IsMultiple(start, pd.run)
		}
		at := a.Combine(a.Unknown(operand.Size()/k), k, a.Combine(a.Unknown(k/pd.run), pd.run, within))
		check(pd.follow(a, at, func(column *index.Index, _ index.Part, _ int) { check(column) }))
		if whole {
			return true
		}
	}
	return false
}

// follow returns where an element of the operand lies in the source. That holds only if, at each pad,
// the column that it passes to visit is within the part, in rows of the given length.
func (pd *padded) follow(a *index.Algebra, ix *index.Index, visit func(column *index.Index, inner index.Part, length int)) *index.Index {
	for _, n := range pd.path {
		if n.Op != graph.Concat {
			ix = a.Through(n, ix)
			continue
		}
		parts, length := index.PartsOf(n)
		inner := parts[slices.Index(n.In, fuse.Inside(n))]
		row, column := a.RowAndColumn(ix, n.Size(), length)
		visit(column, inner, length)
		ix = a.Within(inner, row, column)
	}
	return ix
}

// element loads the element at k of a row that sumPadded has listed.
func (pd *padded) element(e *emit.Emitter, row *index.Index, k kernel.Value) kernel.Value {
	buf := e.Program.StageOf(pd.source).Buffer
	return e.B.Load(e.Array(buf, buf.DType), e.Add(e.Compute(row), k), kernel.None)
}

// sumPadded is sumBlock for a padded operand. A k-block is one run.
func (m *matmul) sumPadded(e *emit.Emitter, whole block, sums kernel.MemID, finish finisher) {
	code, zero, one := e.B, e.Fixed(0), e.Fixed(1)
	list := func() kernel.MemID {
		return code.Declare(kernel.Mem{Space: kernel.Shared, Type: e.IndexType, Len: maxRowsInBlock + max(m.lanes, maxTileRows)})
	}
	starts, sources, targets := list(), list(), list()
	rows, pitch := e.Sub(whole.bottom, whole.top), e.Size(m.pitch())
	spare := e.Mul(rows, pitch) // the sums of a row that takes what fills out the last panel
	code.For(zero, e.Add(spare, pitch), e.Fixed(m.lanes), func(i kernel.Value) {
		code.Store(sums, e.Add(i, e.Lane()), kernel.None, e.Literal(m.SumType, 0))
	})
	m.eachKBlock(e, whole, func(b block) {
		code.For(zero, rows, e.Fixed(m.lanes), func(first kernel.Value) {
			r := e.Add(first, e.Lane())
			code.Store(starts, r, kernel.None, m.startOfRun(e, b, e.Add(b.top, r)))
		})
		code.Barrier()
		listed := code.Var(zero)
		enter := func(at, source, target kernel.Value) {
			code.Store(sources, at, kernel.None, e.Sub(source, b.from))
			code.Store(targets, at, kernel.None, e.Sub(target, b.left))
		}
		code.For(zero, rows, one, func(r kernel.Value) {
			at, start := code.Get(listed), code.Load(starts, r, kernel.None)
			enter(at, start, e.Mul(r, pitch))
			code.Set(listed, e.Add(at, code.Select(e.Less(start, zero), zero, one)))
		})
		count := code.Get(listed)
		enter(count, zero, spare)
		code.Barrier()

		multiply := m.tile.begin(e, b)
		m.eachPanel(e, count, func(number, first, end kernel.Value, byHeight func(func(height int))) {
			m.prefetchSource(e, b, first, end, func(at kernel.Value) kernel.Value { return code.Load(sources, e.Min(at, count), kernel.None) })
			if m.split.Parts == 1 {
				code.If(e.Equal(b.to, b.end), func() { m.prefetchEpilogue(e, b, e.Add(b.top, first), e.Add(b.top, end)) })
			}
			byHeight(func(height int) {
				p := rowPanel{number: number}
				for r := range height {
					at := e.Min(e.Add(first, e.Fixed(r)), count)
					p.rows = append(p.rows, e.GuardedVariable(code.Load(sources, at, kernel.None), m.padded.source.Size()))
					p.sums = append(p.sums, code.Load(targets, at, kernel.None))
				}
				code.For(b.left, b.right, e.Fixed(m.tile.columns), func(column kernel.Value) {
					m.storeTile(e, sums, p, column, multiply(p, column), true)
				})
			})
		})
		code.Barrier()
	})
	finish(whole.top, whole.bottom, code.Op(kernel.Neg, whole.left))
}

// startOfRun is where a row's part of the k-block lies in the source, or -1 if it is padding.
func (m *matmul) startOfRun(e *emit.Emitter, b block, row kernel.Value) kernel.Value {
	run := m.padded.run
	number, _ := e.Divide(b.from, run)
	k := e.Combine(e.Variable(number, m.K/run), run, e.Constant(0))
	inside := kernel.None
	at := e.At(b.batch, e.Variable(row, m.M), k, m.Batch, m.M, m.K)
	at = m.padded.follow(e.Algebra, at, func(column *index.Index, inner index.Part, length int) {
		if inner.Start > 0 {
			inside = e.Both(inside, e.B.Op(kernel.Not, e.Below(column, inner.Start)))
		}
		if inner.End < length {
			inside = e.Both(inside, e.Below(column, inner.End))
		}
	})
	return e.B.Select(inside, e.Compute(at), e.Fixed(-1))
}
