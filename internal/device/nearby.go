package device

import (
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/multicore"
)

const (
	largestNearby = 16 << 10
	mostNearby    = 32 // for each core
)

// nearby keeps a few small freed buffers for each core, once goroutines have been seen to meet at the pool's lock.
// To the pool they are still live, so it takes them back before it counts or trims.
type nearby struct {
	wanted atomic.Bool
	_      multicore.Padding
	hits   multicore.Counter
	parts  [multicore.Parts]struct {
		_       multicore.Padding
		mu      multicore.Mutex
		buffers []*buffer // oldest first
	}
}

// take returns an idle buffer of exactly the given size, or nil.
func (n *nearby) take(bytes int, queuer Queuer) *buffer {
	if bytes > largestNearby || !n.wanted.Load() {
		return nil
	}
	part := &n.parts[multicore.Part()]
	part.mu.Lock()
	defer part.mu.Unlock()
	for i, b := range slices.Backward(part.buffers) {
		if b.bytes == bytes && (queuer == nil || bytes == 0 || !queuer.Busy(b.block)) {
			part.buffers = slices.Delete(part.buffers, i, i+1)
			b.overwritten++
			n.hits.Add(1)
			return b
		}
	}
	return nil
}

// give returns what is left for the pool: b itself, one that b has displaced, or nil.
func (n *nearby) give(b *buffer) (left *buffer) {
	if b.bytes > largestNearby || !n.wanted.Load() || !b.private() {
		return b
	}
	part := &n.parts[multicore.Part()]
	part.mu.Lock()
	defer part.mu.Unlock()
	if len(part.buffers) == mostNearby {
		left = part.buffers[0]
		part.buffers = slices.Delete(part.buffers, 0, 1)
	}
	part.buffers = append(part.buffers, b)
	return left
}

// takeAll empties every part, and leaves them unused until they are wanted again.
func (n *nearby) takeAll() (all []*buffer) {
	n.wanted.Store(false)
	for i := range n.parts {
		part := &n.parts[i]
		part.mu.Lock()
		all, part.buffers = append(all, part.buffers...), multicore.Emptied(part.buffers)
		part.mu.Unlock()
	}
	return all
}
