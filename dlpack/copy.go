package dlpack

import (
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/fault"
)

// CopyFrom gives a the elements of src, which has its type and shape. They may overlap.
func (a *Array) CopyFrom(src *Array) error { return describe("CopyFrom", a.copyFrom(src)) }

func (a *Array) copyFrom(src *Array) error {
	return a.onHost(writing, func(to unsafe.Pointer) error {
		return src.onHost(reading, func(from unsafe.Pointer) error {
			switch {
			case src.DType() != a.DType():
				return fault.New(fault.ErrDType, "cannot copy %v to %v: the types differ", src, a)
			case !slices.Equal(src.geometry.Shape, a.geometry.Shape):
				return fault.New(fault.ErrShape, "cannot copy %v to %v: the shapes differ", src, a)
			}
			return move(placed{to, &a.geometry}, placed{from, &src.geometry})
		})
	})
}

// CopyFromBytes gives a the elements in data, which are in row-major order and take exactly ByteSize bytes.
func (a *Array) CopyFromBytes(data []byte) error {
	return describe("CopyFromBytes", a.withBytes(writing, data))
}

// CopyToBytes puts the elements, in row-major order, in a slice of exactly ByteSize bytes.
func (a *Array) CopyToBytes(data []byte) error {
	return describe("CopyToBytes", a.withBytes(reading, data))
}

func (a *Array) withBytes(mode access, data []byte) error {
	return a.onHost(mode, func(first unsafe.Pointer) error {
		if len(data) != a.ByteSize() {
			return fault.New(fault.ErrShape, "%v takes %d bytes, but the slice has %d", a, a.ByteSize(), len(data))
		}
		own := placed{first, &a.geometry}
		if mode == writing {
			return move(own, own.rowMajor(data))
		}
		return move(own.rowMajor(data), own)
	})
}

// Clone returns a writable, aligned, row-major copy.
func (a *Array) Clone() (*Array, error) {
	c, err := a.clone()
	return c, describe("Clone", err)
}

func (a *Array) clone() (c *Array, err error) {
	err = a.onHost(reading, func(unsafe.Pointer) error {
		if c, err = allocate(a.DType(), a.geometry.Shape); err != nil {
			return err
		}
		return c.copyFrom(a)
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// placed is a geometry at an address.
type placed struct {
	first unsafe.Pointer
	*geometry
}

// rowMajor is the same type and shape, laid out in data.
func (p placed) rowMajor(data []byte) placed {
	g, _ := measure(p.dtype, Layout{Shape: p.Shape}) // the shape has passed before
	return placed{unsafe.Pointer(unsafe.SliceData(data)), &g}
}

func (p placed) overlaps(q placed) bool {
	apart := int(uintptr(q.first) - uintptr(p.first))
	return apart+q.low < p.high && p.low < apart+q.high
}

// move copies between two places of one type and shape.
func move(to, from placed) error {
	bytes := to.dtype.bytes(to.size)
	switch {
	case to.contiguous && from.contiguous:
		dst, src := unsafe.Slice((*byte)(to.first), bytes), unsafe.Slice((*byte)(from.first), bytes)
		if used := to.size * to.dtype.bits() % 8; used != 0 {
			// The rest of the last byte may belong to a neighbouring view.
			bytes--
			last := dst[bytes]>>used<<used | src[bytes]&(1<<used-1)
			defer func() { dst[bytes] = last }()
		}
		copy(dst, src[:bytes])
	case to.overlaps(from):
		spare, err := room(bytes)
		if err != nil {
			return err
		}
		between := from.rowMajor(spare)
		moveApart(between, from)
		moveApart(to, between)
	default:
		moveApart(to, from)
	}
	return nil
}

// axis is one loop of a copy, with its steps in bytes.
type axis struct{ n, to, from int }

func moveApart(to, from placed) {
	element := to.dtype.bytes(1)
	width := element // of the pieces that are side by side in both
	var axes []axis
	for i, n := range slices.Backward(to.Shape) {
		next := axis{n, to.Strides[i] * element, from.Strides[i] * element}
		switch {
		case n == 1:
		case len(axes) == 0 && next.to == width && next.from == width:
			width *= n
		default:
			axes = append(axes, next)
		}
	}
	for len(axes) < 2 {
		axes = append(axes, axis{n: 1})
	}
	moveAxes(to.first, from.first, axes, width)
}

// tile is the length of the strips in which the innermost axis is copied, so that a transposition stays in cache.
const tile = 64

// moveAxes copies pieces of width bytes along at least two axes, of which the first is innermost.
func moveAxes(to, from unsafe.Pointer, axes []axis, width int) {
	inner, outer := axes[0], axes[len(axes)-1]
	if len(axes) > 2 {
		for i := range outer.n {
			moveAxes(unsafe.Add(to, i*outer.to), unsafe.Add(from, i*outer.from), axes[:len(axes)-1], width)
		}
		return
	}
	for start := 0; start < inner.n; start += tile {
		strip := axis{min(tile, inner.n-start), inner.to, inner.from}
		for i := range outer.n {
			dst, src := unsafe.Add(to, i*outer.to+start*inner.to), unsafe.Add(from, i*outer.from+start*inner.from)
			switch width {
			case 1:
				moveRow[byte](dst, src, strip)
			case 2:
				moveRow[[2]byte](dst, src, strip)
			case 4:
				moveRow[[4]byte](dst, src, strip)
			case 8:
				moveRow[[8]byte](dst, src, strip)
			default:
				for j := range strip.n {
					copy(unsafe.Slice((*byte)(unsafe.Add(dst, j*strip.to)), width), unsafe.Slice((*byte)(unsafe.Add(src, j*strip.from)), width))
				}
			}
		}
	}
}

func moveRow[T any](to, from unsafe.Pointer, row axis) {
	for i := range row.n {
		*(*T)(unsafe.Add(to, i*row.to)) = *(*T)(unsafe.Add(from, i*row.from))
	}
}
