package xla

import (
	"errors"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/ops/composite"
)

// Handles are the C pointers behind an XLA device, for code that calls PJRT itself. They are valid until it closes.
type Handles struct {
	_ struct{}

	API    uintptr // a const PJRT_Api*
	Client uintptr // a PJRT_Client*
	Device uintptr // a PJRT_Device*
}

// HandlesOf returns those of an XLA device.
func HandlesOf(d *axle.Device) (h Handles, err error) {
	err = withPlugin(d, func(plugin *pjrt.Device) error {
		h.API, h.Client, h.Device = plugin.Handles()
		return nil
	})
	return h, bridge.Describe("xla.HandlesOf", err)
}

// Wrap makes a tensor of a PJRT_Buffer* of the client and device in [HandlesOf], without a copy. The work that fills the
// buffer may still be running.
//
// The buffer stays the caller's, and axle neither donates nor destroys it. It must stay as it is until release is called:
// once, on any goroutine, after its last use or when Wrap fails. The client is still open then. release may be nil.
func Wrap(d *axle.Device, buffer uintptr, release func()) *axle.Tensor {
	const op = "xla.Wrap"
	if release == nil {
		release = func() {}
	}
	var t *axle.Tensor
	taken := false
	err := withPlugin(d, func(plugin *pjrt.Device) error {
		b, typ, err := plugin.Wrap(buffer, release)
		if taken = err == nil; !taken {
			return err
		}
		if err := bridge.CheckType(axle.DType(typ.DType), typ.Shape); err != nil {
			plugin.Free(b)
			return err
		}
		t = bridge.NewTensor(op, d, func(to *lazy.Device, h *lazy.Handle) error {
			to.Adopt(h, b, typ.DType, typ.Shape)
			return nil
		})
		return nil
	})
	if !taken {
		release()
	}
	if err != nil {
		return composite.Fail(op, err)
	}
	return t
}

// withPlugin calls f with the driver of an XLA device, and again if memory is short.
func withPlugin(d *axle.Device, f func(*pjrt.Device) error) error {
	if d == nil || bridge.Device(d) == nil {
		return errors.New("the device is nil")
	}
	return bridge.Device(d).Allocating(func(drv device.Device) error {
		plugin, ok := drv.(*pjrt.Device)
		if !ok {
			return fault.New(axle.ErrUnsupported, `%v is not an XLA device; open "xla:cpu" or "xla:cuda"`, d)
		}
		return f(plugin)
	})
}
