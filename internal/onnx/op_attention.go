package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/attention"
)

func init() {
	registerAll("Attention", attentionOp)
	register("RotaryEmbedding", rotaryEmbeddingOp)
}

// byHeads returns input i as [batch heads sequence features]. If it has only three axes, the attribute counts the heads.
func (c *call) byHeads(i int, attribute string) *tensor {
	x, heads := c.in(i), c.intAttr(attribute, 0)
	if x.Rank() == 4 {
		return x
	}
	c.require(x.Rank() == 3 && heads > 0, "input %d is %v, and %s is %d", i, x.Shape(), attribute, heads)
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(0, 2, 1, 3)
}

// likeFirst undoes byHeads for a result that has the rank of input 0.
func (c *call) likeFirst(y *tensor) *tensor {
	if c.in(0).Rank() == 4 {
		return y
	}
	return y.Transpose(0, 2, 1, 3).Reshape(y.Dim(0), y.Dim(2), y.Dim(1)*y.Dim(3))
}

func attentionOp(c *call) []*tensor {
	q, k, v, past := c.byHeads(0, "q_num_heads"), c.byHeads(1, "kv_num_heads"), c.byHeads(2, "kv_num_heads"), 0
	if c.has(4) {
		k, v, past = axle.Concat(2, c.in(4), k), axle.Concat(2, c.in(5), v), c.in(4).Dim(2)
	}
	for _, t := range []*tensor{q, k, v} {
		check(t.Err())
	}
	c.require(k.Dim(1) > 0 && k.Dim(2) > 0 && q.Dim(1)%k.Dim(1) == 0 && q.Dim(0) == k.Dim(0) && slices.Equal(k.Shape()[:3], v.Shape()[:3]),
		"the queries, keys and values are %v, %v and %v", q.Shape(), k.Shape(), v.Shape())
	dt, wide, keys := q.DType(), widened(q).DType(), k.Dim(2)
	scoring := attention.Scoring{
		Scale: c.floatAttr("scale", 1/math.Sqrt(float64(q.Dim(3)))), Cap: c.floatAttr("softcap", 0), Causal: c.flag("is_causal"), Past: past,
	}
	if mask := c.optional(3); mask != nil && mask.DType() == axle.Bool {
		scoring.Masks = append(scoring.Masks, mask.Pad(-1, 0, keys-mask.Dim(-1), false))
	} else if mask != nil {
		scoring.Masks = append(scoring.Masks, mask.Cast(wide).Pad(-1, 0, keys-mask.Dim(-1), math.Inf(-1)))
	}
	if c.has(6) {
		scoring.Masks = append(scoring.Masks, c.positions(keys, 3, 4).Less(c.in(6).Reshape(-1, 1, 1, 1)))
	}
	for _, mask := range scoring.Masks {
		check(mask.BroadcastTo(q.Dim(0), q.Dim(1), q.Dim(2), keys).Err())
	}
	y := attention.Attend(q.Cast(wide), k.Cast(wide), v.Cast(wide), scoring)
	check(y.Err())
	results := []*tensor{c.likeFirst(y.Cast(dt)), k, v}
	if c.wants(3) {
		results = append(results, c.shownScores(q.Cast(wide), k.Cast(wide), scoring).Cast(dt))
	}
	return results
}

// shownScores is Attention's last output: all the scores, at the stage that the model asks for.
func (c *call) shownScores(q, k *tensor, s attention.Scoring) *tensor {
	hidden, mode := math.Inf(-1), c.intAttr("qk_matmul_output_mode", 0)
	c.require(mode >= 0 && mode <= 3, "qk_matmul_output_mode is %d", mode)
	scores := q.MatMul(repeatAxis(k, 1, 2, q.Dim(1)/k.Dim(1)).Transpose(0, 1, 3, 2)).Mul(s.Scale)
	if s.Causal {
		s.Masks = append(s.Masks, c.positions(k.Dim(2), 1, 2).LessEqual(c.positions(q.Dim(2), 0, 2).Add(s.Past)))
	}
	biased := scores
	for _, mask := range s.Masks {
		if mask.DType() == axle.Bool {
			biased = axle.Where(mask, biased, hidden)
		} else {
			biased = biased.Add(mask)
		}
	}
	capped := biased
	if s.Cap != 0 {
		capped = axle.Where(biased.Equal(hidden), hidden, biased.Div(s.Cap).Tanh().Mul(s.Cap))
	}
	return []*tensor{scores, biased, capped, capped.Softmax(-1)}[mode]
}

func rotaryEmbeddingOp(c *call) *tensor {
	x := widened(c.byHeads(0, "num_heads"))
	check(x.Err())
	turned := c.intAttr("rotary_embedding_dim", 0)
	if turned == 0 {
		turned = x.Dim(3)
	}
	c.require(turned > 0 && turned%2 == 0 && turned <= x.Dim(3), "%d of %d features cannot turn in pairs", turned, x.Dim(3))
	angles := func(i int) *tensor {
		table := c.in(i)
		if c.has(3) {
			table = table.Take(c.in(3), 0)
		}
		return table.Slice(2, 0, turned/2).Unsqueeze(1).Cast(x.DType())
	}
	cos, sin := angles(1), angles(2)
	first, second, pairAxis := x.Slice(3, 0, turned/2), x.Slice(3, turned/2, turned), 3
	if c.flag("interleaved") {
		first, second, pairAxis = x.Slice(3, 0, turned).Stride(3, 2), x.Slice(3, 1, turned).Stride(3, 2), 4
	}
	pairs := axle.Stack(pairAxis, cos.Mul(first).Sub(sin.Mul(second)), sin.Mul(first).Add(cos.Mul(second)))
	y := axle.Concat(3, pairs.Reshape(x.Dim(0), x.Dim(1), x.Dim(2), turned), x.Slice(3, turned, x.Dim(3)))
	return c.likeFirst(y).Cast(c.arg(0).dtype)
}
