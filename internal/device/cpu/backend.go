// Package cpu is the driver for the host's own processor. It runs kernels as generated machine code or,
// where that is not possible, in package portable's interpreter. Work is done by the time Launch returns.
package cpu

import (
	"context"
	"runtime"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/native/hostmem"
)

type backend struct {
	memory
	engine   engine
	info     device.Info
	workers  workers
	tasks    sync.Pool
	counters device.Counters
}

// Open returns the device "cpu" or, if portable is set, "cpu:portable".
func Open(portable bool, cfg device.Config) (device.Device, error) {
	e := chooseEngine(portable)
	if e.fallback != nil {
		cfg.Logger.Warn("cpu is using the slower portable path", "reason", e.fallback)
	}
	return newDevice(e, describe(portable, e), cfg), nil
}

// Simulate returns a device that plans for any target, and runs the kernels in the interpreter.
func Simulate(target *hardware.Target, cfg device.Config) device.Device {
	e := interpreter(target)
	return newDevice(e, describe(true, e), cfg)
}

func newDevice(e engine, info device.Info, cfg device.Config) device.Planned {
	info.Threads = cfg.Threads
	b := &backend{memory: memory{guard: cfg.Guard}, engine: e, info: info, workers: workers{threads: cfg.Threads}}
	b.tasks.New = func() any {
		// Each slice starts at a cache line or more, to avoid false sharing between cores.
		return &task{
			idle:    make(chan struct{}, 1),
			buffers: make([][]byte, 0, 8),
			scratch: scratch{pointers: make([]unsafe.Pointer, 0, 8)},
		}
	}
	return device.NewPlanned(b, cfg)
}

// List describes the two devices.
func List() []device.Info {
	return []device.Info{describe(false, chooseEngine(false)), describe(true, chooseEngine(true))}
}

func describe(portable bool, e engine) device.Info {
	// An eighth is left to the Go heap and the system. More could be mapped, but touching it would get the process
	// killed.
	memory := min(hostMemory()/8*7, max(hostmem.ForTensors(), 1)) // zero would mean that it is not known
	info := device.Info{
		Spec: "cpu", Name: runtime.GOARCH + " CPU", Driver: e.name, Features: e.features,
		Memory: memory, MaxAllocation: memory, DTypes: dtype.All(),
	}
	if name := processorName(); name != "" {
		info.Name = name
	}
	if portable {
		info.Spec = "cpu:portable"
	}
	if e.fallback != nil {
		info.Driver += " (no machine code: " + e.fallback.Error() + ")"
	}
	return info
}

func (b *backend) Info() device.Info          { return b.info }
func (b *backend) Target() *hardware.Target   { return b.engine.target }
func (b *backend) Counters() *device.Counters { return &b.counters }
func (b *backend) Wait(context.Context) error { return nil }

func (b *backend) Compile(k *kernel.Kernel) (device.Code, error) { return b.engine.compile(k) }

func (b *backend) Write(dst device.Block, offset int, data []byte) error {
	return b.copy(context.Background(), b.Bytes(dst)[offset:][:len(data)], data)
}

func (b *backend) Read(ctx context.Context, reads []device.Read) error {
	for _, r := range reads {
		if err := b.copy(ctx, r.Dst, b.Bytes(r.Src)[r.Offset:][:len(r.Dst)]); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Close() error {
	b.Trim()
	return nil
}
