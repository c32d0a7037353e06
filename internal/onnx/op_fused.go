package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// ONNX Runtime's optimiser and quantiser write these in place of several standard ops. Here they are taken apart again.
const microsoft = "com.microsoft."

func init() {
	for name, form := range map[string]string{"Gelu": "none", "BiasGelu": "none", "FastGelu": "tanh"} {
		register(microsoft+name, func(c *call) *tensor {
			return c.as("Gelu", attributes{"approximate": {texts: []string{form}}}, c.plus(c.in(0), 1))[0]
		})
	}
	register(microsoft+"QuickGelu", func(c *call) *tensor {
		return c.as("Swish", attributes{"alpha": fraction(c.floatAttr("alpha", 1.702))}, c.in(0))[0]
	})
	register(microsoft+"FusedMatMul", fusedMatMulOp)
	register(microsoft+"FusedGemm", func(c *call) *tensor {
		return c.activated(gemmOp(c), attributes{"alpha": c.attributes["activation_alpha"], "beta": c.attributes["activation_beta"], "gamma": c.attributes["activation_gamma"]})
	})
	register(microsoft+"FusedConv", func(c *call) *tensor {
		given, names := attributes{}, []string{"alpha", "beta"}
		if c.textAttr("activation", "") == "Clip" {
			names = []string{"min", "max"}
		}
		for i, v := range c.floatsAttr("activation_params") {
			given[names[i]] = fraction(v)
		}
		return c.activated(c.plus(c.convolve(c.in(0), c.in(1), c.optional(2)), 3), given)
	})

	registerAll("SimplifiedLayerNormalization", func(c *call) []*tensor {
		y, inverse := c.byRootMeanSquare(widened(c.in(0)))
		return []*tensor{y.Cast(c.arg(1).dtype), inverse}
	})
	registerAll(microsoft+"SkipLayerNormalization", func(c *call) []*tensor {
		sum := c.plus(c.plus(c.in(0), 1), 4)
		return append(c.as("LayerNormalization", c.fusedEpsilon(), sum, c.in(2), c.optional(3)), sum)
	})
	registerAll(microsoft+"SkipSimplifiedLayerNormalization", func(c *call) []*tensor {
		sum := c.plus(c.plus(c.in(0), 1), 3)
		return []*tensor{c.as("RMSNormalization", c.fusedEpsilon(), sum, c.in(2))[0], nil, nil, sum}
	})
	registerAll(microsoft+"EmbedLayerNormalization", embedLayerNormalizationOp)

	register(microsoft+"MatMulIntegerToFloat", func(c *call) *tensor {
		return c.plus(c.integerProduct(0, 4, 1, 5).Cast(axle.Float32).Mul(widened(c.in(2)).Mul(widened(c.in(3)))).Cast(c.arg(2).dtype), 6)
	})
	register(microsoft+"DynamicQuantizeMatMul", func(c *call) *tensor {
		steps, scale := c.inSteps(c.in(0))
		right := c.once([]int{1, 3}, func() *tensor { return c.centred(c.in(1), 3, -1) })
		return c.plus(steps.MatMul(right).Cast(axle.Float32).Mul(scale.Mul(c.in(2))), 4)
	})
	for name, f := range map[string]func(*tensor, axle.Operand) *tensor{"QLinearAdd": (*tensor).Add, "QLinearMul": (*tensor).Mul} {
		register(microsoft+name, func(c *call) *tensor { return c.requantised(f(c.dequantised(0), c.dequantised(3)), 6) })
	}
	register(microsoft+"QLinearGlobalAveragePool", func(c *call) *tensor {
		x := c.dequantised(0)
		c.require(x.Rank() > 2, "the input is %v, with no spatial axis", x.Shape())
		first := 2 - bit(c.flag("channels_last"))
		return c.requantised(keeping(x, (*tensor).Mean, upTo(x.Rank())[first:][:x.Rank()-2]), 3)
	})
	register(microsoft+"QGemm", func(c *call) *tensor {
		a, b := c.centred(c.in(0), 2, 0), c.centred(c.in(3), 5, bit(!c.flag("transB")))
		sums := c.as("Gemm", attributes{"transA": c.attributes["transA"], "transB": c.attributes["transB"]}, a, b, c.optional(6))[0]
		y := sums.Cast(axle.Float32).Mul(c.in(1).Mul(c.in(4)).Mul(c.floatAttr("alpha", 1)))
		if c.has(7) {
			y = c.requantised(y, 7)
		}
		return y
	})
}

// plus adds input i to x, if it is given.
func (c *call) plus(x *tensor, i int) *tensor {
	if c.has(i) {
		return x.Add(c.in(i))
	}
	return x
}

func (c *call) fusedEpsilon() attributes {
	return attributes{"epsilon": fraction(c.floatAttr("epsilon", 1e-12))}
}

func (c *call) activated(x *tensor, parameters attributes) *tensor {
	name := c.textAttr("activation", "Identity")
	if !slices.Contains([]string{"Identity", "Relu", "Clip", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"}, name) {
		c.unsupported("the activation %q", name)
	}
	return c.as(name, parameters, x)[0]
}

func fusedMatMulOp(c *call) *tensor {
	operand := func(i int, side string) *tensor {
		x := c.in(i)
		if c.flag("transBatch"+side) && x.Rank() > 2 {
			x = moveAxis(x, 0, x.Rank()-2)
		}
		if c.flag("trans"+side) && x.Rank() > 1 {
			x = moveAxis(x, x.Rank()-1, x.Rank()-2)
		}
		return x
	}
	return operand(0, "A").MatMul(operand(1, "B")).Mul(c.floatAttr("alpha", 1))
}

func embedLayerNormalizationOp(c *call) []*tensor {
	ids, positions, lengths := c.in(0), c.optional(8), c.optional(7)
	c.require(ids.Rank() == 2, "the ids are %v, not a matrix", ids.Shape())
	if positions == nil {
		positions = c.positions(ids.Dim(1), 0, 1)
	}
	sum := c.in(2).Take(ids, 0).Add(c.in(3).Take(positions, 0))
	if c.has(1) {
		sum = sum.Add(c.in(4).Take(c.in(1), 0))
	}
	if lengths == nil {
		lengths = c.full(axle.Int32, 0, ids.Shape()...)
	}
	return []*tensor{c.as("LayerNormalization", c.fusedEpsilon(), sum, c.in(5), c.in(6))[0], lengths.Sum(1), sum}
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

// requantised rounds x to the dtype of the first input, by the scale in input i and the zero point after it.
func (c *call) requantised(x *tensor, i int) *tensor {
	return quantise(x.Div(c.in(i).Reshape()), c.optional(i+1), c.arg(0).dtype)
}
