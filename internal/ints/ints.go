// Package ints has the integer arithmetic of sizes that the standard library lacks.
package ints

import (
	"encoding/binary"
	"math/bits"
)

// CeilDiv is n/d rounded up, for an n that is not negative.
func CeilDiv(n, d int) int { return (n + d - 1) / d }

// RoundUp is the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }

// CeilPow2 is the least power of two that is at least n.
func CeilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// GCD is the greatest common divisor, which is never negative. That of 0 and x is |x|.
func GCD(x, y int) int {
	for y != 0 {
		x, y = y, x%y
	}
	return max(x, -x)
}

// Bit is 1 for true and 0 for false.
func Bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// AppendKey adds a list to the key of a map, after its length.
func AppendKey(key []byte, list ...int) []byte {
	key = binary.AppendUvarint(key, uint64(len(list)))
	for _, n := range list {
		key = binary.AppendUvarint(key, uint64(n))
	}
	return key
}
