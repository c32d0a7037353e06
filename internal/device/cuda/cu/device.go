package cu

import (
	"cmp"
	"runtime"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// Device is a GPU.
type Device struct {
	Ordinal      int
	Name         string
	UUID         [16]byte
	Memory       int64
	Major, Minor int // its compute capability

	Multiprocessors int
	SharedBytes     int // the most that a group may ask for
	Float64Slowdown int
	Integrated      bool
	HasMemoryPools  bool

	Problem error // why it could not be described

	handle int32
}

// Values of CUdevice_attribute.
const (
	attributeMultiprocessorCount              = 16
	attributeIntegrated                       = 18
	attributeComputeCapabilityMajor           = 75
	attributeComputeCapabilityMinor           = 76
	attributeSingleToDoublePrecisionPerfRatio = 87
	attributeMaxSharedMemoryPerBlockOptin     = 97
	attributeMemoryPoolsSupported             = 115
)

func (d *Driver) describe(ordinal uintptr) (device Device, err error) {
	device.Ordinal = int(ordinal)
	if err := d.call(deviceGet, uintptr(unsafe.Pointer(&device.handle)), ordinal); err != nil {
		return device, err
	}
	handle := uintptr(device.handle)
	var name [256]byte
	err = cmp.Or(
		d.call(deviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), handle),
		d.call(deviceGetUUID, uintptr(unsafe.Pointer(&device.UUID)), handle),
		d.call(deviceTotalMem, uintptr(unsafe.Pointer(&device.Memory)), handle),
	)
	attribute := func(which uintptr) int {
		var value int32
		err = cmp.Or(err, d.call(deviceGetAttribute, uintptr(unsafe.Pointer(&value)), which, handle))
		return int(value)
	}
	device.Name = native.GoString(&name[0])
	device.Major, device.Minor = attribute(attributeComputeCapabilityMajor), attribute(attributeComputeCapabilityMinor)
	device.Multiprocessors = attribute(attributeMultiprocessorCount)
	device.Float64Slowdown = attribute(attributeSingleToDoublePrecisionPerfRatio)
	device.SharedBytes = attribute(attributeMaxSharedMemoryPerBlockOptin)
	device.Integrated = attribute(attributeIntegrated) != 0
	device.HasMemoryPools = attribute(attributeMemoryPoolsSupported) != 0
	return device, err
}

// Context is a device's primary context, which every library in the process shares. Its methods are safe for concurrent use.
type Context struct {
	driver *Driver
	device uintptr
	handle uintptr
}

// Retain returns the device's context, which it creates if nothing else has.
func (d *Driver) Retain(device *Device) (c *Context, err error) {
	c = &Context{driver: d, device: uintptr(device.handle)}
	native.Guard(func() { err = d.call(primaryCtxRetain, uintptr(unsafe.Pointer(&c.handle)), c.device) })
	return c, err
}

// Release undoes Retain.
func (c *Context) Release() error { return c.driver.call(primaryCtxRelease, c.device) }

// AsGuest calls f, and then gives the thread its own current context back. It is for a thread of another library,
// whose current device that context is.
func (c *Context) AsGuest(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if c.driver.call(ctxPushCurrent, c.handle) == nil {
		defer func() { _ = c.driver.call(ctxPopCurrent, uintptr(unsafe.Pointer(new(uintptr)))) }() // it fails only if there was no push
	}
	f()
}

// call calls a function with the context current. Each thread has its own current context, so the goroutine must stay on one.
//
//go:uintptrescapes
func (c *Context) call(f function, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.driver.call(ctxSetCurrent, c.handle); err != nil {
		return err
	}
	return c.driver.call(f, args...)
}
