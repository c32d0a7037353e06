package stablehlo

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// composed are the functions that XLA lacks, or gets wrong for some arguments.
var composed = map[graph.Op]func(*emitter, value) value{
	graph.Log1p: (*emitter).log1p, graph.Sigmoid: (*emitter).sigmoid, graph.Softplus: (*emitter).softplus,
	graph.Lgamma: (*emitter).lgamma, graph.Digamma: (*emitter).digamma, graph.Trigamma: (*emitter).trigamma,
}

func (e *emitter) is(x value, v float64) value { return e.compare("EQ", x, e.number(x, v)) }

// log1p corrects the logarithm of 1+x by what the sum lost. XLA's own, in float64, is off by over 100 ulp.
func (e *emitter) log1p(x value) value {
	if x.DType != dtype.Float64 {
		return e.each("log_plus_one", x)
	}
	one := e.number(x, 1)
	sum := e.hide(e.each("add", x, one))
	log := e.each("log", sum)
	lost := e.each("divide", e.each("subtract", x, e.each("subtract", sum, one)), sum)
	// That is NaN where the logarithm is infinite.
	corrected := e.where(e.compare("EQ", lost, lost), e.each("add", log, lost), log)
	return e.where(e.is(sum, 1), x, corrected)
}

// decay is exp(-|x|), which cannot overflow.
func (e *emitter) decay(x value) value {
	return e.each("exponential", e.each("negate", e.each("abs", x)))
}

// sigmoid keeps the subnormal results that XLA's 1/(1+exp(-x)) loses.
func (e *emitter) sigmoid(x value) value {
	one, small := e.number(x, 1), e.decay(x)
	return e.each("divide", e.where(e.compare("LT", x, e.number(x, 0)), small, one), e.each("add", one, small))
}

func (e *emitter) softplus(x value) value {
	return e.each("add", e.each("maximum", x, e.number(x, 0)), e.log1p(e.decay(x)))
}

// pow makes zero of a subnormal base where it compares as zero, since the C library's pow then goes astray.
func (e *emitter) pow(x, y value) value {
	bits := e.bitcast(x, x.DType.Signed())
	zero := e.bitcast(e.each("and", bits, e.full(bits.Type, bits.DType.Lowest())), x.DType)
	return e.each("power", e.where(e.is(x, 0), zero, x), y)
}

// lgamma is exact at its two positive zeros, the logarithms of 0! and 1!, and right for subnormals.
func (e *emitter) lgamma(x value) value {
	size := e.each("abs", x)
	y := e.where(e.compare("LT", size, e.number(x, 1e-20)), e.each("negate", e.each("log", size)), e.each("chlo.lgamma", x))
	return e.where(e.each("or", e.is(x, 1), e.is(x, 2)), e.number(x, 0), y)
}

// digamma is infinite at zero, where XLA's is NaN.
func (e *emitter) digamma(x value) value {
	return e.where(e.is(x, 0), e.each("divide", e.number(x, -1), x), e.each("chlo.digamma", x))
}

// trigamma leaves XLA's series only the arguments for which it converges and does not underflow.
func (e *emitter) trigamma(x value) value {
	one := e.number(x, 1)
	negative := e.compare("LT", x, e.number(x, 0))
	z := e.where(negative, e.each("subtract", one, x), x)

	// From 1e4 on, 1/z + 1/(2z^2) + 1/(6z^3) is within rounding.
	r := e.each("divide", one, z)
	far := e.number(x, 1.0/6)
	for _, coefficient := range []float64{0.5, 1, 0} {
		far = e.each("add", e.each("multiply", far, r), e.number(x, coefficient))
	}
	positive := e.where(e.compare("GE", z, e.number(x, 1e4)), far, e.each("chlo.polygamma", one, z))

	pi := e.number(x, math.Pi)
	sine := e.each("sine", e.each("multiply", pi, e.each("subtract", x, e.each("round_nearest_even", x))))
	ratio := e.each("divide", pi, sine)
	return e.where(negative, e.each("subtract", e.each("multiply", ratio, ratio), positive), positive)
}
