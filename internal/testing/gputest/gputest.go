// Package gputest holds up CUDA streams, for tests of the order of work that depend on no timing.
// Where there is no GPU, those tests run on a stand-in for the driver.
package gputest

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

// GPU is the first one.
var GPU = dlpack.Device{Type: dlpack.CUDA}

// Context returns that of the GPU, or ends the test as need.Missing does.
func Context(t testing.TB) *cu.Context {
	t.Helper()
	driver, err := cu.Load()
	if err != nil {
		need.Missing(t, "cuda", err.Error())
	}
	return expect.Must(driver.Retain(&driver.Devices[0]))
}

// NewStream returns one that waits for no other. It is never destroyed, since the collector may free its arrays late.
func NewStream(t testing.TB) dlpack.Stream {
	t.Helper()
	return dlpack.Stream(expect.Must(Context(t).NewStream()).Handle())
}

// Gate holds up a stream's later work until open is called. That is a producer or consumer as slow as the test likes.
// Loading a kernel waits for every stream, so a test first runs its work with no gate.
func Gate(t testing.TB, s dlpack.Stream) (open func()) {
	t.Helper()
	c := Context(t)
	flag := (*atomic.Uint32)(unsafe.Pointer(&expect.Must(c.AllocPinned(4))[0])) // freeing it would wait for other gates
	flag.Store(0)
	waitValue := expect.Must(native.Open("libcuda.so.1", false)).Symbol("cuStreamWaitValue32_v2")
	c.AsGuest(func() {
		const atLeast = 0
		expect.Same(t, cu.Code(native.Call(waitValue, uintptr(s), uintptr(unsafe.Pointer(flag)), 1, atLeast)), cu.Success)
	})
	patience := 4 * time.Second // after which the test is taken to be waiting for the gate
	if StandIn() {
		patience = time.Minute // its machine may be a crowded one
	}
	watchdog := time.AfterFunc(patience, func() {
		t.Error("the host has waited for a stream that is held up")
		flag.Store(1)
	})
	open = func() {
		watchdog.Stop()
		flag.Store(1)
	}
	t.Cleanup(open)
	return open
}

// Settle waits for the releases that only queued work has held up, and for those that they lead to.
func Settle(t testing.TB) {
	t.Helper()
	Context(t)
	for gpu := expect.Must(interop.Open(0)); gpu.Settle(); {
		continue
	}
}

// Compute returns a tensor with x's elements, which are small integers, by way of several kernels.
// From their second run on, those are a graph. The stand-in has no kernels, and gets x itself.
func Compute(x *axle.Tensor) *axle.Tensor {
	if StandIn() {
		return x.To(x.Device())
	}
	return roundabout(x)[0]
}

var roundabout = axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
	least := in[0].Min()
	y := in[0].Sub(least)
	most := y.Max()
	y = y.Sub(most)
	return []*axle.Tensor{y.Sub(y.Min()).Add(least)}
})

// Eventually waits for something that another goroutine does once a device has finished.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is still not so that " + what)
		}
	}
}
