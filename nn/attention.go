package nn

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/attention"
	"github.com/axle/axle/internal/ops/composite"
)

// AttentionOptions adjusts [Attention]. The zero value lets every query see every key.
type AttentionOptions struct {
	_ struct{}

	// Mask broadcasts to [... heads queries keys]. If Bool, it says which keys a query sees; if not, it is added to the scores.
	Mask *axle.Tensor

	// Causal hides the keys that come after a query. The last query is at the last key, which suits a key-value cache.
	Causal bool

	// Scale multiplies the scores. Zero means 1/sqrt(features).
	Scale float64
}

// Attention returns softmax(q·kᵀ·scale + mask)·v, for q of shape [... heads queries features],
// k [... shared keys features] and v [... shared keys values]. Each of the shared heads serves heads/shared adjacent
// heads of q. A query that sees no key gives zeros. Its memory, and its gradient's, grows only in step with
// the sequences' lengths.
func Attention(q, k, v *axle.Tensor, o AttentionOptions) *axle.Tensor {
	op := composite.Begin("nn.Attention", &q, &k, &v)
	dt := q.DType()
	op.Require(k.DType() == dt && v.DType() == dt, axle.ErrDType, "q, k and v are %v, %v and %v", dt, k.DType(), v.DType())
	q, k, v = widen(op, "q", q), widen(op, "k", k), widen(op, "v", v)
	rank := q.Rank()
	if !op.Require(rank >= 3 && k.Rank() == rank && v.Rank() == rank && slices.Equal(k.Shape()[:rank-1], v.Shape()[:rank-1]) &&
		slices.Equal(q.Shape()[:rank-3], k.Shape()[:rank-3]) && q.Dim(-1) == k.Dim(-1) && min(k.Dim(-3), k.Dim(-2)) > 0 && q.Dim(-3)%k.Dim(-3) == 0,
		axle.ErrShape, "q, k and v are %v, %v and %v; want [... heads queries features], [... shared keys features] and [... shared keys values]",
		q.Shape(), k.Shape(), v.Shape()) {
		return op.End(nil)
	}
	rows, keys := q.Shape()[:rank-1], k.Dim(-2)
	if o.Scale == 0 {
		o.Scale = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	scoring := attention.Scoring{Scale: o.Scale, Causal: o.Causal, Past: keys - q.Dim(-2)}
	if o.Mask != nil {
		mask := op.Use(o.Mask)
		if mask.DType() != axle.Bool {
			mask = widen(op, "the mask", mask).Cast(q.DType())
		}
		if !op.Require(composite.Unusable(mask.BroadcastTo(slices.Concat(rows, []int{keys})...)) == nil, axle.ErrShape,
			"the mask is %v, which does not broadcast to %v and %d keys", mask.Shape(), rows, keys) {
			return op.End(nil)
		}
		scoring.Masks = []*axle.Tensor{mask}
	}
	return op.End(attention.Attend(q, k, v, scoring).Cast(dt))
}
