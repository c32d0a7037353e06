package cu

import (
	"errors"
	"time"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// Pointer is an address in device memory.
type Pointer = uint64

// Stream is a queue of work that takes effect in order.
type Stream struct {
	*Context
	handle uintptr
}

const (
	streamNonBlocking  = 1
	eventDisableTiming = 2
)

// NewStream returns one that does not wait for other libraries' work on the default stream.
func (c *Context) NewStream() (*Stream, error) {
	s := &Stream{Context: c}
	return s, c.call(streamCreate, uintptr(unsafe.Pointer(&s.handle)), streamNonBlocking)
}

// Foreign returns the stream behind a CUstream that another library owns. Zero is the legacy default stream.
func (c *Context) Foreign(handle uintptr) *Stream { return &Stream{Context: c, handle: handle} }

// Handle returns the CUstream.
func (s *Stream) Handle() uintptr { return s.handle }

// Destroy frees the stream once its work is done.
func (s *Stream) Destroy() error { return s.call(streamDestroy, s.handle) }

// Synchronize blocks until the stream's work is done.
func (s *Stream) Synchronize() error { return s.call(streamSynchronize, s.handle) }

// Idle reports whether the stream's work is done.
func (s *Stream) Idle() (bool, error) { return s.query(streamQuery, s.handle) }

// Alloc returns memory, aligned to 256 bytes, that the stream's later work may use.
func (s *Stream) Alloc(bytes int) (p Pointer, err error) {
	err = s.call(memAllocAsync, uintptr(unsafe.Pointer(&p)), uintptr(bytes), s.handle)
	return p, err
}

// Free gives memory back to the driver's pool, once the stream's earlier work is done.
func (s *Stream) Free(p Pointer) error { return s.call(memFreeAsync, uintptr(p), s.handle) }

// TrimPool gives what is free in the driver's pool back to the system.
func (c *Context) TrimPool() error {
	var pool uintptr
	if err := c.call(deviceGetDefaultMemPool, uintptr(unsafe.Pointer(&pool)), c.device); err != nil {
		return err
	}
	return c.call(memPoolTrimTo, pool, 0)
}

// AllocPinned returns page-locked host memory, which the device copies to and from while the host goes on.
func (c *Context) AllocPinned(bytes int) ([]byte, error) {
	var address uintptr
	if err := c.call(memHostAlloc, uintptr(unsafe.Pointer(&address)), uintptr(bytes), 0); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(native.Pointer(address)), bytes), nil
}

// PinnedAddress is where kernels find memory from AllocPinned. Every 64-bit process has unified addressing.
func PinnedAddress(memory []byte) Pointer { return Pointer(uintptr(unsafe.Pointer(&memory[0]))) }

// FreePinned undoes AllocPinned.
func (c *Context) FreePinned(memory []byte) error {
	return c.call(memFreeHost, uintptr(unsafe.Pointer(&memory[0])))
}

// Upload queues a copy to the device. Unless data is pinned, the driver has read it by the time this returns.
func (s *Stream) Upload(dst Pointer, data []byte) error {
	return s.call(memcpyHtoDAsync, uintptr(dst), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), s.handle)
}

// Download queues a copy to the host. Unless dst is pinned, the copy is done when this returns.
func (s *Stream) Download(dst []byte, src Pointer) error {
	return s.call(memcpyDtoHAsync, uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), s.handle)
}

// Copy queues a copy within the device, between places that do not overlap.
func (s *Stream) Copy(dst, src Pointer, bytes int) error {
	return s.call(memcpyDtoDAsync, uintptr(dst), uintptr(src), uintptr(bytes), s.handle)
}

// Zero queues the clearing of device memory.
func (s *Stream) Zero(dst Pointer, bytes int) error {
	return s.call(memsetD8Async, uintptr(dst), 0, uintptr(bytes), s.handle)
}

// Event marks a place in a stream.
type Event uintptr

// NewEvent returns an event. One that is not timed is cheaper to record.
func (c *Context) NewEvent(timed bool) (e Event, err error) {
	flags := uintptr(eventDisableTiming)
	if timed {
		flags = 0
	}
	err = c.call(eventCreate, uintptr(unsafe.Pointer(&e)), flags)
	return e, err
}

// DestroyEvent frees an event, which the stream need not have reached.
func (c *Context) DestroyEvent(e Event) error { return c.call(eventDestroy, uintptr(e)) }

// Record moves an event to the end of the stream.
func (s *Stream) Record(e Event) error { return s.call(eventRecord, uintptr(e), s.handle) }

// Await makes the stream's later work wait for the place where an event is now. The host does not wait.
func (s *Stream) Await(e Event) error { return s.call(streamWaitEvent, s.handle, uintptr(e), 0) }

// Reached reports whether all work before an event is done.
func (c *Context) Reached(e Event) (bool, error) { return c.query(eventQuery, uintptr(e)) }

func (c *Context) query(f function, of uintptr) (bool, error) {
	err := c.call(f, of)
	if errors.Is(err, errNotReady) {
		return false, nil
	}
	return err == nil, err
}

// Elapsed is the time between two timed events that have been reached.
func (c *Context) Elapsed(from, to Event) (time.Duration, error) {
	var milliseconds float32
	err := c.call(eventElapsedTime, uintptr(unsafe.Pointer(&milliseconds)), uintptr(from), uintptr(to))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
