package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
)

func init() {
	register("QuantizeLinear", quantizeLinearOp)
	register("DequantizeLinear", func(c *call) *tensor {
		x, to := c.in(0), c.arg(1).dtype
		if code := c.intAttr("output_dtype", 0); code != 0 {
			to = dtypeOf(code)
		}
		axis := c.intAttr("axis", 1)
		return c.centred(x, 2, axis).Cast(axle.Float32).Mul(c.along(c.in(1).Cast(axle.Float32), x, axis)).Cast(to)
	})
	registerAll("DynamicQuantizeLinear", func(c *call) []*tensor {
		x := c.in(0)
		measured := x
		if x.Size() == 0 { // the range holds zero in any case
			measured = c.full(x.DType(), 0)
		}
		low, high := measured.Min().Minimum(0), measured.Max().Maximum(0)
		scale := axle.Where(high.Equal(low), 1, high.Sub(low).Div(255))
		zero := quantise(low.Neg().Div(scale), nil, axle.Uint8)
		return []*tensor{quantise(x.Div(scale), zero, axle.Uint8), scale, zero}
	})
	register("MatMulInteger", func(c *call) *tensor { return c.integerProduct(0, 2, 1, 3) })
	register("QLinearMatMul", func(c *call) *tensor {
		sums := c.integerProduct(0, 2, 3, 5).Cast(axle.Float32)
		wide := func(i, axis int) *tensor { return c.along(c.in(i).Cast(axle.Float32), sums, axis) }
		return quantise(sums.Mul(wide(1, -2).Mul(wide(4, -1)).Div(wide(6, -2))), c.along(c.in(7), sums, -2), c.arg(7).dtype)
	})
	register("com.microsoft.MatMulNBits", matMulNBitsOp)
}

// along shapes a parameter to broadcast against x. It has one element, one for each position along axis,
// or x's rank, with one for each block along axis if the node has a block size.
func (c *call) along(parameter, x *tensor, axis int) *tensor {
	check(x.Err())
	if parameter.Size() == 1 {
		return parameter.Reshape()
	}
	axis = c.axis(axis, x.Rank())
	if block := c.intAttr("block_size", 0); block > 0 {
		c.require(parameter.Rank() == x.Rank(), "the blocks have rank %d, not %d", parameter.Rank(), x.Rank())
		return repeatAxis(parameter, axis, axis+1, block).Slice(axis, 0, x.Dim(axis))
	}
	if parameter.Rank() > 1 {
		return parameter
	}
	shape := slices.Repeat([]int{1}, x.Rank())
	shape[axis] = x.Dim(axis)
	return parameter.Reshape(shape...)
}

// centred returns x as Int32, less the zero point in the given input if there is one.
func (c *call) centred(x *tensor, zeroInput, axis int) *tensor {
	if x = x.Cast(axle.Int32); c.has(zeroInput) {
		x = x.Sub(c.along(c.in(zeroInput).Cast(axle.Int32), x, axis))
	}
	return x
}

// quantise rounds a float that is already divided by its scale, adds a zero point if it is not nil, and saturates.
func quantise(scaled, zero *tensor, to axle.DType) *tensor {
	q := scaled.Round().Cast(axle.Float32)
	if zero != nil {
		q = q.Add(zero.Cast(axle.Float32))
	}
	t := dtype.T(to)
	return q.Maximum(t.Float(t.Lowest())).Minimum(t.Float(t.Highest())).Cast(to)
}

func quantizeLinearOp(c *call) *tensor {
	x, axis, to := c.in(0), c.intAttr("axis", 1), dtypeOf(max(c.intAttr("output_dtype", 0), 2))
	precision := c.arg(1).dtype
	if code := c.intAttr("precision", 0); code != 0 {
		precision = dtypeOf(code)
	}
	var zero *tensor
	if c.has(2) {
		zero, to = c.along(c.in(2).Cast(axle.Int32), x, axis), c.arg(2).dtype
	}
	if !precision.IsFloat() {
		precision = axle.Float32
	}
	return quantise(x.Cast(precision).Div(c.along(c.in(1).Cast(precision), x, axis)), zero, to)
}

// integerProduct takes the numbers of four inputs.
func (c *call) integerProduct(a, aZero, b, bZero int) *tensor {
	right := c.once([]int{b, bZero}, func() *tensor { return c.centred(c.in(b), bZero, -1) })
	return c.centred(c.in(a), aZero, -2).MatMul(right)
}

// matMulNBitsOp multiplies by weights that are stored by column, in blocks that each have a scale and a zero point.
func matMulNBitsOp(c *call) *tensor {
	k, n, bits, block := c.intAttr("K", 0), c.intAttr("N", 0), c.intAttr("bits", 4), c.intAttr("block_size", 0)
	c.require(k > 0 && n > 0 && block > 0, "K, N and block_size must be positive")
	if bits != 2 && bits != 4 && bits != 8 {
		c.unsupported("a width of %d bits", bits)
	}
	if c.has(4) {
		c.unsupported("g_idx")
	}
	x, blocks := c.in(0), (k+block-1)/block
	unpacked := func(packed *tensor, each int) *tensor {
		shifts := c.positions(8/bits, 2, 3).Mul(bits).Cast(axle.Uint8)
		all := packed.Reshape(n, -1, 1).ShiftRight(shifts).And(1<<bits-1).Reshape(n, -1)
		return all.Slice(1, 0, blocks*each).Reshape(n, blocks, each).Cast(x.DType())
	}
	y := x.MatMul(c.once([]int{1, 2, 3}, func() *tensor {
		var zero axle.Operand = 1 << (bits - 1)
		if c.has(3) && c.arg(3).dtype == axle.Uint8 {
			zero = unpacked(c.in(3), 1)
		} else if c.has(3) {
			zero = c.in(3).Reshape(n, blocks, 1)
		}
		return unpacked(c.in(1), block).Sub(zero).Mul(c.in(2).Reshape(n, blocks, 1)).Reshape(n, -1).Slice(1, 0, k).Transpose()
	}))
	if c.has(5) {
		y = y.Add(c.in(5))
	}
	return y
}
