package device

import (
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/multicore"
)

const (
	largestPerCore = 16 << 10
	mostPerCore    = 32 // for each core
)

// perCoreCache keeps a few small freed buffers for each core, like a malloc's thread cache. It is switched on when the
// pool's lock is seen to be contended. To the pool its buffers are still live, so the pool drains it before it reports
// statistics or trims.
type perCoreCache struct {
	enabled atomic.Bool
	_       multicore.Padding
	hits    multicore.Counter
	parts   [multicore.Parts]struct {
		_       multicore.Padding
		mu      multicore.Mutex
		buffers []*buffer // oldest first
	}
}

// take returns an idle buffer of exactly the given size, or nil.
func (c *perCoreCache) take(bytes int, queuer Queuer) *buffer {
	if bytes > largestPerCore || !c.enabled.Load() {
		return nil
	}
	part := &c.parts[multicore.Part()]
	part.mu.Lock()
	defer part.mu.Unlock()
	for i, b := range slices.Backward(part.buffers) {
		if b.bytes == bytes && (queuer == nil || bytes == 0 || !queuer.Busy(b.block)) {
			part.buffers = slices.Delete(part.buffers, i, i+1)
			b.overwritten++
			c.hits.Add(1)
			return b
		}
	}
	return nil
}

// give offers b to the cache, and returns what is left for the pool: b itself, a buffer that b has evicted, or nil.
func (c *perCoreCache) give(b *buffer) (left *buffer) {
	if b.bytes > largestPerCore || !c.enabled.Load() || !b.private() {
		return b
	}
	part := &c.parts[multicore.Part()]
	part.mu.Lock()
	defer part.mu.Unlock()
	if len(part.buffers) == mostPerCore {
		left = part.buffers[0]
		part.buffers = slices.Delete(part.buffers, 0, 1)
	}
	part.buffers = append(part.buffers, b)
	return left
}

// takeAll empties the cache, and switches it off until the next contention.
func (c *perCoreCache) takeAll() (all []*buffer) {
	c.enabled.Store(false)
	for i := range c.parts {
		part := &c.parts[i]
		part.mu.Lock()
		all = append(all, part.buffers...)
		part.buffers = multicore.Emptied(part.buffers)
		part.mu.Unlock()
	}
	return all
}
