package dlpack

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/native"
)

// Array is a strided view of memory on some device. Its description never changes, and can be read after Close.
type Array struct {
	geometry geometry
	base     uintptr // what the offset counts from
	share    *share
	lease    *multicore.Lease
}

// share is what an array gives back when it ends.
type share struct {
	*buffer
	loan atomic.Pointer[bridge.Loan]
}

// newArray makes another user of b.
func newArray(b *buffer, base uintptr, g geometry) *Array {
	b.retain()
	live.arrays.Add(1)
	a := &Array{geometry: g, base: base, share: &share{buffer: b}}
	a.lease = multicore.NewLease(a, a.share.end)
	return a
}

func (s *share) end() {
	if loan := s.loan.Load(); loan != nil {
		loan.Free(loan.Handle)
	}
	s.release()
	live.arrays.Add(-1)
}

func init() {
	bridge.Protect = func(array any) { array.(*Array).share.readOnly = true }
	bridge.ReadyOn = func(array any, stream uintptr) { array.(*Array).share.streams.note(stream) }
	bridge.Lend = func(array any, lend func(any) (bridge.Loan, error)) (uintptr, *multicore.Lease, error) {
		a := array.(*Array)
		if err := a.hold(); err != nil {
			return 0, nil, err
		}
		if a.share.loan.Load() == nil {
			loan, err := lend(a)
			if err != nil {
				a.lease.Release()
				return 0, nil, err
			}
			if !a.share.loan.CompareAndSwap(nil, &loan) {
				loan.Free(loan.Handle)
			}
		}
		return a.share.loan.Load().Handle, a.lease, nil
	}
}

// ErrReadOnly means that an array's memory must not be written, as when it is a tensor's.
var ErrReadOnly = errors.New("the array is read-only")

var (
	errNil    = errors.New("the array is nil")
	errClosed = fault.New(fault.ErrClosed, "the array is closed")
)

// hold keeps the memory until a.lease is released.
func (a *Array) hold() error {
	if a == nil || a.lease == nil {
		return errNil
	}
	if !a.lease.Hold() {
		return errClosed
	}
	return nil
}

type access bool

const reading, writing access = false, true

// onHost calls f with the address of the first element, which stays valid until it returns.
func (a *Array) onHost(mode access, f func(first unsafe.Pointer) error) error {
	if err := a.hold(); err != nil {
		return err
	}
	defer a.lease.Release()
	switch b := a.share.buffer; {
	case !b.device.IsHost() && b.mirror == nil:
		return a.notOnHost()
	case mode == writing && b.readOnly:
		return ErrReadOnly
	case a.geometry.size == 0:
		return f(nil) // its address may be just past a Go object, where no pointer may point
	case b.mirror != nil:
		start, err := b.mirror.fetch(b)
		if err != nil {
			return err
		}
		return f(native.Pointer(start + (a.Address() - b.start)))
	}
	return f(native.Pointer(a.Address()))
}

func (a *Array) notOnHost() error {
	if a.onGPU() {
		return fault.New(fault.ErrUnsupported, "%v is not in host memory; copy it there with To", a)
	}
	return fault.New(fault.ErrUnsupported, "%v is not in host memory; copy it with its device's own library", a)
}

func describe(op string, err error) error {
	if err == nil {
		return nil
	}
	return bridge.Describe("dlpack."+op, err)
}

// Close gives up this view. The memory lasts while anything else shares it. Close may be called again,
// and always returns nil.
func (a *Array) Close() error {
	if a != nil && a.lease != nil {
		a.lease.Close()
	}
	return nil
}

var nothing = Array{share: &share{buffer: new(buffer)}}

// orNothing lets a nil or zero array describe itself, with zeros.
func (a *Array) orNothing() *Array {
	if a == nil || a.share == nil {
		return &nothing
	}
	return a
}

// Shape returns a copy of the size of each axis.
func (a *Array) Shape() []int { return slices.Clone(a.orNothing().geometry.Shape) }

// Strides returns a copy of the step along each axis, in elements.
func (a *Array) Strides() []int { return slices.Clone(a.orNothing().geometry.Strides) }

// Offset is how many bytes the first element is past the start of the data.
func (a *Array) Offset() int { return a.orNothing().geometry.Offset }

// Address is where the first element is, offset included. On some devices it is a handle plus the offset.
func (a *Array) Address() uintptr {
	a = a.orNothing()
	return a.base + uintptr(a.geometry.Offset)
}

// DType is the type of the elements.
func (a *Array) DType() DataType { return a.orNothing().geometry.dtype }

// Device is where the memory is.
func (a *Array) Device() Device { return a.orNothing().share.device }

// Size is the number of elements.
func (a *Array) Size() int { return a.orNothing().geometry.size }

// ByteSize is the room that the elements take when they are side by side.
func (a *Array) ByteSize() int { return a.DType().bytes(a.Size()) }

// IsContiguous reports whether the elements are side by side in row-major order.
func (a *Array) IsContiguous() bool { return a.orNothing().geometry.contiguous }

// ReadOnly reports whether the memory must not be written.
func (a *Array) ReadOnly() bool { return a.orNothing().share.readOnly }

// String gives the type, shape and device.
func (a *Array) String() string {
	if a.orNothing() == &nothing {
		return "<nil>"
	}
	return fmt.Sprintf("%v%v on %v", a.DType(), a.Shape(), a.Device())
}
