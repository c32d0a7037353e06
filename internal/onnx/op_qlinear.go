package onnx

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/nn"
)

// ONNX Runtime's quantisers write these in place of a float op between DequantizeLinear and QuantizeLinear.
// An 8-bit input is followed by its scale and its zero point.
func init() {
	for name, f := range map[string]func(*tensor, axle.Operand) *tensor{"QLinearAdd": (*tensor).Add, "QLinearMul": (*tensor).Mul} {
		register(microsoft+name, func(c *call) *tensor { return c.requantised(f(c.dequantised(0), c.dequantised(3)), 6, 0) })
	}
	for name, f := range map[string]func(c *call, x *tensor) *tensor{
		"QLinearSigmoid": func(_ *call, x *tensor) *tensor { return x.Sigmoid() },
		"QLinearLeakyRelu": func(c *call, x *tensor) *tensor {
			return c.as("LeakyRelu", attributes{"alpha": c.given("alpha")}, x)[0]
		},
		"QLinearSoftmax": func(c *call, x *tensor) *tensor {
			opset := c.intAttr("opset", 0)
			return c.overClassesAt(opset, x, c.intAttr("axis", -1), (*tensor).Softmax)
		},
		"QLinearReduceMean": func(c *call, x *tensor) *tensor {
			return c.as("ReduceMean", attributes{"axes": c.given("axes"), "keepdims": c.given("keepdims")}, x)[0]
		},
		"QLinearAveragePool": func(c *call, x *tensor) *tensor {
			// Unlike AveragePool, it counts as padding what a last window overhangs the padding by.
			return c.inLayout(c.flag("channels_last"), x, func(x *tensor) *tensor {
				if !c.flag("count_include_pad") {
					return c.averagePool(x)
				}
				return c.pool(x, func(window []int, _, s nn.Sliding) *tensor { return windows(x, window, s, 0).Mean(-1) })
			})
		},
		"QLinearGlobalAveragePool": func(c *call, x *tensor) *tensor {
			return c.inLayout(c.flag("channels_last"), x, func(x *tensor) *tensor { return c.overImage(x, (*tensor).Mean) })
		},
	} {
		register(microsoft+name, func(c *call) *tensor { return c.requantised(f(c, c.dequantised(0)), 3, 0) })
	}
	register(microsoft+"QLinearWhere", func(c *call) *tensor {
		return c.requantised(axle.Where(c.in(0), c.dequantised(1), c.dequantised(4)), 7, 1)
	})
	register(microsoft+"QLinearConcat", func(c *call) *tensor {
		var parts []*tensor
		for i := 2; i < len(c.args); i += 3 {
			parts = append(parts, c.dequantised(i))
		}
		return c.requantised(axle.Concat(c.intAttr("axis", 0), parts...), 0, 2)
	})
	checkAtLoad(func(c *call) {
		c.require(len(c.args)%3 == 2, "each of its tensors must have a scale and a zero point")
	}, microsoft+"QLinearConcat")

	register(microsoft+"MatMulIntegerToFloat", func(c *call) *tensor {
		return c.plus(c.scaledProduct(0, 2, 4, 1, 3, 5), 6).Cast(c.arg(2).dtype)
	})
	register(microsoft+"DynamicQuantizeMatMul", func(c *call) *tensor {
		steps, scale := c.inSteps(c.in(0))
		right := c.once([]int{1, 3}, func() *tensor { return c.centred(c.in(1), 3, -1) })
		return c.plus(steps.MatMul(right).Cast(axle.Float32).Mul(scale.Mul(c.in(2))), 4)
	})
	register(microsoft+"QGemm", func(c *call) *tensor {
		a, b := c.centred(c.in(0), 2, 0), c.centred(c.in(3), 5, ints.Bit(!c.flag("transB")))
		sums := c.as("Gemm", attributes{"transA": c.given("transA"), "transB": c.given("transB")}, a, b, c.optional(6))[0]
		y := sums.Cast(axle.Float32).Mul(c.in(1).Mul(c.in(4)).Mul(c.floatAttr("alpha", 1)))
		if c.has(7) {
			y = c.requantised(y, 7, 0)
		}
		return y
	})

	registerAll(microsoft+"QEmbedLayerNormalization", func(c *call) []*tensor {
		// Inputs 2 to 6 have their scales 6 places on, and their zero points 11.
		numbers := func(i int, x *tensor) *tensor {
			return c.centred(x, i+11, 0).Cast(axle.Float32).Mul(c.in(i + 6).Reshape())
		}
		lookUp := func(table int, ids *tensor) *tensor {
			rows := c.in(table).Dim(0)
			ids = c.checkedIndices(ids, 0, rows)
			return axle.Where(ids.Less(rows).Unsqueeze(-1), numbers(table, c.in(table).Take(ids, 0)), 0) // a code of zero is not a zero
		}
		return c.embed(nil, lookUp, numbers(5, c.in(5)), numbers(6, c.in(6)))[:2]
	})
	checkAtLoad(func(c *call) { c.checkTogether(1, 4, 10, 15) }, microsoft+"QEmbedLayerNormalization")
}

// scaledProduct multiplies two quantised matrices, given the numbers of their inputs, and returns Float32.
func (c *call) scaledProduct(a, aScale, aZero, b, bScale, bZero int) *tensor {
	return c.integerProduct(a, aZero, b, bZero).Cast(axle.Float32).Mul(widened(c.in(aScale)).Mul(widened(c.in(bScale))))
}

// inSteps rounds x to 8 bits over its own range, and returns it as Int32 multiples of the scale.
func (c *call) inSteps(x *tensor) (steps, scale *tensor) {
	q := c.as("DynamicQuantizeLinear", nil, x)
	return q[0].Cast(axle.Int32).Sub(q[2].Cast(axle.Int32)), q[1]
}

// dequantised takes input i, whose scale and zero point follow it.
func (c *call) dequantised(i int) *tensor {
	return c.centred(c.in(i), i+2, 0).Cast(axle.Float32).Mul(c.in(i + 1).Reshape())
}

// requantised rounds x by the scale in input i and the zero point after it, to the dtype of that or else of input like.
func (c *call) requantised(x *tensor, i, like int) *tensor {
	if !c.has(i + 1) {
		return quantise(x.Div(c.in(i).Reshape()), nil, c.arg(like).dtype)
	}
	return quantise(x.Div(c.in(i).Reshape()), c.in(i+1).Reshape(), c.arg(i+1).dtype)
}
