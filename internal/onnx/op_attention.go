package onnx

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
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
	dt, wide, keys, hidden := q.DType(), widened(q).DType(), k.Dim(2), math.Inf(-1)
	scale, limit := c.floatAttr("scale", 1/math.Sqrt(float64(q.Dim(3)))), c.floatAttr("softcap", 0)
	direct := limit == 0 && scale != 0 && !c.wants(3)

	var bias *tensor
	show := func(seen *tensor) {
		if bias == nil {
			bias = c.full(wide, 0)
		}
		bias = axle.Where(seen, bias, hidden)
	}
	if mask := c.optional(3); mask != nil {
		if mask.DType() == axle.Bool {
			show(mask)
		} else {
			bias = mask.Cast(wide)
		}
		bias = bias.Pad(-1, 0, keys-bias.Dim(-1), hidden)
	}
	if c.has(6) {
		show(c.positions(keys, 3, 4).Less(c.in(6).Reshape(-1, 1, 1, 1)))
	}
	// Here the first query follows the past. That is nn's rule only if there are as many new keys as queries.
	causal := c.flag("is_causal") && direct && past+q.Dim(2) == keys
	if c.flag("is_causal") && !causal {
		show(c.positions(keys, 1, 2).LessEqual(c.positions(q.Dim(2), 0, 2).Add(past)))
	}
	if direct {
		return []*tensor{c.likeFirst(nn.Attention(q, k, v.Cast(dt), nn.AttentionOptions{Mask: bias, Causal: causal, Scale: scale})), k, v}
	}

	forEachHead := func(x *tensor) *tensor { return repeatAxis(x.Cast(wide), 1, 2, q.Dim(1)/k.Dim(1)) }
	scores := q.Cast(wide).MatMul(forEachHead(k).Transpose(0, 1, 3, 2)).Mul(scale)
	biased := scores
	if bias != nil {
		biased = scores.Add(bias)
	}
	capped := biased
	if limit != 0 {
		capped = axle.Where(biased.Equal(hidden), hidden, biased.Div(limit).Tanh().Mul(limit))
	}
	weights := capped.Softmax(-1)
	shown := []*tensor{scores, biased, capped, weights}[c.intAttr("qk_matmul_output_mode", 0)]
	return []*tensor{c.likeFirst(weights.MatMul(forEachHead(v)).Cast(dt)), k, v, shown.Cast(dt)}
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
