package tvm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/file/tvmfile"
)

// Module is a set of functions: a loaded library, or one that a function returned.
type Module struct{ reference }

func (m *Module) ref() *reference {
	if m == nil {
		return new(reference)
	}
	return &m.reference
}

// Load opens a shared library that TVM exported, whatever its name ends in. That runs code from the file.
// Loads of one file share its code and constants, which go when the last thing that came from them is closed.
func Load(path string) (*Module, error) {
	l, err := loadLibrary(path)
	if err != nil {
		return nil, describe("Load", fmt.Errorf("%s: %w", path, err))
	}
	defer l.release()
	m, err := as[*Module](opened.Load().decodeBorrowed(l.module.value, l))
	if err != nil {
		return nil, describe("Load", fmt.Errorf("%s: %w", path, err))
	}
	return m, nil
}

// Function finds a function in the module or those that it imports, or fails with [ErrNotFound].
func (m *Module) Function(name string) (*Function, error) {
	f, err := m.function(name)
	return f, describe("Function", err)
}

func (m *Module) function(name string) (f *Function, err error) {
	h, err := m.ref().hold("module")
	if err != nil {
		return nil, err
	}
	defer m.lease.Release()
	l := m.from
	bare := l != nil && !l.Bundle && l.module.value == m.value
	f, err = h.find(name, l, "the module", func(name string) (uintptr, error) {
		// The classic runtime would take any symbol for a kernel, even the C library's tanh.
		if bare && h.generation == tvmfile.Classic && name != "__tvm_main__" && !slices.Contains(l.Functions, name) {
			return 0, nil
		}
		return h.moduleFunction(m.value.handle(), name)
	})
	if err == nil {
		f.bare = l != nil && l.cuda && l.module.value == m.value && slices.Contains(l.Functions, name)
	}
	if bare && errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%w; it has %s", err, strings.Join(l.Functions, ", "))
	}
	return f, err
}

// call finds a function, calls it and closes it.
func (m *Module) call(name string, args ...any) (any, error) {
	f, err := m.function(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Call(args...)
}

// Close gives up the reference; the module's functions stay usable. It may be called again, and always returns nil.
func (m *Module) Close() error { return m.ref().close() }
