package onnx

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// The inputs of ONNX Runtime's GroupQueryAttention, after its queries, keys and values.
const (
	gqaPastKey = 3 + iota
	gqaPastValue
	gqaLastKey // of each row
	gqaTotalLength
	gqaCos
	gqaSin
	gqaPositions
	gqaBias
	gqaSink
	_ // the scales of a quantised cache
	_
	gqaQueryGain
	gqaKeyGain
	gqaQueryLengths
)

func init() {
	registerAll(microsoft+"GroupQueryAttention", groupQueryAttentionOp)
	checkAtLoad(func(c *call) {
		c.checkTogether(1, 2)
		c.checkTogether(gqaPastKey, gqaPastValue)
		c.checkTogether(gqaCos, gqaSin)
		c.checkTogether(gqaQueryGain, gqaKeyGain)
		c.require(c.has(gqaCos) || !c.flag("do_rotary"), "do_rotary needs cos_cache and sin_cache")
		c.require(c.intAttr("num_heads", 0)%c.intAttr("kv_num_heads", 0) == 0, "num_heads is no multiple of kv_num_heads")
		c.require(c.intAttr("causal", 1) == 1 || c.intAttr("local_window_size", -1) < 0, "local_window_size needs causal")
		c.require(!c.wants(3) || c.flag("qk_output"), "output_qk needs qk_output")
	}, microsoft+"GroupQueryAttention")
}

// presentLength is the true length of the caches that the node returns.
func (c *call) presentLength() series {
	total := c.sizeIn(gqaTotalLength)
	if c.has(gqaPastKey) && c.frame.less(total, c.extent(gqaPastKey, 2)) {
		return c.extent(gqaPastKey, 2)
	}
	return total
}

func groupQueryAttentionOp(c *call) []*tensor {
	q, k, v := c.groupedHeads()
	batch, queries, total := q.Dim(0), c.extent(0, 1), c.sizeIn(gqaTotalLength)
	isPrompt := !c.frame.less(queries, total) && !c.frame.less(total, queries)

	// Each row's new keys end at its own length, but a prompt starts at zero and is padded at its end.
	byRow := func(i int) *tensor { return c.in(i).Cast(axle.Int64).Reshape(batch, 1, 1, 1) }
	length, fresh := byRow(gqaLastKey).Add(1), c.size(queries)
	first := length.Sub(fresh).Mul(ints.Bit(!isPrompt))
	if c.has(gqaQueryLengths) {
		fresh = byRow(gqaQueryLengths)
		first = length.Sub(fresh)
	}
	query := c.positions(q.Dim(2), 2, 4).Add(first)
	if c.flag("do_rotary") {
		angles := func(table int) *tensor {
			from := [...]*value{c.arg(table), c.arg(gqaLastKey), c.argOrNil(gqaPositions), c.argOrNil(gqaQueryLengths)}
			return c.reuse([...]any{from, queries, isPrompt}, func() *tensor {
				positions := query.Reshape(batch, q.Dim(2))
				if c.has(gqaPositions) && isPrompt && !c.has(gqaQueryLengths) { // a prompt counts on from the very first
					positions = positions.Add(c.in(gqaPositions).Reshape(-1).Slice(0, 0, 1))
				} else if c.has(gqaPositions) {
					positions = c.in(gqaPositions)
				}
				return c.in(table).Take(axle.Where(c.inside([]series{queries}), positions, 0), 0)
			})
		}
		given := attributes{"interleaved": c.given("rotary_interleaved"), "rotary_embedding_dim": whole(2 * c.in(gqaCos).Dim(1))}
		turned := func(x *tensor) *tensor { return c.as("RotaryEmbedding", given, x, angles(gqaCos), angles(gqaSin))[0] }
		q = turned(q)
		if k.Dim(2) > 0 {
			k = turned(k)
		}
	}

	present := c.presentLength()
	room := c.frame.room(present)
	from := c.positions(room, 2, 4).Sub(first)
	cached := func(x *tensor, pastInput int) *tensor {
		past := c.optional(pastInput)
		switch {
		case x.Dim(2) == 0 && past != nil: // the layer shares another's cache
			return past
		case past != nil && isPadded(c.arg(pastInput)) && batch == 1 && !isPrompt && !queries.varies() && past.Dim(2) == room:
			// As where ONNX Runtime shares the buffer, whatever the cache had past the row's length stays there.
			return c.writtenAt(past, 2, first.Reshape().Minimum(c.size(present).Sub(fresh)).Maximum(0), x)
		}
		isNew := from.GreaterEqual(0).And(from.Less(fresh))
		x = axle.Where(isNew, x.TakeAlong(axle.Where(isNew, from, 0), 2), 0)
		if past.Size() > 0 { // a caller may not know the width of an empty one
			x = axle.Where(from.Less(0), padConstant(past, 2, 0, room-past.Dim(2), 0), x)
		}
		return x
	}
	k, v = cached(k, gqaPastKey), cached(v, gqaPastValue)

	a := c.newAttention(q, k, v)
	key := c.positions(k.Dim(2), 3, 4)
	if c.intAttr("causal", 1) != 0 {
		a.mask(key.LessEqual(query))
	}
	if window := c.intAttr("local_window_size", -1); window >= 0 {
		a.mask(key.Greater(query.Sub(window)))
	}
	a.maskUpTo(c.optional(gqaBias))
	a.upToEach(c, length)
	if c.has(gqaSink) {
		a.addSink(c, widened(c.in(gqaSink)).Reshape(q.Dim(1), 1, 1))
	} else if c.intAttr("smooth_softmax", 0) == 1 {
		a.addSink(c, c.full(axle.Float32, 0))
	}
	out := []*tensor{joined(a.result()).Cast(q.DType()), k, v}
	if c.wants(3) {
		scores := a.scoresAt(1+c.intAttr("qk_output", 0)).Slice(3, 0, c.scalar(gqaTotalLength, 0))
		out = append(out, axle.Where(scores.Equal(math.Inf(-1)), 0, scores).Cast(q.DType()))
	}
	return out
}

