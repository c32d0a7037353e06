package interop

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/fault"
)

// Alloc returns memory, aligned to 256 bytes, that a stream's later work may use. bytes is not zero.
func (g *GPU) Alloc(bytes int, stream uintptr) (uintptr, error) {
	s := g.context.Foreign(stream)
	address, err := s.Alloc(bytes)
	if errors.Is(err, fault.ErrOutOfMemory) && g.Settle() {
		address, err = s.Alloc(bytes)
	}
	if err != nil {
		return 0, fmt.Errorf("allocating %d bytes on the GPU: %w", bytes, err)
	}
	return uintptr(address), nil
}

// Free undoes Alloc, for memory that no queued work uses.
func (g *GPU) Free(address uintptr) {
	_ = g.context.Foreign(0).Free(cu.Pointer(address)) // it fails only with the context, which takes the memory along
}

// Zero queues the clearing of memory.
func (g *GPU) Zero(address uintptr, bytes int, stream uintptr) error {
	return g.context.Foreign(stream).Zero(cu.Pointer(address), bytes)
}

// Upload copies data, which is not empty, after a stream's work. It waits, since data may be page-locked, and the driver
// would then read it later.
func (g *GPU) Upload(to uintptr, data []byte, stream uintptr) error {
	s := g.context.Foreign(stream)
	defer runtime.KeepAlive(data)
	return cmp.Or(s.Upload(cu.Pointer(to), data), s.Synchronize())
}

// Download fills data, which is not empty, after a stream's work, and waits.
func (g *GPU) Download(data []byte, from, stream uintptr) error {
	s := g.context.Foreign(stream)
	defer runtime.KeepAlive(data)
	return cmp.Or(s.Download(data, cu.Pointer(from)), s.Synchronize())
}
