// Package native finds, opens and calls shared libraries, without cgo. No other package imports purego.
//
// Libraries are never unloaded: they start threads and register exit handlers that would outlive their code.
// Under the build tag nonative, and where purego does not run, every load fails with ErrUnavailable.
package native

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/axle/axle/internal/fault"
)

// Library is an open shared library.
type Library struct {
	Path   string // as it was opened: a bare name if the system found it
	handle uintptr
}

// Open loads the library at path, or lets the system search for it if path is a bare name.
// With global set, its symbols are available to libraries loaded later. It fails with ErrUnavailable.
func Open(path string, global bool) (*Library, error) {
	if !Enabled {
		return nil, fault.New(fault.ErrUnavailable, "%w", errDisabled)
	}
	WillOpen(path)
	if filepath.Base(path) != path {
		if err := CheckFile(path); err != nil {
			return nil, fault.New(fault.ErrUnavailable, "%w", err)
		}
	}
	var handle uintptr
	var err error
	Guard(func() { handle, err = dlopen(path, global) })
	if err != nil {
		return nil, fault.New(fault.ErrUnavailable, "%w", err)
	}
	return &Library{path, handle}, nil
}

var errDisabled = errors.New("this build cannot load shared libraries (the nonative tag, or an unsupported platform)")

// CheckFile refuses what would crash or hang the system's loader instead of making it fail:
// anything but a regular file, and an ELF file that was cut short.
func CheckFile(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	magic := make([]byte, len(elf.ELFMAG))
	if n, _ := f.ReadAt(magic, 0); string(magic[:n]) != elf.ELFMAG {
		return nil
	}
	object, err := elf.NewFile(f)
	if err != nil {
		return fmt.Errorf("%s is truncated or damaged: %w", path, err)
	}
	for _, p := range object.Progs {
		if p.Type == elf.PT_LOAD && p.Off+p.Filesz > uint64(info.Size()) {
			return fmt.Errorf("%s is truncated", path)
		}
	}
	return nil
}

// Symbol returns the address of name in the library or one that it depends on, or zero.
func (l *Library) Symbol(name string) uintptr { return dlsym(l.handle, name) }

// Resolve stores the address of each named symbol. It fails with ErrUnavailable if one is absent.
func (l *Library) Resolve(symbols map[string]*uintptr) error {
	absent := ""
	for name, address := range symbols {
		if *address = l.Symbol(name); *address == 0 && (absent == "" || name < absent) {
			absent = name
		}
	}
	if absent != "" {
		return fault.New(fault.ErrUnavailable, "%s does not export %s", l.Path, absent)
	}
	return nil
}
