package mathlib

// pair is the unevaluated sum hi + lo, which holds about twice a float's precision.
type pair struct{ hi, lo value }

func (e *emitter) pairOf(pieces []float64) pair { return pair{e.num(pieces[0]), e.num(pieces[1])} }

func (e *emitter) selPair(cond value, x, y pair) pair {
	return pair{e.sel(cond, x.hi, y.hi), e.sel(cond, x.lo, y.lo)}
}

// orderedSum is x + y exactly, if x is a multiple of y's ulp, as it is when it is the larger.
func (e *emitter) orderedSum(x, y value) pair {
	hi := e.add(x, y)
	return pair{hi, e.add(e.sub(x, hi), y)}
}

// sumPairs adds pairs of any magnitudes.
func (e *emitter) sumPairs(x, y pair) pair {
	hi := e.add(x.hi, y.hi)
	fromY := e.sub(hi, x.hi)
	lost := e.add(e.sub(x.hi, e.sub(hi, fromY)), e.sub(y.hi, fromY))
	return pair{hi, e.add(e.add(lost, y.lo), x.lo)}
}

// halves splits x into two numbers with half its significant bits each, so that products of halves are exact.
func (e *emitter) halves(x value) pair {
	dropped := e.fraction/2 + 1
	hi := e.fromBits(e.mask(e.plus(e.bits(x), 1<<(dropped-1)), ^uint64(0)<<dropped))
	return pair{hi, e.sub(x, hi)}
}

// product is x*y exactly, unless that comes near to overflow or underflow.
func (e *emitter) product(x, y value) pair {
	hi := e.mul(x, y)
	if e.target.FusedFMA {
		return pair{hi, e.fma(x, y, e.neg(hi))}
	}
	a, b := e.halves(x), e.halves(y)
	lo := e.sub(e.mul(a.hi, b.hi), hi)
	return pair{hi, e.fma(a.lo, b.lo, e.fma(a.lo, b.hi, e.fma(a.hi, b.lo, lo)))}
}

// scalePair is x*y.
func (e *emitter) scalePair(x pair, y value) pair {
	p := e.product(x.hi, y)
	return pair{p.hi, e.fma(x.lo, y, p.lo)}
}

// mulPairs is x*y.
func (e *emitter) mulPairs(x, y pair) pair {
	p := e.scalePair(x, y.hi)
	return pair{p.hi, e.fma(x.hi, y.lo, p.lo)}
}

// residual is z - x*y rounded once, where the two nearly cancel.
func (e *emitter) residual(z, x, y value) value {
	if e.target.FusedFMA {
		return e.fma(x, e.neg(y), z)
	}
	p := e.product(x, y)
	return e.sub(e.sub(z, p.hi), p.lo)
}
