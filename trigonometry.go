package axle

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
)

// Those of these functions that have no slope of their own are differentiated as they are written. So where one chooses
// between formulas, it also gives the formula that is not chosen a harmless argument: zero times that one's infinite slope would be NaN.

// Tan returns the tangents.
func (t *Tensor) Tan() *Tensor {
	return t.eachWidened("Tan", func(x *node) *node { return x.Apply(graph.Sin).Div(x.Apply(graph.Cos)) })
}

// Asin returns the inverse sines, in [-π/2, π/2].
func (t *Tensor) Asin() *Tensor {
	return t.eachWidened("Asin", func(x *node) *node {
		return timesSign(angleOf(x.Apply(graph.Abs), otherLeg(x)), x).WithSlope(graph.OfAsin, x)
	})
}

// Acos returns the inverse cosines, in [0, π].
func (t *Tensor) Acos() *Tensor {
	return t.eachWidened("Acos", func(x *node) *node {
		angle := angleOf(otherLeg(x), x.Apply(graph.Abs))
		return signBit(x).Select(x.Number(math.Pi).Sub(angle), angle).WithSlope(graph.OfAcos, x)
	})
}

// otherLeg is sqrt(1 - x²). As a product it does not cancel near ±1.
func otherLeg(x *node) *node { return x.Number(1).Sub(x).Mul(plus(x, 1)).Apply(graph.Sqrt) }

// Atan returns the inverse tangents, in [-π/2, π/2].
func (t *Tensor) Atan() *Tensor {
	return t.eachWidened("Atan", func(x *node) *node {
		return timesSign(angleOf(x.Apply(graph.Abs), x.Number(1)), x).WithSlope(graph.OfAtan, x)
	})
}

// Atan2 returns the angle of the point (x, t), in [-π, π], with C's special cases. Its gradient at the origin is zero.
func (t *Tensor) Atan2(x Operand) *Tensor { return t.pairWidened("Atan2", x, atan2) }

func atan2(y, x *node) *node {
	rise, run, zero, one := magnitude(y), magnitude(x), x.Number(0), x.Number(1)
	steep := run.Apply(graph.Less, rise)
	short, long := steep.Select(run, rise), steep.Select(rise, run)
	bothZero, bothInfinite := equals(rise, 0).Apply(graph.And, equals(run, 0)), isInf(y).Apply(graph.And, isInf(x))
	ratio := bothZero.Select(zero, bothInfinite.Select(one, short)).Div(bothZero.Apply(graph.Or, bothInfinite).Select(one, long))
	angle := angleOf(ratio, one).WithSlope(graph.OfAtan, ratio)
	angle = steep.Select(x.Number(math.Pi/2).Sub(angle), angle)
	return timesSign(signBit(x).Select(x.Number(math.Pi).Sub(angle), angle), y)
}

// angleOf is the inverse tangent of rise/run, which are not negative, and of which one is about 1.
// It sums the Taylor series about the nearest multiple of π/4, with even and odd terms side by side.
func angleOf(rise, run *node) *node {
	const edge = 0.45 // a little over tan(π/8), so that subtracting from π/4 loses less than a bit
	low, high := rise.Apply(graph.Less, run.Scale(edge)), run.Apply(graph.Less, rise.Scale(edge))
	z := low.Select(rise, high.Select(run.Apply(graph.Neg), rise.Sub(run))).Div(low.Select(run, high.Select(rise, rise.Add(run))))
	square := z.Mul(z)
	fourth, last := square.Mul(square), byWidth(z, 8, 22)
	term := func(k int) *node { return z.Number(float64(1-k%2*2) / float64(2*k+1)) }
	odd, even := term(last-1), term(last)
	for k := last - 2; k > 0; k -= 2 {
		odd, even = odd.Mul(fourth).Add(term(k-1)), even.Mul(fourth).Add(term(k))
	}
	angle := z.Add(z.Mul(square).Mul(odd.Add(even.Mul(square))))
	return angle.Add(low.Select(z.Number(0), high.Select(z.Number(math.Pi/2), z.Number(math.Pi/4))))
}

// Sinh returns the hyperbolic sines.
func (t *Tensor) Sinh() *Tensor {
	return t.eachWidened("Sinh", func(x *node) *node {
		return timesSign(hyperbolic(x, func(up, down *node) *node { return up.Add(down).Scale(0.5) }), x)
	})
}

// Cosh returns the hyperbolic cosines.
func (t *Tensor) Cosh() *Tensor {
	return t.eachWidened("Cosh", func(x *node) *node {
		return hyperbolic(x, func(up, down *node) *node { return plus(up.Mul(down).Scale(0.5), 1) })
	})
}

// hyperbolic returns f(exp|x| - 1, 1 - exp(-|x|)). Far from zero it returns exp|x| / 2, also where only the half is finite.
func hyperbolic(x *node, f func(up, down *node) *node) *node {
	const shift = 2 // subtracting it is exact
	a := magnitude(x)
	far := above(a, 40)
	grown := far.Select(plus(a, -shift), a).Apply(graph.Expm1)
	up := far.Select(x.Number(0), grown)
	return far.Select(grown.Scale(math.E*math.E/2), f(up, up.Div(plus(up, 1))))
}

// Asinh returns the inverse hyperbolic sines.
func (t *Tensor) Asinh() *Tensor {
	return t.eachWidened("Asinh", func(x *node) *node {
		return timesSign(inverseHyperbolic(magnitude(x), func(a *node) *node {
			return a.Add(a.Mul(a.Div(plus(plus(a.Mul(a), 1).Apply(graph.Sqrt), 1))))
		}), x).WithSlope(graph.OfAsinh, x)
	})
}

// Acosh returns the inverse hyperbolic cosines, and NaN below 1.
func (t *Tensor) Acosh() *Tensor {
	return t.eachWidened("Acosh", func(x *node) *node {
		return inverseHyperbolic(x, func(a *node) *node {
			past := plus(a, -1)
			return past.Add(past.Apply(graph.Sqrt).Mul(plus(a, 1).Apply(graph.Sqrt)))
		}).WithSlope(graph.OfAcosh, x)
	})
}

// inverseHyperbolic returns log(1 + f(x)). Where x is so large that f(x) is 2x and might overflow, it returns log(x) + log(2).
func inverseHyperbolic(x *node, f func(x *node) *node) *node {
	far := above(x, math.Ldexp(2, fractionBits(x)))
	log := far.Select(x, f(far.Select(x.Number(2), x))).Apply(graph.Log1p)
	return far.Select(plus(log, math.Ln2), log)
}

// Atanh returns the inverse hyperbolic tangents: ±Inf at ±1, and NaN beyond.
func (t *Tensor) Atanh() *Tensor {
	return t.eachWidened("Atanh", func(x *node) *node {
		return x.Apply(graph.Log1p).Sub(x.Apply(graph.Neg).Apply(graph.Log1p)).Scale(0.5)
	})
}
