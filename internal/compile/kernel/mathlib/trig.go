package mathlib

import (
	"math"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func (e *emitter) sin(x value) value { return e.flip(e.sinShifted(e.abs(x), 0), e.signOf(x)) }
func (e *emitter) cos(x value) value { return e.sinShifted(e.abs(x), 1) }

// sinShifted is sin(a + quarters*π/2), for a >= 0.
func (e *emitter) sinShifted(a value, quarters int) value {
	pieces, limit := e.halfPi, e.trigLimit
	if !e.target.FusedFMA {
		pieces, limit = e.halfPiShort, e.trigLimitShort
	}
	n, quadrant := e.nearestMultiple(a, 2/math.Pi, 0)
	r, quadrant := e.unless2(e.above(a, limit), e.subtractMultiple(a, n, pieces), quadrant, func() (value, value) {
		return e.reduceHuge(a)
	})
	quadrant = e.plus(quadrant, quarters)

	z := e.mul(r, r)
	sin := e.fma(e.mul(r, z), e.poly(z, e.sinPoly), r)
	cos := e.fma(z, e.poly(z, e.cosPoly), e.num(1))
	y := e.sel(e.eq(e.mask(quadrant, 1), e.like(quadrant, 0)), sin, cos)
	return e.flip(y, e.mask(e.shl(quadrant, e.word.Bits()-2), e.signBit()))
}

// reduceHuge writes a as quadrant*π/2 + r, modulo 2π, by Payne and Hanek's method: it multiplies a's
// significand by just those digits of 2/π that give neither whole turns nor negligible amounts.
func (e *emitter) reduceHuge(a value) (r, quadrant value) {
	bits := e.bits(a)
	whole := e.or(e.mask(bits, e.fractionMask()), e.like(bits, 1<<e.fraction))
	significand := make([]value, e.word.Bits()/32)
	for i := range significand {
		significand[i] = e.b.Convert(dtype.Uint32, e.shr(whole, 32*i))
	}
	// The product is a fraction of a turn. Its lowest third is spoilt by the digits left out; the rest
	// outlasts the worst cancellation, which is 30 bits in float32 and 61 in float64.
	exponent := e.b.Convert(dtype.Uint32, e.shr(bits, e.fraction))
	turn := e.mulLow(e.digitsOfTwoOverPi(exponent, 3*len(significand)), significand)[len(significand):]

	top := len(turn) - 1
	quadrant = e.shr(e.plus(turn[top], 1<<29), 30)
	turn[top] = e.b.Bitcast(dtype.Int32, e.sub(turn[top], e.shl(quadrant, 30)))

	var sum pair // in quadrants, from 16-bit digits, which convert exactly
	for i := range 2 * len(turn) {
		digit := e.mask(turn[top-i/2], 0xffff)
		if i%2 == 0 {
			digit = e.shr(turn[top-i/2], 16)
		}
		term := e.mul(e.b.Convert(e.float, e.b.Bitcast(dtype.Int32, digit)), e.num(pow2(-14-16*i)))
		if i == 0 {
			sum = pair{term, e.sub(a, a)} // NaN for an infinite a
			continue
		}
		next := e.orderedSum(sum.hi, term)
		sum = pair{next.hi, e.add(sum.lo, next.lo)}
	}
	angle := e.mulPairs(sum, e.pairOf(e.halfPi))
	return e.add(angle.hi, angle.lo), e.b.Convert(e.word, quadrant)
}

// digitsOfTwoOverPi returns the fraction of ulp/(2π), for the ulp of a float with the given biased exponent,
// in words, lowest first.
func (e *emitter) digitsOfTwoOverPi(exponent value, words int) []value {
	const leadingZeros = 64
	start := leadingZeros - 2 - e.bias - e.fraction
	table, ok := e.tables[e.format]
	if !ok {
		data := twoOverPi[:(2*e.bias+1+start)/32+words+1]
		table = e.b.Declare(kernel.Mem{Space: kernel.Table, Type: dtype.Uint32, Len: len(data), Data: data})
		e.tables[e.format] = table
	}
	// A driver may run these loads for lanes that skip the branch, so they are in range for any exponent.
	position := e.plus(e.b.Op(kernel.Max, e.mask(exponent, uint64(2*e.bias+1)), e.like(exponent, uint64(-start))), start)
	first, shift := e.b.Bitcast(dtype.Int32, e.shr(position, 5)), e.mask(position, 31)
	digits := make([]value, words)
	upper := e.b.Load(table, first, kernel.None)
	for i := 1; i <= words; i++ {
		lower := e.b.Load(table, e.plus(first, i), kernel.None)
		// Two shifts, because one by 32 is unspecified.
		carried := e.b.Op(kernel.Shr, e.shr(lower, 1), e.xor(shift, e.like(shift, 31)))
		digits[words-i] = e.or(e.b.Op(kernel.Shl, upper, shift), carried)
		upper = lower
	}
	return digits
}

// mulLow returns the low len(x) words of x*y. Words are Uint32, lowest first.
func (e *emitter) mulLow(x, y []value) []value {
	zero, one := e.like(x[0], 0), e.like(x[0], 1)
	product := make([]value, len(x))
	for i := range product {
		product[i] = zero
	}
	for j, factor := range y {
		carry := zero
		for i := j; i < len(x); i++ {
			lo, hi := e.mul(x[i-j], factor), e.b.Op(kernel.MulHi, x[i-j], factor)
			for _, term := range []value{carry, product[i]} {
				if term != zero {
					lo = e.add(lo, term)
					hi = e.add(hi, e.sel(e.lt(lo, term), one, zero))
				}
			}
			product[i], carry = lo, hi
		}
	}
	return product
}
