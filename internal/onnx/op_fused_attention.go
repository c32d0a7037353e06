package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
)

// ONNX Runtime's forms of attention, as the standard one.
func init() {
	registerAll(microsoft+"Attention", projectedAttentionOp)
	registerAll(microsoft+"MultiHeadAttention", multiHeadAttentionOp)
	registerAll(microsoft+"GroupQueryAttention", groupQueryAttentionOp)
	register(microsoft+"RotaryEmbedding", func(c *call) *tensor {
		if c.flag("is_packed_batching") {
			c.unsupported("is_packed_batching")
		}
		x, positions, heads := c.in(0), c.in(1), c.intAttr("num_heads", 0)
		if heads == 0 {
			heads = x.Dim(-1) / (2 * c.in(2).Dim(1))
		}
		if positions.Rank() < 2 { // it is the first of them
			positions = c.positions(x.Dim(-2), 1, 2).Add(positions)
		}
		given := attributes{"num_heads": whole(heads), "interleaved": c.attributes["interleaved"], "rotary_embedding_dim": whole(2 * c.in(2).Dim(1))}
		if turned := c.intAttr("rotary_embedding_dim", 0); turned > 0 {
			given["rotary_embedding_dim"] = whole(turned)
		}
		return c.as("RotaryEmbedding", given, x, c.in(2), c.in(3), positions)[0]
	})
}

// apart gives x, which is [batch sequence features], an axis of heads before the sequence.
func (c *call) apart(x *tensor, heads int) *tensor {
	check(x.Err())
	c.require(x.Rank() == 3 && heads > 0, "%v cannot be cut into %d heads", x.Shape(), heads)
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Transpose(0, 2, 1, 3)
}

// attend adds bias, which may be nil, to the scores, and joins the heads of the result.
func (c *call) attend(q, k, v, bias *tensor) *tensor {
	given := attributes{"softcap": c.attributes["softcap"]}
	if scale := c.floatAttr("scale", 0); scale != 0 {
		given["scale"] = fraction(scale)
	}
	y := c.as("Attention", given, q, k, v, bias)[0]
	return y.Transpose(0, 2, 1, 3).Reshape(y.Dim(0), y.Dim(2), y.Dim(1)*y.Dim(3))
}

// maskedBias is what is added to the scores of q against k: the node's bias, and a large negative number where a key
// is in the future or its mask hides it.
func (c *call) maskedBias(q, k *tensor, maskInput, biasInput int) *tensor {
	check(k.Err())
	batch, keys, bias := q.Dim(0), k.Dim(2), c.optional(biasInput)
	key := c.positions(keys, 3, 4)
	show := func(seen *tensor, otherwise float64) {
		if hiding := axle.Where(seen, c.full(axle.Float32, 0), otherwise); bias == nil {
			bias = hiding
		} else {
			bias = hiding.Add(bias.Cast(axle.Float32))
		}
	}
	switch mask, filter := c.optional(maskInput), c.floatAttr("mask_filter_value", -10000); {
	case mask == nil:
	case mask.Rank() == 1 && mask.Size() == batch:
		show(key.Less(mask.Cast(axle.Int64).Reshape(batch, 1, 1, 1)), filter)
	case mask.Rank() == 2 || mask.Rank() == 3:
		show(mask.Greater(0).Reshape(mask.Dim(0), 1, -1, mask.Dim(-1)).BroadcastTo(batch, 1, q.Dim(2), keys), filter)
	default:
		c.unsupported("a mask of shape %v", mask.Shape())
	}
	if c.flag("unidirectional") {
		show(key.LessEqual(c.positions(q.Dim(2), 2, 4).Add(keys-q.Dim(2))), math.Inf(-1))
	}
	return bias
}

