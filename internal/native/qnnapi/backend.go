package qnnapi

import (
	"errors"
	"log/slog"
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// Config says which back end to open, and how.
type Config struct {
	Backend string // "htp", "cpu", "gpu", or a path
	Logger  *slog.Logger
	Level   slog.Level
	Power   *Power // nil leaves the clocks alone
}

// Backend is a back end's handle, with its device if it has one.
type Backend struct {
	Path, Kind, BuildID, APIVersion string
	HasDevice                       bool

	lib            *library
	handle, device uintptr
	undo           []func() error // in the order of making
}

// OpenBackend loads a back end and starts it.
func OpenBackend(c Config) (*Backend, error) {
	file, err := loadBackend(c.Backend)
	if err != nil {
		return nil, err
	}
	lib, err := libraryOf(file)
	if err != nil {
		return nil, err
	}
	return lib.open(file.Path, c)
}

func (lib *library) open(path string, c Config) (*Backend, error) {
	b := &Backend{Path: path, Kind: backendKind(lib.backendID), APIVersion: lib.api.String(), lib: lib}
	if err := lib.change(func() error { return b.start(c) }); err != nil {
		return nil, errors.Join(err, b.Free())
	}
	return b, nil
}

func (b *Backend) start(c Config) error {
	lib, l := b.lib, &listener{c.Logger, c.Level}
	b.undo = append(b.undo, func() error { return lib.listen(l, false) })
	if err := lib.listen(l, true); err != nil {
		return err
	}
	if err := lib.call(backendCreate, lib.log.handle, 0, uintptr(unsafe.Pointer(&b.handle))); err != nil {
		return err
	}
	b.undo = append(b.undo, func() error { return lib.call(backendFree, b.handle) })
	var id *byte
	if lib.call(backendGetBuildID, uintptr(unsafe.Pointer(&id))) == nil {
		b.BuildID = native.GoString(id)
	}
	if lib.call(propertyHasCapability, propertyDevice) == nil {
		err := lib.call(deviceCreate, lib.log.handle, 0, uintptr(unsafe.Pointer(&b.device)))
		if b.HasDevice = err == nil; b.HasDevice {
			b.undo = append(b.undo, func() error { return lib.call(deviceFree, b.device) })
		} else if !errors.Is(err, fault.ErrUnsupported) {
			return err
		}
	}
	if c.Power != nil {
		return b.vote(*c.Power)
	}
	return nil
}

// Free frees the back end, whose contexts must be gone.
func (b *Backend) Free() error {
	return b.lib.change(func() (err error) {
		for _, undo := range slices.Backward(b.undo) {
			err = errors.Join(err, undo())
		}
		return err
	})
}

// Context is a loaded binary.
type Context struct {
	lib    *library
	handle uintptr
	bytes  int // of the binary
}

// Load loads a binary that System.Describe has accepted. It keeps no reference to it.
func (b *Backend) Load(binary []byte) (*Context, error) {
	defer native.Bounded(len(binary), native.ParsedPerSecond)()
	c := &Context{lib: b.lib, bytes: len(binary)}
	err := b.lib.change(func() error {
		return b.lib.call(contextCreateFromBinary, b.handle, b.device, 0,
			uintptr(unsafe.Pointer(&binary[0])), uintptr(len(binary)), uintptr(unsafe.Pointer(&c.handle)), 0)
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Free frees the context and its graphs, which must be idle.
func (c *Context) Free() error {
	defer native.Bounded(c.bytes, native.ParsedPerSecond)()
	return c.lib.change(func() error { return c.lib.call(contextFree, c.handle, 0) })
}
