package plan

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// runningPeak lets the sum of exp(x - c) along a row be taken in the same pass as the c that it needs, which for
// a softmax is the row's maximum. A lane sums exp(x - peak) below the greatest x that it has met, rescales
// its sum when that grows, and rescales it once more when c is known.
type runningPeak struct {
	*total
	x, c     *graph.Node
	exp      kernel.Op
	greatest kernel.Value // finite number
	peak     kernel.Value // a variable, kept finite so that differences from it are never NaN
	pending  []kernel.Value
}

// computes reports whether n is the given op, and is not another group's to compute.
func (p *planner) computes(g *group, n *graph.Node, op graph.Op) bool {
	return n.Op == op && (p.stageOf[n] == nil || p.stageOf[n].group == g)
}

// shiftedExp returns x and c if s is such a sum.
func (p *planner) shiftedExp(s *stage) (x, c *graph.Node) {
	n, g := s.node, s.group
	if n.Op == graph.Sum && !n.DType.IsHalf() && p.computes(g, n.In[0], graph.Exp) && p.computes(g, n.In[0].In[0], graph.Sub) {
		if in := n.In[0].In[0].In; p.computes(g, in[1], graph.Broadcast) && slices.Equal(in[1].In[0].Shape, n.Shape) {
			return in[0], in[1].In[0]
		}
	}
	return nil, nil
}

func newRunningPeak(t *total, s *stage) *runningPeak {
	e, dt := t.e, s.node.DType
	r := &runningPeak{total: t, exp: kernel.Exp, greatest: e.literal(dt, dt.Highest()-1)}
	r.x, r.c = e.p.shiftedExp(s)
	r.peak = e.b.Var(e.b.Op(kernel.Neg, r.greatest))
	if e.belowPeak(s.node.In[0].In[0]) { // only an infinite x is above the peak, and then the sum is a NaN
		r.exp = kernel.Decay
	}
	return r
}

// meet notes the x at a position for the next advance.
func (r *runningPeak) meet(ix *index, guard kernel.Value) {
	b, x := r.e.b, r.e.value(r.x, ix, guard)
	if guard != kernel.None {
		x = b.Select(guard, x, b.Float(b.Type(x), math.Inf(-1)))
	}
	r.pending = append(r.pending, x)
}

// advance takes in what was met, with one rescaling for all of it.
func (r *runningPeak) advance() {
	e, b := r.e, r.e.b
	old := b.Get(r.peak)
	peak := old
	for _, x := range r.pending {
		peak = b.Op(kernel.Max, x, peak) // a NaN reaches the sum by its own term
	}
	peak = b.Op(kernel.Min, peak, r.greatest)
	b.Set(r.peak, peak)
	factor := b.Op(kernel.Decay, e.sub(old, peak))
	for _, sum := range slices.Concat(r.recent[0], r.settled) {
		b.Set(sum, e.mul(b.Get(sum), factor))
	}
	for _, x := range r.pending {
		r.take(visit{}, 0, b.Op(r.exp, e.sub(x, peak)))
	}
	r.pending = nil
}

// finish returns the lane's sum of exp(x - c), once its row's c can be computed.
func (r *runningPeak) finish(row *index) kernel.Value {
	e := r.e
	return e.mul(r.value(0), e.b.Op(kernel.Exp, e.sub(e.b.Get(r.peak), e.value(r.c, row, kernel.None))))
}
