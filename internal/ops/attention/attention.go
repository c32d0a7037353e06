// Package attention is scaled dot-product attention in public ops, for package nn and for ONNX.
//
// It has two forms. Written whole, it is one kernel wherever axle's planner compiles it. But XLA, and every derivative,
// would store all its scores, so for long sequences they get a loop over blocks of queries.
package attention

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/ops/composite"
)

// Scoring says how the product of a query and a key becomes a score, in the order of its fields.
type Scoring struct {
	Scale float64

	Cap float64 // unless zero, scores become Cap·tanh(score/Cap)

	// Masks broadcast to [... heads queries keys]. A float one is added. A Bool one hides the keys where it is false.
	Masks []*axle.Tensor

	// Causal hides from query i the keys after i+Past.
	Causal bool
	Past   int
}

// fewestQueries is the least that a block takes. It takes more as long as its scores are few.
const fewestQueries = 128

// Attend returns softmax(scores)·v, for q of [... heads queries features], k of [... shared keys features] and
// v of [... shared keys values]. They and the float masks are of one dtype. A query that sees no key gives zeros.
func Attend(q, k, v *axle.Tensor, s Scoring) *axle.Tensor {
	op := composite.Begin("Attention", &q, &k, &v)
	queries, keys := q.Dim(-2), k.Dim(-2)
	parts := []*axle.Tensor{q, op.Own(axle.Arange(q.Device(), axle.Int32, queries)).Unsqueeze(1)}
	for _, mask := range s.Masks {
		parts = append(parts, op.Use(mask))
	}
	places := op.Own(axle.Arange(q.Device(), axle.Int32, keys))
	attend := func(parts []*axle.Tensor) *axle.Tensor {
		weights, total := exponentials(s.scores(parts[0], k, s.withCausal(parts[2:], parts[1], places)))
		return grouped(weights, v).Div(total)
	}
	blocks := (queries-1)/max(fewestQueries, rewrite.FewScores/max(keys, 1)) + 1
	if blocks <= 1 || q.Size() == 0 || v.Size() == 0 {
		return op.End(attend(parts))
	}
	y := inBlocks(blocks, parts, attend)
	// With one feature there is no product for the planner to find.
	if q.Dim(-1) > 1 && max(q.Dim(-1), v.Dim(-1)) <= rewrite.MaxAttentionFeatures && composite.Unusable(y) == nil && composite.Target(q.Device()) != nil {
		y = bridge.CustomGrad("Attention", attend(parts), y)
	}
	return op.End(y)
}

// Scores returns all the scores, [... heads queries keys], which Attend does not store. A hidden key's is -Inf.
func Scores(q, k *axle.Tensor, s Scoring) *axle.Tensor {
	op := composite.Begin("Attention", &q, &k)
	var masks []*axle.Tensor
	for _, mask := range s.Masks {
		masks = append(masks, op.Use(mask))
	}
	queries, keys := op.Own(axle.Arange(q.Device(), axle.Int32, q.Dim(-2))), op.Own(axle.Arange(q.Device(), axle.Int32, k.Dim(-2)))
	return op.End(s.scores(q, k, s.withCausal(masks, queries.Unsqueeze(1), keys)))
}

// Weights returns the softmax of scores along their last axis, or zeros for a query that sees no key.
func Weights(scores *axle.Tensor) *axle.Tensor {
	weights, total := exponentials(scores)
	return weights.Div(total)
}

// withCausal adds the causal mask, if there is one, given the positions of the queries and the keys.
func (s Scoring) withCausal(masks []*axle.Tensor, queries, keys *axle.Tensor) []*axle.Tensor {
	if !s.Causal || s.Past >= keys.Size()-1 {
		return masks
	}
	return append(slices.Clip(masks), keys.LessEqual(queries.Add(s.Past)))
}

// grouped multiplies x, which has all the heads, by y, which has the shared ones. The heads that share one make one product.
func grouped(x, y *axle.Tensor) *axle.Tensor {
	if composite.Unusable(x) != nil || composite.Unusable(y) != nil {
		return x.MatMul(y)
	}
	rank := x.Rank()
	joined := x.Reshape(append(y.Shape()[:rank-2], x.Dim(-3)/y.Dim(-3)*x.Dim(-2), x.Dim(-1))...)
	return joined.MatMul(y).Reshape(append(x.Shape()[:rank-1], y.Dim(-1))...)
}

func (s Scoring) scores(q, k *axle.Tensor, masks []*axle.Tensor) *axle.Tensor {
	scores := grouped(q, composite.MoveAxis(k, k.Rank()-1, k.Rank()-2)).Mul(s.Scale)
	if s.Cap != 0 {
		scores = scores.Div(s.Cap).Tanh().Mul(s.Cap)
	}
	for _, mask := range masks {
		if mask.DType() != axle.Bool {
			scores = scores.Add(mask)
		}
	}
	for _, mask := range masks {
		if mask.DType() == axle.Bool {
			scores = axle.Where(mask, scores, math.Inf(-1))
		}
	}
	return scores
}

// exponentials returns the terms of a softmax, and their total, which is 1 in place of 0.
func exponentials(scores *axle.Tensor) (weights, total *axle.Tensor) {
	peak := scores.Max(-1).Unsqueeze(-1).StopGrad()
	weights = scores.Sub(axle.Where(peak.Equal(math.Inf(-1)), 0, peak)).Exp()
	total = weights.Sum(-1).Unsqueeze(-1)
	return weights, axle.Where(total.Equal(0), 1, total)
}

// inBlocks applies f to so many blocks of the queries in turn. The first of the parts has an axis for them, before
// its last, and so may the others. Nothing is carried from block to block, so a derivative keeps nothing of one.
func inBlocks(blocks int, parts []*axle.Tensor, f func(parts []*axle.Tensor) *axle.Tensor) *axle.Tensor {
	queries := parts[0].Dim(-2)
	size := (queries + blocks - 1) / blocks
	var rows []*axle.Tensor
	var places []int
	for i, t := range parts {
		if axis := t.Rank() - 2; axis >= 0 && t.Dim(axis) == queries {
			var zero axle.Operand = 0
			if t.DType() == axle.Bool {
				zero = false
			}
			padded := t.Pad(axis, 0, blocks*size-queries, zero)
			rows, places = append(rows, composite.MoveAxis(padded.Reshape(slices.Replace(t.Shape(), axis, axis+1, blocks, size)...), axis, 0)), append(places, i)
		}
	}
	_, stacked := axle.ScanRows(rows, func(_, block []*axle.Tensor) (_, out []*axle.Tensor) {
		parts := slices.Clone(parts)
		for i, place := range places {
			parts[place] = block[i]
		}
		return nil, []*axle.Tensor{f(parts)}
	})
	if len(stacked) == 0 {
		return f(parts) // it fails in the same way
	}
	axis := parts[0].Rank() - 2
	y := composite.MoveAxis(stacked[0], 0, axis)
	return y.Reshape(append(parts[0].Shape()[:axis], blocks*size, y.Dim(-1))...).Slice(axis, 0, queries)
}
