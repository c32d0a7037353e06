package pjrt

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/native"
)

// PJRT cannot cancel a run. So loops watch a buffer, which is written behind the plugin's back.

// raiser returns what sets the eight bytes at an address of the device while a run is reading them, or nil.
func (d *Device) raiser() func(address uintptr) {
	switch d.client.platform {
	case "cpu":
		return raiseOnHost
	case "cuda":
		return raiseInCUDA()
	}
	return nil
}

func raiseOnHost(address uintptr) {
	atomic.StoreUint64((*uint64)(native.Pointer(address)), math.MaxUint64)
}

var raiseInCUDA = sync.OnceValue(func() func(uintptr) {
	var attribute, deviceGet, retain, release, push, pop, copyIn, synchronize uintptr
	lib, err := native.Open(cudaDriver, false)
	if err != nil || lib.Resolve(map[string]*uintptr{
		"cuPointerGetAttribute": &attribute, "cuDeviceGet": &deviceGet,
		"cuDevicePrimaryCtxRetain": &retain, "cuDevicePrimaryCtxRelease_v2": &release,
		"cuCtxPushCurrent_v2": &push, "cuCtxPopCurrent_v2": &pop,
		"cuMemcpyHtoD_v2": &copyIn, "cuStreamSynchronize": &synchronize,
	}) != nil {
		return nil
	}
	return func(address uintptr) {
		// CUDA keeps the current context for each OS thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		// XLA's memory names no context, but it works in the primary one of the memory's device.
		const ordinalAttribute = 9
		var ordinal, device int32
		owner, ones := uintptr(0), uint64(math.MaxUint64)
		if int32(native.Call(attribute, uintptr(unsafe.Pointer(&ordinal)), ordinalAttribute, address)) != 0 ||
			int32(native.Call(deviceGet, uintptr(unsafe.Pointer(&device)), uintptr(ordinal))) != 0 ||
			int32(native.Call(retain, uintptr(unsafe.Pointer(&owner)), uintptr(device))) != 0 {
			return // the loop runs on, as on a platform that has no way to stop it
		}
		defer native.Call(release, uintptr(device))
		native.Call(push, owner)
		// XLA's streams do not hold up the default one.
		native.Call(copyIn, address, uintptr(unsafe.Pointer(&ones)), unsafe.Sizeof(ones))
		native.Call(synchronize, 0)
		native.Call(pop, uintptr(unsafe.Pointer(&owner)))
	}
})

// executeStoppable is executeLoops for a program whose last argument ends its loops. It waits for the results,
// since they are only good if that was never set.
func (d *Device) executeStoppable(ctx context.Context, r run) ([]*buffer, error) {
	stop, err := d.upload(stablehlo.Stop, make([]byte, stablehlo.Stop.Bytes()))
	if err != nil {
		return nil, err
	}
	defer d.drop(stop)
	if err := d.ready(context.Background(), stop); err != nil {
		return nil, err
	}
	address, err := d.expose(stop)
	if err != nil {
		return nil, err
	}
	defer d.conceal(stop)
	r.args[len(r.args)-1] = stop
	results, err := d.executeLoops(ctx, r, func(r run) ([]*buffer, error) {
		results, err := d.execute(r)
		if err = errors.Join(err, d.wait(context.Background(), results)); err != nil {
			d.drop(results...)
			return nil, err
		}
		return results, nil
	})
	if err != nil {
		d.raiser()(address)
	}
	return results, err
}
