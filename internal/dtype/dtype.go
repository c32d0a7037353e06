// Package dtype names the element types that every layer of axle shares.
package dtype

import "strconv"

// T is an element type. The zero value is invalid.
type T uint8

// The element types, in the order of the public axle.DType.
const (
	Invalid T = iota
	Bool
	Int2
	Int4
	Int8
	Int16
	Int32
	Int64
	Uint2
	Uint4
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	count
)

var table = [count]struct {
	name string
	bits int
}{
	{"invalid", 0}, {"bool", 8},
	{"int2", 2}, {"int4", 4}, {"int8", 8}, {"int16", 16}, {"int32", 32}, {"int64", 64},
	{"uint2", 2}, {"uint4", 4}, {"uint8", 8}, {"uint16", 16}, {"uint32", 32}, {"uint64", 64},
	{"float16", 16}, {"bfloat16", 16}, {"float32", 32}, {"float64", 64},
}

// All lists the valid types.
func All() []T {
	all := make([]T, 0, count-1)
	for t := Bool; t < count; t++ {
		all = append(all, t)
	}
	return all
}

// Valid reports whether t is one of the named types.
func (t T) Valid() bool { return t > Invalid && t < count }

func (t T) String() string {
	if t >= count {
		return "dtype(" + strconv.Itoa(int(t)) + ")"
	}
	return table[t].name
}

// Bits is the stored width of an element. A Bool is a byte that holds 0 or 1.
func (t T) Bits() int {
	if t >= count {
		return 0
	}
	return table[t].bits
}

// Size is the stored width in bytes, and zero for the packed types.
func (t T) Size() int { return t.Bits() / 8 }

// Bytes is the room that n elements take.
func (t T) Bytes(n int) int {
	if t.IsPacked() {
		per := 8 / t.Bits()
		return (n + per - 1) / per
	}
	return n * t.Size()
}

// IsFloat reports whether t is a floating-point type.
func (t T) IsFloat() bool { return t >= Float16 && t <= Float64 }

// IsHalf reports whether t is one of the two 16-bit floats.
func (t T) IsHalf() bool { return t == Float16 || t == BFloat16 }

// IsInt reports whether t is a signed or unsigned integer type.
func (t T) IsInt() bool { return t >= Int2 && t <= Uint64 }

// IsSigned reports whether t is a signed integer type.
func (t T) IsSigned() bool { return t >= Int2 && t <= Int64 }

// IsUnsigned reports whether t is an unsigned integer type.
func (t T) IsUnsigned() bool { return t >= Uint2 && t <= Uint64 }

// IsPacked reports whether several elements share a byte, low bits first.
func (t T) IsPacked() bool { return t == Int2 || t == Int4 || t == Uint2 || t == Uint4 }

// Wide is the type that t is computed in: itself, or the 32-bit type of its kind if it is narrower.
func (t T) Wide() T {
	switch {
	case t == Bool || t.Bits() >= 32:
		return t
	case t.IsFloat():
		return Float32
	case t.IsSigned():
		return Int32
	}
	return Uint32
}

// Unsigned is the unsigned integer type as wide as t.
func (t T) Unsigned() T {
	for u := Uint2; u <= Uint64; u++ {
		if u.Bits() == t.Bits() {
			return u
		}
	}
	return Invalid
}

// Signed is the signed integer type as wide as t.
func (t T) Signed() T { return t.Unsigned() - Uint2 + Int2 }

// Named returns the type whose String is name, or Invalid.
func Named(name string) T {
	for _, t := range All() {
		if t.String() == name {
			return t
		}
	}
	return Invalid
}
