package tvm

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// gpu is what all calls on one CUDA GPU share.
type gpu struct {
	mu    sync.Mutex
	spare []uintptr // streams that have been closed

	turn sync.Mutex
	last atomic.Uintptr // the stream of the latest turn
}

func (h *host) gpuAt(d dlpack.Device) *gpu {
	g, known := h.gpus.Load(d)
	if !known {
		g, _ = h.gpus.LoadOrStore(d, new(gpu))
	}
	return g.(*gpu)
}

// takeStream returns one for giveStream to take back.
func (h *host) takeStream(d dlpack.Device) (uintptr, error) {
	if d.Type == dlpack.CUDA {
		g := h.gpuAt(d)
		g.mu.Lock()
		defer g.mu.Unlock()
		if last := len(g.spare) - 1; last >= 0 {
			stream := g.spare[last]
			g.spare = g.spare[:last]
			return stream, nil
		}
	}
	return h.newStream(d)
}

// giveStream keeps a CUDA stream for reuse, since arrays that were used on it will ask it whether their work is done.
func (h *host) giveStream(d dlpack.Device, stream uintptr) {
	if d.Type != dlpack.CUDA {
		_ = h.freeStream(d, stream) // nobody may be left to tell
		return
	}
	g := h.gpuAt(d)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.spare = append(g.spare, stream)
}

// streamOn returns the stream on which the call queues a device's work.
func (c *callee) streamOn(d dlpack.Device) dlpack.Stream {
	if c.stream == nil || c.stream.device != d || d.Type != dlpack.CUDA {
		return dlpack.DefaultStream
	}
	return c.stream.Handle()
}

// onlyOnHost reports whether the callee is known to have no use for a GPU's memory.
func (c *callee) onlyOnHost() bool {
	return c.from != nil && !c.from.cuda && c.device.Type == 0 && (c.stream == nil || c.stream.device.Type != dlpack.CUDA)
}

// prepareOnGPU makes the call's stream wait for an argument. Unlike on the host, an unfit one is not passed as a copy:
// the host could not tell, without waiting, whether the callee has written to it.
func (f *frame) prepareOnGPU(a *dlpack.Array, output bool) error {
	switch {
	case output && a.ReadOnly():
		return fmt.Errorf("a kernel writes to its last argument, %v: %w", a, dlpack.ErrReadOnly)
	case a.Address()%alignment != 0:
		return fault.New(fault.ErrUnsupported, "%v is not aligned to %d bytes, as TVM needs; Clone it first", a, alignment)
	}
	if f.gpu.Type == 0 {
		f.gpu = a.Device()
	}
	if f.handle == 0 {
		return nil // Keep and a callback's result queue no work
	}
	return a.UseOn(f.streamOn(a.Device()))
}

// eachOnGPU calls f with each of a value's arrays that is on a CUDA GPU.
func eachOnGPU(v any, f func(*dlpack.Array)) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			eachOnGPU(item, f)
		}
	case *dlpack.Array:
		if v.Device().Type == dlpack.CUDA {
			f(v)
		}
	}
}

// receive records that the arrays of a value that was just decoded are ready on their devices' streams.
func receive(v any, streamOn func(dlpack.Device) dlpack.Stream) {
	eachOnGPU(v, func(a *dlpack.Array) {
		if stream := streamOn(a.Device()); stream != dlpack.DefaultStream {
			bridge.ReadyOn(a, uintptr(stream))
		}
	})
}

// handOver makes this thread's stream wait for the arrays of a callback's result.
func (h *host) handOver(v any) (err error) {
	eachOnGPU(v, func(a *dlpack.Array) {
		if stream := h.currentStream(a.Device()); stream != a.Stream() {
			err = cmp.Or(err, a.UseOn(stream))
		}
	})
	return err
}

// currentStream returns the one on which TVM queues this thread's work for a CUDA GPU. The classic runtime cannot say.
func (h *host) currentStream(d dlpack.Device) dlpack.Stream {
	if h.getStream == 0 || d.Type != dlpack.CUDA {
		return 0
	}
	return dlpack.Stream(native.Call(h.getStream, uintptr(d.Type), uintptr(d.ID)))
}

// usesPools reports whether the call may take memory on a GPU from a VM's allocator or a thread's workspace.
func (f *frame) usesPools() bool {
	return f.device.Type != 0 || f.gpu.Type != 0 && f.from != nil && f.from.Bundle && (!f.kernel || f.from.Backend)
}

// inTurn makes such a call. TVM's pools, which all VMs share, reuse memory as soon as its last kernel is queued.
// That is safe on one stream only, so each call's stream waits for that of the call before.
func (h *host) inTurn(d dlpack.Device, stream uintptr, call func()) error {
	driver, err := interop.Open(int(d.ID))
	if err != nil {
		return err
	}
	g := h.gpuAt(d)
	if h.workers.callbacks.Load() > 0 && h.workers.inCallback() {
		// The turn may be its caller's, who goes on afterwards. So the call's work goes in between.
		last, outer := g.last.Load(), uintptr(h.currentStream(d))
		if err := cmp.Or(driver.Order(last, stream), driver.Order(outer, stream)); err != nil {
			return err
		}
		call()
		return cmp.Or(driver.Order(stream, last), driver.Order(stream, outer))
	}
	g.turn.Lock()
	defer g.turn.Unlock()
	if err := driver.Order(g.last.Load(), stream); err != nil {
		return err
	}
	g.last.Store(stream)
	call()
	return nil
}
