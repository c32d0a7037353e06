package mathlib

import (
	"math"

	"github.com/axle/axle/internal/dtype"
)

// logSplit writes a positive normal x as 2^k * (1+f), with 1+f between √½ and √2.
// The exponent has exponentOffset added, and word has k + bias in the place of an exponent.
func (e *emitter) logSplit(x value) (exponent, f, word value) {
	low := e.float.FromFloat(math.Sqrt2 / 2)
	word = e.add(e.bits(x), e.b.Bits(e.word, e.float.FromFloat(1)-low))
	exponent = e.fromBits(e.or(e.shr(word, e.fraction), e.bits(e.num(pow2(e.fraction)))))
	m := e.fromBits(e.add(e.mask(word, e.fractionMask()), e.b.Bits(e.word, low)))
	return exponent, e.sub(m, e.num(1)), word
}

// exponentOffset comes of making a float from an integer by its bits; few CPUs can convert 64-bit lanes.
func (f *format) exponentOffset() float64 { return pow2(f.fraction) + float64(f.bias) }

// offsetFor is exponentOffset, allowing for what normalised did.
func (e *emitter) offsetFor(wasTiny value) value {
	return e.choose(wasTiny, e.exponentOffset()+float64(e.fraction), e.exponentOffset())
}

// logParts is k*ln2 + log(1+f).
func (e *emitter) logParts(k, f value) value {
	var y value
	if e.float == dtype.Float32 {
		y = e.fma(e.mul(f, f), e.poly(f, e.logPoly), f)
	} else {
		// A series in f would need over twenty terms. log(1+f) is 2*atanh(s), and 2s is f - s*f.
		s := e.quotient(f, e.add(f, e.num(2)))
		z := e.mul(s, s)
		y = e.fma(s, e.fma(z, e.poly(z, e.logPoly), e.neg(f)), f)
	}
	return e.fma(k, e.num(math.Ln2), y)
}

// logSpecial is the logarithm of anything but a finite positive number.
func (e *emitter) logSpecial(x value) value {
	return e.sel(e.is(x, 0), e.num(math.Inf(-1)), e.sel(e.below(x, 0), e.nan(), x))
}

func (e *emitter) log(x value) value {
	// One unsigned comparison finds all but the positive normal numbers.
	least := e.float.FromFloat(e.minNormal())
	distance := e.sub(e.bits(x), e.b.Bits(e.word, least))
	rare := e.lt(e.like(distance, e.float.Highest()-least-1), distance)
	// A special result travels through the main path as the exponent.
	x, offset := e.unless2(rare, x, e.num(e.exponentOffset()), func() (value, value) {
		scaled, wasTiny := e.normalised(x)
		return scaled, e.sel(e.finiteAbove(scaled, 0), e.offsetFor(wasTiny), e.neg(e.logSpecial(scaled)))
	})
	exponent, f, _ := e.logSplit(x)
	return e.logParts(e.sub(exponent, offset), f)
}

// log1p splits 1+x, and then puts back what rounding that sum lost.
func (e *emitter) log1p(x value) value {
	one := e.num(1)
	u := e.add(x, one)
	exponent, f, word := e.logSplit(u)
	// 2^-k, which for the largest k wraps round to -Inf, where nothing was lost that matters.
	inverse := e.fromBits(e.sub(e.like(word, 2*e.float.FromFloat(1)), e.mask(word, ^e.fractionMask())))
	f = e.fma(e.sub(x, e.sub(u, one)), e.atLeast(0, inverse), f)
	y := e.sel(e.is(x, 0), x, e.logParts(e.sub(exponent, e.num(e.exponentOffset())), f))
	return e.unless(e.not(e.finiteAbove(x, -1)), y, func() value { return e.logSpecial(u) })
}

// logPair is the logarithm of a finite positive x, with about eleven bits beyond a float's.
// It sums 2*atanh(s) = 2s + s³*(2/3 + s²*P(s²)), for s = f/(2+f).
func (e *emitter) logPair(x value) pair {
	x, wasTiny := e.normalised(x)
	exponent, f, _ := e.logSplit(x)
	k := e.sub(exponent, e.offsetFor(wasTiny))

	divisor := e.orderedSum(e.num(2), f)
	inverse := e.quotient(e.num(1), divisor.hi)
	s := e.mul(f, inverse)
	sLow := e.mul(e.fma(e.neg(s), divisor.lo, e.residual(f, s, divisor.hi)), inverse)

	square := e.product(s, s)
	z, third := square.hi, e.pairOf(e.twoThirds)
	series := e.mulPairs(e.scalePair(square, s), e.orderedSum(third.hi, e.fma(z, e.poly(z, e.atanhPoly), third.lo)))
	inner := e.orderedSum(e.add(s, s), series.hi)
	outer := e.orderedSum(e.mul(k, e.num(e.ln2[0])), inner.hi)

	// The low part of s enters through the derivative, 2/(1-z).
	lo := e.fma(sLow, e.poly(z, []float64{2, 2, 2}), series.lo)
	lo = e.fma(k, e.num(e.ln2[1]), e.add(e.add(lo, inner.lo), outer.lo))
	return e.orderedSum(outer.hi, lo)
}
