package dlpack

import (
	"cmp"
	"context"
	"errors"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/ops/composite"
)

// FromTensor computes t and returns a read-only array of it, which outlasts the tensor and the device.
//
// On "cpu", "cpu:portable" and "xla:cpu" that is the tensor's own memory. So it is on "cuda" and "xla:cuda", where the
// array is on the GPU, and ready on the default stream. From other devices it is a copy on the host.
func FromTensor(ctx context.Context, t *axle.Tensor) (*Array, error) {
	a, err := fromTensor(ctx, t, DefaultStream)
	return a, describe("FromTensor", err)
}

// FromTensorOn is [FromTensor] for a consumer's stream. That waits for the tensor's work, and the host does not.
func FromTensorOn(ctx context.Context, t *axle.Tensor, s Stream) (*Array, error) {
	a, err := fromTensor(ctx, t, s)
	return a, describe("FromTensorOn", err)
}

func fromTensor(ctx context.Context, t *axle.Tensor, s Stream) (a *Array, err error) {
	if ctx == nil {
		return nil, errors.New("the context is nil")
	}
	d, handle, err := bridge.Handle(t)
	if err != nil {
		return nil, err
	}
	dt, shape, handles := TypeOf(t.DType()), t.Shape(), []*lazy.Handle{handle}
	var b *buffer
	err = d.WithBuffers(ctx, handles, func(drv device.Device, buffers []device.Buffer) error {
		if b, err = lent(ctx, drv, buffers[0], s); b != nil || err != nil {
			return err
		}
		if a, err = allocate(dt, shape); err != nil {
			return err
		}
		a.share.readOnly = true
		return a.onHost(reading, func(first unsafe.Pointer) error {
			return drv.Download(ctx, []device.Read{{Src: buffers[0], Dst: unsafe.Slice((*byte)(first), a.ByteSize())}})
		})
	})
	switch {
	case err != nil:
		a.Close()
		return nil, err
	case b != nil:
		return adopt("share", b, dt, Layout{Shape: shape})
	}
	return a, nil
}

// lent returns a device's buffer as one of this package's, or nil if the device cannot share it.
func lent(ctx context.Context, drv device.Device, stored device.Buffer, s Stream) (*buffer, error) {
	if host, ok := drv.(device.Importer); ok {
		data, release := host.Export(stored)
		return &buffer{device: Host, start: uintptr(unsafe.Pointer(unsafe.SliceData(data))), readOnly: true, free: release}, nil
	}
	sharer, ok := drv.(device.Sharer)
	if !ok || sharer.Place() == device.Nowhere {
		return nil, nil
	}
	stream, err := s.handle()
	if err != nil && deviceAt(sharer.Place()).Type == CUDA {
		return nil, err
	}
	loan, ok, err := sharer.Lend(ctx, stored, stream)
	if !ok {
		return nil, err
	}
	b := &buffer{device: deviceAt(sharer.Place()), start: loan.Address, readOnly: true, free: loan.Return}
	if b.device != Host {
		b.mirror = new(mirror)
		b.streams.note(stream)
	}
	return b, nil
}

// deviceAt returns the zero Device for device.Nowhere.
func deviceAt(p device.Place) Device {
	switch p {
	case device.Nowhere:
		return Device{}
	case device.OnHost:
		return Host
	}
	return Device{Type: CUDA, ID: int32(p)}
}

// DeviceOf returns where [FromTensor] puts the arrays of d's tensors: its CUDA GPU, or else the host.
func DeviceOf(d *axle.Device) Device {
	if d == nil || bridge.Device(d) == nil || bridge.Device(d).Place() == device.Nowhere {
		return Host
	}
	return deviceAt(bridge.Device(d).Place())
}

