package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func init() {
	registerAll("BatchNormalization", batchNormalizationOp)
	register("InstanceNormalization", func(c *call) *tensor { return nn.InstanceNorm(c.in(0), c.in(1), c.in(2), c.epsilon()) })
	register("GroupNormalization", func(c *call) *tensor {
		x, gain, bias, groups := c.in(0), c.in(1), c.in(2), c.intAttr("num_groups", 0)
		if c.opset < 21 && groups > 0 { // then there is one of each for a group
			gain, bias = repeatAxis(gain, 0, 1, x.Dim(1)/groups), repeatAxis(bias, 0, 1, x.Dim(1)/groups)
		}
		return nn.GroupNorm(x, groups, gain, bias, c.epsilon())
	})
	registerAll("LayerNormalization", func(c *call) []*tensor {
		x := widened(c.in(0))
		mean := keeping(x, (*tensor).Mean, c.trailingAxes(x))
		y, inverse := c.byRootMeanSquare(x.Sub(mean))
		if c.has(2) {
			y = y.Add(c.in(2).Cast(y.DType()))
		}
		stash := dtypeOf(c.intAttr("stash_type", 1))
		return []*tensor{y.Cast(c.arg(0).dtype), mean.Cast(stash), inverse.Cast(stash)}
	})
	register("RMSNormalization", func(c *call) *tensor {
		y, _ := c.byRootMeanSquare(widened(c.in(0)))
		return y.Cast(c.arg(1).dtype)
	})
	register("LpNormalization", func(c *call) *tensor {
		x, p := widened(c.in(0)), c.intAttr("p", 2)
		c.require(p == 1 || p == 2, "p is %d, not 1 or 2", p)
		axes := []int{c.axis(c.intAttr("axis", -1), x.Rank())}
		norm := keeping(x.Abs(), (*tensor).Sum, axes)
		if p == 2 {
			norm = keeping(x.Square(), (*tensor).Sum, axes).Sqrt()
		}
		return x.Div(axle.Where(norm.Equal(0), 1, norm)).Cast(c.arg(0).dtype)
	})
	register("MeanVarianceNormalization", func(c *call) *tensor {
		x := widened(c.in(0))
		axes := c.axes(c.intsAttr("axes", 0, 2, 3), x.Rank())
		x = x.Sub(keeping(x, (*tensor).Mean, axes))
		return x.Div(keeping(x.Square(), (*tensor).Mean, axes).Sqrt().Add(c.floatAttr("epsilon", 1e-9))).Cast(c.arg(0).dtype)
	})
	register("LRN", func(c *call) *tensor {
		x, size := widened(c.in(0)), c.intAttr("size", 0)
		near := x.Square().Pad(1, (size-1)/2, size/2, 0).Windows(1, size, 1, 1).Mean(2)
		return x.Div(near.Mul(c.floatAttr("alpha", 1e-4)).Add(c.floatAttr("bias", 1)).Pow(c.floatAttr("beta", 0.75))).Cast(c.arg(0).dtype)
	})
}

func (c *call) epsilon() float64 { return c.floatAttr("epsilon", 1e-5) }

// widened casts anything but a Float64 to Float32.
func widened(x *tensor) *tensor {
	if x.DType() == axle.Float64 {
		return x
	}
	return x.Cast(axle.Float32)
}

// keeping reduces over axes, which keep size 1.
func keeping(x *tensor, f func(x *tensor, axes ...int) *tensor, axes []int) *tensor {
	check(x.Err())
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
	x, mean, variance := c.in(0), c.in(3), c.in(4)
	if c.intAttr("spatial", 1) == 0 {
		c.unsupported("spatial=0")
	}
	if !c.flag("training_mode") {
		if slices.ContainsFunc([]int{1, 2, 3, 4}, c.wants) {
			c.unsupported("training without training_mode")
		}
		return []*tensor{nn.BatchNorm(x, mean, variance, c.in(1), c.in(2), c.epsilon())}
	}
	ownMean, ownVariance := nn.Moments(x)
	running := func(old, own *tensor) *tensor {
		momentum := c.floatAttr("momentum", 0.9)
		return old.Cast(own.DType()).Mul(momentum).Add(own.Mul(1 - momentum)).Cast(old.DType())
	}
	return []*tensor{nn.BatchNorm(x, ownMean, ownVariance, c.in(1), c.in(2), c.epsilon()), running(mean, ownMean), running(variance, ownVariance)}
}
