package lazy

import (
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/native/hostmem"
)

// MakeOnHost makes a slice for the elements of one of d's tensors, or returns ErrOutOfMemory if the process has no
// room. The caller holds no lock.
func MakeOnHost[T any](d *Device, n int) ([]T, error) {
	if slice, err := hostmem.Make[T](n); err == nil {
		return slice, nil
	}
	// The device's buffer pool may be holding the memory.
	err := d.Use(func(drv device.Device) error {
		drv.Trim()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return hostmem.Make[T](n)
}