// ToTensor makes a tensor of an array on the host or a CUDA GPU; several lanes become a last axis. The array may then be closed.
//
// A contiguous array is shared if it is where d's tensors are, and aligned: to 8 bytes for "cpu" and "cpu:portable", and to
// 64 for "cuda", "xla:cpu" and "xla:cuda". For "xla:cpu" it must be read-only too. Any other is copied, within the GPU if it
// is on d's. The device waits for the work on the array's [Array.Stream], and the host does not.
//
// Tensors are immutable and lazy, so do not write to the array afterwards; [Array.Clone] it first if you must.
func ToTensor(d *axle.Device, a *Array) *axle.Tensor {
	t, err := toTensor(d, a)
	if err != nil {
		return composite.Fail("dlpack.ToTensor", err)
	}
	return t
}

func toTensor(d *axle.Device, a *Array) (t *axle.Tensor, err error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	defer a.lease.Release()
	if !a.Device().IsHost() && !a.onGPU() {
		return nil, a.notOnHost()
	}
	dt, shape := a.DType().DType(), a.Shape()
	if dt == 0 {
		return nil, fault.New(fault.ErrDType, "axle has no dtype for %v", a)
	}
	if lanes := int(a.DType().Lanes); lanes > 1 {
		shape = append(shape, lanes)
	}
	if d == nil || bridge.Device(d) == nil {
		return nil, errors.New("the device is nil")
	}
	if err := cmp.Or(bridge.Device(d).Err(), bridge.CheckType(dt, shape)); err != nil {
		return nil, err
	}
	if t, err := shareWith(d, a, dtype.T(dt), shape); t != nil || err != nil {
		return t, err
	}
	if a.onGPU() || !a.IsContiguous() {
		return copyToTensor(d, a)
	}
	err = a.onHost(reading, func(first unsafe.Pointer) error {
		copied := axle.FromBytes(d, dt, unsafe.Slice((*byte)(first), a.ByteSize()), shape...)
		defer copied.Close()
		t = copied.Reshape(shape...) // to FromBytes, no shape means a vector
		return nil
	})
	return t, err
}

// copyToTensor goes by way of a row-major copy: on d's GPU if only a's layout was in the way, and else on the host.
func copyToTensor(d *axle.Device, a *Array) (*axle.Tensor, error) {
	on := Host
	if a.Device() == DeviceOf(d) && (!a.IsContiguous() || a.Address()%device.SharedAlignment != 0) && a.Size() > 0 {
		on = a.Device()
	}
	c, err := a.copyTo(on, a.Stream())
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return toTensor(d, c)
}

// shareWith returns a tensor on the memory of a held array, or nil if the device cannot use it in place.
func shareWith(d *axle.Device, a *Array, dt dtype.T, shape []int) (*axle.Tensor, error) {
	// A tensor has zeros after its last packed element.
	if !a.IsContiguous() || !a.geometry.wholeBytes() {
		return nil, nil
	}
	b := a.share.buffer
	b.retain()
	imported, ok, err := borrow(bridge.Device(d), a, dt, shape)
	if !ok {
		b.release()
		return nil, err
	}
	return bridge.NewTensor("dlpack.ToTensor", d, func(to *lazy.Device, h *lazy.Handle) error {
		to.Adopt(h, imported, dt, shape)
		return nil
	}), nil
}

// borrow makes a device's buffer of an array. If ok is true, the device will release the array's buffer once.
func borrow(d *lazy.Device, a *Array, dt dtype.T, shape []int) (imported device.Buffer, ok bool, err error) {
	release := a.share.release
	// Callers of "xla:cpu" may refill a writable array for the next tensor, as they may for any device that copies.
	if on := deviceAt(d.Place()); on == a.Device() && a.onGPU() || on == Host && a.Device().IsHost() && a.ReadOnly() {
		return d.Borrow(dt, shape, device.Loan{Address: a.Address(), Stream: uintptr(a.Stream()), Return: release})
	}
	if a.onGPU() {
		return nil, false, nil
	}
	err = d.Use(func(drv device.Device) error {
		host, can := drv.(device.Importer)
		if !can {
			return nil
		}
		return a.onHost(reading, func(first unsafe.Pointer) error {
			imported, ok = host.Import(unsafe.Slice((*byte)(first), a.ByteSize()), release)
			return nil
		})
	})
	return imported, ok, err
}
