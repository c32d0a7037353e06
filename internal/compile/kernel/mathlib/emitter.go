package mathlib

import (
	"math"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
)

type value = kernel.Value

// emitter is the notation that the functions are written in.
type emitter struct {
	b       *kernel.Builder
	target  *hardware.Target
	*format // of the operation being expanded

	tables map[*format]kernel.MemID // the digits of 2/π, once declared
}

func (e *emitter) num(c float64) value { return e.b.Float(e.float, c) }
func (e *emitter) inf() value          { return e.num(math.Inf(1)) }
func (e *emitter) nan() value          { return e.num(math.NaN()) }

func (e *emitter) add(x, y value) value    { return e.b.Op(kernel.Add, x, y) }
func (e *emitter) sub(x, y value) value    { return e.b.Op(kernel.Sub, x, y) }
func (e *emitter) mul(x, y value) value    { return e.b.Op(kernel.Mul, x, y) }
func (e *emitter) fma(x, y, z value) value { return e.b.Op(kernel.Fma, x, y, z) }
func (e *emitter) neg(x value) value       { return e.b.Op(kernel.Neg, x) }
func (e *emitter) abs(x value) value       { return e.b.Op(kernel.Abs, x) }
func (e *emitter) round(x value) value     { return e.b.Op(kernel.Round, x) }

// atLeast and atMost let a NaN through.
func (e *emitter) atLeast(c float64, x value) value { return e.b.Op(kernel.Max, e.num(c), x) }
func (e *emitter) atMost(c float64, x value) value  { return e.b.Op(kernel.Min, e.num(c), x) }

func (e *emitter) eq(x, y value) value            { return e.b.Op(kernel.Eq, x, y) }
func (e *emitter) lt(x, y value) value            { return e.b.Op(kernel.Lt, x, y) }
func (e *emitter) is(x value, c float64) value    { return e.eq(x, e.num(c)) }
func (e *emitter) below(x value, c float64) value { return e.lt(x, e.num(c)) }
func (e *emitter) above(x value, c float64) value { return e.lt(e.num(c), x) }
func (e *emitter) isNaN(x value) value            { return e.b.Op(kernel.Ne, x, x) }
func (e *emitter) isFinite(x value) value         { return e.lt(e.abs(x), e.inf()) }

// finiteAbove tests c < x < Inf.
func (e *emitter) finiteAbove(x value, c float64) value {
	return e.and(e.above(x, c), e.lt(x, e.inf()))
}

func (e *emitter) and(x, y value) value       { return e.b.Op(kernel.And, x, y) }
func (e *emitter) or(x, y value) value        { return e.b.Op(kernel.Or, x, y) }
func (e *emitter) xor(x, y value) value       { return e.b.Op(kernel.Xor, x, y) }
func (e *emitter) not(x value) value          { return e.b.Op(kernel.Not, x) }
func (e *emitter) sel(cond, x, y value) value { return e.b.Select(cond, x, y) }

// choose selects between two constants.
func (e *emitter) choose(cond value, x, y float64) value { return e.sel(cond, e.num(x), e.num(y)) }

// like is the integer constant c in the type of x.
func (e *emitter) like(x value, c uint64) value { return e.b.Bits(e.b.Type(x), c&e.b.Type(x).Mask()) }

func (e *emitter) mask(x value, c uint64) value { return e.and(x, e.like(x, c)) }
func (e *emitter) plus(x value, c int) value    { return e.add(x, e.like(x, uint64(c))) }
func (e *emitter) shl(x value, n int) value     { return e.b.Op(kernel.Shl, x, e.like(x, uint64(n))) }
func (e *emitter) shr(x value, n int) value     { return e.b.Op(kernel.Shr, x, e.like(x, uint64(n))) }

func (e *emitter) bits(x value) value     { return e.b.Bitcast(e.word, x) }
func (e *emitter) fromBits(x value) value { return e.b.Bitcast(e.float, x) }
func (e *emitter) signOf(x value) value   { return e.mask(e.bits(x), e.signBit()) }

// flip negates x where the word sign has its top bit set. Its other bits must be clear.
func (e *emitter) flip(x, sign value) value { return e.fromBits(e.xor(e.bits(x), sign)) }

// poly evaluates a polynomial by Horner's rule.
func (e *emitter) poly(x value, c []float64) value {
	sum := e.num(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		sum = e.fma(sum, x, e.num(c[i]))
	}
	return sum
}

// unless is usual, except where cond holds: there it is what rare gives, which is computed behind a branch.
func (e *emitter) unless(cond, usual value, rare func() value) value {
	result := e.b.Var(usual)
	e.b.If(cond, func() { e.b.Set(result, rare()) })
	return e.b.Get(result)
}

// unless2 is unless for two values.
func (e *emitter) unless2(cond, x, y value, rare func() (value, value)) (value, value) {
	first, second := e.b.Var(x), e.b.Var(y)
	e.b.If(cond, func() {
		x, y := rare()
		e.b.Set(first, x)
		e.b.Set(second, y)
	})
	return e.b.Get(first), e.b.Get(second)
}

// normalised multiplies a subnormal x >= 0 by 2^fraction, which makes it normal, and says where it did.
// Tests for zero should look at the product: a target may flush in arithmetic and yet not in comparisons.
func (e *emitter) normalised(x value) (scaled, wasTiny value) {
	wasTiny = e.below(x, e.minNormal())
	return e.mul(x, e.choose(wasTiny, pow2(e.fraction), 1)), wasTiny
}
