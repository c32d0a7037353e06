package cuda

import (
	"errors"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/fault"
)

// The methods here implement device.SharingBackend. A foreign stream may be the cause of a failure, so
// only a poisoned context loses the device.

// sharing names the device's interop.GPU. That keeps the context for good, so it is started only by the first exchange.
type sharing struct {
	driver  *cu.Driver
	ordinal int
}

func (b *backend) Place() device.Place { return device.Place(b.shared.ordinal) }
func (b *backend) Stream() uintptr     { return b.stream.Handle() }

func (b *backend) Address(blk device.Block) uintptr { return uintptr(addressOf(blk)) }

func (b *backend) Foreign(address uintptr) device.Block { return &block{address: cu.Pointer(address)} }

func (b *backend) Precede(stream uintptr) error {
	b.flush()
	return b.order(b.Stream(), stream)
}

func (b *backend) Follow(stream uintptr) error { return b.order(stream, b.Stream()) }

func (b *backend) order(first, then uintptr) error {
	if err := b.err(); err != nil {
		return err
	}
	gpu, err := interop.Start(b.shared.driver, b.shared.ordinal)
	if err == nil {
		err = gpu.Order(first, then)
	}
	if errors.Is(err, fault.ErrDeviceLost) {
		return b.fail(err)
	}
	return err
}

func (b *backend) After(f func()) {
	b.flush()
	interop.Started(b.shared.driver, b.shared.ordinal).After(f, b.Stream())
}

func (b *backend) Settle() bool {
	gpu := interop.Started(b.shared.driver, b.shared.ordinal)
	return gpu != nil && gpu.Settle()
}
