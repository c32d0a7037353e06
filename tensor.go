package axle

import (
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/lazy"
)

// Tensor is a handle to an immutable array on a device. Ops are lazy: they record what to do,
// and reading a result does it. A tensor is safe for concurrent use.
//
// An op that fails returns a tensor that carries the error, and so does every op on that one.
type Tensor struct {
	handle lazy.Handle
	device *Device
	dtype  dtype.T
	shape  []int
	err    error
	scope  atomic.Pointer[Scope]
	draws  drawTimes
}

// Shape returns a copy of the size of each axis, or nil if an op has failed.
func (t *Tensor) Shape() []int {
	if t.failure() != nil {
		return nil
	}
	return append([]int{}, t.shape...)
}

// Dim is the size of an axis, which may count from the end. It is zero if there is no such axis.
func (t *Tensor) Dim(axis int) int {
	if axis, err := normalAxis(axis, t.Rank()); err == nil {
		return t.shape[axis]
	}
	return 0
}

// Rank is the number of axes.
func (t *Tensor) Rank() int {
	if t == nil {
		return 0
	}
	return len(t.shape)
}

// Size is the number of elements, or zero if an op has failed.
func (t *Tensor) Size() int {
	if t.failure() != nil {
		return 0
	}
	return t.like().Size()
}

// DType is the type of the elements, or zero if an op has failed.
func (t *Tensor) DType() DType {
	if t == nil {
		return 0
	}
	return DType(t.dtype)
}

// Device is where the tensor lives. It may be nil if an op has failed.
func (t *Tensor) Device() *Device {
	if t == nil {
		return nil
	}
	return t.device
}

// Err returns the error that the tensor carries, or ErrClosed if it or its device is closed.
// It evaluates nothing, so it knows of no ErrOutOfMemory. An index in a tensor is checked on the device, and Err knows of
// its ErrIndex after a read, or within 32 steps of a loop that never reads. Only a tensor that depends on the index has it.
// See [Tensor.Salvage].
func (t *Tensor) Err() error {
	if err := t.unusable(); err != nil {
		return err
	}
	return describe("Err", "", t.device.lazy.KnownFailure(&t.handle))
}

// unusable is why no op can use t. A failed index check is no such reason, since t still has a shape and values.
func (t *Tensor) unusable() error {
	err := t.failure()
	if err == nil {
		_, err = t.device.lazy.Check(&t.handle)
	}
	return describe("Err", "", err)
}

// failure is the error that t was made with.
func (t *Tensor) failure() error {
	if t == nil || t.err == nil && t.device == nil {
		return errNilTensor
	}
	return t.err
}

// Close gives up this handle, and frees the memory unless another tensor still needs it.
// What was derived from t stays usable. Close may be called again, and always returns nil.
func (t *Tensor) Close() error {
	if t.failure() == nil {
		t.moveTo(nil)
		t.device.lazy.Drop(&t.handle)
	}
	return nil
}

// Close closes each of the tensors, any of which may be nil.
func Close(ts ...*Tensor) {
	for _, t := range ts {
		_ = t.Close()
	}
}

// To copies t to another device when the result is first needed, and t's device must stay open until then.
// On t's own device it is another handle to t.
func (t *Tensor) To(d *Device) *Tensor {
	if t.failure() != nil || d == t.device {
		return t.apply("To", func(x *node) (*node, error) { return x, nil })
	}
	out := create("To", d, func(to *lazy.Device, h *lazy.Handle) error { return to.Transfer(h, t.device.lazy, &t.handle) })
	if out.err == nil {
		out.draws = t.draws
		out.moveTo(t.scope.Load())
	}
	return out
}

// failAll returns n results that carry err.
func failAll(n int, d *Device, err error) []*Tensor {
	return slices.Repeat([]*Tensor{{device: d, err: err}}, n)
}
