package onnx

import (
	"math"

	"github.com/axle/axle"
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
	register("PRelu", func(c *call) *tensor {
		x := c.in(0)
		return axle.Where(x.Less(0), x.Mul(c.in(1)), x)
	})
	register("Softmax", func(c *call) *tensor { return c.overClasses((*tensor).Softmax) })
	register("LogSoftmax", func(c *call) *tensor { return c.overClasses((*tensor).LogSoftmax) })
	register("Hardmax", func(c *call) *tensor {
		return c.overClasses(func(x *tensor, axis int) *tensor {
			return x.ArgMax(axis).Unsqueeze(axis).Equal(c.positions(x.Dim(axis), axis, x.Rank())).Cast(x.DType())
		})
	})
	registerAll("Dropout", func(c *call) []*tensor {
		if c.scalar(2, 0) != 0 && (!c.has(1) || c.floats(1)[0] != 0) {
			c.unsupported("training mode")
		}
		x := c.in(0)
		mask := c.full(axle.Bool, true, x.Shape()...)
		if c.opset < 10 {
			mask = mask.Cast(x.DType())
		}
		return []*tensor{x, mask}
	})
}

func elu(x *tensor, height, width float64) *tensor {
	return axle.Where(x.Less(0), x.Minimum(0).Div(width).Expm1().Mul(height), x)
}

// overClasses applies f along the node's axis. Before opset 13, that and all later axes count as one.
func (c *call) overClasses(f func(x *tensor, axis int) *tensor) *tensor {
	x := c.in(0)
	if x.Size() == 0 {
		return x
	}
	if c.opset >= 13 {
		return f(x, c.axis(c.intAttr("axis", -1), x.Rank()))
	}
	axis, shape := c.axis(c.intAttr("axis", 1), x.Rank()), x.Shape()
	return f(x.Reshape(append(shape[:axis:axis], -1)...), axis).Reshape(shape...)
}
