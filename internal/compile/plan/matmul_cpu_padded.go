package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// padded is a left operand that is windows over a stored tensor with zeros around or between its elements, as in
// a convolution. For each run of k a row is either all padding or contiguous in the source. A CPU lists the
// rows of the second kind and multiplies only those, so the padding is neither stored nor multiplied.
type padded struct {
	path   []*graph.Node // the views and pads, from the operand down
	source *graph.Node
	run    int
}

const shortestPaddedRun = 32 // a shorter one does not repay listing the rows

// SkipsPadding reports whether a convolution of so many channels and columns leaves out the zeros that pad its input.
func SkipsPadding(t *kernel.Target, dt dtype.T, channels, columns int) bool {
	return t.VectorBytes > 0 && dt == dt.Wide() && columns > fewRows && channels >= shortestPaddedRun && channels%t.MaxLanes == 0
}

// paddedOperand returns the left operand of n, if that is a product whose padding is skipped.
// Its source is the first stage below it or, before there are stages, what its last pad surrounds.
func (p *planner) paddedOperand(n *graph.Node) *padded {
	if n.Op != graph.MatMul || p.target.VectorBytes == 0 || p.team != nil || n.DType != n.DType.Wide() || n.Shape[len(n.Shape)-1] <= fewRows {
		return nil
	}
	var path []*graph.Node
	var found *padded
	windowed := false
	for n = n.In[0]; p.stageOf[n] == nil && (isView(n) || isPad(n) && padsWithZeros(n)); n = insideOf(n) {
		path, windowed = append(path, n), windowed || n.Op == graph.Windows
		if n.Op == graph.Concat && windowed {
			found = &padded{path: path, source: unshaped([]*graph.Node{insideOf(n)})[0]}
		}
	}
	if found == nil || len(p.stages) > 0 && p.stageOf[found.source] == nil || !p.findRun(found) {
		return nil
	}
	return found
}

func isConst(n *graph.Node) bool { return n.Op == graph.Const }

// isPad reports whether n puts constants around one other node.
func isPad(n *graph.Node) bool {
	return n.Op == graph.Concat && kindOf(n) == pointwise && len(slices.DeleteFunc(slices.Clone(n.In), isConst)) == 1
}

func padsWithZeros(n *graph.Node) bool {
	return !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return isConst(in) && in.Bits != 0 })
}

// insideOf is what a view or a pad shows.
func insideOf(n *graph.Node) *graph.Node {
	return n.In[slices.IndexFunc(n.In, func(in *graph.Node) bool { return len(n.In) == 1 || !isConst(in) })]
}

// findRun looks for a length of run that divides the channels, and reports whether the operand keeps its promise for it.
func (p *planner) findRun(pd *padded) bool {
	operand := pd.path[0]
	k := operand.Shape[len(operand.Shape)-1]
	channels := k
	for _, n := range pd.path {
		if n.Op == graph.Concat {
			channels = gcd(channels, graph.Size(n.Shape[n.Axis+1:]))
		}
	}
	unknown := func(n int) *index { return p.variable(kernel.None, n, false) }
	for pd.run = min(channels, longestStretch); pd.run >= shortestPaddedRun; pd.run-- {
		if channels%pd.run != 0 || pd.run%p.target.MaxLanes != 0 {
			continue
		}
		// Pads move an index by whole runs, so a run that is contiguous at each of them is on one side of every edge.
		within, whole := unknown(pd.run), true
		contiguous := func(ix *index) {
			rest := p.combine(within, -1, ix)
			by, even := rest.stride(within)
			_, left := p.split(rest, pd.run)
			whole = whole && even && by == 0 && left == p.constant(0)
		}
		at := p.combine(unknown(operand.Size()/k), k, p.combine(unknown(k/pd.run), pd.run, within))
		contiguous(pd.follow(p.algebra, at, func(column *index, _ part, _ int) { contiguous(column) }))
		if whole {
			return true
		}
	}
	return false
}

// follow returns where an element of the operand lies in the source. That holds only if, at each pad,
// the column that it passes to visit is within the part, in rows of the given length.
func (pd *padded) follow(a *algebra, ix *index, visit func(column *index, inner part, length int)) *index {
	for _, n := range pd.path {
		if n.Op != graph.Concat {
			ix = a.through(n, ix)
			continue
		}
		parts, length := partsOf(n)
		inner := parts[slices.IndexFunc(parts, func(p part) bool { return !isConst(p.node) })]
		row, column := a.rowAndColumn(ix, n.Size(), length)
		visit(column, inner, length)
		ix = a.within(inner, row, column)
	}
	return ix
}

