package nn

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/random"
)

// InitLinear returns the parameters of a [Linear] layer: Glorot's uniform weights, and a zero bias.
func InitLinear(key *axle.Tensor, dt axle.DType, in, out int) (w, b *axle.Tensor) {
	op := composite.Begin("nn.InitLinear", &key)
	return initial(op, key, dt, []int{in, out}, in+out, out)
}

// initial ends op with uniform weights of variance 2/fan, and a zero bias.
func initial(op *composite.Op, key *axle.Tensor, dt axle.DType, shape []int, fan, out int) (w, b *axle.Tensor) {
	op.Require(dt.IsFloat(), axle.ErrDType, "%v is not a float dtype", dt)
	limit := math.Sqrt(6 / float64(max(fan, 1)))
	w = random.Uniform(key, wide(dt), shape...).Sub(0.5).Mul(2 * limit).Cast(dt)
	params := op.EndAll([]*axle.Tensor{w, op.Own(axle.Full(key.Device(), dt, 0, out))})
	return params[0], params[1]
}

// Linear returns x·w + b, for x of shape [... in], w [in out] and b [out]. A nil b is no bias.
// PyTorch stores w transposed.
func Linear(x, w, b *axle.Tensor) *axle.Tensor {
	return composite.Formula("nn.Linear", nil, func(in []*axle.Tensor) *axle.Tensor { return affine(in[0], in[1], in[2]) }, x, w, b)
}

func affine(x, w, b *axle.Tensor) *axle.Tensor {
	op := composite.Begin("nn.Linear", &x, &w)
	op.Require(w.Rank() == 2 && x.Rank() > 0 && x.Dim(-1) == w.Dim(0), axle.ErrShape,
		"x is %v and w is %v; want [... in] and [in out]", x.Shape(), w.Shape())
	y := x.MatMul(w)
	if b != nil {
		y = y.Add(perFeature(op, "b", b, y))
	}
	return op.End(y)
}

// perFeature takes a parameter that has a value for each place along x's last axis.
// Broadcasting would accept other shapes, and give a wrong answer.
func perFeature(op *composite.Op, name string, p, x *axle.Tensor) *axle.Tensor {
	p = op.Use(p)
	want := x.Shape()[max(x.Rank()-1, 0):]
	op.Require(slices.Equal(p.Shape(), want), axle.ErrShape, "%s is %v; want %v", name, p.Shape(), want)
	op.Require(p.DType() == x.DType(), axle.ErrDType, "%s is %v, and x is %v", name, p.DType(), x.DType())
	return p
}

// Embedding returns the rows of table, [n features], that the integers in ids name: [ids... features].
// An id outside [0, n) is [axle.ErrIndex] when a result is read.
func Embedding(table, ids *axle.Tensor) *axle.Tensor {
	op := composite.Begin("nn.Embedding", &table, &ids)
	if !op.Require(table.Rank() == 2, axle.ErrShape, "the table is %v; want [n features]", table.Shape()) {
		return op.End(nil)
	}
	return op.End(op.TakeFromFront(table, "ids", ids)) // a negative id is padding or a mistake
}

// LayerNorm scales x to zero mean and unit variance along its last axis, then multiplies by gain and adds bias.
// Either may be nil. epsilon, usually 1e-5, is added to the variance.
func LayerNorm(x, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	return composite.Formula("nn.LayerNorm", []any{epsilon}, func(in []*axle.Tensor) *axle.Tensor {
		return normaliseLayer(in[0], in[1], in[2], epsilon)
	}, x, gain, bias)
}

func normaliseLayer(x, gain, bias *axle.Tensor, epsilon float64) *axle.Tensor {
	op := composite.Begin("nn.LayerNorm", &x)
	op.Require(x.Rank() > 0, axle.ErrShape, "x is a scalar; want [... features]")
	op.Require(epsilon >= 0, nil, "epsilon is %v; want 0 or more", epsilon)
	y := widen(op, "x", x)
	y = y.Sub(y.Mean(-1).Unsqueeze(-1))
	y = y.Mul(y.Square().Mean(-1).Add(epsilon).Rsqrt().Unsqueeze(-1))
	if gain != nil {
		y = y.Mul(perFeature(op, "gain", gain, x).Cast(y.DType()))
	}
	if bias != nil {
		y = y.Add(perFeature(op, "bias", bias, x).Cast(y.DType()))
	}
	return op.End(y.Cast(x.DType()))
}

// GELU returns x times the standard normal distribution function at x. It uses erf, not the tanh approximation.
func GELU(x *axle.Tensor) *axle.Tensor {
	return composite.Formula("nn.GELU", nil, func(in []*axle.Tensor) *axle.Tensor { return gaussianGate(in[0]) }, x)
}

func gaussianGate(x *axle.Tensor) *axle.Tensor {
	op := composite.Begin("nn.GELU", &x)
	y := widen(op, "x", x)
	return op.End(y.Mul(0.5).Mul(y.Mul(1 / math.Sqrt2).Erf().Add(1)).Cast(x.DType()))
}

// Dropout zeroes each element with probability rate, and scales the rest so that the mean is kept.
// Give it a new key at each training step, and a rate of 0, which costs nothing, for inference.
func Dropout(key, x *axle.Tensor, rate float64) *axle.Tensor {
	op := composite.Begin("nn.Dropout", &x)
	op.Require(rate >= 0 && rate < 1, nil, "the rate is %v; want at least 0 and less than 1", rate)
	y := widen(op, "x", x)
	if rate == 0 {
		return op.End(x)
	}
	dropped := random.Bernoulli(op.Use(key), rate, x.Shape()...)
	return op.End(axle.Where(dropped, 0, y.Mul(1/(1-rate))).Cast(x.DType()))
}
