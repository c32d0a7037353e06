package random

import (
	"math"

	"github.com/axle/axle"
)

// Uniform draws floats from [0, 1): the multiples of the dtype's spacing at 1, all equally likely.
func Uniform(key *axle.Tensor, dt axle.DType, shape ...int) *axle.Tensor {
	g := begin("random.Uniform", key)
	g.Require(dt.IsFloat(), axle.ErrDType, "%v is not a float dtype; see Integers", dt)
	return g.endDraw(unit(g.draw(0, shape), dt).Cast(dt))
}

// fractionBits is the width of the floats' fraction fields.
var fractionBits = map[axle.DType]int{axle.BFloat16: 7, axle.Float16: 10, axle.Float32: 23}

// unit makes random bits the fraction of a number in [1, 2), and subtracts 1. Nothing is rounded, so every
// device agrees and none reaches 1. A 16-bit dtype's values come in a Float32.
func unit(b block, dt axle.DType) *axle.Tensor {
	if dt == axle.Float64 {
		return b.uint64().ShiftRight(12).Or(math.Float64bits(1)).Bitcast(axle.Float64).Sub(1)
	}
	bits := fractionBits[dt]
	return b.uint32().ShiftRight(32 - bits).ShiftLeft(23 - bits).Or(math.Float32bits(1)).Bitcast(axle.Float32).Sub(1)
}

// Normal draws floats from the standard normal distribution, by the Box-Muller transform.
// Its tails reach 8.4 standard deviations in Float64, and 6.7 in the other dtypes.
func Normal(key *axle.Tensor, dt axle.DType, shape ...int) *axle.Tensor {
	g := begin("random.Normal", key)
	g.Require(dt.IsFloat(), axle.ErrDType, "%v is not a float dtype", dt)
	b := g.draw(0, shape)
	var radial, turn *axle.Tensor // in (0, 1] and [0, 1]
	if dt == axle.Float64 {
		radial, turn = unit(b, dt).Neg().Add(1), unit(g.draw(1, shape), dt)
	} else {
		// A conversion keeps all 32 bits of a small number, which is where the tails come from.
		radial, turn = b.hi.Cast(axle.Float32).Add(0.5).Mul(0x1p-32), b.lo.Cast(axle.Float32).Mul(0x1p-32)
	}
	// The cosine takes each of its values once in half a turn.
	return g.endDraw(radial.Log().Mul(-2).Sqrt().Mul(turn.Mul(math.Pi).Cos()).Cast(dt))
}
