package xla

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
)

// Executable is a compiled module. It is safe for concurrent use. The collector frees one that is not closed.
type Executable struct {
	device *axle.Device
	loaded
	cleanup runtime.Cleanup

	mu     sync.RWMutex // read-locked by each use of the module
	closed bool
}

type loaded struct {
	lazy   *lazy.Device
	module *pjrt.Module
}

// Type is the type of an argument or a result.
type Type struct {
	_ struct{}

	DType axle.DType
	Shape []int
}

// String gives the dtype and shape.
func (t Type) String() string { return fmt.Sprintf("%v%v", t.DType, t.Shape) }

// Compile compiles the function main of a StableHLO module, given as text or bytecode, for an XLA device.
// It uses the device's caches, in memory and on disk.
func Compile(d *axle.Device, module []byte) (*Executable, error) {
	return prepare("xla.Compile", d, module, (*pjrt.Device).CompileModule)
}

// Deserialize loads what [Executable.Serialize] returned for the same plugin and kind of device.
// That is machine code: damage is detected, but malice is not.
func Deserialize(d *axle.Device, data []byte) (*Executable, error) {
	return prepare("xla.Deserialize", d, data, (*pjrt.Device).LoadModule)
}

func prepare(op string, d *axle.Device, data []byte, load func(*pjrt.Device, []byte) (*pjrt.Module, error)) (*Executable, error) {
	e := &Executable{device: d}
	err := withPlugin(d, func(plugin *pjrt.Device) (err error) {
		e.lazy = bridge.Device(d)
		e.module, err = load(plugin, data)
		return err
	})
	if err != nil {
		return nil, bridge.Describe(op, err)
	}
	e.cleanup = runtime.AddCleanup(e, loaded.release, e.loaded)
	return e, nil
}

func (l loaded) release() {
	_ = l.lazy.Use(func(device.Device) error { // a closed device has released it already
		l.module.Release()
		return nil
	})
}

// Inputs returns the types that [Executable.Run] takes.
func (e *Executable) Inputs() []Type { return publicTypes(e.module.Params) }

// Outputs returns the types that [Executable.Run] returns.
func (e *Executable) Outputs() []Type { return publicTypes(e.module.Results) }

func publicTypes(types []stablehlo.Type) []Type {
	public := make([]Type, len(types))
	for i, t := range types {
		public[i] = Type{DType: axle.DType(t.DType), Shape: append([]int{}, t.Shape...)}
	}
	return public
}

// use calls f unless e is closed, and keeps it open meanwhile.
func (e *Executable) use(op string, f func() error) error {
	if e == nil || e.module == nil {
		return bridge.Describe(op, errors.New("the executable is nil"))
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.closed {
		return bridge.Describe(op, fault.New(axle.ErrClosed, "the executable is closed"))
	}
	return bridge.Describe(op, f())
}

// Run evaluates the inputs, which are on the executable's device and stay as they are, and starts the module on
// them. It may return before the work is done: reading a result waits for that, and reports a failure.
// The results join the inputs' scope. Transforms cannot see into a module, so a traced input is ErrTraced.
func (e *Executable) Run(ctx context.Context, in ...*axle.Tensor) (out []*axle.Tensor, err error) {
	const op = "xla.Run"
	err = e.use(op, func() (err error) {
		if err := e.check(in); err != nil {
			return err
		}
		if out, err = e.launch(ctx, op, in); err == nil {
			bridge.JoinScope(out, in)
		}
		return err
	})
	return out, err
}

func (e *Executable) check(in []*axle.Tensor) error {
	params := e.module.Params
	if len(in) != len(params) {
		return fault.New(axle.ErrShape, "the module takes %d inputs, %v, and was given %d", len(params), e.Inputs(), len(in))
	}
	for i, t := range in {
		var kind error
		switch _, _, err := bridge.Handle(t); {
		case err != nil:
			return err
		case t.Device() != e.device:
			return fault.New(axle.ErrUnsupported, "input %d is on %v, not on the executable's %v; move it with To", i, t.Device(), e.device)
		case t.DType() != axle.DType(params[i].DType):
			kind = axle.ErrDType
		case !slices.Equal(t.Shape(), params[i].Shape):
			kind = axle.ErrShape
		default:
			continue
		}
		return fault.New(kind, "input %d is %v%v; the module wants %v", i, t.DType(), t.Shape(), e.Inputs()[i])
	}
	return nil
}

func (e *Executable) launch(ctx context.Context, op string, in []*axle.Tensor) ([]*axle.Tensor, error) {
	handles := make([]*lazy.Handle, len(in))
	for i, t := range in {
		if dt := e.module.Params[i].DType; dt.IsPacked() {
			t = t.Cast(axle.DType(pjrt.Stored(dt)))
			defer t.Close()
		}
		var err error
		if _, handles[i], err = bridge.Handle(t); err != nil {
			return nil, err
		}
	}
	results := make([]device.Buffer, len(e.module.Results))
	err := e.lazy.WithBuffers(ctx, handles, func(_ device.Device, args []device.Buffer) error {
		return e.lazy.Allocating(func(drv device.Device) error { return drv.Launch(ctx, e.module, args, nil, results) })
	})
	if err != nil {
		return nil, err
	}
	out := make([]*axle.Tensor, len(results))
	for i, t := range e.module.Results {
		stored := bridge.NewTensor(op, e.device, func(d *lazy.Device, h *lazy.Handle) error {
			d.Adopt(h, results[i], pjrt.Stored(t.DType), t.Shape)
			return nil
		})
		if out[i] = stored; t.DType.IsPacked() {
			out[i] = stored.Cast(axle.DType(t.DType))
			stored.Close()
		}
	}
	return out, nil
}

// Serialize returns the compiled code, for [Deserialize] or package model.
func (e *Executable) Serialize() (data []byte, err error) {
	err = e.use("xla.Serialize", func() error {
		return e.lazy.Use(func(device.Device) (err error) {
			data, err = e.module.Save()
			return err
		})
	})
	return data, err
}

// Close waits for calls in flight and frees the executable. Its results stay usable.
// It may be called again, and always returns nil.
func (e *Executable) Close() error {
	if e == nil || e.module == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		e.closed = true
		e.cleanup.Stop()
		e.release()
	}
	return nil
}