// element loads the element at k of a row that sumPadded has listed.
func (pd *padded) element(e *emitter, row *index, k kernel.Value) kernel.Value {
	buf := e.p.stageOf[pd.source].buf
	return e.b.Load(e.mem(buf, buf.dtype), e.add(e.compute(row), k), kernel.None)
}

// sumPadded is sumBlock for a padded operand. A stretch is one run.
func (c *cpuMatmul) sumPadded(e *emitter, whole site, sums kernel.MemID, finish finisher) {
	b, zero, one := e.b, e.fixed(0), e.fixed(1)
	list := func() kernel.MemID {
		return b.Declare(kernel.Mem{Space: kernel.Shared, Type: e.intType, Len: mostRowsInBlock + max(c.lanes, tallestTile)})
	}
	starts, sources, targets := list(), list(), list()
	rows, pitch := e.sub(whole.bottom, whole.top), e.size(c.pitch())
	spare := e.mul(rows, pitch) // the sums of a row that takes what fills out the last strip
	b.For(zero, e.add(spare, pitch), e.fixed(c.lanes), func(i kernel.Value) {
		b.Store(sums, e.add(i, e.lane()), kernel.None, e.literal(c.sumType, 0))
	})
	c.stretches(e, whole, func(s site) {
		b.For(zero, rows, e.fixed(c.lanes), func(first kernel.Value) {
			r := e.add(first, e.lane())
			b.Store(starts, r, kernel.None, c.startOfRun(e, s, e.add(s.top, r)))
		})
		b.Barrier()
		listed := b.Var(zero)
		enter := func(at, source, target kernel.Value) {
			b.Store(sources, at, kernel.None, e.sub(source, s.from))
			b.Store(targets, at, kernel.None, e.sub(target, s.left))
		}
		b.For(zero, rows, one, func(r kernel.Value) {
			at, start := b.Get(listed), b.Load(starts, r, kernel.None)
			enter(at, start, e.mul(r, pitch))
			b.Set(listed, e.add(at, b.Select(e.less(start, zero), zero, one)))
		})
		count := b.Get(listed)
		enter(count, zero, spare)
		b.Barrier()

		sum := c.tile.begin(e, s)
		c.strips(e, count, func(number, first, end kernel.Value, either func(func(height int))) {
			c.aheadInSource(e, s, first, end, func(at kernel.Value) kernel.Value {
				return b.Load(sources, b.Op(kernel.Min, at, count), kernel.None)
			})
			if c.pieces() == 1 {
				b.If(b.Op(kernel.Eq, s.to, s.end), func() { c.aheadOfEpilogue(e, s, e.add(s.top, first), e.add(s.top, end)) })
			}
			either(func(height int) {
				t := strip{number: number}
				for r := range height {
					at := b.Op(kernel.Min, e.add(first, e.fixed(r)), count)
					t.rows = append(t.rows, e.variable(b.Load(sources, at, kernel.None), c.padded.source.Size(), true))
					t.sums = append(t.sums, b.Load(targets, at, kernel.None))
				}
				b.For(s.left, s.right, e.fixed(c.tile.columns), func(column kernel.Value) {
					c.put(e, sums, t, column, sum(t, column), true)
				})
			})
		})
		b.Barrier()
	})
	finish(whole.top, whole.bottom, b.Op(kernel.Neg, whole.left))
}

// startOfRun is where a row's part of the stretch lies in the source, or -1 if it is padding.
func (c *cpuMatmul) startOfRun(e *emitter, s site, row kernel.Value) kernel.Value {
	run := c.padded.run
	number, _ := e.divide(s.from, run)
	k := e.combine(e.variable(number, c.k/run, false), run, e.constant(0))
	inside := kernel.None
	at := e.flatten(place{s.batch, e.variable(row, c.m, false), k}, c.batch, c.m, c.k)
	at = c.padded.follow(e.algebra, at, func(column *index, inner part, length int) {
		if inner.start > 0 {
			inside = e.both(inside, e.b.Op(kernel.Not, e.below(column, inner.start)))
		}
		if inner.end < length {
			inside = e.both(inside, e.below(column, inner.end))
		}
	})
	return e.b.Select(inside, e.compute(at), e.fixed(-1))
}
