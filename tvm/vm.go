package tvm

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// VM runs the functions of a Relax executable. Unlike TVM's own virtual machine it is safe for concurrent use:
// on the CPU each caller gets one of several, which share the weights, and on another device callers take turns.
type VM struct {
	*machines
	lease *multicore.Lease
}

type machines struct {
	executable *Module
	device     dlpack.Device
	turns      chan struct{} // one for each machine in use
	idle       chan *machine
}

type machine struct {
	module    *Module
	functions map[string]*Function
}

// ErrNotRelax means that a module holds no Relax executable.
var ErrNotRelax = errors.New("the module is not a Relax executable")

// NewVM prepares a module that holds a Relax executable to run on a device. The module may then be closed.
func NewVM(m *Module, on dlpack.Device) (*VM, error) {
	executable, err := as[*Module](Keep(m))
	if err != nil {
		return nil, describe("NewVM", err)
	}
	if err := opened.Load().check(on); err != nil {
		executable.Close()
		return nil, describe("NewVM", err)
	}
	most := 1 // each machine would copy the weights to the device
	if on.Type == dlpack.CPU {
		most = runtime.GOMAXPROCS(0)
	}
	ms := &machines{executable, on, make(chan struct{}, most), make(chan *machine, most)}
	vm := &VM{machines: ms}
	vm.lease = multicore.NewLease(vm, ms.close)
	if err := vm.with(func(*machine) error { return nil }); err != nil {
		vm.Close()
		return nil, describe("NewVM", err)
	}
	return vm, nil
}

func (ms *machines) start() (*machine, error) {
	module, err := as[*Module](ms.executable.call("vm_load_executable"))
	if errors.Is(err, ErrNotFound) {
		return nil, ErrNotRelax
	} else if err != nil {
		return nil, err
	}
	// TVM's pool never shrinks and the host's allocator is quick, so only other devices are pooled.
	const direct, pooled = 1, 2
	setup := []any{dlpack.CPU, 0, direct}
	if ms.device.Type != dlpack.CPU {
		setup = append([]any{ms.device.Type, ms.device.ID, pooled}, setup...)
	}
	initialize, err := ms.function(module, "vm_initialization")
	if err == nil {
		defer initialize.Close()
		_, err = initialize.Call(setup...)
	}
	if err != nil {
		module.Close()
		return nil, err
	}
	return &machine{module, map[string]*Function{}}, nil
}

// function finds one that works on the machines' device.
func (ms *machines) function(module *Module, name string) (*Function, error) {
	f, err := module.function(name)
	if err == nil && ms.device.Type == dlpack.CUDA {
		f.device = ms.device
	}
	return f, err
}

func (ms *machines) close() {
	for len(ms.idle) > 0 {
		m := <-ms.idle
		for _, f := range m.functions {
			f.Close()
		}
		m.module.Close()
	}
	ms.executable.Close()
}

// with lends f a machine.
func (vm *VM) with(f func(*machine) error) (err error) {
	if vm == nil || vm.lease == nil {
		return errNil("VM")
	}
	if !vm.lease.Hold() {
		return errClosed("VM")
	}
	defer vm.lease.Release()
	vm.turns <- struct{}{}
	defer func() { <-vm.turns }()
	var m *machine
	select {
	case m = <-vm.idle:
	default:
		if m, err = vm.start(); err != nil {
			return err
		}
	}
	defer func() { vm.idle <- m }()
	return f(m)
}

// Call runs a function of the executable, such as "main". Arguments and results are as for [Function.Call].
func (vm *VM) Call(name string, args ...any) (any, error) {
	result, err := vm.call(nil, name, args)
	return result, describe("Call", err)
}

// CallOn is [VM.Call] on a stream of the VM's device, as for [Stream.Call].
func (vm *VM) CallOn(s *Stream, name string, args ...any) (any, error) {
	result, err := vm.call(s, name, args)
	return result, describe("CallOn", err)
}

func (vm *VM) call(s *Stream, name string, args []any) (result any, err error) {
	err = vm.with(func(m *machine) error {
		if m.functions[name] == nil {
			if _, err := m.arity(name); err != nil {
				return err
			}
			if m.functions[name], err = vm.function(m.module, name); err != nil {
				return err
			}
		}
		return s.use(vm.device, func(uintptr) error {
			result, err = m.functions[name].call(s, args)
			return err
		})
	})
	return result, err
}

func (m *machine) arity(name string) (int, error) {
	n, err := as[int64](m.module.call("get_function_arity", name))
	if n == 0 && err == nil {
		// It says so of a kernel too, but then cannot find it.
		var f *Function
		f, err = m.module.function(name)
		f.Close()
	}
	if e, refused := errors.AsType[*Error](err); refused && !errors.Is(e, fault.ErrOutOfMemory) {
		err = fault.New(ErrNotFound, "the executable has no function %q", name)
	}
	return int(n), err
}

// Params returns the names of a function's parameters, or fails with [ErrNotFound].
func (vm *VM) Params(function string) (names []string, err error) {
	err = vm.with(func(m *machine) error {
		n, err := m.arity(function)
		for i := 0; i < n && err == nil; i++ {
			var name string
			if name, err = as[string](m.module.call("get_function_param_name", function, i)); err != nil {
				return fmt.Errorf("parameter %d: %w", i, err)
			}
			names = append(names, name)
		}
		return err
	})
	return names, describe("Params", err)
}

// Close frees the machines once the calls in flight have returned. Results stay usable.
// It may be called again, and always returns nil.
func (vm *VM) Close() error {
	if vm != nil && vm.lease != nil {
		vm.lease.Close()
	}
	return nil
}
