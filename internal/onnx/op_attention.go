package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/attention"
)

func init() {
	registerAll("Attention", attentionOp)
	checkAtLoad(func(c *call) {
		c.checkTogether(4, 5)
		c.require(!c.has(4) || !c.has(6), "past_key and nonpad_kv_seqlen are for different kinds of cache")
	}, "Attention")
	register("RotaryEmbedding", rotaryEmbeddingOp)

	const flex = "ai.onnx.preview.FlexAttention"
	register(flex, flexAttentionOp)
	operators[flex].varies = true // a subgraph sees names that are not the node's inputs
	checkAtLoad(func(c *call) {
		c.checkSubgraph("score_mod", 1, 1)
		c.checkSubgraph("prob_mod", 1, 1)
	}, flex)
}

// apart gives x, which is [batch sequence features], an axis of heads before the sequence.
func (c *call) apart(x *tensor, heads int) *tensor {
	checkUsable(x)
	c.require(x.Rank() == 3 && heads > 0, "%v cannot be cut into %d heads", x.Shape(), heads)
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(0, 2, 1, 3)
}

// joined undoes apart.
func joined(y *tensor) *tensor {
	return y.Transpose(0, 2, 1, 3).Reshape(y.Dim(0), y.Dim(2), y.Dim(1)*y.Dim(3))
}

// byHeads returns input i as [batch heads sequence features]. If it has only three axes, the attribute counts the heads.
func (c *call) byHeads(i int, attribute string) *tensor {
	x, heads := c.in(i), c.intAttr(attribute, 0)
	if x.Rank() == 4 {
		return x
	}
	return c.apart(x, heads)
}

// likeFirst undoes byHeads for a result that has the rank of input 0.
func (c *call) likeFirst(y *tensor) *tensor {
	if c.in(0).Rank() == 4 {
		return y
	}
	return joined(y)
}

// attentionCall is one use of scaled dot-product attention. q, k and v are [batch heads sequence features], in float32 or float64.
type attentionCall struct {
	attention.Scoring
	q, k, v *tensor
}

// newAttention computes in the dtype of q, with the usual scale unless the node has another. In ONNX Runtime's operators zero is none.
func (c *call) newAttention(q, k, v *tensor) *attentionCall {
	for _, t := range []*tensor{q, k, v} {
		checkUsable(t)
	}
	c.require(q.Rank() == 4 && k.Rank() == 4 && v.Rank() == 4 && k.Dim(1) > 0 && q.Dim(1)%k.Dim(1) == 0 && q.Dim(0) == k.Dim(0) && slices.Equal(k.Shape()[:3], v.Shape()[:3]),
		"the queries, keys and values are %v, %v and %v", q.Shape(), k.Shape(), v.Shape())
	if q.DType() == axle.Float32 {
		q, k, v = c.asOperand(q), c.asOperand(k), c.asOperand(v)
	}
	q = widened(q)
	a := &attentionCall{q: q, k: k.Cast(q.DType()), v: v.Cast(q.DType())}
	a.Scale, a.Cap = c.floatAttr("scale", 0), c.floatAttr("softcap", 0)
	if a.Scale == 0 {
		a.Scale = 1 / math.Sqrt(float64(max(q.Dim(3), 1)))
	}
	return a
}

// mask hides the keys where a Bool is false, or adds anything else to the scores. It may be nil.
func (a *attentionCall) mask(mask *tensor) {
	if mask == nil {
		return
	}
	if mask.DType() != axle.Bool {
		mask = mask.Cast(a.q.DType())
	}
	checkUsable(mask.BroadcastTo(a.q.Dim(0), a.q.Dim(1), a.q.Dim(2), a.k.Dim(2)))
	a.Masks = append(a.Masks, mask)
}

// maskUpTo is mask for one that may be short along the keys, and hides those past its end.
func (a *attentionCall) maskUpTo(mask *tensor) {
	switch keys := a.k.Dim(2); {
	case mask == nil || mask.Rank() == 0:
		a.mask(mask)
	case mask.DType() == axle.Bool:
		a.mask(padConstant(mask, -1, 0, keys-mask.Dim(-1), false))
	default:
		a.mask(padConstant(mask.Cast(a.q.DType()), -1, 0, keys-mask.Dim(-1), math.Inf(-1)))
	}
}

