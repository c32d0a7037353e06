package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	ir "github.com/axle/axle/internal/compile/graph"
)

// The padding rules of the attention operators. Those hide padded keys themselves, through the methods here.

func init() {
	registerPaddedAll(func(c *call) []*value {
		const mask, cache, lengths = 3, 4, 6
		provided(!c.has(lengths) && !c.wants(3))
		scores := c.scoreExtents(cache)
		if c.has(mask) {
			provided(len(c.arg(mask).shape) > 0 && c.extent(mask, -1) == scores[3])
			c.maskFits(scores, c.arg(mask))
		}
		return c.attended(c.allAsUsual(), scores)
	}, "Attention")
	registerPaddedAll(func(c *call) []*value {
		const keyMask, bias, cache = 4, 5, 6
		c.onlyPadded(0, 1, 2, keyMask, bias, cache, cache+1)
		provided(c.has(1) && c.has(2) && !c.wants(3))
		scores := c.scoreExtents(cache)
		provided(!c.flag("unidirectional") || c.extent(1, -2) == scores[2])
		c.keyMaskFits(scores, keyMask, bias)
		return c.attended(c.allAsUsual(), scores)
	}, microsoft+"MultiHeadAttention")
	registerPadded(func(c *call) *value { return c.paddedProjected(3, 4, 5) }, microsoft+"Attention")
	registerPadded(func(c *call) *value { return c.paddedProjected(5, 8, noInput) }, microsoft+"QAttention")
	registerPaddedAll(paddedGroupQueryAttention, microsoft+"GroupQueryAttention")

	registerPadded(func(c *call) *value { return c.paddedRotary(3, 1) }, "RotaryEmbedding")
	registerPadded(func(c *call) *value { return c.paddedRotary(1, 2) }, microsoft+"RotaryEmbedding")
}

// withCache appends keys or values, by heads, to the cache in the given input. fresh is their true number.
func (c *call) withCache(cache int, x *tensor, fresh series) *tensor {
	if !isPadded(c.arg(cache)) && !fresh.varies() {
		return axle.Concat(2, c.in(cache), x)
	}
	extents := constantsOf(x.Shape())
	extents[0], extents[2] = c.extent(cache, 0), fresh
	return c.tensor(c.concatenated(2, c.arg(cache), c.withExtents(c.result(x), extents, garbage)))
}

// upTo leaves out the keys and values past their true number.
func (a *attentionCall) upTo(c *call, keys series) {
	if keys.varies() {
		a.upToEach(c, c.size(keys))
	}
}

// upToEach is upTo for Int64 lengths that broadcast to [batch 1 1 1]. The compiler finds them again, and reads nothing past them.
func (a *attentionCall) upToEach(c *call, lengths *tensor) {
	a.mask(c.positions(a.k.Dim(2), 3, 4).Less(lengths))
	inside := c.positions(a.k.Dim(2), 2, 4).Less(lengths).BroadcastTo(a.v.Shape()...)
	a.v = bridge.Apply("Attention", []*tensor{inside, a.v}, func(in []*ir.Node) (*ir.Node, error) {
		stored := in[1].Unwidened() // a kernel for 16-bit operands must still find them
		return in[0].Select(stored, stored.Number(0)).Cast(in[1].DType), nil
	})
}

// causalAfter hides from each query the keys past its own place, which counts on from the cached ones.
func (a *attentionCall) causalAfter(c *call, past series) {
	if !past.varies() {
		a.Causal, a.Past = true, past[0]
		return
	}
	a.mask(c.positions(a.k.Dim(2), 3, 4).LessEqual(c.positions(a.q.Dim(2), 2, 4).Add(c.size(past))))
}

// cachedAndFresh returns the true number of keys in a cache, if the node has that input, and in k, which is input 1 by heads.
func (c *call) cachedAndFresh(cache int, k *tensor) (past, fresh, total series) {
	past, fresh = constant(0), constant(k.Dim(-2))
	if c.has(1) && isPadded(c.arg(1)) {
		fresh = c.extent(1, -2)
	}
	if c.has(cache) {
		past = c.extent(cache, 2)
	}
	if !past.varies() && !fresh.varies() {
		return past, fresh, constant(past[0] + fresh[0])
	}
	return past, fresh, c.frame.symbols.sum(past, fresh)
}

// scoreExtents returns [batch 1 queries keys] for inputs 0 to 2 and two caches, of which only the batch and the sequence may be padded.
func (c *call) scoreExtents(cache int) []series {
	batch := c.extent(0, 0)
	for _, i := range []int{0, 1, 2, cache, cache + 1} {
		if c.has(i) {
			extents := extentsOf(c.arg(i))
			rank := len(extents)
			provided((rank == 3 || rank == 4) && extents[0] == batch && !extents[rank-1].varies() && (rank == 3 || !extents[1].varies()))
		}
	}
	provided(c.extent(1, -2) == c.extent(2, -2) && (!c.has(cache) || c.extent(cache, 2) == c.extent(cache+1, 2)))
	_, _, total := c.cachedAndFresh(cache, c.in(1))
	return []series{batch, constant(1), c.extent(0, -2), total}
}

