package nn

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/composite"
)

// AttentionOptions adjusts [Attention]. The zero value lets every query see every key.
type AttentionOptions struct {
	// Mask broadcasts to [... heads queries keys]. If Bool, it says which keys a query sees; if not, it is added to the scores.
	Mask *axle.Tensor

	// Causal hides the keys that come after a query. The last query is at the last key, which suits a key-value cache.
	Causal bool

	// Scale multiplies the scores. Zero means 1/sqrt(features).
	Scale float64
}

// attentionBlock is the most keys whose scores are held at once.
const attentionBlock = 512

// Attention returns softmax(q·kᵀ·scale + mask)·v, for q of shape [... heads queries features],
// k [... shared keys features] and v [... shared keys values]. Each of the shared heads serves heads/shared adjacent
// heads of q. A query that sees no key gives zeros. Keys are taken 512 at a time, so the scores of a long sequence
// are never all stored.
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
	a := attention{q: q, scale: o.Scale, keys: keys, shared: append(k.Shape()[:rank-2], q.Dim(-3)/k.Dim(-3)*q.Dim(-2))}
	if o.Causal {
		a.lastSeen = op.Own(axle.Arange(q.Device(), axle.Int32, q.Dim(-2))).Add(keys - q.Dim(-2)).Unsqueeze(1)
	}
	blocks := (keys + attentionBlock - 1) / attentionBlock
	size := (keys + blocks - 1) / blocks
	a.padded = blocks*size > keys
	cut := func(t *axle.Tensor, axis int, fill axle.Operand) *axle.Tensor {
		if t.Err() != nil {
			return t
		}
		shape := slices.Replace(t.Shape(), axis, axis+1, blocks, size)
		return moveAxis(t.Pad(axis, 0, blocks*size-keys, fill).Reshape(shape...), axis, 0)
	}
	parts := []*axle.Tensor{op.Own(axle.Arange(q.Device(), axle.Int32, blocks*size)).Reshape(blocks, size), cut(k, rank-2, 0), cut(v, rank-2, 0)}
	if o.Mask != nil {
		mask := op.Use(o.Mask)
		if mask.DType() == axle.Bool {
			mask = axle.Where(mask, op.Own(axle.Full(q.Device(), q.DType(), 0)), math.Inf(-1))
		}
		mask = widen(op, "the mask", mask).Cast(q.DType())
		if !op.Require(mask.BroadcastTo(slices.Concat(rows, []int{keys})...).Err() == nil, axle.ErrShape,
			"the mask is %v, which does not broadcast to %v and %d keys", mask.Shape(), rows, keys) {
			return op.End(nil)
		}
		outer := mask.Shape()[:max(mask.Rank()-1, 0)]
		parts = append(parts, cut(mask.BroadcastTo(append(outer, keys)...), len(outer), 0))
	}

	var sums []*axle.Tensor
	if blocks == 1 {
		for i, part := range parts {
			parts[i] = part.Squeeze(0)
		}
		sums, _ = a.step(nil, parts)
	} else {
		start := func(value float64, width int) *axle.Tensor {
			return op.Own(axle.Full(q.Device(), q.DType(), value, slices.Concat(rows, []int{width})...))
		}
		sums, _ = axle.ScanRows(parts, a.step, start(math.Inf(-1), 1), start(0, 1), start(0, v.Dim(-1)))
	}
	return op.End(sums[2].Div(axle.Where(sums[1].Equal(0), 1, sums[1])).Cast(dt))
}

type attention struct {
	q        *axle.Tensor
	lastSeen *axle.Tensor // by each query, if attention is causal
	scale    float64
	keys     int
	padded   bool  // the last block goes past the keys
	shared   []int // the rows of q, with the heads that share keys joined
}

// step takes in a block: its keys' places, k, v and perhaps a mask. For each query it carries the largest score so far,
// and relative to that, the sum of the weights and the weighted sum of the values.
func (a attention) step(carry, block []*axle.Tensor) (next, _ []*axle.Tensor) {
	places, k, v := block[0], block[1], block[2]
	times := func(x, y *axle.Tensor) *axle.Tensor {
		joined := x.Reshape(slices.Concat(a.shared, []int{x.Dim(-1)})...)
		return joined.MatMul(y).Reshape(append(a.q.Shape()[:a.q.Rank()-1], y.Dim(-1))...)
	}
	scores := times(a.q, moveAxis(k, k.Rank()-1, k.Rank()-2)).Mul(a.scale)
	if len(block) > 3 {
		scores = scores.Add(block[3])
	}
	if a.lastSeen != nil {
		scores = axle.Where(places.LessEqual(a.lastSeen), scores, math.Inf(-1))
	} else if a.padded {
		scores = axle.Where(places.Less(a.keys), scores, math.Inf(-1))
	}
	peak := scores.Max(-1).Unsqueeze(-1).StopGrad()
	if carry != nil {
		peak = peak.Maximum(carry[0])
	}
	shift := axle.Where(peak.Equal(math.Inf(-1)), 0, peak)
	weights := scores.Sub(shift).Exp()
	total, values := weights.Sum(-1).Unsqueeze(-1), times(weights, v)
	if carry != nil {
		fade := carry[0].Sub(shift).Exp()
		total, values = total.Add(carry[1].Mul(fade)), values.Add(carry[2].Mul(fade))
	}
	return []*axle.Tensor{peak, total, values}, nil
}
