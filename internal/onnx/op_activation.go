package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

func init() {
	for name, f := range map[string]func(c *call, x *tensor) *tensor{
		"LeakyRelu": func(c *call, x *tensor) *tensor { return axle.Where(x.Less(0), x.Mul(c.floatAttr("alpha", 0.01)), x) },
		"Elu":       func(c *call, x *tensor) *tensor { return elu(x, c.floatAttr("alpha", 1), 1) },
		"Celu":      func(c *call, x *tensor) *tensor { return elu(x, c.floatAttr("alpha", 1), c.floatAttr("alpha", 1)) },
		"Selu": func(c *call, x *tensor) *tensor {
			return elu(x, c.floatAttr("alpha", 1.67326319217681884765625), 1).Mul(c.floatAttr("gamma", 1.05070102214813232421875))
		},
		"ThresholdedRelu": func(c *call, x *tensor) *tensor { return axle.Where(x.Greater(c.floatAttr("alpha", 1)), x, 0) },
		"HardSigmoid": func(c *call, x *tensor) *tensor {
			return x.Mul(c.floatAttr("alpha", 0.2)).Add(c.floatAttr("beta", 0.5)).Maximum(0).Minimum(1)
		},
		"HardSwish": func(_ *call, x *tensor) *tensor { return x.Mul(1.0 / 6).Add(0.5).Maximum(0).Minimum(1).Mul(x) },
		"Swish":     func(c *call, x *tensor) *tensor { return x.Mul(c.floatAttr("alpha", 1)).Sigmoid().Mul(x) },
		"Mish":      func(_ *call, x *tensor) *tensor { return x.Softplus().Tanh().Mul(x) },
		"Softsign":  func(_ *call, x *tensor) *tensor { return x.Div(x.Abs().Add(1)) },
		"Shrink": func(c *call, x *tensor) *tensor {
			return axle.Where(x.Abs().Greater(c.floatAttr("lambd", 0.5)), x.Sub(x.Sign().Mul(c.floatAttr("bias", 0))), 0)
		},
		"Gelu": func(c *call, x *tensor) *tensor {
			if c.textAttr("approximate", "none") == "tanh" {
				// (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel.
				return x.Square().Mul(0.044715).Add(1).Mul(x).Mul(2 * math.Sqrt(2/math.Pi)).Sigmoid().Mul(x)
			}
			return x.Mul(math.Sqrt2 / 2).Erf().Add(1).Mul(x).Mul(0.5)
		},
	} {
		register(name, func(c *call) *tensor { return inFloats(c.in(0), func(x *tensor) *tensor { return f(c, x) }) })
	}
	for name, gate := range map[string]func(c *call) *tensor{
		"GeGLU": func(c *call) *tensor {
			return c.as("Gelu", attributes{"approximate": c.given("approximate")}, c.in(0))[0]
		},
		"SwiGLU": func(c *call) *tensor { return c.as("Swish", attributes{"alpha": c.given("alpha")}, c.in(0))[0] },
	} {
		register(name, func(c *call) *tensor {
			c.require(slices.Equal(c.arg(0).shape, c.arg(1).shape), "the gate is %v, and the value %v", c.arg(0).shape, c.arg(1).shape)
			return gate(c).Mul(c.in(1))
		})
	}
	register("PRelu", func(c *call) *tensor {
		x, slope := c.in(0), c.in(1)
		if c.opset < 7 && x.Rank() > 1 { // then a vector has a slope for each channel
			slope = c.along(slope, x, 1)
		}
		return axle.Where(x.Less(0), x.Mul(slope), x)
	})
	register("Softmax", func(c *call) *tensor { return c.overClasses((*tensor).Softmax) })
	register("LogSoftmax", func(c *call) *tensor { return c.overClasses(logSoftmax) })
	register("Hardmax", func(c *call) *tensor {
		return c.overClasses(func(x *tensor, axis int) *tensor {
			return x.ArgMax(axis).Unsqueeze(axis).Equal(c.positions(x.Dim(axis), axis, x.Rank())).Cast(x.DType())
		})
	})
	checkAtLoad(func(c *call) {
		if c.known(2) && (!c.has(1) || c.known(1)) {
			c.refuseTraining()
		}
	}, "Dropout")
	registerAll("Dropout", func(c *call) []*tensor {
		c.refuseTraining()
		x := c.in(0)
		mask := c.full(axle.Bool, true, x.Shape()...)
		if c.opset < 10 {
			mask = mask.Cast(x.DType())
		}
		return []*tensor{x, mask}
	})
}

// refuseTraining fails if a Dropout would drop anything.
func (c *call) refuseTraining() {
	if c.scalar(2, 0) != 0 && (!c.has(1) || c.floats(1)[0] != 0) {
		c.unsupported("training_mode")
	}
}

// logSoftmax keeps the digits of a probability near 1, by leaving the 1 of the peak out of the sum.
func logSoftmax(x *tensor, axis int) *tensor {
	low := x.Sub(x.Max(axis).Unsqueeze(axis).StopGrad())
	peaks := low.Equal(0).Cast(x.DType())
	rest := low.Exp().Sub(peaks).Sum(axis).Add(peaks.Sum(axis).Sub(1))
	return low.Sub(rest.Log1p().Unsqueeze(axis))
}

func elu(x *tensor, height, width float64) *tensor {
	return axle.Where(x.Less(0), x.Minimum(0).Div(width).Expm1().Mul(height), x)
}

// overClasses applies f along the node's axis.
func (c *call) overClasses(f func(x *tensor, axis int) *tensor) *tensor {
	return c.overClassesAt(c.opset, c.in(0), c.intAttr("axis", []int{1, -1}[ints.Bit(c.opset >= 13)]), f)
}

// overClassesAt applies f along an axis. Before opset 13, that and all later axes count as one.
func (c *call) overClassesAt(opset int, x *tensor, axis int, f func(x *tensor, axis int) *tensor) *tensor {
	if x.Size() == 0 {
		return x
	}
	axis, shape := c.axis(axis, x.Rank()), x.Shape()
	if opset >= 13 {
		return f(x, axis)
	}
	return f(x.Reshape(append(shape[:axis:axis], -1)...), axis).Reshape(shape...)
}
