package dlpack

import (
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// CopyFrom gives a the elements of src, which has its type and shape. They may overlap, and each may be on the host or
// a CUDA GPU. It is [Array.CopyFromOn] with the [Array.Stream] of a, or else of src, whichever is on a GPU.
func (a *Array) CopyFrom(src *Array) error { return describe("CopyFrom", a.copyFrom(src)) }

// CopyFromOn is [Array.CopyFrom] on a stream, which is of a's GPU if both arrays are on GPUs. A copy within one GPU is
// only queued, and any other is done when the call returns.
func (a *Array) CopyFromOn(src *Array, s Stream) error {
	return describe("CopyFromOn", a.copyOn(src, s))
}

func (a *Array) copyFrom(src *Array) error {
	if a.onGPU() {
		return a.copyOn(src, a.Stream())
	}
	return a.copyOn(src, src.Stream())
}

func (a *Array) copyOn(src *Array, s Stream) error {
	for _, each := range [...]*Array{a, src} {
		if err := each.hold(); err != nil {
			return err
		}
		defer each.lease.Release()
		if !each.Device().IsHost() && !each.onGPU() {
			return each.notOnHost()
		}
	}
	switch {
	case a.ReadOnly():
		return ErrReadOnly
	case src.DType() != a.DType():
		return fault.New(fault.ErrDType, "cannot copy %v to %v: the types differ", src, a)
	case !slices.Equal(src.geometry.Shape, a.geometry.Shape):
		return fault.New(fault.ErrShape, "cannot copy %v to %v: the shapes differ", src, a)
	case a.Size() == 0:
		return nil
	case a.onGPU() || src.onGPU():
		return copyWithGPU(a, src, s)
	}
	return move(a.placed(), src.placed())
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
	if err := a.hold(); err != nil {
		return err
	}
	defer a.lease.Release()
	if len(data) != a.ByteSize() {
		return fault.New(fault.ErrShape, "%v takes %d bytes, but the slice has %d", a, a.ByteSize(), len(data))
	}
	if a.onGPU() {
		bytes := pin("wrap", data, a.geometry.rowMajor())
		defer bytes.Close()
		if mode == writing {
			return a.copyFrom(bytes)
		}
		return bytes.copyFrom(a)
	}
	return a.onHost(mode, func(first unsafe.Pointer) error {
		own := placed{first, &a.geometry}
		if mode == writing {
			return move(own, own.inOrder(data))
		}
		return move(own.inOrder(data), own)
	})
}

// Clone returns a writable, aligned, row-major copy: on the array's CUDA GPU and its stream, or else on the host.
func (a *Array) Clone() (*Array, error) {
	c, err := a.clone()
	return c, describe("Clone", err)
}

func (a *Array) clone() (*Array, error) {
	if a.onGPU() {
		return a.copyTo(a.Device(), a.Stream())
	}
	return a.copyTo(Host, 0)
}

// To is [Array.Clone] to the host or a CUDA GPU, on a stream as for [Array.CopyFromOn].
// An array that is there already is shared, and is ready on that stream.
func (a *Array) To(on Device, s Stream) (*Array, error) {
	if a.Device() == on || on == Host && a.Device().IsHost() {
		if err := a.useOn(s); err != nil {
			return nil, describe("To", err)
		}
		return a.derive("To", func(*DataType, *Layout) error { return nil })
	}
	c, err := a.copyTo(on, s)
	return c, describe("To", err)
}

func (a *Array) copyTo(on Device, s Stream) (*Array, error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	defer a.lease.Release()
	// A copy leaves the rest of a last, partly filled byte as it finds it.
	c, err := allocateOn(on, s, a.DType(), a.geometry.Shape, !a.geometry.wholeBytes())
	if err != nil {
		return nil, err
	}
	if err := c.copyOn(a, s); err != nil {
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

// placed is where a held array is, which is on the host and not empty.
func (a *Array) placed() placed { return placed{native.Pointer(a.Address()), &a.geometry} }

// inOrder is the same type and shape, laid out in data.
func (p placed) inOrder(data []byte) placed {
	return placed{unsafe.Pointer(unsafe.SliceData(data)), new(p.rowMajor())}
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
	case to.overlaps(from.geometry, int(uintptr(from.first)-uintptr(to.first))):
		spare, err := room(bytes)
		if err != nil {
			return err
		}
		between := from.inOrder(spare)
		moveApart(between, from)
		moveApart(to, between)
	default:
		moveApart(to, from)
	}
	return nil
}

// axis is one loop of a copy, with its steps in bytes.
type axis = interop.Axis

// loops returns those of a copy, innermost first, and the width of the pieces that are side by side in both places.
func loops(to, from *geometry) (axes []axis, width int) {
	if to.contiguous && from.contiguous {
		return nil, to.dtype.bytes(to.size)
	}
	element := to.dtype.bytes(1)
	width = element
	for i, n := range slices.Backward(to.Shape) {
		next := axis{N: n, To: to.Strides[i] * element, From: from.Strides[i] * element}
		switch {
		case n == 1:
		case len(axes) == 0 && next.To == width && next.From == width:
			width *= n
		default:
			axes = append(axes, next)
		}
	}
	return axes, width
}

func moveApart(to, from placed) {
	axes, width := loops(to.geometry, from.geometry)
	for len(axes) < 2 {
		axes = append(axes, axis{N: 1})
	}
	moveAxes(to.first, from.first, axes, width)
}

// tile is the length of the strips in which the innermost axis is copied, so that a transposition stays in cache.
const tile = 64

// moveAxes copies pieces of width bytes along at least two axes, of which the first is innermost.
func moveAxes(to, from unsafe.Pointer, axes []axis, width int) {
	inner, outer := axes[0], axes[len(axes)-1]
	if len(axes) > 2 {
		for i := range outer.N {
			moveAxes(unsafe.Add(to, i*outer.To), unsafe.Add(from, i*outer.From), axes[:len(axes)-1], width)
		}
		return
	}
	for start := 0; start < inner.N; start += tile {
		strip := axis{N: min(tile, inner.N-start), To: inner.To, From: inner.From}
		for i := range outer.N {
			dst, src := unsafe.Add(to, i*outer.To+start*inner.To), unsafe.Add(from, i*outer.From+start*inner.From)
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
				for j := range strip.N {
					copy(unsafe.Slice((*byte)(unsafe.Add(dst, j*strip.To)), width), unsafe.Slice((*byte)(unsafe.Add(src, j*strip.From)), width))
				}
			}
		}
	}
}

func moveRow[T any](to, from unsafe.Pointer, row axis) {
	for i := range row.N {
		*(*T)(unsafe.Add(to, i*row.To)) = *(*T)(unsafe.Add(from, i*row.From))
	}
}
