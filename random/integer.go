package random

import (
	"math"

	"github.com/axle/axle"
)

// Bits draws integers of 8 bits or more, every value of the dtype equally likely.
func Bits(key *axle.Tensor, dt axle.DType, shape ...int) *axle.Tensor {
	g := begin("random.Bits", key)
	g.requireInteger(dt)
	b := g.draw(0, shape)
	if dt.Bits() == 64 {
		return g.endDraw(b.uint64().Cast(dt))
	}
	return g.endDraw(b.uint32().Cast(dt))
}

func (g generator) requireInteger(dt axle.DType) {
	g.Require(dt.IsInt() && dt.Bits() >= 8, axle.ErrDType, "%v is not an integer dtype of 8 bits or more", dt)
}

// Integers draws from lo up to but not including hi. Each is scaled down from 128 random bits,
// so that even over the widest range no value is likelier than another by more than one part in 2^64.
func Integers(key *axle.Tensor, dt axle.DType, lo, hi int64, shape ...int) *axle.Tensor {
	g := begin("random.Integers", key)
	g.requireInteger(dt)
	g.Require(lo < hi, nil, "the range [%d, %d) is empty", lo, hi)
	g.Require(holds(dt, lo) && holds(dt, hi-1), axle.ErrDType, "%v cannot hold the range [%d, %d)", dt, lo, hi)
	return g.endDraw(g.below(uint64(hi)-uint64(lo), shape).Add(uint64(lo)).Cast(dt))
}

func holds(dt axle.DType, v int64) bool {
	if dt.IsSigned() {
		return v>>(dt.Bits()-1) == v>>63
	}
	return v >= 0 && v>>dt.Bits() == 0
}

// below returns floor(r * span / 2^128) in a Uint64, for 128 random bits r.
func (g generator) below(span uint64, shape []int) *axle.Tensor {
	high, low := g.draw(0, shape), g.draw(1, shape)
	carry := g.Own(axle.Full(g.device, axle.Uint64, 0))
	// Long multiplication in digits of 32 bits, keeping only what carries out of the top.
	for _, digit := range []*axle.Tensor{low.lo, low.hi, high.lo, high.hi} {
		digit = digit.Cast(axle.Uint64)
		under := digit.Mul(span & math.MaxUint32).Add(carry.And(uint64(math.MaxUint32)))
		carry = digit.Mul(span >> 32).Add(carry.ShiftRight(32)).Add(under.ShiftRight(32))
	}
	return carry
}

// Bernoulli draws Bools that are true with probability p, to within 2^-33.
// For a tensor of probabilities, compare [Uniform] with it.
func Bernoulli(key *axle.Tensor, p float64, shape ...int) *axle.Tensor {
	g := begin("random.Bernoulli", key)
	g.Require(p >= 0 && p <= 1, nil, "the probability %v is not within 0 to 1", p)
	bits := g.draw(0, shape).uint32()
	if threshold := math.Round(p * 0x1p32); threshold <= math.MaxUint32 {
		return g.endDraw(bits.Less(uint32(threshold)))
	}
	return g.endDraw(bits.LessEqual(uint32(math.MaxUint32)))
}
