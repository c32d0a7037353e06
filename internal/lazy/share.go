package lazy

import (
	"context"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
)

// Place is where the driver shares memory as a device.Sharer.
func (d *Device) Place() device.Place {
	if s, ok := d.driver.(device.Sharer); ok {
		return s.Place()
	}
	return device.Nowhere
}

// Borrow is that of the driver, which has a Place.
func (d *Device) Borrow(dt dtype.T, shape []int, l device.Loan) (b device.Buffer, ok bool, err error) {
	dt, shape = stored(dt, shape)
	err = d.Allocating(func(drv device.Device) (err error) {
		b, ok, err = drv.(device.Sharer).Borrow(dt, shape, l)
		return err
	})
	return b, ok, err
}

// share lets d read the other device's buffer in place, if both are on one GPU. Tensors are immutable, so that is as
// good as a copy.
func (t *transfer) share(ctx context.Context, d *Device, n *graph.Node) (b device.Buffer, ok bool, err error) {
	if place := d.Place(); place < 0 || place != t.device.Place() {
		return nil, false, nil
	}
	var loan device.Loan
	err = t.device.WithBuffers(ctx, []*Handle{&t.handle}, func(from device.Device, buffers []device.Buffer) error {
		return d.Use(func(to device.Device) (err error) {
			loan, ok, err = from.(device.Sharer).Lend(ctx, buffers[0], to.(device.Sharer).Stream())
			return err
		})
	})
	if !ok {
		return nil, false, err
	}
	if b, ok, err = d.Borrow(n.DType, n.Shape, loan); !ok {
		loan.Return()
	}
	return b, ok, err
}
