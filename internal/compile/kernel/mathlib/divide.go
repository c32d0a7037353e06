package mathlib

import (
	"math"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Vulkan promises about 21 bits of a quotient or a square root, in either precision, and nothing for a divisor
// whose reciprocal is not normal. The exact residual of such an estimate corrects it.

// estimate is the target's own division.
func (e *emitter) estimate(x, y value) value { return e.b.Op(kernel.Div, x, y) }

// quotient is x/y for operands and results far from overflow and underflow. A zero's sign may be lost.
func (e *emitter) quotient(x, y value) value {
	switch {
	case e.target.ExactDivide:
		return e.estimate(x, y)
	case e.target.FusedFMA:
		// All that depends on y alone comes first, to be shared by a row that has one divisor.
		one := e.num(1)
		r := e.estimate(one, y)
		r = e.fma(e.residual(one, r, y), r, r)
		q := e.mul(x, r)
		return e.fma(e.residual(x, q, y), r, q)
	}
	// Unfused, multiplying the residual by a reciprocal could spoil an estimate that was right.
	q := e.estimate(x, y)
	for range e.refinements() {
		q = e.add(q, e.estimate(e.residual(x, q, y), y))
	}
	return q
}

// refinements is how many corrections take an estimate past the format's precision.
func (f *format) refinements() int { return f.word.Bits() / 32 }

// divide is x/y for any operands. Only a quotient that is subnormal, or all but a tie, can be rounded wrongly.
func (e *emitter) divide(x, y value) value {
	if e.target.ExactDivide {
		return e.estimate(x, y)
	}
	if bits, ok := e.b.Constant(y); ok && bits&e.fractionMask() == 0 {
		if c := e.float.Float(bits); c != 0 && 1/math.Abs(c) >= e.minNormal() {
			return e.mul(x, e.num(1/c))
		}
	}
	safe := e.safe()
	q := e.quotient(x, y)
	ordinary := e.and(e.above(e.abs(q), safe), e.above(e.abs(x), safe))
	if !e.target.FusedFMA {
		// The divisor's halves can underflow, and their products overflow, by themselves.
		ordinary = e.and(ordinary, e.and(e.above(e.abs(y), safe), e.isFinite(q)))
	}
	return e.unless(e.not(ordinary), q, func() value {
		// Zeros are common, as under a mask, and leave early.
		zero := e.and(e.is(x, 0), e.is(q, 0))
		return e.unless(e.not(zero), e.mul(x, y), func() value { return e.divideScaled(x, y, safe) })
	})
}

// divideScaled moves the divisor near 1 and the dividend away from both ends of the range, and then divides.
func (e *emitter) divideScaled(x, y value, safe float64) value {
	exponent := e.fromBits(e.mask(e.bits(y), e.float.Highest()))
	exponent = e.atMost(pow2(e.bias-1), exponent)
	scale := e.fromBits(e.sub(e.bits(e.num(pow2(e.bias))), e.bits(exponent)))
	small := e.or(e.below(e.abs(x), safe), e.below(e.abs(e.mul(x, scale)), safe))
	lift := pow2(2*e.fraction + 4)

	// Lifting comes first, so that a small x loses nothing, and lowering too, so that a large one cannot overflow.
	a, b := e.mul(e.mul(x, e.choose(small, lift, 0x1p-4)), scale), e.mul(y, scale)
	q := e.quotient(a, b)
	q = e.sel(e.finiteAbove(e.abs(q), 0), q, e.estimate(a, b))
	q = e.mul(q, e.choose(small, 1/lift, 0x1p4))
	if e.float == dtype.Float64 {
		// That rounded a subnormal twice. Drivers do better on their own.
		q = e.sel(e.below(e.abs(q), e.minNormal()), e.estimate(x, y), q)
	}
	return q
}

// sqrt is the correctly rounded root on a target whose own is loose.
func (e *emitter) sqrt(x value) value {
	if !e.target.FusedFMA || e.refinements() > 1 {
		return e.sqrtByNeighbours(x)
	}
	// The root lies between s corrected a little too much and a little too little. Nearly always both round alike.
	const slack = 0x1p-17
	r := e.estimate(e.num(1), e.b.Op(kernel.Sqrt, x))
	s := e.mul(x, r)
	residual := e.residual(x, s, s)
	over, under := e.fma(residual, e.mul(r, e.num(0.5+slack/2)), s), e.fma(residual, e.mul(r, e.num(0.5-slack/2)), s)
	sure := e.and(e.eq(over, under), e.above(x, e.safe()))
	return e.unless(e.not(sure), over, func() value { return e.sqrtByNeighbours(x) })
}

// safe is the magnitude above which residuals and corrections do not underflow.
func (f *format) safe() float64 { return f.minNormal() * pow2(2*f.fraction+4) }

// sqrtByNeighbours is sqrt for any argument.
func (e *emitter) sqrtByNeighbours(x value) value {
	small := e.below(x, 1)
	lift := pow2(2 * e.fraction)
	a := e.mul(x, e.choose(small, lift*lift, 0.25))
	estimate := e.b.Op(kernel.Sqrt, a)
	slope := e.estimate(e.num(0.5), estimate)
	s := estimate
	for range e.refinements() {
		s = e.fma(e.residual(a, s, s), slope, s)
	}

	// Now s is one of the root's two neighbours. The root lies past the midpoint of adjacent floats
	// exactly when a exceeds their product.
	r := e.residual(a, s, s)
	up, down := e.fromBits(e.plus(e.bits(s), 1)), e.fromBits(e.plus(e.bits(s), -1))
	tooLow, highEnough := e.lt(e.mul(s, e.sub(up, s)), r), e.lt(e.mul(s, e.sub(down, s)), r)
	s = e.sel(tooLow, up, e.sel(highEnough, s, down))
	return e.sel(e.finiteAbove(a, 0), e.mul(s, e.choose(small, 1/lift, 2)), e.sel(e.below(a, 0), e.nan(), a))
}

func (e *emitter) rsqrt(x value) value {
	one := e.num(1)
	estimate := e.estimate(one, e.b.Op(kernel.Sqrt, x))
	if e.target.ExactDivide {
		return estimate
	}
	y := estimate
	for range e.refinements() {
		y = e.fma(e.mul(y, e.num(0.5)), e.fma(e.mul(x, y), e.neg(y), one), y)
	}
	return e.sel(e.isFinite(y), y, estimate)
}
