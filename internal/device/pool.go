package device

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// buffer is the Buffer of a planned device. It is pooled with its block, so a hit allocates nothing.
type buffer struct {
	block Block // nil if empty
	bytes int
	room  int // the size of the block; zero if it is foreign

	// Together these are a version, which is unique to the contents across all the pool's buffers. See contentKey.
	takenAt, overwritten uint64

	place   int          // in pool.live, or -1 once freed
	freedAt uint64       // orders the pooled buffers
	exports atomic.Int32 // changed under the pool's lock
	release func()       // set for foreign memory
	uses    int          // scratch for the Launch that has it as a spare input

	_ [40]byte // pads it, against false sharing with a weight's buffer, which every core reads
}

const (
	smallestRoom = 64
	classBits    = 3 // eight classes to each doubling, so at most an eighth is wasted
	classCount   = 64 << classBits

	// alwaysPooled is the bytes that the pool may keep, however little has been in use.
	alwaysPooled = 64 << 20
)

// classOf returns the size class for a request, and the size of that class's blocks.
func classOf(bytes int) (class, room int) {
	if bytes == 0 {
		return 0, 0
	}
	last := uint(bytes-1) / smallestRoom
	shift := max(bits.Len(last)-classBits-1, 0)
	return shift<<classBits + int(last>>shift) + 1, int(last>>shift+1) << shift * smallestRoom
}

// pool is a caching allocator with size classes. It hands out buffers within a memory limit, and keeps freed ones for
// reuse, up to the peak of what has been in use.
type pool struct {
	backend    Backend
	queuer     Queuer // the backend, if it is one
	limit      int64
	largest    int64
	mostPooled int64
	padding    int  // after each buffer, for a guard
	strict     bool // there are guards or a limit, so no memory may bypass the pool or its lock
	perCore    perCoreCache
	_          multicore.Padding

	mu       multicore.Mutex
	live     []*buffer
	classes  [classCount][]*buffer // each oldest first
	clock    uint64
	used     int64 // the room of the blocks that are not pooled
	peakUsed int64 // the most that used has been since Trim
	stats    Stats
}

func newPool(b Backend, info Info, padding int) *pool {
	orUnbounded := func(n int64) int64 {
		if n <= 0 {
			return math.MaxInt / 2
		}
		return n
	}
	queuer, _ := b.(Queuer)
	return &pool{
		backend:    b,
		queuer:     queuer,
		padding:    padding,
		limit:      orUnbounded(info.Memory),
		largest:    orUnbounded(info.MaxAllocation),
		mostPooled: orUnbounded(b.Info().Memory / 2),
	}
}

// take returns a buffer for the host to write, if upload is set, or else for the device.
func (p *pool) take(bytes int, upload bool) (*buffer, error) {
	if b := p.perCore.take(bytes, p.queuer); b != nil {
		return b, nil
	}
	if bytes < 0 || int64(bytes) > min(p.largest, p.limit) {
		return nil, fault.New(fault.ErrOutOfMemory,
			"out of memory: %d bytes are more than the device's largest buffer, %d", bytes, min(p.largest, p.limit))
	}
	need := bytes
	if bytes > 0 {
		need += p.padding
	}
	class, room := classOf(need)

	p.lock()
	if at := p.pick(p.classes[class], upload); at >= 0 {
		b := p.classes[class][at]
		p.classes[class] = slices.Delete(p.classes[class], at, at+1)
		p.stats.PoolHits++
		p.stats.BytesPooled -= int64(room)
		p.used += int64(room)
		p.enlist(b, bytes)
		p.mu.Unlock()
		return b, nil
	}
	p.stats.PoolMisses++
	used := p.used
	if used+int64(bytes) > p.limit {
		p.mu.Unlock()
		return nil, fault.New(fault.ErrOutOfMemory,
			"out of memory: %d bytes are wanted, and %d of the device's %d are in use", bytes, used, p.limit)
	}
	if int64(room) > min(p.largest, p.limit-used, p.mostPooled) {
		room = need // rounding up must not turn away what fits, and only wastes memory on what is too large to be pooled
	}
	p.used += int64(room)
	evicted := p.evict(p.limit - p.used)
	p.mu.Unlock()

	p.destroy(evicted)
	block, err := p.allocate(room)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.used -= int64(room)
		return nil, err
	}
	b := &buffer{block: block, room: room}
	p.enlist(b, bytes)
	return b, nil
}

// pick chooses among the pooled buffers of a class, or returns -1 to allocate a new one. The newest is likeliest to be
// in a cache. But one that no queued work uses lets an upload overlap that work, and keeps the small calls of
// concurrent callers independent of each other. For those cases it takes the oldest, and lets the class grow to enough
// buffers if that is still busy.
func (p *pool) pick(list []*buffer, upload bool) int {
	const forUploads, forContention, largestForContention = 2, 128, 1 << 20
	var enough int
	newest := len(list) - 1
	switch {
	case newest < 0 || p.queuer == nil || p.strict:
		return newest
	case list[newest].block == nil || !p.queuer.Busy(list[newest].block):
		return newest
	case p.perCore.enabled.Load() && list[newest].room <= largestForContention:
		enough = forContention
	case upload && list[newest].room <= alwaysPooled:
		enough = forUploads
	default:
		return newest
	}
	if !p.queuer.Busy(list[0].block) || len(list) >= enough {
		return 0
	}
	return -1
}

