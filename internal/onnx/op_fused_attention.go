package onnx

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// ONNX Runtime's forms of multi-head attention, and what goes with them.
func init() {
	registerAll(microsoft+"Attention", func(c *call) []*tensor {
		return c.attendProjected(c.plus(c.product(c.in(0), c.in(1), 1, 2), 2), c.arg(0).dtype, 3, 4, c.optional(5))
	})
	registerAll(microsoft+"QAttention", func(c *call) []*tensor {
		return c.attendProjected(c.plus(c.scaledProduct(0, 3, 6, 1, 4, 7), 2), c.arg(2).dtype, 5, 8, nil)
	})
	checkAtLoad(func(c *call) { c.checkLengths(3, "qkv_hidden_sizes") }, microsoft+"Attention", microsoft+"PackedAttention")
	registerAll(microsoft+"MultiHeadAttention", multiHeadAttentionOp)
	checkAtLoad(func(c *call) { c.checkTogether(6, 7) }, microsoft+"MultiHeadAttention")
	register(microsoft+"RotaryEmbedding", func(c *call) *tensor {
		x, positions, heads := c.in(0), c.arg(1), c.intAttr("num_heads", 0)
		if heads == 0 {
			heads = x.Dim(-1) / (2 * c.in(2).Dim(1))
		}
		if len(positions.shape) < 2 { // it is the first of them
			positions = tensorValue(c.positions(x.Dim(-2), 1, 2).Add(c.in(1)))
		}
		given := attributes{"num_heads": whole(heads), "interleaved": c.given("interleaved"), "rotary_embedding_dim": whole(2 * c.in(2).Dim(1))}
		if turned := c.intAttr("rotary_embedding_dim", 0); turned > 0 {
			given["rotary_embedding_dim"] = whole(turned)
		}
		return c.asOnValues("RotaryEmbedding", given, tensorValue(x), c.arg(2), c.arg(3), positions)[0]
	})
	register(microsoft+"RelativePositionBias", relativePositionBiasOp)
}

// maskKeys adds a large negative number to the scores of the keys that a mask hides, which may be nil. If the node is
// unidirectional it also hides from each query the keys past its own place, which counts on from the cached ones.
func (c *call) maskKeys(a *attentionCall, mask *tensor, cached series) {
	past := cached[0]
	batch, queries, keys := a.q.Dim(0), a.q.Dim(2), a.k.Dim(2)
	key, query := c.positions(keys, 3, 4), c.positions(queries, 2, 4)
	// In ONNX Runtime the last query sees every key, also if there are more new keys than queries.
	switch {
	case !c.flag("unidirectional"):
	case !cached.varies() && keys > past+queries:
		a.mask(key.LessEqual(query.Add(past)).Or(query.Equal(queries - 1)))
	default:
		a.causalAfter(c, cached)
	}
	if mask == nil {
		return
	}
	bound := func(i int) *tensor {
		return mask.Slice(0, i*batch, (i+1)*batch).Cast(axle.Int64).Reshape(batch, 1, 1, 1)
	}
	var seen *tensor
	switch rank := mask.Rank(); {
	case rank == 1 && (mask.Size() == batch || mask.Size() == 3*batch+2): // the lengths, and offsets that follow from those
		seen = key.Less(bound(0))
	case rank == 1 && mask.Size() == 2*batch:
		seen = key.Less(bound(0)).And(key.GreaterEqual(bound(1)))
	case rank == 2:
		seen = mask.Greater(0).Unsqueeze(1).Unsqueeze(1)
	case rank == 3:
		seen = mask.Greater(0).Unsqueeze(1)
	case rank == 4: // for the longest sequence that the model takes
		seen = mask.Slice(2, past, past+queries).Slice(3, 0, keys).Greater(0)
	default:
		fail("the mask is %v, for a batch of %d", mask.Shape(), batch)
	}
	a.mask(axle.Where(seen, c.full(axle.Float32, 0), c.floatAttr("mask_filter_value", -10000)))
}

// splitProjection cuts the product of an input and all three weights into queries, keys and values, by heads.
func (c *call) splitProjection(all *tensor) (q, k, v *tensor) {
	checkUsable(all)
	third, heads := all.Dim(-1)/3, c.intAttr("num_heads", 0)
	parts := c.split(all, all.Rank()-1, c.intsAttr("qkv_hidden_sizes", third, third, third))
	return c.apart(parts[0], heads), c.apart(parts[1], heads), c.apart(parts[2], heads)
}

