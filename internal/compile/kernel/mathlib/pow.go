package mathlib

func (e *emitter) pow(x, y value) value {
	// Beyond this every base but 1 overflows or underflows, and an infinite y would make NaN of the product.
	limit := pow2(e.fraction + 12)
	a := e.abs(x)
	usual := e.expPair(e.scalePair(e.logPair(a), e.atMost(limit, e.atLeast(-limit, y))))

	yIsNaN := e.isNaN(y)
	return e.unless(e.or(e.not(e.finiteAbove(x, e.minNormal())), yIsNaN), usual, func() value {
		a, _ := e.normalised(a)
		ordinary := e.finiteAbove(a, 0)
		extreme := e.sel(e.xor(e.is(a, 0), e.below(y, 0)), e.num(0), e.inf())
		z := e.sel(ordinary, usual, extreme)

		whole := e.isWhole(y)
		odd := e.and(whole, e.not(e.isWhole(e.mul(y, e.num(0.5)))))
		z = e.sel(odd, e.flip(z, e.signOf(x)), z)

		undefined := e.or(e.or(e.isNaN(x), yIsNaN), e.and(e.and(ordinary, e.below(x, 0)), e.not(whole)))
		return e.sel(e.or(e.is(y, 0), e.is(x, 1)), e.num(1), e.sel(undefined, e.nan(), z))
	})
}

// isWhole holds for integers and infinities.
func (e *emitter) isWhole(x value) value { return e.eq(e.round(x), x) }
