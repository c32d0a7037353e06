package mathlib

import "math"

// asymptotic is where the series in 1/x take over.
const asymptotic = 2.5

// lgamma works in pairs throughout: its terms cancel around 1 and 2, and between every two negative integers.
func (e *emitter) lgamma(x value) value {
	a := e.abs(x)
	g := e.lgammaPair(a)
	y := e.sel(e.isFinite(g.lo), e.add(g.hi, g.lo), g.hi) // at the edge of overflow, only the high part is sound
	y = e.unless(e.needsReflecting(x), y, func() value {
		// Γ(-a) Γ(a) = -π / (a sin(πa))
		factor := e.scalePair(e.sinPiOverPi(e.abs(e.sub(a, e.round(a)))), a)
		log := e.logPair(factor.hi)
		log.lo = e.add(log.lo, e.estimate(factor.lo, factor.hi))
		sum := e.sumPairs(g, log)
		return e.sel(e.isWhole(a), e.inf(), e.neg(e.add(sum.hi, sum.lo)))
	})
	scaled, _ := e.normalised(e.lgammaArgument(a)) // which may have been flushed where a itself would not be
	return e.sel(e.finiteAbove(scaled, 0), y, e.add(a, e.inf()))
}

// lgammaPair is log Γ(a) for a > 0. Near zero it steps up to 2+t, and elsewhere it is Stirling's series;
// both have the form factor*slope + offset + tail, and need one logarithm.
func (e *emitter) lgammaPair(a value) pair {
	one := e.num(1)
	n := e.round(a)
	t, far := e.sub(a, n), e.above(a, asymptotic)
	log := e.logPair(e.lgammaArgument(a))

	inverse := e.quotient(one, a)
	factor := e.sel(far, e.sub(a, e.num(0.5)), t)
	slope := e.selPair(far, pair{e.sub(log.hi, one), log.lo}, e.pairOf(e.lgammaSlope))
	offset := e.selPair(far, e.pairOf(e.stirlingOffset), pair{e.neg(log.hi), e.neg(log.lo)})
	tail := e.sel(far,
		e.mul(inverse, e.poly(e.mul(inverse, inverse), e.stirlingPoly)),
		e.mul(e.mul(t, t), e.poly(t, e.lgammaPoly)))
	sum := e.sumPairs(e.scalePair(slope, factor), offset)
	return pair{sum.hi, e.add(sum.lo, tail)}
}

// lgammaArgument is what lgammaPair takes the logarithm of.
func (e *emitter) lgammaArgument(a value) value {
	n := e.round(a)
	return e.sel(e.is(n, 0), e.fma(a, a, a), e.sel(e.is(n, 2), e.num(1), a))
}

// sinPiOverPi is sin(πr)/π for |r| <= 1/2.
func (e *emitter) sinPiOverPi(r value) pair {
	z := e.mul(r, r)
	return e.orderedSum(r, e.mul(r, e.mul(z, e.poly(z, e.sinPiPoly))))
}

// needsReflecting holds for negative x, but not right beside the pole at zero, where one formula serves both sides.
func (e *emitter) needsReflecting(x value) value { return e.below(x, -e.negligible()) }

func (e *emitter) reflected(x value) value { return e.sel(e.needsReflecting(x), e.sub(e.num(1), x), x) }

func (e *emitter) digamma(x value) value {
	a := e.reflected(x)
	inverse := e.divide(e.num(1), a)

	// Between 1 and the asymptotic range the zero is factored out. Below 1, ψ(a) = ψ(a+1) - 1/a.
	small := e.below(a, 1)
	t, root := e.sub(a, e.choose(small, 0.75, 1.75)), e.pairOf(e.digammaRoot)
	near := e.fma(e.sub(e.sub(t, root.hi), root.lo), e.poly(t, e.digammaNearPoly), e.sel(small, e.neg(inverse), e.num(0)))

	series := e.fma(inverse, e.poly(e.mul(inverse, inverse), e.digammaFarPoly), e.num(0.5))
	y := e.sel(e.below(a, asymptotic), near, e.fma(e.neg(inverse), series, e.log(a)))

	return e.unless(e.needsReflecting(x), y, func() value {
		// ψ(x) = ψ(1-x) - π cot(πx)
		r := e.sub(x, e.round(x))
		z := e.mul(e.mul(r, r), e.num(math.Pi*math.Pi))
		cos := e.sel(e.below(e.abs(r), 0.25),
			e.fma(z, e.poly(z, e.cosPoly), e.num(1)),
			e.mul(e.num(math.Pi), e.sinPiOverPi(e.sub(e.num(0.5), e.abs(r))).hi))
		return e.sel(e.is(r, 0), e.nan(), e.sub(y, e.divide(cos, e.sinPiOverPi(r).hi)))
	})
}

func (e *emitter) trigamma(x value) value {
	one := e.num(1)
	a := e.reflected(x)
	near := e.below(a, asymptotic)

	// ψ₁(a) = 1/a² + 1/(a+1)² + 1/(a+2)² + ψ₁(a+3)
	inverse := e.divide(one, e.sel(near, e.add(a, e.num(3)), a))
	w := e.mul(inverse, inverse)
	far := e.fma(w, e.fma(inverse, e.poly(w, e.trigammaPoly), e.num(0.5)), inverse)
	sum := far
	for _, k := range []float64{2, 1} {
		sum = e.add(sum, e.quotient(one, e.fma(a, e.add(a, e.num(2*k)), e.num(k*k))))
	}
	y := e.sel(near, e.add(sum, e.inverseSquare(pair{a, e.num(0)})), far)

	return e.unless(e.needsReflecting(x), y, func() value {
		// ψ₁(x) = (π / sin(πx))² - ψ₁(1-x)
		return e.sub(e.inverseSquare(e.sinPiOverPi(e.sub(x, e.round(x)))), y)
	})
}

// inverseSquare is 1/x² for |x| up to a few. The 4 keeps the square normal wherever the result is finite.
func (e *emitter) inverseSquare(x pair) value {
	four := e.num(4)
	scaled := e.mul(x.hi, four)
	return e.divide(four, e.fma(scaled, x.hi, e.mul(scaled, e.add(x.lo, x.lo))))
}
