// Package reference evaluates tensor programs with plain loops, and shares no code with axle.
//
// Its methods have the names and meanings of axle.Tensor's. A float is carried as the interval of all
// results that honest arithmetic could give, whatever the order of a sum and whether or not multiplies
// and adds fuse, so a test needs no tolerance of its own. Where nothing rounds, the interval is one number.
// Arguments are trusted: a wrong one panics.
package reference

import (
	"fmt"
	"math"
	"slices"
)

// Array is a dense, row-major tensor.
type Array struct {
	machine *Machine
	dtype   DType
	shape   []int
	data    []element
}

func size(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

func (m *Machine) tabulate(t DType, shape []int, at func(i int) element) *Array {
	a := &Array{m, t, slices.Clone(shape), make([]element, size(shape))}
	for i := range a.data {
		a.data[i] = at(i)
	}
	return a
}

// Generate makes an array of the Go numbers that at returns.
func (m *Machine) Generate(t DType, shape []int, at func(i int) any) *Array {
	return m.tabulate(t, shape, func(i int) element { return t.number(at(i)) })
}

// Full makes an array of one Go number.
func (m *Machine) Full(t DType, value any, shape ...int) *Array {
	return m.Generate(t, shape, func(int) any { return value })
}

// Arange makes the vector 0, 1, ..., n-1.
func (m *Machine) Arange(t DType, n int) *Array {
	return m.Generate(t, []int{n}, func(i int) any { return i })
}

// FromBytes makes an array of stored elements: little-endian, and packed low bits first.
func (m *Machine) FromBytes(t DType, raw []byte, shape ...int) *Array {
	return m.tabulate(t, shape, func(i int) element {
		var stored uint64
		for b := range (t.bits + 7) / 8 {
			stored |= uint64(raw[i*t.bits/8+b]) << (8 * b)
		}
		return t.decode(stored >> (i * t.bits % 8))
	})
}

// Bytes is the inverse of FromBytes, for an array whose elements are exact.
func (a *Array) Bytes() []byte {
	width := a.dtype.bits
	raw := make([]byte, (len(a.data)*width+7)/8)
	for i, e := range a.data {
		stored := a.dtype.encode(e) << (i * width % 8)
		for b := range (width + 7) / 8 {
			raw[i*width/8+b] |= byte(stored >> (8 * b))
		}
	}
	return raw
}

// Shape returns the size of each axis.
func (a *Array) Shape() []int { return slices.Clone(a.shape) }

// DType returns the element type.
func (a *Array) DType() DType { return a.dtype }

// Size returns the number of elements.
func (a *Array) Size() int { return len(a.data) }

// Floats returns the middle of each interval of a float array.
func (a *Array) Floats() []float64 {
	out := make([]float64, len(a.data))
	for i, e := range a.data {
		if out[i] = e.lo; !e.exact() {
			out[i] = e.lo/2 + e.hi/2
		}
	}
	return out
}

// Vague counts the elements of which less than about half the digits are known,
// and on which Check therefore proves little.
func (a *Array) Vague() int {
	n, width := 0, 4*math.Sqrt(a.dtype.Roundoff())
	for _, e := range a.data {
		if !e.exact() && e.hi-e.lo > width*(1+min(math.Abs(e.lo), math.Abs(e.hi), math.MaxFloat64/8)) {
			n++
		}
	}
	return n
}

// Format prints element i.
func (a *Array) Format(i int) string {
	switch e := a.data[i]; {
	case e.isUnknown():
		return "anything"
	case !e.exact():
		return fmt.Sprintf("%v to %v", e.lo, e.hi)
	case a.dtype.isFloat():
		return fmt.Sprint(e.hi)
	case a.dtype.signed:
		return fmt.Sprint(e.n)
	default:
		return fmt.Sprint(uint64(e.n))
	}
}

// Check returns the positions at which stored elements are wrong. The two zeros count as equal.
func (a *Array) Check(raw []byte) (wrong []int) {
	for i, got := range a.machine.FromBytes(a.dtype, raw, a.shape...).data {
		want := a.data[i]
		inside := got.n == want.n && got.lo >= want.lo && got.lo <= want.hi
		if right := inside || want.isUnknown() || want.isNaN() && got.isNaN(); !right {
			wrong = append(wrong, i)
		}
	}
	return wrong
}
