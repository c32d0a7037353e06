package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// The transformers optimiser's packing mode runs a model on the tokens alone, without the padding of its rows.
// Attention here puts the padding back.
func init() {
	registerAll(microsoft+"RemovePadding", removePaddingOp)
	register(microsoft+"RestorePadding", func(c *call) *tensor { return c.restorePadding(c.in(0), c.in(1)) })
	register(microsoft+"PackedAttention", func(c *call) *tensor {
		q, k, v := c.splitProjection(c.restorePadding(c.plus(c.product(c.in(0), c.in(1), 1, 2), 2), c.in(3)))
		return c.attendPacked(q, k, v, 3)
	})
	register(microsoft+"PackedMultiHeadAttention", func(c *call) *tensor {
		var in [3]*tensor
		for i := range in {
			if c.has(i) {
				in[i] = c.restorePadding(c.in(i), c.in(4))
			}
		}
		q, k, v := c.separateHeads(in[0], in[1], in[2])
		return c.attendPacked(q, k, v, 4)
	})
}

func removePaddingOp(c *call) []*tensor {
	x, lengths := c.in(0), c.ints(1)
	c.require(x.Rank() == 3 && len(lengths) == x.Dim(0), "the input is %v, with %d lengths", x.Shape(), len(lengths))
	c.reserve(x.Dim(0)*x.Dim(1), 32)
	var tokens, padding []int
	ends := []int{0}
	for row, length := range lengths {
		c.require(0 <= length && length <= x.Dim(1), "a row of %d has the length %d", x.Dim(1), length)
		for i := range x.Dim(1) {
			if i < length {
				tokens = append(tokens, row*x.Dim(1)+i)
			} else {
				padding = append(padding, row*x.Dim(1)+i)
			}
		}
		ends = append(ends, len(tokens))
	}
	return []*tensor{
		x.Reshape(x.Dim(0)*x.Dim(1), x.Dim(2)).Take(c.fromInts(axle.Int32, tokens), 0),
		c.fromInts(axle.Int32, slices.Concat(tokens, padding), x.Dim(0), x.Dim(1)),
		c.fromInts(axle.Int32, ends),
		c.fromInts(axle.Int32, []int{slices.Max(append(lengths, 0))}),
	}
}

// restorePadding puts each token at its offset in [batch sequence ...], among zeros.
func (c *call) restorePadding(tokens, offsets *tensor) *tensor {
	checkUsable(tokens)
	c.require(tokens.Rank() > 1 && offsets.Rank() == 2, "the tokens are %v, and their offsets %v", tokens.Shape(), offsets.Shape())
	features := tokens.Shape()[1:]
	rows := c.full(tokens.DType(), 0, append([]int{offsets.Size()}, features...)...)
	return rows.ScatterAdd(offsets.Reshape(-1).Slice(0, 0, tokens.Dim(0)), tokens, 0).Reshape(append(offsets.Shape(), features...)...)
}

// attendPacked takes the number of the input of offsets, which the rows' ends and a bias follow.
func (c *call) attendPacked(q, k, v *tensor, offsets int) *tensor {
	a, batch, ends := c.newAttention(q, k, v), q.Dim(0), c.in(offsets+1).Cast(axle.Int64)
	a.mask(c.positions(k.Dim(2), 3, 4).Less(ends.Slice(0, 1, batch+1).Sub(ends.Slice(0, 0, batch)).Reshape(batch, 1, 1, 1)))
	a.mask(c.optional(offsets + 2))
	y := joined(a.result())
	return y.Reshape(batch*y.Dim(1), y.Dim(2)).Take(c.in(offsets).Reshape(-1).Slice(0, 0, c.in(0).Dim(0)), 0).Cast(c.arg(0).dtype)
}