func (p *pool) allocate(room int) (Block, error) {
	if room == 0 {
		return nil, nil
	}
	block, err := p.backend.Alloc(room)
	if errors.Is(err, fault.ErrOutOfMemory) {
		p.trim()
		return p.backend.Alloc(room)
	}
	return block, err
}

// adopt makes a buffer of foreign memory, which does not count against the limit.
func (p *pool) adopt(block Block, bytes int, release func()) *buffer {
	b := &buffer{block: block, release: release}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enlist(b, bytes)
	return b
}

// enlist adds b to the live buffers. The caller holds the lock.
func (p *pool) enlist(b *buffer, bytes int) {
	p.clock++
	b.bytes, b.place, b.takenAt = bytes, len(p.live), p.clock
	p.live = append(p.live, b)
	p.stats.BytesLive += int64(bytes)
	p.stats.BytesPeak = max(p.stats.BytesPeak, p.stats.BytesLive)
	p.peakUsed = max(p.peakUsed, p.used)
}

// lock takes p.mu. If that is contended, it switches on the per-core cache.
func (p *pool) lock() {
	if !p.mu.TryLock() {
		if !p.strict && !p.perCore.enabled.Load() {
			p.perCore.enabled.Store(true)
		}
		p.mu.Lock()
	}
}

func (p *pool) give(b *buffer) {
	b = p.perCore.give(b)
	if b != nil {
		p.unlist(b)
	}
}

func (p *pool) drainPerCore() {
	for _, b := range p.perCore.takeAll() {
		p.unlist(b)
	}
}

// unlist takes b out of the live buffers, and recycles it.
func (p *pool) unlist(b *buffer) {
	p.lock()
	last := len(p.live) - 1
	p.live[b.place], p.live[last].place = p.live[last], b.place
	p.live[last] = nil
	p.live, b.place = p.live[:last], -1
	p.stats.BytesLive -= int64(b.bytes)
	p.recycleAndUnlock(b)
}

// pin keeps b's memory from being reused until unpin.
func (p *pool) pin(b *buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.exports.Add(1)
}

func (p *pool) unpin(b *buffer) {
	p.mu.Lock()
	b.exports.Add(-1)
	p.recycleAndUnlock(b)
}

// private reports whether nobody outside the device can see b.
func (b *buffer) private() bool { return b.exports.Load() == 0 && b.release == nil }

// recycleAndUnlock pools or destroys b, unless it is still live or exported, and drops the lock.
func (p *pool) recycleAndUnlock(b *buffer) {
	if b.place >= 0 || b.exports.Load() > 0 {
		p.mu.Unlock()
		return
	}
	p.used -= int64(b.room)
	class, room := classOf(b.room)
	if b.release != nil || room != b.room {
		p.mu.Unlock()
		p.destroy([]*buffer{b})
		return
	}
	p.clock++
	b.freedAt = p.clock
	p.classes[class] = append(p.classes[class], b)
	p.stats.BytesPooled += int64(room)
	evicted := p.evict(min(max(p.peakUsed, alwaysPooled), p.mostPooled))
	p.mu.Unlock()
	p.destroy(evicted)
}

// evict removes the least recently freed buffers, until at most keep bytes are pooled. The caller destroys them once it
// has dropped the lock.
func (p *pool) evict(keep int64) (evicted []*buffer) {
	for p.stats.BytesPooled > max(keep, 0) {
		oldest := 0
		for class, list := range p.classes[:] {
			if class > 0 && len(list) > 0 && (oldest == 0 || list[0].freedAt < p.classes[oldest][0].freedAt) {
				oldest = class
			}
		}
		list := p.classes[oldest]
		evicted = append(evicted, list[0])
		p.stats.BytesPooled -= int64(list[0].room)
		p.stats.PoolFrees++
		list[0], p.classes[oldest] = nil, list[1:]
	}
	return evicted
}

func (p *pool) destroy(buffers []*buffer) {
	for _, b := range buffers {
		if b.release != nil {
			b.release()
		} else {
			p.backend.Free(b.block)
		}
	}
}

func (p *pool) trim() {
	p.drainPerCore()
	p.mu.Lock()
	evicted := p.evict(0)
	p.classes[0], p.peakUsed = nil, p.used
	p.mu.Unlock()
	p.destroy(evicted)
	p.backend.Trim()
}

// close frees every buffer but those that are pinned, which go when they are unpinned.
func (p *pool) close() {
	p.drainPerCore()
	p.mu.Lock()
	live := slices.Clone(p.live)
	p.mostPooled = 0
	p.mu.Unlock()
	p.trim()
	for _, b := range live {
		p.unlist(b)
	}
}

// read fills in the memory figures.
func (p *pool) read(s *Stats, reset bool) {
	p.drainPerCore()
	p.mu.Lock()
	defer p.mu.Unlock()
	own := &p.stats
	own.PoolHits += p.perCore.hits.Take()
	s.BuffersLive, s.BytesLive, s.BytesPeak = int64(len(p.live)), own.BytesLive, own.BytesPeak
	s.PoolHits, s.PoolMisses, s.PoolFrees, s.BytesPooled = own.PoolHits, own.PoolMisses, own.PoolFrees, own.BytesPooled
	for _, list := range p.classes[1:] {
		if len(list) > 0 {
			s.PoolClasses++
		}
	}
	if reset {
		own.PoolHits, own.PoolMisses, own.PoolFrees, own.BytesPeak = 0, 0, 0, own.BytesLive
	}
}
