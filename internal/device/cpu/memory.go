package cpu

import (
	"os"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu/pages"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/native/hostmem"
)

const (
	alignment = 64

	// Blocks up to largestSmall are cut from slabs, to spare them a system call and a page each.
	largestSmall = 16 << 10
	slabBytes    = 256 << 10
)

// memory allocates outside the Go heap, so that tensors neither drive the collector nor wait for it,
// and so that a request the system refuses is an error.
type memory struct {
	guard bool

	mu   sync.Mutex
	slab *region // the one that small blocks are being bump-allocated from
	rest []byte
}

// region is one mapping. It is unmapped with its last user.
type region struct {
	pages []byte
	users int
}

type block struct {
	data   []byte // the part in use
	room   []byte
	region *region
}

func newRegion(bytes int) (*region, error) {
	var mapped []byte
	size := ints.RoundUp(bytes, os.Getpagesize())
	err := hostmem.Map(size, func() (err error) {
		if mapped, err = pages.Map(size); err != nil {
			return refused(bytes, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	pages.PreferHuge(mapped)
	return &region{pages: mapped, users: 1}, nil
}

func refused(bytes int, err error) error {
	return fault.New(fault.ErrOutOfMemory, "out of memory: the system refused %d bytes: %w", bytes, err)
}

func (m *memory) Alloc(bytes int) (device.Block, error) {
	switch {
	case m.guard:
		return allocGuarded(bytes)
	case bytes <= largestSmall:
		return m.allocSmall(ints.RoundUp(bytes, alignment))
	}
	r, err := newRegion(bytes)
	if err != nil {
		return nil, err
	}
	return &block{data: r.pages[:bytes], room: r.pages, region: r}, nil
}

func (m *memory) allocSmall(bytes int) (device.Block, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.rest) < bytes {
		r, err := newRegion(slabBytes)
		if err != nil {
			return nil, err
		}
		m.slab.release()
		m.slab, m.rest = r, r.pages
	}
	room := m.rest[:bytes:bytes]
	m.rest = m.rest[bytes:]
	m.slab.users++
	return &block{data: room, room: room, region: m.slab}, nil
}

// allocGuarded puts a block between two inaccessible pages.
func allocGuarded(bytes int) (device.Block, error) {
	page := os.Getpagesize()
	r, err := newRegion(bytes + 2*page)
	if err != nil {
		return nil, err
	}
	end := len(r.pages) - page
	for _, guard := range [][]byte{r.pages[:page], r.pages[end:]} {
		if err := pages.Forbid(guard); err != nil {
			r.release()
			return nil, refused(bytes, err)
		}
	}
	return &block{data: r.pages[end-bytes : end], room: r.pages[page:end], region: r}, nil
}

func (r *region) release() {
	if r == nil {
		return
	}
	r.users--
	if r.users == 0 {
		pages.Unmap(r.pages)
		hostmem.Unmapped(len(r.pages))
	}
}

func (m *memory) Free(b device.Block) {
	r := b.(*block).region
	if len(r.pages) == slabBytes { // only slabs are shared, and a large munmap is too slow for the lock
		m.mu.Lock()
		defer m.mu.Unlock()
	}
	r.release()
}

func (m *memory) Trim() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slab.release()
	m.slab, m.rest = nil, nil
}

// Fit implements device.HostBackend. Under a guard it gives up alignment, so that the very next byte is inaccessible.
func (m *memory) Fit(b device.Block, bytes int) {
	k := b.(*block)
	if m.guard {
		k.data = k.room[len(k.room)-bytes:]
	} else {
		k.data = k.room[:bytes]
	}
}

// Wrap implements device.HostBackend. It needs only the alignment of the widest element.
func (*memory) Wrap(data []byte) (device.Block, bool) {
	return &block{data: data}, uintptr(unsafe.Pointer(&data[0]))%8 == 0
}

func (*memory) Bytes(b device.Block) []byte {
	if b == nil {
		return nil
	}
	return b.(*block).data
}
