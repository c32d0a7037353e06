package tvm

import (
	"slices"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// withRuntime calls f on a worker.
func withRuntime(op string, f func(h *host) error) error {
	h, err := open("")
	if err == nil {
		err = h.workers.try(func() error { return f(h) })
	}
	return describe(op, err)
}

// Alloc has TVM allocate an array on one of its devices. The elements are not initialised.
func Alloc(on dlpack.Device, dt dlpack.DataType, shape ...int) (a *dlpack.Array, err error) {
	err = withRuntime("Alloc", func(h *host) error {
		if err := h.check(on); err != nil {
			return err
		}
		// TVM's own arithmetic on a bad shape wraps round, so dlpack checks it first, at a made-up address.
		probe, err := dlpack.WrapPointer(alignment, on, dt, dlpack.Layout{Shape: shape}, nil)
		if err != nil {
			return err
		}
		probe.Close()
		a, err = as[*dlpack.Array](h.builtin(h.names().allocate, Shape(shape), dt, on, nil))
		return err
	})
	return a, err
}

// Stream is a queue of work on a device. Where a function takes one, nil is the device's default stream.
type Stream struct {
	device dlpack.Device
	handle uintptr
	lease  *multicore.Lease
}

// NewStream makes a stream. On a device that has none, such as the CPU, it stands for the default one.
func NewStream(on dlpack.Device) (s *Stream, err error) {
	err = withRuntime("NewStream", func(h *host) error {
		if err := h.check(on); err != nil {
			return err
		}
		handle, err := h.takeStream(on)
		if err != nil {
			return err
		}
		s = &Stream{device: on, handle: handle}
		s.lease = multicore.NewLease(s, func() { h.giveStream(on, handle) })
		return nil
	})
	return s, err
}

// Handle returns the stream's own handle, which on a CUDA GPU is a stream for package dlpack and other libraries.
func (s *Stream) Handle() dlpack.Stream {
	if s == nil {
		return dlpack.DefaultStream
	}
	return dlpack.Stream(s.handle)
}

// check is checkDevice, and says why if the device is CUDA's and the runtime cannot use that.
func (h *host) check(d dlpack.Device) error {
	if d.Type == dlpack.CUDA && h.noCUDA != nil {
		return h.noCUDA
	}
	return checkDevice(d)
}

// checkDevice refuses a type that TVM would use as an index past the end of its table.
func checkDevice(d dlpack.Device) error {
	const tableSize, firstRemote = 32, 128
	if d.Type <= 0 || d.Type >= tableSize && d.Type < firstRemote || d.ID < 0 {
		return fault.New(fault.ErrUnsupported, "TVM has no device %v", d)
	}
	return nil
}

// use calls f with the stream's handle, which it checks to be of the device.
func (s *Stream) use(on dlpack.Device, f func(handle uintptr) error) error {
	if err := checkDevice(on); err != nil {
		return err
	}
	switch {
	case s == nil:
		return f(0)
	case s.device != on:
		return fault.New(fault.ErrUnsupported, "the stream is on %v, and the work on %v", s.device, on)
	case !s.lease.Hold():
		return errClosed("stream")
	}
	defer s.lease.Release()
	return f(s.handle)
}

// Call is [Function.Call] with the device's kernels queued on s. On a CUDA GPU, s waits for the arguments' work, and
// the arrays are then ready on s and may be closed. On other devices, keep them open until [Synchronize] or a copy on s
// has returned.
func (s *Stream) Call(f *Function, args ...any) (result any, err error) {
	if s == nil {
		return f.Call(args...)
	}
	err = s.use(s.device, func(uintptr) error {
		result, err = f.call(s, args)
		return err
	})
	return result, describe("Call", err)
}

// Close frees the stream. It may be called again, and always returns nil.
func (s *Stream) Close() error {
	if s != nil && s.lease != nil {
		s.lease.Close()
	}
	return nil
}

// Synchronize waits for the work on a stream of a device.
func Synchronize(on dlpack.Device, s *Stream) error {
	return withRuntime("Synchronize", func(h *host) error {
		if err := h.check(on); err != nil {
			return err
		}
		return s.use(on, func(stream uintptr) error { return h.synchronize(on, stream) })
	})
}

// Copy gives dst the elements of src, which has its type and shape. Either may be on any of TVM's devices,
// and one on the host may have any strides. The copy follows the work queued on s, and is done on return.
func Copy(dst, src *dlpack.Array, s *Stream) error {
	return withRuntime("Copy", func(h *host) error { return h.copyArray(dst, src, s) })
}

// CopyFromBytes is [Copy] from elements in row-major order, which take exactly dst.ByteSize bytes.
func CopyFromBytes(dst *dlpack.Array, data []byte, s *Stream) error {
	return withBytes("CopyFromBytes", dst, data, func(h *host, bytes *dlpack.Array) error { return h.copyArray(dst, bytes, s) })
}

// CopyToBytes is [Copy] to a slice of exactly src.ByteSize bytes.
func CopyToBytes(data []byte, src *dlpack.Array, s *Stream) error {
	return withBytes("CopyToBytes", src, data, func(h *host, bytes *dlpack.Array) error { return h.copyArray(bytes, src, s) })
}

func withBytes(op string, like *dlpack.Array, data []byte, f func(*host, *dlpack.Array) error) error {
	return withRuntime(op, func(h *host) error {
		if like == nil {
			return errNil("array")
		}
		if len(data) != like.ByteSize() {
			return fault.New(fault.ErrShape, "%v takes %d bytes, but the slice has %d", like, like.ByteSize(), len(data))
		}
		bytes, err := dlpack.WrapBytes(data, like.DType(), dlpack.Layout{Shape: like.Shape()})
		if err != nil {
			return err
		}
		defer bytes.Close()
		return f(h, bytes)
	})
}

func (h *host) copyArray(dst, src *dlpack.Array, s *Stream) error {
	on := src.Device()
	if on.Type == dlpack.CPU || on.IsHost() && !dst.Device().IsHost() {
		on = dst.Device()
	}
	switch {
	case dst == nil || src == nil:
		return errNil("array")
	case dst.DType() != src.DType():
		return fault.New(fault.ErrDType, "cannot copy %v to %v: the types differ", src, dst)
	case !slices.Equal(dst.Shape(), src.Shape()):
		return fault.New(fault.ErrShape, "cannot copy %v to %v: the shapes differ", src, dst)
	case dst.ReadOnly():
		return dlpack.ErrReadOnly
	case on.IsHost() && dst.Device().IsHost():
		if s != nil {
			if err := s.use(s.device, func(stream uintptr) error { return h.synchronize(s.device, stream) }); err != nil {
				return err
			}
		}
		return dst.CopyFrom(src)
	case on.Type == dlpack.CUDA:
		if dst.Device().Type == dlpack.CUDA {
			on = dst.Device()
		}
		return s.use(on, func(stream uintptr) error {
			if err := dst.CopyFromOn(src, dlpack.Stream(stream)); err != nil || dst.Device() != src.Device() {
				return err // only a copy within one GPU is left queued
			}
			return h.synchronize(on, stream)
		})
	case src.Device().IsHost() && !src.IsContiguous():
		packed, err := src.Clone()
		if err != nil {
			return err
		}
		defer packed.Close()
		return h.copyArray(dst, packed, s)
	case dst.Device().IsHost() && !dst.IsContiguous():
		packed, err := dlpack.NewLike(dst)
		if err != nil {
			return err
		}
		defer packed.Close()
		if err := h.copyArray(packed, src, s); err != nil {
			return err
		}
		return dst.CopyFrom(packed)
	}
	return s.use(on, func(stream uintptr) error {
		to, err := h.export(dst)
		if err != nil {
			return err
		}
		defer to.Delete()
		from, err := h.export(src)
		if err != nil {
			return err
		}
		defer from.Delete()
		return h.copy(&to.Tensor, &from.Tensor, on, stream)
	})
}
