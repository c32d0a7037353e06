package dtype

import (
	"math"
	"strconv"

	"github.com/x448/float16"
)

// One element travels through the compiler as its stored bits, zero-extended to a uint64.

// Mask has the low t.Bits() bits set.
func (t T) Mask() uint64 { return math.MaxUint64 >> (64 - t.Bits()) }

// FromInt returns the element for v: wrapped for an integer type, rounded for a float.
func (t T) FromInt(v int64) uint64 {
	if t.IsInt() {
		return uint64(v) & t.Mask()
	}
	return t.FromFloat(float64(v))
}

// FromFloat returns the element nearest to v. For an integer type, v must be whole and in range.
func (t T) FromFloat(v float64) uint64 {
	switch t {
	case Float64:
		return math.Float64bits(v)
	case Float32:
		return uint64(math.Float32bits(float32(v)))
	case Float16:
		return uint64(float16.Fromfloat32(roundToOdd(v)).Bits())
	case BFloat16:
		return uint64(BFloat16Bits(roundToOdd(v)))
	case Bool:
		if v != 0 {
			return 1
		}
		return 0
	case Uint64:
		return uint64(v)
	}
	return uint64(int64(v)) & t.Mask()
}

// roundToOdd narrows v so that a second rounding, to 16 bits, equals a single one.
func roundToOdd(v float64) float32 {
	f := float32(v)
	if float64(f) == v || math.IsNaN(v) {
		return f
	}
	bits := math.Float32bits(f)
	if math.Abs(float64(f)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

// BFloat16Bits rounds f to the nearest bfloat16, ties to even. A NaN stays a NaN.
func BFloat16Bits(f float32) uint16 {
	bits := math.Float32bits(f)
	if f != f {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}

// Int returns an integer or Bool element's value, sign-extended if t is signed.
func (t T) Int(bits uint64) int64 {
	if t.IsSigned() {
		spare := 64 - t.Bits()
		return int64(bits<<spare) >> spare
	}
	return int64(bits)
}

// Float returns any element's value as a float64.
func (t T) Float(bits uint64) float64 {
	switch t {
	case Float64:
		return math.Float64frombits(bits)
	case Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case Float16:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(bits) << 16))
	case Uint64:
		return float64(bits)
	}
	return float64(t.Int(bits))
}

// Lowest is the element that no other is below: -Inf for a float.
func (t T) Lowest() uint64 {
	switch {
	case t.IsFloat():
		return t.FromFloat(math.Inf(-1))
	case t.IsSigned():
		return 1 << (t.Bits() - 1)
	}
	return 0
}

// Highest is the element that no other is above: +Inf for a float.
func (t T) Highest() uint64 {
	switch {
	case t.IsFloat():
		return t.FromFloat(math.Inf(1))
	case t.IsSigned():
		return t.Mask() >> 1
	case t == Bool:
		return 1
	}
	return t.Mask()
}

// Format prints an element.
func (t T) Format(bits uint64) string {
	switch {
	case t == Bool:
		return strconv.FormatBool(bits != 0)
	case t.IsFloat():
		return strconv.FormatFloat(t.Float(bits), 'g', -1, t.Wide().Bits())
	case t.IsSigned():
		return strconv.FormatInt(t.Int(bits), 10)
	}
	return strconv.FormatUint(bits, 10)
}
