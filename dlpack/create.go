package dlpack

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native/hostmem"
)

// Alignment is that of the arrays that this package allocates, in bytes. It is what dlpack.h asks for.
const Alignment = 256

// New allocates a row-major array of zeros on the host.
func New(dt DataType, shape ...int) (*Array, error) {
	a, err := allocate(dt, shape)
	return a, describe("New", err)
}

// NewLike allocates a row-major array of zeros with the type and shape of another, on the host.
func NewLike(like *Array) (*Array, error) {
	if like == nil {
		return nil, describe("NewLike", errNil)
	}
	a, err := allocate(like.DType(), like.geometry.Shape)
	return a, describe("NewLike", err)
}

// NewOn allocates a row-major array of zeros on the host or a CUDA GPU. There it is ready on the given stream.
func NewOn(on Device, s Stream, dt DataType, shape ...int) (*Array, error) {
	a, err := allocateOn(on, s, dt, shape, true)
	return a, describe("NewOn", err)
}

// NewLikeOn is [NewOn] with the device, type and shape of another array.
func NewLikeOn(like *Array, s Stream) (*Array, error) {
	if like == nil {
		return nil, describe("NewLikeOn", errNil)
	}
	a, err := allocateOn(like.Device(), s, like.DType(), like.geometry.Shape, true)
	return a, describe("NewLikeOn", err)
}

func allocateOn(on Device, s Stream, dt DataType, shape []int, zeros bool) (*Array, error) {
	switch on.Type {
	case CPU:
		return allocate(dt, shape)
	case CUDA:
		return allocateOnGPU(on, s, dt, shape, zeros)
	}
	return nil, fault.New(fault.ErrUnsupported, "only cpu and cuda memory can be allocated here; for %v use its own library", on)
}

func allocateOnGPU(on Device, s Stream, dt DataType, shape []int, zeros bool) (*Array, error) {
	g, err := measure(dt, Layout{Shape: shape})
	if err != nil {
		return nil, err
	}
	stream, err := s.handle()
	if err != nil {
		return nil, err
	}
	b := &buffer{device: on}
	gpu, err := b.gpu()
	if err != nil {
		return nil, err
	}
	if g.size > 0 {
		address, err := gpu.Alloc(g.high, stream)
		if err != nil {
			return nil, err
		}
		b.start, b.free = address, func() { gpu.Free(address) }
	}
	b.streams.note(stream)
	a, err := adopt("allocate", b, dt, g.Layout)
	if err == nil && zeros && g.size > 0 {
		err = gpu.Zero(b.start, g.high, stream)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

var hostMemory = sync.OnceValue(func() int64 { return cpu.List()[0].Memory })

// room makes a slice, or refuses a size for which Go would end the process.
func room(bytes int) ([]byte, error) {
	if bytes > slack && hostMemory() > 0 && int64(bytes) > hostMemory() {
		return nil, fault.New(fault.ErrOutOfMemory, "out of memory: %d bytes are wanted, and the machine has %d", bytes, hostMemory())
	}
	return hostmem.Make[byte](bytes)
}

// allocate takes pinned Go memory, so that a slice from Values cannot dangle.
func allocate(dt DataType, shape []int) (*Array, error) {
	g, err := measure(dt, Layout{Shape: shape})
	if err != nil {
		return nil, err
	}
	data, err := room(g.high + Alignment)
	if err != nil {
		return nil, err
	}
	skip := -uintptr(unsafe.Pointer(&data[0])) % Alignment
	return pin("allocate", data[skip:][:g.high], g), nil
}

func pin(how string, data []byte, g geometry) *Array {
	pinner, first := new(runtime.Pinner), unsafe.SliceData(data)
	if first != nil {
		pinner.Pin(first)
	}
	b := &buffer{device: Host, start: uintptr(unsafe.Pointer(first)), size: len(data), free: pinner.Unpin}
	return newArray(b.open(how), b.start, g)
}

// Wrap views a Go slice as an array, and keeps it alive and pinned. Every element must lie inside the slice.
func Wrap[T axle.Element](data []T, l Layout) (*Array, error) {
	dt := typeFor[T]()
	return wrap("Wrap", unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), dt.bytes(len(data))), dt, l)
}

// WrapBytes is [Wrap] for elements of any type.
func WrapBytes(data []byte, dt DataType, l Layout) (*Array, error) {
	return wrap("WrapBytes", data, dt, l)
}

func wrap(op string, data []byte, dt DataType, l Layout) (*Array, error) {
	g, err := measure(dt, l)
	if err == nil {
		err = g.within(0, len(data))
	}
	if err != nil {
		return nil, describe(op, err)
	}
	return pin("wrap", data, g), nil
}

// WrapPointer views memory that is not Go's, on any device. The caller vouches that the layout fits it.
//
// release may be nil. Otherwise it is called once, after the last user of the memory or when WrapPointer fails,
// and whatever it refers to stays alive until then.
func WrapPointer(data uintptr, on Device, dt DataType, l Layout, release func()) (*Array, error) {
	a, err := adopt("wrap", &buffer{device: on, start: data, free: release}, dt, l)
	return a, describe("WrapPointer", err)
}

// adopt makes the first array on foreign memory whose data pointer is b.start, or frees it.
func adopt(how string, b *buffer, dt DataType, l Layout) (*Array, error) {
	g, err := measure(dt, l)
	switch {
	case err != nil:
	case b.start == 0 && g.size > 0:
		err = errors.New("the data pointer is nil")
	case b.device.Type <= 0:
		err = errors.New("the device has no type")
	}
	if err != nil {
		return nil, b.refuse(err)
	}
	pace()
	base := b.start
	b.start, b.size = base+uintptr(g.Offset+g.low), g.high-g.low
	return newArray(b.open(how), base, g), nil
}

// refuse frees a buffer that was never opened.
func (b *buffer) refuse(err error) error {
	if b.free != nil {
		b.free()
	}
	return err
}
