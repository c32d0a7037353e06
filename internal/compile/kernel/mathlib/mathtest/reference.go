package mathtest

import (
	"math"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// reference gives an operation's true values.
type reference struct {
	// plain serves for float32, and for zeros, infinities and NaN, as arguments or as results.
	plain func(x, y float64) float64
	// precise serves for the rest. It is nil where plain is correctly rounded, and the operation must be too.
	precise func(x, y number) number
}

func unary(plain func(float64) float64, precise func(number) number) reference {
	return reference{
		func(x, _ float64) float64 { return plain(x) },
		func(x, _ number) number { return precise(x) },
	}
}

var references = map[kernel.Op]reference{
	kernel.Div:   {func(x, y float64) float64 { return x / y }, quo},
	kernel.Sqrt:  {plain: func(x, _ float64) float64 { return math.Sqrt(x) }},
	kernel.Mod:   {plain: floorMod},
	kernel.Pow:   {math.Pow, pow},
	kernel.Exp:   unary(math.Exp, exp),
	kernel.Expm1: unary(math.Expm1, expm1),
	kernel.Log:   unary(math.Log, log),
	kernel.Log1p: unary(math.Log1p, log1p),
	kernel.Sin:   unary(math.Sin, sin),
	kernel.Cos:   unary(math.Cos, cos),
	kernel.Tanh:  unary(math.Tanh, tanh),
	kernel.Erf:   unary(math.Erf, erf),

	kernel.Sigmoid:  unary(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, sigmoid),
	kernel.Softplus: unary(func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }, softplus),
	kernel.Rsqrt:    unary(func(x float64) float64 { return 1 / math.Sqrt(x) }, rsqrt),
	kernel.Lgamma:   unary(plainLgamma, lgamma),
	kernel.Digamma:  unary(plainDigamma, digamma),
	kernel.Trigamma: unary(plainTrigamma, trigamma),
}

func floorMod(x, y float64) float64 {
	r := math.Mod(x, y)
	if r == 0 {
		return math.Copysign(0, y)
	}
	if (r < 0) != (y < 0) {
		return r + y
	}
	return r
}

func isPole(x float64) bool { return x <= 0 && x == math.Floor(x) }

func plainLgamma(x float64) float64 {
	if isPole(x) {
		return math.Inf(1) // as in C; Go differs at -Inf
	}
	y, _ := math.Lgamma(x)
	return y
}

func plainDigamma(x float64) float64 {
	switch {
	case x == 0:
		return -1 / x
	case math.IsNaN(x) || isPole(x):
		return math.NaN()
	case math.IsInf(x, 1):
		return x
	}
	return nearest(digamma(num(x)))
}

func plainTrigamma(x float64) float64 {
	switch {
	case math.IsNaN(x) || math.IsInf(x, -1):
		return math.NaN()
	case isPole(x):
		return math.Inf(1)
	case math.IsInf(x, 1):
		return 0
	}
	return nearest(trigamma(num(x)))
}

// truth is the value near + rest*ulp(near), where near is a float of the type under test.
type truth struct{ near, rest float64 }

func trueValue(op kernel.Op, t dtype.T, x, y float64) truth {
	ref := references[op]
	plain := ref.plain(x, y)
	near := roundTo(t, plain)
	ordinary := func(v float64) bool { return v != 0 && v-v == 0 }
	switch {
	case ref.precise == nil || math.IsNaN(plain):
		return truth{near: near}
	case t == dtype.Float32 || !ordinary(x) || Binary(op) && !ordinary(y) || math.IsInf(plain, 0) && isPole(x) && !Binary(op):
		if math.IsInf(near, 0) {
			return truth{near: near}
		}
		return truth{near, (plain - near) / ulp(t, near)}
	}
	exact := ref.precise(num(x), num(y))
	if near = nearest(exact); math.IsInf(near, 0) {
		return truth{near: near}
	}
	return truth{near, nearest(quo(sub(exact, num(near)), num(ulp(t, near))))}
}

func roundTo(t dtype.T, x float64) float64 { return t.Float(t.FromFloat(x)) }

// limits returns the bits of t's significand and the exponent of its least normal number.
func limits(t dtype.T) (digits, minExponent int) {
	if t == dtype.Float32 {
		return 24, -126
	}
	return 53, -1022
}

func minNormal(t dtype.T) float64 {
	_, minExponent := limits(t)
	return math.Ldexp(1, minExponent)
}

// ulp is the spacing of t's numbers just above |x|.
func ulp(t dtype.T, x float64) float64 {
	digits, minExponent := limits(t)
	return math.Ldexp(1, max(math.Ilogb(x), minExponent)-digits+1)
}