// maskFits is fitsIn for scores whose heads are left open.
func (c *call) maskFits(scores []series, mask *value) {
	all := broadcastExtents(scores, extentsOf(mask))
	provided(len(all) == 4 && !all[1].varies() && all[0] == scores[0] && slices.Equal(all[2:], scores[2:]))
}

// keyMaskFits checks the inputs that are ONNX Runtime's mask of keys and its bias.
func (c *call) keyMaskFits(scores []series, mask, bias int) {
	if c.has(bias) {
		c.maskFits(scores, c.arg(bias))
	}
	if !c.has(mask) {
		return
	}
	batch, queries, keys := scores[0], scores[2], scores[3]
	given := extentsOf(c.arg(mask))
	provided(slices.Equal(given, []series{batch}) || len(given) == 1 && countVarying(given) == 0 && !batch.varies() ||
		slices.Equal(given, []series{batch, keys}) || slices.Equal(given, []series{batch, queries, keys}))
}

// attended pads the result and the two caches.
func (c *call) attended(out []*value, scores []series) []*value {
	for i, v := range out[:min(len(out), 3)] {
		extents := constantsOf(v.shape)
		extents[0], extents[len(extents)-2] = scores[0], scores[min(2+i, 3)]
		out[i] = c.withExtents(v, extents, garbage)
	}
	return out
}

// paddedProjected is for attention with its own projections, and no cache. It takes the numbers of three inputs.
func (c *call) paddedProjected(mask, cache, bias int) *value {
	c.onlyPadded(0, mask, bias)
	x := extentsOf(c.arg(0))
	provided(len(x) == 3 && !x[2].varies() && !c.has(cache) && !c.wants(1))
	scores := []series{x[0], constant(1), x[1], x[1]}
	c.keyMaskFits(scores, mask, bias)
	return c.attended(c.allAsUsual()[:1], scores)[0]
}

// paddedGroupQueryAttention has little to do, since the op takes each row's length, and a cache that is longer.
func paddedGroupQueryAttention(c *call) []*value {
	c.onlyPadded(0, 1, 2, gqaPastKey, gqaPastValue, gqaPositions)
	x := extentsOf(c.arg(0))
	provided(len(x) == 3 && !x[0].varies() && !x[2].varies() && !c.has(gqaBias) && !c.has(gqaQueryLengths) && !c.wants(3))
	for i := 1; i <= 2 && c.has(i); i++ {
		own := extentsOf(c.arg(i))
		provided(len(own) == 3 && own[1] == x[1] && countVarying(own) == countVarying(x) && sizeOf(c.arg(i).shape) > 0)
	}
	if c.has(gqaPastKey) {
		past := extentsOf(c.arg(gqaPastKey))
		provided(len(past) == 4 && countVarying(past) == countVarying(past[2:3]) && slices.Equal(extentsOf(c.arg(gqaPastValue))[:3], past[:3]))
	}
	provided(!c.has(gqaPositions) || slices.Equal(extentsOf(c.arg(gqaPositions)), x[:2]))
	out := c.allAsUsual()
	x[2] = constant(out[0].shape[2])
	out[0] = c.withExtents(out[0], x, garbage)
	for i := 1; i <= 2; i++ {
		extents := constantsOf(out[i].shape)
		extents[2] = c.presentLength()
		filled := zeros
		if past := gqaPastKey + i - 1; c.has(past) {
			filled = movedFilling(c.arg(past))
		}
		out[i] = c.withExtents(out[i], extents, filled)
	}
	return out
}

// paddedRotary takes the numbers of the inputs that have the positions, and the cosines.
func (c *call) paddedRotary(positions, cosines int) *value {
	x := extentsOf(c.arg(0))
	tokens := []series{x[0], c.extent(0, -2)}
	provided(countVarying(x) == countVarying(tokens))
	if c.has(positions) {
		c.onlyPadded(0, positions)
		provided(len(c.arg(positions).shape) == 2 || !tokens[1].varies())
		fitsIn(tokens, c.arg(positions))
	}
	for i := cosines; i <= cosines+1 && !c.has(positions); i++ {
		angles := extentsOf(c.arg(i))
		provided(len(angles) == 3 && !angles[2].varies() && slices.Equal(broadcastExtents(tokens, angles[:2]), tokens))
	}
	return c.withZeroed(positions).elementwise(garbage, c.arg(0))
}