// attendProjected returns the result and the cache as dt. It takes the numbers of two inputs, and a bias that may be nil.
func (c *call) attendProjected(all *tensor, dt axle.DType, mask, cache int, bias *tensor) []*tensor {
	q, k, v := c.splitProjection(all)
	past := 0
	if c.has(cache) {
		both := c.in(cache).Cast(k.DType())
		k, v, past = axle.Concat(2, both.Slice(0, 0, 1).Squeeze(0), k), axle.Concat(2, both.Slice(0, 1, 2).Squeeze(0), v), both.Dim(3)
	}
	a := c.newAttention(q, k, v)
	a.mask(bias)
	c.maskKeys(a, c.optional(mask), constant(past))
	a.upTo(c, c.extent(0, 1))
	out := []*tensor{joined(a.result()).Cast(dt)}
	if c.wants(1) {
		out = append(out, axle.Stack(0, k, v).Cast(dt))
	}
	return out
}

// separateHeads returns queries, keys and values by heads, with the bias of input 3 added. They may come packed as
// [batch sequence heads 3 features], or the keys and values as [batch sequence heads 2 features]; then the others are nil.
func (c *call) separateHeads(q, k, v *tensor) (_, _, _ *tensor) {
	part := func(packed *tensor, i int) *tensor {
		c.require(packed.Rank() == 5, "packed heads are %v, not of five axes", packed.Shape())
		return packed.Slice(3, i, i+1).Reshape(packed.Dim(0), packed.Dim(1), packed.Dim(2)*packed.Dim(4))
	}
	switch {
	case k == nil:
		q, k, v = part(q, 0), part(q, 1), part(q, 2)
	case v == nil:
		k, v = part(k, 0), part(k, 1)
	}
	width := q.Dim(-1)
	byHeads := func(x *tensor, i int) *tensor {
		if x.Rank() == 4 { // as cross-attention keeps them
			return x
		}
		if c.has(3) {
			x = x.Add(c.in(3).Slice(0, i*width, i*width+x.Dim(-1)))
		}
		return c.apart(x, c.intAttr("num_heads", 0))
	}
	return byHeads(q, 0), byHeads(k, 1), byHeads(v, 2)
}

func multiHeadAttentionOp(c *call) []*tensor {
	q, k, v := c.separateHeads(c.in(0), c.optional(1), c.optional(2))
	past, fresh, keys := c.cachedAndFresh(6, k)
	if c.has(6) {
		k, v = c.withCache(6, k, fresh), c.withCache(7, v, fresh)
	}
	a := c.newAttention(q, k, v)
	a.mask(c.optional(5))
	c.maskKeys(a, c.optional(4), past)
	a.upTo(c, keys)
	out := []*tensor{joined(a.result()).Cast(q.DType()), k, v}
	if c.wants(3) {
		out = append(out, a.scores().Cast(q.DType()))
	}
	return out
}

// relativePositionBiasOp is T5's: near distances have a bucket each, and far ones share them on a logarithmic scale.
func relativePositionBiasOp(c *call) *tensor {
	table, queries, keys := c.in(0), c.scalar(1, 0), c.scalar(2, 0)
	c.require(table.Rank() == 2 && min(queries, keys) >= 0 && max(queries, keys) <= mostRead, "the table is %v, and the lengths %d and %d", table.Shape(), queries, keys)
	both := c.flag("is_bidirectional")
	buckets := table.Dim(0) >> ints.Bit(both)
	exact := buckets / 2
	c.reserve(queries+keys, 16)
	bucketOf := make([]int, queries+keys) // by how far the key is ahead, plus queries
	for i := range bucketOf {
		distance := max(queries-i, 0)
		if both && i > queries {
			distance, bucketOf[i] = i-queries, buckets
		}
		if distance >= exact {
			far := float32(math.Log(float64(distance)/float64(exact))) / float32(math.Log(float64(c.intAttr("max_distance", 0))/float64(exact)))
			distance = min(exact+int(far*float32(buckets-exact)), buckets-1)
		}
		bucketOf[i] += distance
	}
	// The table is stored by heads, whatever its shape says.
	byDistance := table.Reshape(table.Dim(1), table.Dim(0)).Take(c.fromInts(axle.Int64, bucketOf), 1)
	return byDistance.Take(c.positions(keys, 1, 2).Sub(c.positions(queries, 0, 2)).Add(queries), 1).Unsqueeze(0)
}
