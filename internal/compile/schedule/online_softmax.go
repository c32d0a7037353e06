package schedule

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
)

// Online softmax (Milakov and Gimelshein, 2018) sums exp(x - max) in the same pass that finds the maximum:
//
//	for each few x:
//		newMax = max(rowMax, x...)
//		rowSum = rowSum·exp(rowMax - newMax) + Σ exp(x - newMax)
//		rowMax = newMax
//
// Flash attention rescales its weighted sums of values in the same way: see attention_softmax.go.

// OnlineSoftmax is the variables that a lane keeps for one row.
type OnlineSoftmax struct {
	RowMax   kernel.Value
	RowSums  []kernel.Value // the parts of the sum of the weights
	Weighted []kernel.Value // the sums of values, by those weights
}

// Weight is what a score, or an earlier maximum, counts for in a row's sum, and in its weighted sums.
// The two differ only where a NaN weight is to count as zero.
type Weight struct{ InSum, InWeighted kernel.Value }

// Weigher returns the weight of a score, which is its exponential once the shift is taken from it.
type Weigher func(e *emit.Emitter, score, shift kernel.Value) Weight

// MaxWith returns the greatest of a maximum and some scores. It passes over NaNs, which reach the sums by their own terms.
func MaxWith(e *emit.Emitter, greater kernel.Op, rowMax kernel.Value, scores ...kernel.Value) kernel.Value {
	for _, score := range scores {
		rowMax = e.B.Op(greater, score, rowMax)
	}
	return rowMax
}

// Rescale makes the sums relative to a new maximum, given the weight of the old one.
func (s OnlineSoftmax) Rescale(e *emit.Emitter, newMax kernel.Value, old func() Weight) {
	b := e.B
	b.Set(s.RowMax, newMax)
	w := old()
	for _, sum := range s.RowSums {
		b.Set(sum, e.Mul(b.Get(sum), w.InSum))
	}
	for _, sum := range s.Weighted {
		b.Set(sum, e.Mul(b.Get(sum), w.InWeighted))
	}
}

// onlineSum takes the sum of exp(x - c) along a row in the same pass as the c that it needs,
// which for a softmax is the row's maximum. The sum is rescaled once more when c is known.
type onlineSum struct {
	*Accumulator
	state   OnlineSoftmax // its RowMax is kept finite, so that differences from it are never NaN
	x, c    *graph.Node
	exp     kernel.Op
	largest kernel.Value // finite number
	pending []kernel.Value
}

// shiftedExp returns x and c if s is such a sum.
func shiftedExp(p *fuse.Program, s *fuse.Stage) (x, c *graph.Node) {
	n, g := s.Node, s.Group
	if n.Op != graph.Sum || n.DType.IsHalf() || !p.Computes(g, n.In[0], graph.Exp) || !p.Computes(g, n.In[0].In[0], graph.Sub) {
		return nil, nil
	}
	x, shift := n.In[0].In[0].In[0], n.In[0].In[0].In[1]
	if !p.Computes(g, shift, graph.Broadcast) || !slices.Equal(shift.In[0].Shape, n.Shape) {
		return nil, nil
	}
	return x, shift.In[0]
}

func newOnlineSum(a *Accumulator, s *fuse.Stage) *onlineSum {
	e, dt := a.e, s.Node.DType
	o := &onlineSum{Accumulator: a, exp: kernel.Exp, largest: e.Literal(dt, dt.Highest()-1)}
	o.x, o.c = shiftedExp(e.Program, s)
	o.state = OnlineSoftmax{RowMax: e.B.Var(e.B.Op(kernel.Neg, o.largest)), RowSums: slices.Concat(a.recent[0], a.flushed)}
	if e.BelowRowMax(s.Node.In[0].In[0]) { // only an infinite x is above RowMax, and then the sum is a NaN
		o.exp = kernel.ExpNonPositive
	}
	return o
}

// meet notes the x at a position for the next advance.
func (o *onlineSum) meet(ix *index.Index, guard kernel.Value) {
	b, x := o.e.B, o.e.Value(o.x, ix, guard)
	if guard != kernel.None {
		x = b.Select(guard, x, b.Float(b.Type(x), math.Inf(-1)))
	}
	o.pending = append(o.pending, x)
}

// advance takes in what was met, with one rescaling for all of it.
func (o *onlineSum) advance() {
	e := o.e
	old := e.B.Get(o.state.RowMax)
	newMax := e.Min(MaxWith(e, kernel.Max, old, o.pending...), o.largest)
	o.state.Rescale(e, newMax, func() Weight { return Weight{InSum: e.B.Op(kernel.ExpNonPositive, e.Sub(old, newMax))} })
	for _, x := range o.pending {
		o.Take(Segment{}, 0, e.B.Op(o.exp, e.Sub(x, newMax)))
	}
	o.pending = nil
}

// finish returns the lane's sum of exp(x - c), once its row's c can be computed.
func (o *onlineSum) finish(row *index.Index) kernel.Value {
	e := o.e
	return e.Mul(o.value(0), e.B.Op(kernel.Exp, e.Sub(e.B.Get(o.state.RowMax), e.Value(o.c, row, kernel.None))))
}
