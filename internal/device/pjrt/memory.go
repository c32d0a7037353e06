package pjrt

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/fault"
)

// tensor is a device.Buffer. Its buffer is replaced when a Module wants the same elements in another shape.
type tensor struct {
	buffer *buffer // under memory
}

// buffer is a PJRT_Buffer, which unlike axle's storage has a shape.
type buffer struct {
	handle handle
	stablehlo.Type
	ready atomic.Bool
	users int // under memory: its owner, and the calls that are using it
	loans int // under memory: other libraries that have its address

	// release is set if the memory is another library's, and is called after its last use. See holdForeign.
	release func()
	wrapped bool // the handle too is another's to destroy

	exposing sync.Mutex // XLA counts external references without a lock
}

// memory counts the buffers and their bytes. The plugin allocates them.
type memory struct {
	sync.Mutex
	live                        map[*buffer]struct{}
	buffers, bytes, peak, limit int64 // of tensors, not of the driver's own buffers
}

// reserve counts tensors before they are made. scratch is what the work needs beside them while it runs.
func (d *Device) reserve(buffers int, bytes, scratch int64) error {
	m := &d.memory
	m.Lock()
	defer m.Unlock()
	if need := bytes + scratch; need > m.limit-m.bytes {
		return fault.New(fault.ErrOutOfMemory, "out of memory on %s: %d bytes are needed, and %d of %d are in use",
			d.info.Spec, need, m.bytes, m.limit)
	}
	m.buffers += int64(buffers)
	m.bytes += bytes
	m.peak = max(m.peak, m.bytes+scratch)
	return nil
}

func (d *Device) unreserve(buffers int, bytes int64) {
	m := &d.memory
	m.Lock()
	defer m.Unlock()
	m.buffers -= int64(buffers)
	m.bytes -= bytes
}

func (d *Device) adopt(h handle, t stablehlo.Type) *buffer {
	b := &buffer{handle: h, Type: t, users: 1}
	d.memory.Lock()
	defer d.memory.Unlock()
	d.memory.live[b] = struct{}{}
	return b
}

// borrow returns the buffers of tensors, with room for as many more as extra. The caller drops them.
func (d *Device) borrow(tensors []device.Buffer, extra int) []*buffer {
	bufs := make([]*buffer, len(tensors), len(tensors)+extra)
	d.memory.Lock()
	defer d.memory.Unlock()
	for i, t := range tensors {
		bufs[i] = t.(*tensor).buffer
		bufs[i].users++
	}
	return bufs
}

// replace makes b, which has the same elements, the buffer of t.
func (d *Device) replace(t *tensor, b *buffer) {
	d.memory.Lock()
	b.users++
	old := t.buffer
	t.buffer = b
	d.memory.Unlock()
	d.drop(old)
}

func (d *Device) hold(bufs ...*buffer) {
	d.memory.Lock()
	defer d.memory.Unlock()
	for _, b := range bufs {
		b.users++
	}
}

// drop ends one use of each buffer. The plugin keeps the memory until queued work is done with it.
func (d *Device) drop(bufs ...*buffer) {
	for _, b := range bufs {
		d.countDown(b, &b.users)
	}
}

// countDown takes one from b's users or loans, and destroys it if it then has neither.
func (d *Device) countDown(b *buffer, count *int) {
	d.memory.Lock()
	*count--
	if b.users == 0 {
		delete(d.memory.live, b)
	}
	last := b.users == 0 && b.loans == 0
	d.memory.Unlock()
	if last && !b.wrapped {
		d.client.destroy(bufferDestroy, b.handle)
	}
	if last && b.release != nil {
		b.release()
	}
}

// dropAll ends every use. A buffer that is on loan lasts until it is returned.
func (d *Device) dropAll() {
	d.memory.Lock()
	live := slices.Collect(maps.Keys(d.memory.live))
	for _, b := range live {
		b.users = 1
	}
	d.memory.Unlock()
	d.drop(live...)
}

// expose returns the address of a buffer's memory, which the plugin may not move until conceal.
func (d *Device) expose(b *buffer) (uintptr, error) {
	p := d.client.plugin
	b.exposing.Lock()
	defer b.exposing.Unlock()
	if _, err := bufferIncreaseExternalReferenceCount.call(p, handleArgs{b.handle}); err != nil {
		return 0, err
	}
	a, err := bufferOpaqueDeviceMemoryDataPointer.call(p, queryArgs{of: b.handle})
	if err != nil {
		p.destroy(bufferDecreaseExternalReferenceCount, b.handle)
	}
	return uintptr(a.result), err
}

func (d *Device) conceal(b *buffer) {
	b.exposing.Lock()
	defer b.exposing.Unlock()
	d.client.destroy(bufferDecreaseExternalReferenceCount, b.handle)
}

// Free gives a buffer back.
func (d *Device) Free(b device.Buffer) {
	last := b.(*tensor).buffer // no call is using the tensor
	d.unreserve(1, int64(last.Bytes()))
	d.drop(last)
}
