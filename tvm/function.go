package tvm

import (
	"fmt"
	"sync/atomic"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// Function is a function of TVM's, of a module's, or of Go's made callable by TVM. It keeps its module alive.
type Function struct {
	reference
	name   string
	bare   bool          // it is a kernel of its library, and no function of a VM
	device dlpack.Device // of its VM, if that is on a CUDA GPU
	serial atomic.Bool   // its last call started no parallel loop, though its library has some
	first  native.FirstUse
}

func (h *host) newFunctionOf(handle uintptr, name string, from *library) *Function {
	f := &Function{name: name}
	return adopt(h, f, &f.reference, handleValue(kindFunction, handle), from)
}

func (f *Function) ref() *reference {
	if f == nil {
		return new(reference)
	}
	return &f.reference
}

// Call calls f and waits; the package's documentation lists the types of argument and result.
// It is safe for concurrent use if the function is, as a compiled kernel is.
//
// A kernel writes its results to arrays that the caller passes last. A host array that is strided, or not aligned
// to 64 bytes, is passed as a copy, and what the function wrote there is copied back.
//
// Work on a CUDA GPU is only queued, on the default stream. Its arrays are ready there, and may be closed at once.
func (f *Function) Call(args ...any) (any, error) { return f.call(nil, args) }

func (f *Function) call(on *Stream, args []any) (any, error) {
	h, err := f.ref().hold("function")
	if err != nil {
		return nil, describe("Call", err)
	}
	defer f.lease.Release()
	before := launches.Load()
	result, err := h.invoke(callee{
		handle: f.value.handle(), from: f.from, threads: h.workers.threadsFor(f), stream: on, first: &f.first,
		device: f.device, kernel: f.bare || f.from != nil && !f.from.Bundle,
	}, args)
	if err != nil {
		if f.name != "" {
			err = fmt.Errorf("%s: %w", f.name, err)
		}
		return nil, describe("Call", err)
	}
	if serial := f.from != nil && f.from.watched && launches.Load() == before; serial != f.serial.Load() {
		f.serial.Store(serial)
	}
	return result, nil
}

// Close gives up the reference. It may be called again, and always returns nil.
func (f *Function) Close() error { return f.ref().close() }

// Global finds a function in the runtime's registry, or fails with [ErrNotFound].
func Global(name string) (*Function, error) {
	h, err := open("")
	if err != nil {
		return nil, describe("Global", err)
	}
	f, err := h.find(name, nil, "the runtime", h.global)
	return f, describe("Global", err)
}

func (h *host) find(name string, from *library, where string, lookUp func(name string) (uintptr, error)) (*Function, error) {
	if err := checkText(name); err != nil {
		return nil, err
	}
	handle, err := lookUp(name)
	if err != nil {
		return nil, err
	}
	if handle == 0 {
		return nil, fault.New(ErrNotFound, "%s has no function %q", where, name)
	}
	return h.newFunctionOf(handle, name, from), nil
}

// Register puts f in the runtime's registry, where compiled code can find it by name. It replaces any function
// of that name, and nil removes it. A loaded module goes on using the one that it found first.
// tvm-ffi does not lock its registry against its own code, so call Register while no library is loading or running.
func Register(name string, f Func) error { return describe("Register", register(name, f)) }

func register(name string, f Func) error {
	h, err := open("")
	if err != nil {
		return err
	}
	if err := checkText(name); err != nil {
		return err
	}
	if f == nil {
		return h.removeGlobal(name)
	}
	function, err := h.wrap(f)
	if err != nil {
		return err
	}
	defer function.Close()
	return h.setGlobal(name, function.value.handle())
}
