package dist

import "math"

var (
	logPi        = math.Log(math.Pi)
	logSqrtTwoPi = math.Log(2*math.Pi) / 2
)

// excluding is f(x), or -Inf where x is outside the support. There f gets a harmless value instead,
// since even a discarded NaN would spread through the gradient to every shared parameter.
func excluding(outside test, x, harmless term, f func(x term) term) term {
	return outside.pick(never, f(outside.pick(harmless, x)))
}

// vanishing is f(x), for a density that has x^power as a factor where edge holds. Unless the power is 0, the result
// there is infinite, and f gets a harmless value as in excluding.
func vanishing(edge test, power, x term, f func(x term) term) term {
	none, pole := edge.and(zero.less(power)), edge.and(power.less(zero))
	return none.pick(never, pole.pick(infinity, f(none.or(pole).pick(half, x))))
}

// logPower is log(x^a), with 0^0 as 1.
func logPower(x, a term) term {
	if a == zero {
		return zero
	}
	return unlessBothZero(x, a, one, x).log().mul(a)
}

// logComplementPower is log((1-x)^a), exact for small x.
func logComplementPower(x, a term) term {
	if a == zero {
		return zero
	}
	return unlessBothZero(one.sub(x), a, zero, x).neg().log1p().mul(a)
}

func unlessBothZero(base, a, then, otherwise term) term {
	return a.equal(zero).and(base.equal(zero)).pick(then, otherwise)
}

// logChance is log(p), with a derivative that is finite at 0.
func logChance(p term) term { return excluding(p.equal(zero), p, one, term.log) }

// logComplement is the same for log(1 - p).
func logComplement(p term) term { return excluding(p.equal(one), p.neg(), zero, term.log1p) }

// repeated is the log probability of count independent events, which is 0 for none even of an impossible one.
func repeated(count, logp term) term {
	if logp.t == nil && !math.IsInf(logp.n, 0) {
		return count.mul(logp)
	}
	return count.mul(count.equal(zero).pick(count, logp))
}

// log1pSquare is log(1 + z²) times a weight, also where z² would overflow.
func log1pSquare(z, weight term) term {
	far := number(1e17).less(z.abs()) // the 1 no longer counts, even beside z
	v := far.pick(z.abs(), far.pick(zero, z).square()).log1p()
	return far.pick(v.scale(2), v).mul(weight)
}

// logRising is log(Γ(a+k) / (Γ(a) a^k)), which tends to 0 as a grows. The plain difference would
// then lose every digit, so that a sampler which let a wander would find spurious modes.
func logRising(a, k term) term {
	large := number(30).less(a)
	small := large.pick(one, a)
	plain := func() term { return small.add(k).lgamma().sub(small.lgamma()).sub(k.mul(small.log())) }
	if large == (test{}) {
		return plain()
	}
	a = large.pick(a, number(30))
	series := a.plus(-0.5).add(k).mul(k.div(a).log1p()).sub(k).add(stirlingRest(a.add(k)).sub(stirlingRest(a)))
	return large.pick(series, plain())
}

// stirlingSeries is the coefficients of 1/x, 1/x³ and so on in stirlingRest.
var stirlingSeries = [...]float64{1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680}

// stirlingRest is what Stirling's formula lacks of log Γ(x), to 1e-16 from 30 on.
func stirlingRest(x term) term {
	r := x.inverse()
	r2, c := r.square(), stirlingSeries
	return r2.scale(c[3]).plus(c[2]).mul(r2).plus(c[1]).mul(r2).plus(c[0]).mul(r)
}

func logFactorial(k term) term { return k.plus(1).lgamma() }

// logBeta is log B(a, b), which keeps its digits however large one of the two is.
func logBeta(a, b term) term {
	swap := a.less(b)
	large, small := swap.pick(b, a), swap.pick(a, b)
	return small.lgamma().sub(logRising(large, small)).sub(small.mul(large.log()))
}

// log1mExp is log(1 - exp(v)), and -Inf from 0 up.
func log1mExp(v term) term {
	return excluding(zero.atMost(v), v, number(-1), func(v term) term {
		near := number(-math.Ln2).less(v)
		return near.pick(near.pick(v, number(-1)).expm1().neg().log(), near.pick(number(-1), v).exp().neg().log1p())
	})
}

// logOdds is the logit of p, with a derivative that is finite at 0 and 1.
func logOdds(p term) term { return logChance(p).sub(logComplement(p)) }
