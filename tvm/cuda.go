package tvm

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// loadCUDABackend opens the part of the runtime that drives CUDA. That needs CUDA's own runtime, which NVIDIA's wheels
// keep where the system's loader does not look.
func loadCUDABackend(path string) error {
	_, err := native.Open(path, true)
	if err == nil {
		return nil
	}
	file, notELF := elf.Open(path)
	if notELF != nil {
		return err
	}
	defer file.Close()
	needed, _ := file.ImportedLibraries() // if they cannot be read, err stands
	at := slices.IndexFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libcudart.") })
	if at < 0 {
		return err
	}
	if _, err := native.Open("libcuda.so.1", false); err != nil {
		return fmt.Errorf("TVM needs NVIDIA's driver: %w", err)
	}
	cudart := native.Search{
		What: "CUDA runtime", Python: []string{"nvidia/*/lib/" + needed[at]}, Names: needed[at : at+1],
		Install: `install it with "pip install nvidia-cuda-runtime"`,
	}
	if _, err := cudart.Load(); err != nil {
		return err
	}
	_, err = native.Open(path, true)
	return err
}

// findCUDA learns what the runtime has for CUDA, once every part of it is loaded.
func (h *host) findCUDA() {
	h.getStream = h.Symbol("TVMFFIEnvGetStream")
	if _, err := h.builtinHandle("device_api.cuda"); err == nil {
		h.noCUDA = nil
	} else if h.noCUDA == nil {
		h.noCUDA = fault.New(fault.ErrUnavailable, "%s was built without CUDA", h.Path)
	}
}

// explainCUDASource says what to do about a library whose kernels were left uncompiled.
func explainCUDASource(err error) error {
	const compiler = "tvm_callback_cuda_compile"
	if !strings.Contains(err.Error(), compiler+" to be registered") {
		return err
	}
	return fault.New(fault.ErrUnsupported, "its kernels are CUDA C++ source, as TVM leaves them on a machine with no GPU; "+
		"build it on one that has, or give tvm.Register a compiler named %s", compiler)
}

// gpu is what all calls on one CUDA GPU share.
type gpu struct {
	mu    sync.Mutex
	spare []uintptr // streams that have been closed

	turn sync.Mutex
	last dlpack.Stream // of the latest turn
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
func (h *host) inTurn(d dlpack.Device, stream dlpack.Stream, call func()) error {
	if h.workers.callbacks.Load() > 0 && h.workers.inCallback() {
		call() // the turn may be its caller's
		return nil
	}
	driver, err := interop.Open(int(d.ID))
	if err != nil {
		return err
	}
	g := h.gpuAt(d)
	g.turn.Lock()
	defer g.turn.Unlock()
	if err := driver.Order(uintptr(g.last), uintptr(stream)); err != nil {
		return err
	}
	g.last = stream
	call()
	return nil
}
