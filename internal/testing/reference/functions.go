package reference

import "math"

// goBound is the error allowed for in Go's math package.
var goBound = Bound{Ulps: 2}

// monotonic applies a function that only rises or only falls.
func (a *Array) monotonic(name string, f func(float64) float64) *Array {
	return a.each(a.dtype, func(e element) element {
		return a.machine.approximate(a.dtype, e.through(f), a.machine.bound(name), goBound)
	})
}

// wave applies a function whose slope is at most one.
func (a *Array) wave(name string, f func(float64) float64) *Array {
	return a.each(a.dtype, func(e element) element {
		y := e.through(f)
		if !e.exact() {
			y = y.grown(func(float64) float64 { return e.hi - e.lo })
		}
		// Near a zero of the function, Go's error is absolute.
		return a.machine.approximate(a.dtype, y, a.machine.bound(name), Bound{Ulps: 2, Floor: min(e.magnitude(), 1)})
	})
}

func (a *Array) whole(f func(float64) float64) *Array {
	if !a.dtype.isFloat() {
		return a
	}
	return a.each(a.dtype, func(e element) element { return eitherSign(e.through(f)) })
}

// log scales a subnormal first, which Go's Log gets wrong on some processors.
func log(x float64) float64 {
	if x > 0 && x < f64.SmallestNormal() {
		return math.Log(x*0x1p64) - 64*math.Ln2
	}
	return math.Log(x)
}

// pow is C's pow, which Go's Pow is but for a subnormal's logarithm.
func pow(x, y float64) float64 {
	if x > 0 && x < f64.SmallestNormal() && math.Abs(y) < 2 {
		return math.Pow(x*0x1p64, y) * math.Pow(0x1p-64, y)
	}
	return math.Pow(x, y)
}

func lgamma(x float64) float64 {
	if math.IsInf(x, 0) {
		return math.Inf(1)
	} else if math.Abs(x) < f64.SmallestNormal() {
		return -log(math.Abs(x))
	}
	if g := math.Gamma(x); math.Abs(x) < 2 && finite(g) {
		return log(math.Abs(g)) // Go's Lgamma is off by 14 ulp near 0.2
	}
	y, _ := math.Lgamma(x)
	return y
}

// Floor rounds down.
func (a *Array) Floor() *Array { return a.whole(math.Floor) }

// Ceil rounds up.
func (a *Array) Ceil() *Array { return a.whole(math.Ceil) }

// Round rounds to the nearest whole number, ties to even.
func (a *Array) Round() *Array { return a.whole(math.RoundToEven) }

// Sqrt returns the square root.
func (a *Array) Sqrt() *Array { return a.monotonic("Sqrt", math.Sqrt) }

// Rsqrt returns 1 / sqrt(a).
func (a *Array) Rsqrt() *Array {
	oneSided := a.each(a.dtype, func(e element) element {
		if e.holdsZero() && math.Signbit(e.lo) != math.Signbit(e.hi) {
			return unknown
		}
		return e
	})
	return oneSided.monotonic("Rsqrt", func(x float64) float64 { return 1 / math.Sqrt(x) })
}

// Exp returns e to the power a.
func (a *Array) Exp() *Array { return a.monotonic("Exp", math.Exp) }

// Expm1 returns exp(a) - 1.
func (a *Array) Expm1() *Array { return a.monotonic("Expm1", math.Expm1) }

// Log returns the natural logarithm.
func (a *Array) Log() *Array { return a.monotonic("Log", log) }

// Log1p returns log(1 + a).
func (a *Array) Log1p() *Array { return a.monotonic("Log1p", math.Log1p) }

// Sin returns the sine.
func (a *Array) Sin() *Array { return a.wave("Sin", math.Sin) }

// Cos returns the cosine.
func (a *Array) Cos() *Array { return a.wave("Cos", math.Cos) }

// Tanh returns the hyperbolic tangent.
func (a *Array) Tanh() *Array { return a.monotonic("Tanh", math.Tanh) }

// Erf returns the error function.
func (a *Array) Erf() *Array { return a.monotonic("Erf", math.Erf) }

// Sigmoid returns 1 / (1 + exp(-a)).
func (a *Array) Sigmoid() *Array {
	return a.monotonic("Sigmoid", func(x float64) float64 { return math.Exp(min(x, 0)) / (1 + math.Exp(-math.Abs(x))) })
}

// Softplus returns log(1 + exp(a)).
func (a *Array) Softplus() *Array {
	return a.monotonic("Softplus", func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) })
}

// Lgamma returns the logarithm of the gamma function's magnitude.
func (a *Array) Lgamma() *Array {
	return a.each(a.dtype, func(e element) element {
		// It falls from 0 to its least value, near 1.4616, and then rises.
		if monotonic := e.exact() || e.lo > 1.462 || e.lo > 0 && e.hi < 1.461; !monotonic {
			return unknown
		}
		own := Bound{Ulps: 4, Floor: 1}
		if e.lo < 0 {
			own.Ulps = 16
			own.Floor += lgamma(1 - e.lo) // the reflection formula subtracts terms of this size
		}
		return a.machine.approximate(a.dtype, e.through(lgamma), a.machine.bound("Lgamma"), own)
	})
}
