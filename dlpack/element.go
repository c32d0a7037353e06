package dlpack

import (
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
)

// typed is onHost for an array whose lanes must be of type T.
func typed[T axle.Element](op string, a *Array, mode access, f func(first unsafe.Pointer) error) error {
	return describe(op, a.onHost(mode, func(first unsafe.Pointer) error {
		if want, got := typeFor[T](), a.DType(); got.Code != want.Code || got.Bits != want.Bits {
			return fault.New(fault.ErrDType, "the Go type is for %v, and the array is %v", want, a)
		}
		return f(first)
	}))
}

// raw views one number as bytes, which may be copied to and from any address.
func raw[T axle.Element](p *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// locate returns the bytes of one number.
func (a *Array) locate(first unsafe.Pointer, index []int) ([]byte, error) {
	g := &a.geometry
	lanes, width, rank := int(g.dtype.Lanes), int(g.dtype.Bits)/8, len(g.Shape)
	if want := rank + min(lanes-1, 1); len(index) != want {
		return nil, fault.New(fault.ErrShape, "%v takes %d indices, not %d", a, want, len(index))
	}
	at := 0
	for axis, i := range index {
		n, stride := lanes, 1
		if axis < rank {
			n, stride = g.Shape[axis], g.Strides[axis]*lanes
		}
		i, err := position("index", i, n)
		if err != nil {
			return nil, err
		}
		at += i * stride
	}
	return unsafe.Slice((*byte)(unsafe.Add(first, at*width)), width), nil
}

// Get reads one element. Negative indices count from the end. With several lanes, a last index picks one.
func Get[T axle.Element](a *Array, index ...int) (value T, err error) {
	err = typed[T]("Get", a, reading, func(first unsafe.Pointer) error {
		bytes, err := a.locate(first, index)
		copy(raw(&value), bytes)
		return err
	})
	return value, err
}

// Set writes the element that [Get] would read.
func Set[T axle.Element](a *Array, value T, index ...int) error {
	return typed[T]("Set", a, writing, func(first unsafe.Pointer) error {
		bytes, err := a.locate(first, index)
		copy(bytes, raw(&value))
		return err
	})
}

// Fill writes value to every lane of the elements from start up to end, counted in row-major order.
func Fill[T axle.Element](a *Array, value T, start, end int) error {
	return typed[T]("Fill", a, writing, func(first unsafe.Pointer) error {
		g := &a.geometry
		if start < 0 || start > end || end > g.size {
			return fault.New(fault.ErrIndex, "%d to %d is out of range for %d elements", start, end, g.size)
		}
		width, run := g.dtype.bytes(1), 1
		if g.contiguous {
			run = end - start
		}
		for i := start; i < end; i += run {
			at := 0
			for axis, rest := len(g.Shape)-1, i; rest > 0; axis-- {
				at, rest = at+rest%g.Shape[axis]*g.Strides[axis], rest/g.Shape[axis]
			}
			bytes := unsafe.Slice((*byte)(unsafe.Add(first, at*width)), run*width)
			for done := copy(bytes, raw(&value)); done < len(bytes); {
				done += copy(bytes[done:], bytes[:done])
			}
		}
		return nil
	})
}

// Values views a contiguous array's memory as a slice, lane after lane. If the array is read-only, do not write to it.
//
// Unless the memory came from [New] or a Go slice, the slice is valid only while the array is open and
// reachable; a deferred Close sees to both.
func Values[T axle.Element](a *Array) (values []T, err error) {
	err = typed[T]("Values", a, reading, func(first unsafe.Pointer) error {
		if !a.IsContiguous() {
			return a.notContiguous()
		}
		if uintptr(first)%unsafe.Alignof(*new(T)) != 0 {
			return fault.New(fault.ErrUnsupported, "%v is not aligned for its type; Clone it first", a)
		}
		values = unsafe.Slice((*T)(first), a.Size()*int(a.DType().Lanes))
		return nil
	})
	return values, err
}
