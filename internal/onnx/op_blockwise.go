package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// ONNX Runtime's quantisers of weights alone write these. The weights come in blocks, each with a scale of its own.
func init() {
	register(microsoft+"MatMulNBits", matMulNBitsOp)
	register(microsoft+"MatMulBnb4", matMulBnb4Op)
	register(microsoft+"GatherBlockQuantized", gatherBlockQuantizedOp)
}

// unpackBytes splits each Uint8 along the last axis into fields of some bits, the lowest first.
func (c *call) unpackBytes(packed *tensor, bits int) *tensor {
	checkUsable(packed)
	shape := packed.Shape()
	shape[len(shape)-1] *= 8 / bits
	shifts := c.positions(8/bits, 0, 1).Mul(bits).Cast(axle.Uint8)
	return packed.Unsqueeze(-1).ShiftRight(shifts).And(1<<bits - 1).Reshape(shape...)
}

// matMulNBitsOp multiplies by weights that are stored by column, in blocks that each have a scale and a zero point.
func matMulNBitsOp(c *call) *tensor {
	b := c.blockwise()
	k, n, bits, block := b.k, b.n, b.bits, b.block
	x, blocks := c.in(0), b.blocks()
	if sizeOf(c.arg(1).shape) == 0 { // a projection that is left out
		c.require(x.Dim(-1) == k, "the input is %v, and K is %d", x.Shape(), k)
		return c.plus(x.Slice(-1, 0, 0).Pad(-1, 0, n, 0), 5)
	}
	if c.suitsQuantisedMatMul() {
		return c.plus(c.quantisedMatMul(), 5)
	}
	unpacked := func(packed *tensor, each int) *tensor {
		return c.unpackBytes(packed.Reshape(n, -1), bits).Slice(1, 0, blocks*each).Reshape(n, blocks, each).Cast(x.DType())
	}
	w := c.once([]int{1, 2, 3, 4}, func() *tensor {
		codes, scale, zero := unpacked(c.in(1), block), c.in(2).Reshape(n, blocks, 1), c.full(x.DType(), 1<<(bits-1))
		if c.has(3) && c.arg(3).dtype == axle.Uint8 {
			zero = unpacked(c.in(3), 1)
		} else if c.has(3) {
			zero = c.in(3).Reshape(n, blocks, 1).Cast(x.DType())
		}
		if c.has(4) { // it says which block's parameters each row has
			owners := c.in(4).Slice(0, 0, k)
			codes = codes.Reshape(n, -1, 1).Slice(1, 0, k)
			scale, zero = scale.Take(owners, 1), zero.BroadcastTo(n, blocks, 1).Take(owners, 1)
		}
		return codes.Sub(zero).Mul(scale).Reshape(n, -1).Slice(1, 0, k).Transpose()
	})
	return c.plus(c.product(x, w, 1, 5), 5).Cast(x.DType())
}

// bnb4Values are what the codes of bitsandbytes stand for, by quant_type: FP4, and the normal quantiles of NF4.
var bnb4Values = [2][]float64{
	{0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25},
	{
		-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
		0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
	},
}

// matMulBnb4Op multiplies by weights whose blocks run on from one column to the next. A byte's high half comes first.
func matMulBnb4Op(c *call) *tensor {
	shape := []int{c.intAttr("N", 0), c.intAttr("K", 0)}
	w := c.once([]int{1, 2}, func() *tensor {
		codes := c.unpackBytes(c.in(1).Reshape(-1, 1), 4).Stride(1, -1).Reshape(-1).Slice(0, 0, sizeOf(shape))
		values := c.lookUp(bnb4Values[c.intAttr("quant_type", 0)], codes)
		return values.Mul(c.inBlocks(widened(c.in(2)).Reshape(-1), values, 0, c.intAttr("block_size", 0))).Reshape(shape...).Cast(c.arg(0).dtype)
	})
	if c.intAttr("transB", 1) != 0 {
		w = w.Transpose()
	}
	return c.product(c.in(0), w, 1).Cast(c.arg(0).dtype)
}

// lookUp returns the Float32 that each code stands for.
func (c *call) lookUp(values []float64, codes *tensor) *tensor {
	return c.tensor(hostValue(axle.Float32, values, len(values))).Take(codes.Cast(axle.Int32), 0)
}

// gatherBlockQuantizedOp gathers first, and widens only what it has picked. An index out of range gives zeros.
func gatherBlockQuantizedOp(c *call) *tensor {
	data, scales, bits, block := c.in(0), c.in(2), c.intAttr("bits", 4), c.intAttr("block_size", 128)
	axis, blocked := c.axis(c.intAttr("gather_axis", 0), data.Rank()), c.axis(c.intAttr("quantize_axis", 1), data.Rank())
	inBytes := data.DType() == axle.Uint8
	c.require(!inBytes || bits == 8 || axis != data.Rank()-1, "it cannot gather along the axis that is packed")

	n, at := data.Dim(axis), c.in(1).Cast(axle.Int64).Reshape(c.in(1).Size())
	valid := at.GreaterEqual(-n).And(at.Less(n))
	at = axle.Where(valid, at.Mod(max(n, 1)), 0)
	unpacked := func(x *tensor) *tensor {
		if inBytes {
			x = c.unpackBytes(x, bits)
		}
		return x.Cast(axle.Int32)
	}
	codes := unpacked(data.Take(at, axis))
	if axis == blocked {
		at = at.Div(block)
	}
	spread := func(parameter *tensor) *tensor {
		if axis == blocked {
			return parameter
		}
		return c.inBlocks(parameter, codes, blocked, block)
	}
	scales = widened(scales.Take(at, axis))
	if c.has(3) {
		codes = codes.Sub(spread(unpacked(c.in(3).Take(at, axis)).Slice(-1, 0, scales.Dim(-1))))
	} else if inBytes {
		codes = codes.Sub(1 << (bits - 1))
	}
	y := axle.Where(c.along(valid, codes, axis), codes.Cast(axle.Float32).Mul(spread(scales)), 0)
	checkUsable(y)
	return y.Reshape(slices.Replace(y.Shape(), axis, axis+1, c.arg(1).shape...)...).Cast(c.arg(2).dtype)
}