func projectedAttentionOp(c *call) []*tensor {
	if c.flag("do_rotary") || c.flag("past_present_share_buffer") {
		c.unsupported("do_rotary or past_present_share_buffer")
	}
	all, heads := c.plus(c.in(0).MatMul(c.in(1)), 2), c.intAttr("num_heads", 0)
	check(all.Err())
	third := all.Dim(-1) / 3
	parts := c.split(all, all.Rank()-1, c.intsAttr("qkv_hidden_sizes", third, third, third))
	q, k, v := c.apart(parts[0], heads), c.apart(parts[1], heads), c.apart(parts[2], heads)
	if past := c.optional(4); past != nil {
		k, v = axle.Concat(2, past.Slice(0, 0, 1).Squeeze(0), k), axle.Concat(2, past.Slice(0, 1, 2).Squeeze(0), v)
	}
	out := []*tensor{c.attend(q, k, v, c.maskedBias(q, k, 3, 5))}
	if c.wants(1) {
		out = append(out, axle.Stack(0, k, v))
	}
	return out
}

func multiHeadAttentionOp(c *call) []*tensor {
	if !c.has(1) || !c.has(2) || c.has(8) || c.has(9) {
		c.unsupported("packed input, or a cache that is written in place,")
	}
	width := c.in(0).Dim(-1)
	headsOf := func(i int) *tensor {
		x := c.in(i)
		if x.Rank() == 4 { // as cross-attention keeps them
			return x
		}
		if c.has(3) {
			x = x.Add(c.in(3).Slice(0, i*width, i*width+x.Dim(-1)))
		}
		return c.apart(x, c.intAttr("num_heads", 0))
	}
	q, k, v := headsOf(0), headsOf(1), headsOf(2)
	if c.has(6) {
		k, v = axle.Concat(2, c.in(6), k), axle.Concat(2, c.in(7), v)
	}
	return []*tensor{c.attend(q, k, v, c.maskedBias(q, k, 4, 5)), k, v}
}

func groupQueryAttentionOp(c *call) []*tensor {
	if slices.ContainsFunc(upTo(len(c.args))[min(10, len(c.args)):], c.has) ||
		c.intAttr("smooth_softmax", 0) == 1 || c.intAttr("causal", 1) == 0 || c.flag("sliding_window_cache") {
		c.unsupported("a bias, a sink, norms, a quantised or sliding cache, or attention to later keys,")
	}
	heads, shared := c.intAttr("num_heads", 0), c.intAttr("kv_num_heads", 0)
	var q, k, v *tensor
	if c.has(1) {
		q, k, v = c.apart(c.in(0), heads), c.apart(c.in(1), shared), c.apart(c.in(2), shared)
	} else {
		parts := c.split(c.apart(c.in(0), heads+2*shared), 1, []int{heads, shared, shared})
		q, k, v = parts[0], parts[1], parts[2]
	}
	// Each row's new keys end at its own length, but a prompt starts at zero and is padded at its end.
	fresh, total := q.Dim(2), c.scalar(6, 0)
	length := c.in(5).Cast(axle.Int64).Reshape(q.Dim(0), 1, 1, 1).Add(1)
	first := length.Sub(fresh).Mul(bit(fresh != total))
	query := c.positions(fresh, 2, 4).Add(first)
	if c.flag("do_rotary") {
		positions := query.Reshape(q.Dim(0), fresh)
		if c.has(9) {
			positions = c.in(9)
		}
		given := attributes{"interleaved": c.attributes["rotary_interleaved"], "rotary_embedding_dim": whole(2 * c.in(7).Dim(1))}
		q, k = c.as("RotaryEmbedding", given, q, c.in(7), c.in(8), positions)[0], c.as("RotaryEmbedding", given, k, c.in(7), c.in(8), positions)[0]
	}
	if c.has(3) {
		total = max(total, c.in(3).Dim(2))
	}
	from := c.positions(total, 2, 4).Sub(first)
	cached := func(x *tensor, pastInput int) *tensor {
		isNew := from.GreaterEqual(0).And(from.Less(fresh))
		x = axle.Where(isNew, x.TakeAlong(axle.Where(isNew, from, 0), 2), 0)
		if past := c.optional(pastInput); past != nil {
			x = axle.Where(from.Less(0), past.Pad(2, 0, total-past.Dim(2), 0), x)
		}
		return x
	}
	k, v = cached(k, 3), cached(v, 4)
	key := c.positions(total, 3, 4)
	seen := key.LessEqual(query).And(key.Less(length))
	if window := c.intAttr("local_window_size", -1); window >= 0 {
		seen = seen.And(key.Greater(query.Sub(window)))
	}
	return []*tensor{c.attend(q, k, v, seen), k, v}
}