func (a *attentionCall) result() *tensor {
	if a.k.Dim(2) == 0 { // no query sees a key
		return a.q.Slice(3, 0, 0).Pad(3, 0, a.v.Dim(3), 0)
	}
	y := attention.Attend(a.q, a.k, a.v, a.Scoring)
	checkUsable(y)
	return y
}

func (a *attentionCall) scores() *tensor { return attention.Scores(a.q, a.k, a.Scoring) }

func attentionOp(c *call) []*tensor {
	q, k, v := c.byHeads(0, "q_num_heads"), c.byHeads(1, "kv_num_heads"), c.byHeads(2, "kv_num_heads")
	past, fresh, keys := c.cachedAndFresh(4, k)
	if c.has(4) {
		k, v = c.withCache(4, k, fresh), c.withCache(5, v, fresh)
	}
	a := c.newAttention(c.atPrecision(q, "softmax_precision"), k, v)
	if c.has(3) {
		c.require(c.in(3).Dim(-1) <= k.Dim(2), "the mask is %v, for %d keys", c.in(3).Shape(), k.Dim(2))
		a.maskUpTo(c.in(3))
	}
	// Each query has a position among the keys. In a cache of fixed size, the last is at the last key that is filled.
	key, query := c.positions(k.Dim(2), 3, 4), c.positions(q.Dim(2), 2, 4).Add(c.size(past))
	if c.flag("is_causal") {
		a.causalAfter(c, past)
	}
	a.upTo(c, keys)
	if c.has(6) {
		filled := c.in(6).Reshape(q.Dim(0), 1, 1, 1)
		query = query.Add(filled.Sub(q.Dim(2)))
		a.upToEach(c, filled)
		if a.Causal {
			a.mask(key.LessEqual(query))
			a.Causal = false
		}
	}
	if left := c.intAttr("left_window_size", -1); left >= 0 {
		a.mask(query.Sub(key).LessEqual(left))
	}
	if right := c.intAttr("right_window_size", -1); right >= 0 {
		a.mask(key.Sub(query).LessEqual(right))
	}
	results := []*tensor{c.likeFirst(a.result().Cast(q.DType())), k, v}
	if c.wants(3) {
		results = append(results, a.scoresAt(c.intAttr("qk_matmul_output_mode", 0)).Cast(q.DType()))
	}
	return results
}

// scoresAt returns the scores when they have been scaled (0), capped (1), masked (2) or put through the softmax (3).
func (a *attentionCall) scoresAt(stage int) *tensor {
	partial := *a
	if stage < 2 {
		partial.Masks, partial.Causal = nil, false
	}
	if stage < 1 {
		partial.Cap = 0
	}
	if stage < 3 || a.k.Dim(2) == 0 {
		return partial.scores()
	}
	return attention.Weights(partial.scores())
}

func flexAttentionOp(c *call) *tensor {
	a := c.newAttention(c.atPrecision(c.in(0), "softmax_precision"), c.in(1), c.in(2))
	precision := a.q.DType()
	if c.hasAttr("softmax_precision") {
		precision = dtypeOf(c.intAttr("softmax_precision", 0))
	}
	modified := func(x *tensor, by string) *tensor {
		if !c.hasAttr(by) {
			return x
		}
		y := c.tensor(c.enter(c.attr(by).graph, tensorValue(x.Cast(precision)))[0])
		c.require(slices.Equal(y.Shape(), x.Shape()), "%s makes %v of %v", by, y.Shape(), x.Shape())
		return y.Cast(x.DType())
	}
	weights := modified(attention.Weights(modified(a.scores(), "score_mod")), "prob_mod")
	return weights.MatMul(repeatAxis(a.v, 1, 2, a.q.Dim(1)/a.v.Dim(1))).Cast(c.arg(0).dtype)
}

func rotaryEmbeddingOp(c *call) *tensor {
	x := widened(c.byHeads(0, "num_heads"))
	checkUsable(x)
	turned := c.intAttr("rotary_embedding_dim", 0)
	if turned == 0 {
		turned = x.Dim(3)
	}
	c.require(turned > 0 && turned%2 == 0 && turned <= x.Dim(3), "%d of %d features cannot turn in pairs", turned, x.Dim(3))
	angles := func(i int) *tensor {
		table := c.in(i)
		if c.has(3) {
			table = c.reuse([2]*value{c.arg(i), c.arg(3)}, func() *tensor { return table.Take(c.in(3), 0) })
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
