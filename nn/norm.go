package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// RMSNorm divides x by its root mean square along the last axis, then multiplies by gain, which may be nil.
// epsilon is added to the mean square.
func RMSNorm(x, gain *axle.Tensor, epsilon float64) *axle.Tensor {
	return composite.Formula("nn.RMSNorm", []any{epsilon}, func(in []*axle.Tensor) *axle.Tensor {
		return normaliseRMS(in[0], in[1], epsilon)
	}, x, gain)
}

func normaliseRMS(x, gain *axle.Tensor, epsilon float64) *axle.Tensor {
	op := composite.Begin("nn.RMSNorm", &x)
	op.Require(x.Rank() > 0, axle.ErrShape, "x is a scalar; want [... features]")
	y := widen(op, "x", x)
	y = y.Mul(inverseRoot(op, y.Square().Mean(-1), epsilon).Unsqueeze(-1))
	if gain != nil {
		y = y.Mul(perFeature(op, "gain", gain, x).Cast(y.DType()))
	}
	return op.End(y.Cast(x.DType()))
}

func inverseRoot(op *composite.Op, variance *axle.Tensor, epsilon float64) *axle.Tensor {
	op.Require(epsilon >= 0, nil, "epsilon is %v; want 0 or more", epsilon)
	return variance.Add(epsilon).Rsqrt()
}

// Moments returns the mean and the biased variance of each channel of x, [batch channels ...].
// For the 16-bit floats they are Float32.
func Moments(x *axle.Tensor) (mean, variance *axle.Tensor) {
	op := composite.Begin("nn.Moments", &x)
	y := widen(op, "x", x)
	if hasChannels(op, x) {
		others := append(span(2, x.Rank()), 0)
		mean = y.Mean(others...)
		variance = y.Sub(alongChannels(mean, y)).Square().Mean(others...)
	}
	out := op.EndAll([]*axle.Tensor{mean, variance})
	return out[0], out[1]
}

// BatchNorm standardises each channel of x, [batch channels ...], by the given mean and variance, then multiplies by
// gain and adds bias, either of which may be nil. All four are [channels]. In training, pass the [Moments] of x,
// and keep their running averages for inference.
// [axle.GradAux] brings them out of a loss.
func BatchNorm(x, mean, variance, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	return composite.Formula("nn.BatchNorm", []any{epsilon}, func(in []*axle.Tensor) *axle.Tensor {
		return normaliseBatch(in[0], in[1], in[2], in[3], in[4], epsilon)
	}, x, mean, variance, gain, bias)
}

func normaliseBatch(x, mean, variance, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	op := composite.Begin("nn.BatchNorm", &x)
	y := widen(op, "x", x)
	if !hasChannels(op, x) {
		return op.End(nil)
	}
	y = y.Sub(perChannel(op, "the mean", mean, y)).Mul(inverseRoot(op, perChannel(op, "the variance", variance, y), epsilon))
	return op.End(scaleChannels(op, y, gain, bias).Cast(x.DType()))
}

// GroupNorm standardises each example of x, [batch channels ...], over each of some equal groups of channels.
// Then it multiplies by gain and adds bias, which are [channels] or nil.
func GroupNorm(x *axle.Tensor, groups int, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	return groupNorm("nn.GroupNorm", x, groups, gain, bias, epsilon)
}

// InstanceNorm is [GroupNorm] with a group for each channel.
func InstanceNorm(x, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	return groupNorm("nn.InstanceNorm", x, max(x.Dim(1), 1), gain, bias, epsilon)
}

func groupNorm(name string, x *axle.Tensor, groups int, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	return composite.Formula(name, []any{groups, epsilon}, func(in []*axle.Tensor) *axle.Tensor {
		return normaliseGroups(name, in[0], groups, in[1], in[2], epsilon)
	}, x, gain, bias)
}

func normaliseGroups(name string, x *axle.Tensor, groups int, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	op := composite.Begin(name, &x)
	y := widen(op, "x", x)
	if !hasChannels(op, x) || !op.Require(groups > 0 && x.Dim(1)%groups == 0, axle.ErrShape, "%d channels do not make %d equal groups", x.Dim(1), groups) {
		return op.End(nil)
	}
	y = y.Reshape(x.Dim(0), groups, product(x.Shape()[1:])/groups)
	y = y.Sub(y.Mean(-1).Unsqueeze(-1))
	y = y.Mul(inverseRoot(op, y.Square().Mean(-1), epsilon).Unsqueeze(-1))
	return op.End(scaleChannels(op, y.Reshape(x.Shape()...), gain, bias).Cast(x.DType()))
}

func hasChannels(op *composite.Op, x *axle.Tensor) bool {
	return op.Require(x.Rank() >= 2, axle.ErrShape, "x is %v; want [batch channels ...]", x.Shape())
}

// perChannel takes a parameter that has a value for each channel of y, in y's dtype and ready to broadcast.
func perChannel(op *composite.Op, name string, p, y *axle.Tensor) *axle.Tensor {
	p = widen(op, name, op.Use(p))
	op.Require(p.Rank() == 1 && p.Dim(0) == y.Dim(1), axle.ErrShape, "%s is %v; want [%d]", name, p.Shape(), y.Dim(1))
	return alongChannels(p.Cast(y.DType()), y)
}

func alongChannels(p, y *axle.Tensor) *axle.Tensor {
	return p.Reshape(append([]int{y.Dim(1)}, slices.Repeat([]int{1}, max(y.Rank()-2, 0))...)...)
}

func scaleChannels(op *composite.Op, y, gain, bias *axle.Tensor) *axle.Tensor {
	if gain != nil {
		y = y.Mul(perChannel(op, "gain", gain, y))
	}
	if bias != nil {
		y = y.Add(perChannel(op, "bias", bias, y))
	}
	return y
}
