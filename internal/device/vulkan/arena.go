package vulkan

import (
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
)

// alignment is that of every span: a whole memory transaction on any GPU.
const alignment = 256

// arena is a sub-allocator with segregated free lists and coalescing. It cuts spans from a few large buffers, called
// slabs, because a driver takes up to milliseconds to allocate and may allow only 4096 allocations. It is safe for
// concurrent use.
type arena struct {
	allocate slabSource
	release  func(*vk.Buffer)

	// A span that would take over half of a new slab has one to itself.
	minSlab, maxSlab int
	// maxIdle is the bytes of empty slabs that are kept, so that steady use does not allocate and free them repeatedly.
	maxIdle int

	mu    sync.Mutex
	slabs map[*vk.Buffer]struct{}
	bytes int         // in all slabs
	bins  [64][]*span // the free spans, by the bit length of their size
	idle  int         // in empty slabs
}

type slabSource func(size int) (*vk.Buffer, error)

// span is a range of a slab.
type span struct {
	buffer       *vk.Buffer
	offset, size int

	before, after *span // its neighbours in the slab
	free          bool
	place         int // in its bin, while free
}

func (s *span) whole() bool     { return s.before == nil && s.after == nil }
func (s *span) address() uint64 { return s.buffer.Address + uint64(s.offset) }
func (s *span) bytes() []byte   { return s.buffer.Mapped[s.offset:][:s.size] }
func (s *span) words() []uint64 { return s.buffer.Words(s.offset, s.size) }

func newArena(dev *vk.Device, allocate slabSource, minSlab, maxSlab, maxIdle int) *arena {
	return &arena{
		allocate: allocate, release: dev.FreeBuffer,
		minSlab: min(minSlab, maxSlab), maxSlab: maxSlab, maxIdle: maxIdle,
		slabs: map[*vk.Buffer]struct{}{},
	}
}

func aligned(size int) int { return ints.RoundUp(max(size, 1), alignment) }

func (a *arena) alloc(size int) (*span, error) {
	size = aligned(size)
	a.mu.Lock()
	if s := a.fit(size); s != nil {
		defer a.mu.Unlock()
		a.unlist(s)
		return a.cut(s, size), nil
	}
	// Each slab grows the arena by an eighth, which bounds both the waste and the number of slabs.
	slab := min(max(a.minSlab, aligned(a.bytes/8)), a.maxSlab)
	if size > slab/2 {
		slab = size
	}
	a.mu.Unlock()

	buffer, err := a.allocate(slab)
	if slab > size && errors.Is(err, fault.ErrOutOfMemory) {
		slab = size
		buffer, err = a.allocate(slab)
	}
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.slabs[buffer] = struct{}{}
	a.bytes += slab
	return a.cut(&span{buffer: buffer, size: slab}, size), nil
}

// fit finds a free span of at least size bytes in the smallest bin that has one.
// Only the first bin has spans that are too small, and few are tried so that the time is bounded.
func (a *arena) fit(size int) *span {
	const tries = 16
	for _, bin := range a.bins[bits.Len(uint(size)):] {
		for i := len(bin) - 1; i >= max(len(bin)-tries, 0); i-- {
			if bin[i].size >= size {
				return bin[i]
			}
		}
	}
	return nil
}

// cut shortens s to size and frees the rest.
func (a *arena) cut(s *span, size int) *span {
	if s.size > size {
		rest := &span{buffer: s.buffer, offset: s.offset + size, size: s.size - size, before: s, after: s.after}
		if s.after != nil {
			s.after.before = rest
		}
		s.size, s.after = size, rest
		a.list(rest)
	}
	return s
}

func (a *arena) list(s *span) {
	bin := &a.bins[bits.Len(uint(s.size))]
	s.free, s.place = true, len(*bin)
	*bin = append(*bin, s)
	if s.whole() {
		a.idle += s.size
	}
}

func (a *arena) unlist(s *span) {
	bin := &a.bins[bits.Len(uint(s.size))]
	last := len(*bin) - 1
	moved := (*bin)[last]
	(*bin)[s.place], moved.place = moved, s.place
	(*bin)[last], *bin = nil, (*bin)[:last]
	s.free = false
	if s.whole() {
		a.idle -= s.size
	}
}

// absorb coalesces s with the span after it.
func (s *span) absorb() {
	next := s.after
	s.size, s.after = s.size+next.size, next.after
	if s.after != nil {
		s.after.before = s
	}
}

// free takes back a span that the device no longer uses.
func (a *arena) free(s *span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.after != nil && s.after.free {
		a.unlist(s.after)
		s.absorb()
	}
	if s.before != nil && s.before.free {
		s = s.before
		a.unlist(s)
		s.absorb()
	}
	if s.whole() && a.idle+s.size > a.maxIdle {
		a.drop(s)
	} else {
		a.list(s)
	}
}

func (a *arena) drop(slab *span) {
	delete(a.slabs, slab.buffer)
	a.bytes -= slab.size
	a.release(slab.buffer)
}

// trim leaves no empty slab.
func (a *arena) trim() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range slices.Concat(a.bins[:]...) {
		if s.whole() {
			a.unlist(s)
			a.drop(s)
		}
	}
}

// close frees every slab, in use or not.
func (a *arena) close() {
	for buffer := range a.slabs {
		a.release(buffer)
	}
	clear(a.slabs)
}
