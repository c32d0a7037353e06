package tvm

import (
	"bytes"
	"context"
	"fmt"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/tvmfile"
)

// alignment is what TVM's kernels assume of memory, without checking.
const alignment = 64

// staged is an argument that TVM gets a copy of.
type staged struct {
	given, original, copy *dlpack.Array
	before                []byte
}

func (f *frame) encodeTensor(t *axle.Tensor, output bool) (value, error) {
	a, err := dlpack.FromTensorOn(context.Background(), t, f.streamOn(dlpack.DeviceOf(t.Device())))
	if err != nil {
		return value{}, err
	}
	f.kept = append(f.kept, a)
	return f.encodeArray(a, output)
}

func (f *frame) encodeArray(a *dlpack.Array, output bool) (value, error) {
	if a.Device().Type == dlpack.CUDA && a.ReadOnly() && f.onlyOnHost() {
		var err error
		if a, err = a.To(dlpack.Host, a.Stream()); err != nil {
			return value{}, err
		}
		bridge.Protect(a)
		f.kept = append(f.kept, a)
	}
	if (!a.IsContiguous() || a.Address()%alignment != 0 || output && a.ReadOnly()) && a.Device().IsHost() {
		var err error
		if a, err = f.stage(a); err != nil {
			return value{}, err
		}
	}
	if a.Device().Type == dlpack.CUDA {
		if err := f.prepareOnGPU(a, output); err != nil {
			return value{}, err
		}
	}
	handle, held, err := bridge.Lend(a, lend)
	if err != nil {
		return value{}, err
	}
	if f.held = append(f.held, held); a.ReadOnly() {
		f.readOnly = append(f.readOnly, a)
	}
	return handleValue(kindTensor, handle), nil
}

// protect makes read-only the arrays of a result that are views of a read-only argument, as a reshaped input is.
// TVM has no such flag to pass on.
func (f *frame) protect(result any) {
	switch r := result.(type) {
	case []any:
		for _, item := range r {
			f.protect(item)
		}
	case *dlpack.Array:
		for _, a := range f.readOnly {
			if r.Device() == a.Device() && r.Address()-a.Address() < uintptr(a.ByteSize()) {
				bridge.Protect(r)
			}
		}
	}
}

// stage returns an aligned, contiguous copy of a: the same one each time, as a kernel may work in place.
func (f *frame) stage(a *dlpack.Array) (*dlpack.Array, error) {
	for _, s := range f.staged {
		if s.given == a {
			return s.copy, nil
		}
	}
	original, err := a.Share() // the caller may close a during the call
	if err != nil {
		return nil, err
	}
	f.kept = append(f.kept, original)
	c, err := original.Clone()
	if err != nil {
		return nil, err
	}
	f.kept = append(f.kept, c)
	now, err := contents(c)
	f.staged = append(f.staged, staged{a, original, c, bytes.Clone(now)})
	return c, err
}

// contents views the bytes of an array that dlpack allocated.
func contents(a *dlpack.Array) ([]byte, error) {
	flat, err := a.View(dlpack.TypeOf(axle.Uint8), dlpack.Layout{Shape: []int{a.ByteSize()}})
	if err != nil {
		return nil, err
	}
	defer flat.Close()
	return dlpack.Values[uint8](flat)
}

// copyBack passes on what the callee wrote to copies. Those it only read are left alone,
// since other goroutines may be reading their originals, or an output may overlap them.
func (f *frame) copyBack() error {
	for _, s := range f.staged {
		now, err := contents(s.copy)
		if err == nil && !bytes.Equal(now, s.before) {
			err = s.original.CopyFrom(s.copy)
		}
		if err != nil {
			return fmt.Errorf("it wrote to %v: %w", s.original, err)
		}
	}
	return nil
}

// lend makes a TVM tensor on an array's memory.
func lend(array any) (bridge.Loan, error) {
	h := opened.Load()
	m, err := h.export(array.(*dlpack.Array))
	if err != nil {
		return bridge.Loan{}, err
	}
	handle, err := h.newTensor(m)
	if err != nil {
		m.Delete()
		return bridge.Loan{}, err
	}
	return bridge.Loan{Handle: handle, Free: func(handle uintptr) { h.free(handleValue(kindTensor, handle)) }}, nil
}

// export describes a contiguous array as TVM likes it: with no strides, and with no offset where the data is an address.
// It shares even a read-only one.
func (h *host) export(a *dlpack.Array) (*dlpack.ManagedTensor, error) {
	owner, err := a.Share()
	if err != nil {
		return nil, err
	}
	wire, err := h.wireType(a.DType())
	if err == nil && !a.IsContiguous() {
		err = fault.New(fault.ErrUnsupported, "%v has strides %v, and TVM needs it contiguous", a, a.Strides())
	}
	if err != nil {
		owner.Close()
		return nil, err
	}
	data, layout := a.Address(), dlpack.Layout{Shape: a.Shape()}
	if !a.Device().IsHost() && a.Device().Type != dlpack.CUDA {
		data, layout.Offset = data-uintptr(a.Offset()), a.Offset()
	}
	writable, err := dlpack.WrapPointer(data, a.Device(), a.DType(), layout, func() { owner.Close() })
	if err != nil {
		return nil, err
	}
	defer writable.Close()
	m, err := writable.ExportUnversioned()
	if err != nil {
		return nil, err
	}
	m.Tensor.DType, m.Tensor.Strides = wire, nil
	return m, nil
}

func (h *host) goType(t dlpack.DataType) dlpack.DataType {
	if h.generation == tvmfile.Classic && t == classicBoolType {
		return boolType
	}
	return t
}

func (h *host) decodeTensor(t *dlpack.Tensor, release func()) (any, error) {
	if t == nil {
		return nil, nil
	}
	described := *t
	described.DType = h.goType(t.DType)
	a, err := dlpack.WrapTensor(&described, release)
	if err != nil {
		return nil, err
	}
	return a, nil
}
