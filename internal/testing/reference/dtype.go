package reference

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// DType is an element type.
type DType struct {
	bits      int
	signed    bool
	precision int // significant bits of a float, and zero for the other types
	maxExp    int // a float's exponents run from 1-maxExp to maxExp
	boolean   bool
}

var (
	boolType = DType{bits: 8, boolean: true}
	i64      = DType{bits: 64, signed: true}
	f16      = DType{bits: 16, precision: 11, maxExp: 15}
	bf16     = DType{bits: 16, precision: 8, maxExp: 127}
	f32      = DType{bits: 32, precision: 24, maxExp: 127}
	f64      = DType{bits: 64, precision: 53, maxExp: 1023}
)

// Named returns the type with a name such as "uint4" or "bfloat16".
func Named(name string) DType {
	if t, ok := map[string]DType{"bool": boolType, "float16": f16, "bfloat16": bf16, "float32": f32, "float64": f64}[name]; ok {
		return t
	}
	sign, width, _ := strings.Cut(name, "int")
	n, err := strconv.Atoi(width)
	if err != nil {
		panic("reference: no dtype is named " + name)
	}
	return DType{bits: n, signed: sign == ""}
}

func (t DType) isFloat() bool { return t.precision > 0 }

// wide is the type that a float is computed in.
func (t DType) wide() DType {
	if t == f16 || t == bf16 {
		return f32
	}
	return t
}

// Roundoff is the largest relative error of one rounding to a float type.
func (t DType) Roundoff() float64 { return math.Ldexp(1, -t.precision) }

// Largest is a float type's largest finite value.
func (t DType) Largest() float64 { return math.Ldexp(2-2*t.Roundoff(), t.maxExp) }

// SmallestNormal is the value below which a float type loses precision.
func (t DType) SmallestNormal() float64 { return math.Ldexp(1, 1-t.maxExp) }

// ulp is the gap between the floats around the finite v.
func (t DType) ulp(v float64) float64 {
	return math.Ldexp(1, max(math.Ilogb(v), 1-t.maxExp)+1-t.precision)
}

// round returns the float nearest to v, ties to even.
func (t DType) round(v float64) float64 {
	if t == f64 || !finite(v) {
		return v
	}
	gap := t.ulp(v)
	if v = math.RoundToEven(v/gap) * gap; math.Abs(v) > t.Largest() {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

// wrap reduces n to an integer type's range. A uint64 past MaxInt64 is held as a negative number.
func (t DType) wrap(n int64) int64 {
	spare := 64 - t.bits
	if t.signed {
		return n << spare >> spare
	}
	return int64(uint64(n) << spare >> spare)
}

func (t DType) less(a, b int64) bool {
	if t.signed {
		return a < b
	}
	return uint64(a) < uint64(b)
}

// saturate truncates v to an integer type, and clamps it to the type's range.
func (t DType) saturate(v float64) int64 {
	width, lowest := t.bits, int64(0)
	if t.signed {
		width--
		lowest = -1 << width
	}
	switch {
	case math.IsNaN(v):
		return 0
	case v >= math.Ldexp(1, width):
		return int64(uint64(1)<<width - 1)
	case v <= float64(lowest):
		return lowest
	case v < 0:
		return int64(v)
	}
	return int64(uint64(v))
}

// toFloat converts an integer of type t so that rounding the result to another type counts as one rounding.
func (t DType) toFloat(n int64, to DType) float64 {
	size, sign := uint64(n), 1.0
	if t.signed && n < 0 {
		size, sign = -size, -1
	}
	if extra := bits.Len64(size) - 53; extra > 0 && to != f64 && size&(1<<extra-1) != 0 {
		size = (size>>extra | 1) << extra
	}
	return sign * float64(size)
}

func (t DType) decode(stored uint64) element {
	switch t {
	case f64:
		return point(math.Float64frombits(stored))
	case f32:
		return point(float64(math.Float32frombits(uint32(stored))))
	case bf16:
		return point(float64(math.Float32frombits(uint32(stored) << 16)))
	case f16:
		return point(float64(float16.Frombits(uint16(stored)).Float32()))
	}
	return element{n: t.wrap(int64(stored))}
}

func (t DType) encode(e element) uint64 {
	switch t {
	case f64:
		return math.Float64bits(e.lo)
	case f32:
		return uint64(math.Float32bits(float32(e.lo)))
	case bf16:
		return uint64(math.Float32bits(float32(e.lo)) >> 16)
	case f16:
		return uint64(float16.Fromfloat32(float32(e.lo)).Bits())
	}
	return uint64(e.n) << (64 - t.bits) >> (64 - t.bits)
}

// number gives a Go number the type t.
func (t DType) number(v any) element {
	switch v := v.(type) {
	case bool:
		return t.convert(truth(v), boolType)
	case int:
		return t.convert(element{n: int64(v)}, i64)
	case int64:
		return t.convert(element{n: v}, i64)
	case uint64:
		return t.convert(element{n: int64(v)}, DType{bits: 64})
	}
	return t.convert(point(v.(float64)), f64)
}

// convert changes an exact element of another type to t.
func (t DType) convert(e element, from DType) element {
	switch {
	case t.boolean:
		return truth(e.n != 0 || e.lo != 0)
	case t.isFloat() && from.isFloat():
		return point(t.round(e.lo))
	case t.isFloat():
		return point(t.round(from.toFloat(e.n, t)))
	case from.isFloat():
		return element{n: t.saturate(e.lo)}
	}
	return element{n: t.wrap(e.n)}
}
