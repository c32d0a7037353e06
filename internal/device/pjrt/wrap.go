package pjrt

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/fault"
)

// Handles returns the device's PJRT_Api, PJRT_Client and PJRT_Device.
func (d *Device) Handles() (api, client, dev uintptr) {
	return uintptr(unsafe.Pointer(d.client.table)), uintptr(d.client.handle), uintptr(d.handle)
}

// Wrap makes a buffer of a PJRT_Buffer that stays the caller's. Unless it fails, it calls release after the last use.
func (d *Device) Wrap(foreign uintptr, release func()) (device.Buffer, stablehlo.Type, error) {
	t, err := d.typeOf(handle(foreign))
	if err == nil {
		err = d.reserve(1, int64(t.Bytes()), 0)
	}
	if err != nil {
		return nil, t, err
	}
	b := d.adopt(handle(foreign), t)
	b.release, b.wrapped = release, true
	return &tensor{b}, t, nil
}

// typeOf refuses a buffer that is not like those that the device makes itself.
func (d *Device) typeOf(h handle) (t stablehlo.Type, err error) {
	if err := d.checkOwn(h); err != nil {
		return t, err
	}
	p := d.client.plugin
	element, elementErr := bufferElementType.call(p, codeArgs{of: h})
	dims, dimsErr := bufferDimensions.call(p, listArgs{of: h})
	dynamic, err := bufferDynamicDimensionIndices.call(p, listArgs{of: h})
	if err = cmp.Or(elementErr, dimsErr, err); err != nil {
		return t, err
	}
	t.Shape = slices.Clone(dims.list.slice())
	for dt, code := range bufferTypes {
		if code == element.code {
			t.DType = dt
		}
	}
	switch {
	case t.DType == 0:
		return t, fault.New(fault.ErrDType, "axle cannot wrap a buffer of PJRT_Buffer_Type %d", element.code)
	case dynamic.list.size > 0:
		return t, fault.New(fault.ErrUnsupported, "the buffer has a dynamic size")
	case !d.dense():
		return t, nil // its memory is never read directly, and the plugin checks the layout of an argument
	}
	plain, err := d.rowMajor(h, t.Shape)
	if !plain && err == nil {
		err = fault.New(fault.ErrUnsupported, "the buffer is not row-major")
	}
	return t, err
}

func (d *Device) checkOwn(h handle) error {
	if h == 0 {
		return errors.New("the buffer is nil")
	}
	p := d.client.plugin
	on, onErr := bufferDevice.call(p, queryArgs{of: h})
	memory, memoryErr := bufferMemory.call(p, queryArgs{of: h})
	own, ownErr := deviceDefaultMemory.call(p, queryArgs{of: d.handle})
	deleted, err := bufferIsDeleted.call(p, readyArgs{of: h})
	switch err = cmp.Or(onErr, memoryErr, ownErr, err); {
	case err != nil:
		return err
	case on.result != d.handle:
		return fault.New(fault.ErrUnsupported, "the buffer is of another client or device than %s", d.info.Spec)
	case memory.result != own.result:
		return fault.New(fault.ErrUnsupported, "the buffer is not in the default memory of %s", d.info.Spec)
	case deleted.ready:
		return fault.New(fault.ErrClosed, "the buffer has been deleted or donated")
	}
	return nil
}

// rowMajor reports whether a buffer's elements lie as a tensor's do.
func (d *Device) rowMajor(h handle, shape []int) (bool, error) {
	l, err := bufferGetMemoryLayout.call(d.client.plugin, layoutArgs{buffer: h})
	if errors.Is(err, fault.ErrUnsupported) {
		return true, nil // the call is deprecated, and the default is all that such a plugin is known to make
	}
	if err != nil || l.strided != 0 || l.tiles > 0 {
		return false, err
	}
	order := slices.DeleteFunc(slices.Clone(l.minorToMajor.slice()), func(axis int) bool { return shape[axis] == 1 })
	slices.Reverse(order)
	return slices.IsSorted(order), nil
}
