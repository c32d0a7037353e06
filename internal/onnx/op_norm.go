package onnx

import (
	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func init() {
	registerAll("BatchNormalization", batchNormalizationOp)
	checkAtLoad(func(c *call) {
		c.require(c.flag("training_mode") || !c.wants(1) && !c.wants(2), "it has running statistics as outputs, without training_mode")
	}, "BatchNormalization")
	register("InstanceNormalization", func(c *call) *tensor { return nn.InstanceNorm(c.in(0), c.in(1), c.in(2), c.epsilon()) })
	register("GroupNormalization", func(c *call) *tensor {
		x, gain, bias, groups := c.stashed(), c.in(1), c.in(2), c.intAttr("num_groups", 0)
		if c.opset < 21 { // then there is one of each for a group
			gain, bias = repeatAxis(gain, 0, 1, x.Dim(1)/groups), repeatAxis(bias, 0, 1, x.Dim(1)/groups)
		}
		return nn.GroupNorm(x, groups, gain, bias, c.epsilon()).Cast(c.arg(0).dtype)
	})
	registerAll("LayerNormalization", func(c *call) []*tensor {
		x := c.stashed()
		mean := keeping(x, (*tensor).Mean, c.trailingAxes(x))
		y, inverse := c.byRootMeanSquare(x.Sub(mean))
		if c.has(2) {
			y = y.Add(c.in(2).Cast(y.DType()))
		}
		return []*tensor{y.Cast(c.arg(0).dtype), c.asStash(mean), c.asStash(inverse)}
	})
	for _, name := range []string{"RMSNormalization", "SimplifiedLayerNormalization"} {
		registerAll(name, func(c *call) []*tensor {
			y, inverse := c.byRootMeanSquare(c.stashed())
			return []*tensor{y.Cast(c.arg(1).dtype), c.asStash(inverse)}
		})
	}
	register("LpNormalization", func(c *call) *tensor {
		x, p := widened(c.in(0)), c.intAttr("p", 2)
		axes := []int{c.axis(c.intAttr("axis", -1), x.Rank())}
		norm := keeping(x.Abs(), (*tensor).Sum, axes)
		if p == 2 {
			norm = keeping(x.Square(), (*tensor).Sum, axes).Sqrt()
		}
		return x.Div(axle.Where(norm.Equal(0), 1, norm)).Cast(c.arg(0).dtype)
	})
	register("MeanVarianceNormalization", meanVarianceNormalizationOp)
	register("LRN", func(c *call) *tensor {
		x, size := widened(c.in(0)), c.intAttr("size", 0)
		near := x.Square().Pad(1, (size-1)/2, size/2, 0).Windows(1, size, 1, 1).Mean(2)
		return x.Div(near.Mul(c.floatAttr("alpha", 1e-4)).Add(c.floatAttr("bias", 1)).Pow(c.floatAttr("beta", 0.75))).Cast(c.arg(0).dtype)
	})
}

func (c *call) epsilon() float64 { return c.floatAttr("epsilon", 1e-5) }

// stashed returns the first input at the precision in which its statistics are taken.
func (c *call) stashed() *tensor { return c.atPrecision(c.in(0), "stash_type") }

func (c *call) asStash(x *tensor) *tensor { return x.Cast(dtypeOf(c.intAttr("stash_type", 1))) }

func meanVarianceNormalizationOp(c *call) *tensor {
	x, axes := widened(c.in(0)), c.intsAttr("axes", 0, 2, 3)
	if c.flag("across_channels") || len(axes) == 0 {
		axes = upTo(x.Rank())
	}
	axes = c.axes(axes, x.Rank())
	x = x.Sub(keeping(x, (*tensor).Mean, axes))
	if c.intAttr("normalize_variance", 1) != 0 {
		x = x.Div(keeping(x.Square(), (*tensor).Mean, axes).Sqrt().Add(c.floatAttr("epsilon", 1e-9)))
	}
	return x.Cast(c.arg(0).dtype)
}

// keeping reduces over axes, which keep size 1.
func keeping(x *tensor, f func(x *tensor, axes ...int) *tensor, axes []int) *tensor {
	checkUsable(x)
	shape := x.Shape()
	for _, axis := range axes {
		shape[axis] = 1
	}
	return f(x, axes...).Reshape(shape...)
}

func (c *call) trailingAxes(x *tensor) []int {
	return upTo(x.Rank())[c.axis(c.intAttr("axis", -1), x.Rank()):]
}

// byRootMeanSquare divides x by that of its trailing axes, whose inverse it returns too, and scales it by input 1.
func (c *call) byRootMeanSquare(x *tensor) (y, inverse *tensor) {
	inverse = keeping(x.Square(), (*tensor).Mean, c.trailingAxes(x)).Add(c.epsilon()).Rsqrt()
	return x.Mul(inverse).Mul(c.in(1).Cast(x.DType())), inverse
}

func batchNormalizationOp(c *call) []*tensor {
	x, shape := c.in(0), c.arg(0).shape
	c.require(x.Rank() > 0, "the input is a scalar")
	parameters := c.all()[1:]
	// Without "spatial", each element of an example has statistics of its own. A vector is one channel.
	if c.intAttr("spatial", 1) == 0 || x.Rank() == 1 {
		x = x.Reshape(shape[0], sizeOf(shape[1:]))
		for i, p := range parameters {
			parameters[i] = p.Reshape(p.Size())
		}
	}
	gain, bias, mean, variance := parameters[0], parameters[1], parameters[2], parameters[3]
	if !c.flag("training_mode") {
		return []*tensor{nn.BatchNorm(x, mean, variance, gain, bias, c.epsilon()).Reshape(shape...)}
	}
	ownMean, ownVariance := nn.Moments(x)
	running := func(old, own *tensor) *tensor {
		momentum := c.floatAttr("momentum", 0.9)
		return old.Cast(own.DType()).Mul(momentum).Add(own.Mul(1 - momentum)).Cast(old.DType())
	}
	return []*tensor{nn.BatchNorm(x, ownMean, ownVariance, gain, bias, c.epsilon()).Reshape(shape...), running(mean, ownMean), running(variance, ownVariance)}
}