// groupedHeads returns the queries, keys and values by heads, the first two normalised if the node has gains for them.
func (c *call) groupedHeads() (q, k, v *tensor) {
	heads, shared := c.intAttr("num_heads", 0), c.intAttr("kv_num_heads", 0)
	if c.has(1) {
		q, k, v = c.apart(c.in(0), heads), c.apart(c.in(1), shared), c.apart(c.in(2), shared)
	} else {
		parts := c.split(c.apart(c.in(0), heads+2*shared), 1, []int{heads, shared, shared})
		q, k, v = parts[0], parts[1], parts[2]
	}
	if !c.has(gqaQueryGain) {
		return q, k, v
	}
	normalised := func(x *tensor, gain int, epsilon string) *tensor {
		given := attributes{"epsilon": fraction(c.floatAttr(epsilon, c.floatAttr("qk_norm_epsilon", 1e-6)))}
		return c.as("RMSNormalization", given, x, c.in(gain))[0]
	}
	return normalised(q, gqaQueryGain, "q_norm_epsilon"), normalised(k, gqaKeyGain, "k_norm_epsilon"), v
}

// addSink adds an attention sink: a score that joins each softmax and weighs no value. It is the bias of one more
// key, whose features and value are zero, so that the whole is still attention to the compiler.
func (a *attentionCall) addSink(c *call, score *tensor) {
	keys := a.k.Dim(2)
	a.k, a.v = a.k.Pad(2, 0, 1, 0), a.v.Pad(2, 0, 1, 0)
	for i, mask := range a.Masks {
		if mask.DType() == axle.Bool {
			a.Masks[i] = mask.Pad(-1, 0, 1, true)
		} else {
			a.Masks[i] = mask.Pad(-1, 0, 1, 0)
		}
	}
	a.mask(axle.Where(c.positions(keys+1, 0, 1).Equal(keys), score, 0))
}
