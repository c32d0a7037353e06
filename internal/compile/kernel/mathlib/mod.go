package mathlib

import (
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// modBits is the length of a quotient whose estimate is still within a half of the truth.
func (f *format) modBits() int { return f.fraction - 3 }

// mod finds an exact remainder of either sign, smaller than y, and then gives it y's sign.
func (e *emitter) mod(x, y value) value {
	a, b := e.abs(x), e.abs(y)
	q := e.round(e.quotient(x, y))
	moderate := e.and(e.above(b, pow2(-e.bias/2)), e.below(b, pow2(e.bias/2)))
	ordinary := e.and(moderate, e.below(e.abs(q), pow2(e.modBits())))
	r := e.unless(e.not(ordinary), e.residual(x, q, y), func() value {
		defined := e.and(e.isFinite(x), e.above(b, 0))
		size := e.longRemainder(a, b, e.xor(e.signOf(x), e.signOf(y)))
		return e.sel(defined, e.flip(size, e.signOf(y)), e.nan())
	})
	r = e.sel(e.lt(a, b), x, r)
	zero := e.is(e.add(r, r), 0) // also where the sum below would flush r
	r = e.sel(e.xor(e.below(r, 0), e.below(y, 0)), e.add(r, y), r)
	return e.sel(e.and(zero, e.above(b, 0)), e.fromBits(e.signOf(y)), r)
}

// longRemainder is ±a modulo b, for a >= b > 0 and a sign as flip takes it. It divides the significands,
// bringing down modBits zeros at a time, in at most 14 turns for float32 and 43 for float64.
func (e *emitter) longRemainder(a, b, sign value) value {
	unpack := func(x value) (significand, exponent, scaled, wasTiny value) {
		scaled, wasTiny = e.normalised(x)
		exponent = e.shr(e.bits(scaled), e.fraction)
		significand = e.fromBits(e.or(e.mask(e.bits(scaled), e.fractionMask()), e.bits(e.num(1))))
		return significand, e.sel(wasTiny, exponent, e.plus(exponent, e.fraction)), scaled, wasTiny
	}
	top, topExponent, _, _ := unpack(a)
	bottom, bottomExponent, scaled, wasTiny := unpack(b)
	inverse := e.quotient(e.num(1), bottom)

	rest := e.b.Var(e.flip(top, sign))
	// The count is an Int32 because NVIDIA's driver 580 never leaves this loop if it counts down in 64 bits.
	count := func(n int) value { return e.b.Int(dtype.Int32, n) }
	zeros := e.b.Op(kernel.Max, e.sub(e.b.Convert(dtype.Int32, topExponent), e.b.Convert(dtype.Int32, bottomExponent)), count(0))
	e.b.For(count(0), e.b.Op(kernel.Max, zeros, count(1)), count(e.modBits()), func(done value) {
		step := e.b.Convert(e.word, e.b.Op(kernel.Min, e.sub(zeros, done), count(e.modBits())))
		r := e.mul(e.b.Get(rest), e.power(e.plus(step, e.bias)))
		e.b.Set(rest, e.residual(r, e.round(e.mul(r, inverse)), bottom))
	})
	r := e.b.Get(rest)
	r = e.sel(e.below(r, 0), e.add(r, bottom), r) // before scaling, which might flush it
	unit := e.fromBits(e.mask(e.bits(scaled), e.float.Highest()))
	return e.mul(e.mul(r, unit), e.choose(wasTiny, pow2(-e.fraction), 1))
}
