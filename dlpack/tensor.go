package dlpack

import (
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

// FromTensor computes t and returns a read-only array of it on the host. On the devices "cpu" and "cpu:portable"
// that is the tensor's own memory; from the others it is a copy. It outlasts the tensor and the device.
func FromTensor(ctx context.Context, t *axle.Tensor) (*Array, error) {
	a, err := fromTensor(ctx, t)
	return a, describe("FromTensor", err)
}

func fromTensor(ctx context.Context, t *axle.Tensor) (a *Array, err error) {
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
		if host, ok := drv.(device.Importer); ok {
			data, release := host.Export(buffers[0])
			b = &buffer{device: Host, start: uintptr(unsafe.Pointer(unsafe.SliceData(data))), readOnly: true, free: release}
			return nil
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

// ToTensor makes a tensor of a host array; several lanes become a last axis. The array may then be closed.
//
// On the devices "cpu" and "cpu:portable" a contiguous array at a multiple of 8 bytes is shared, and any other
// is copied. Tensors are immutable and lazy, so do not write to the array afterwards; [Array.Clone] it first if you must.
func ToTensor(d *axle.Device, a *Array) *axle.Tensor {
	var t *axle.Tensor
	err := a.onHost(reading, func(first unsafe.Pointer) error {
		dt, shape := a.DType().DType(), a.Shape()
		if dt == 0 {
			return fault.New(fault.ErrDType, "axle has no dtype for %v", a)
		}
		if lanes := int(a.DType().Lanes); lanes > 1 {
			shape = append(shape, lanes)
		}
		// Full makes no buffer. It checks the device and the shape by axle's own rules.
		probe := axle.Full(d, axle.Bool, false, shape...)
		defer probe.Close()
		if err := probe.Err(); err != nil {
			return err
		}
		if !a.IsContiguous() {
			c, err := a.clone()
			if err != nil {
				return err
			}
			defer c.Close()
			t = ToTensor(d, c)
			return nil
		}
		data := unsafe.Slice((*byte)(first), a.ByteSize())
		if t = shareWith(d, a, data, dt, shape); t == nil {
			copied := axle.FromBytes(d, dt, data, shape...)
			defer copied.Close()
			t = copied.Reshape(shape...) // to FromBytes, no shape means a vector
		}
		return nil
	})
	if err != nil {
		return composite.Fail("dlpack.ToTensor", err)
	}
	return t
}

// shareWith returns a tensor on data, which is a's, or nil if the device cannot use it in place.
func shareWith(d *axle.Device, a *Array, data []byte, dt axle.DType, shape []int) *axle.Tensor {
	if a.Size()*a.DType().bits()%8 != 0 { // a tensor has zeros after its last packed element
		return nil
	}
	var imported device.Buffer
	ok := false
	_ = bridge.Device(d).Use(func(drv device.Device) error { // if it is closed, the copy says so
		if host, can := drv.(device.Importer); can {
			b := a.share.buffer
			b.retain()
			if imported, ok = host.Import(data, b.release); !ok {
				b.release()
			}
		}
		return nil
	})
	if !ok {
		return nil
	}
	return bridge.NewTensor("dlpack.ToTensor", d, func(to *lazy.Device, h *lazy.Handle) error {
		to.Adopt(h, imported, dtype.T(dt), shape)
		return nil
	})
}
