package multicore

import (
	"runtime"
	"sync/atomic"
)

// RefCount is a reference count that is sharded by core, like Linux's percpu_ref. Its owner closes it, which refuses
// new references, and the resource is freed after the last one is released.
type RefCount struct {
	shards   []Ref
	nonEmpty atomic.Int32 // after Close, the shards that still have references
	drained  func()
}

// Ref is the shard that counts a reference. The holder releases the reference through it.
type Ref struct {
	count atomic.Int64 // with closedBit
	owner *RefCount
	_     [lineBytes - 16]byte
}

const closedBit = 1 << 62

// NewRefCount returns an open count with no references. drained is called once, by Close or by the last Release after
// it.
func NewRefCount(drained func()) *RefCount {
	c := &RefCount{shards: make([]Ref, min(runtime.GOMAXPROCS(0), Parts)), drained: drained}
	for i := range c.shards {
		c.shards[i].owner = c
	}
	return c
}

// Acquire returns a new reference, or nil if c is closed.
func (c *RefCount) Acquire() *Ref {
	r := &c.shards[Part()%len(c.shards)]
	for {
		count := r.count.Load()
		if count&closedBit != 0 {
			return nil
		}
		if r.count.CompareAndSwap(count, count+1) {
			return r
		}
	}
}

// Release drops the reference. Any goroutine may call it.
func (r *Ref) Release() {
	if r.count.Add(-1) == closedBit {
		r.owner.shardDrained()
	}
}

func (c *RefCount) shardDrained() {
	if c.nonEmpty.Add(-1) == 0 {
		c.drained()
	}
}

// Close refuses new references. It is called once.
func (c *RefCount) Close() {
	c.nonEmpty.Store(int32(len(c.shards)))
	for i := range c.shards {
		if c.shards[i].count.Or(closedBit) == 0 {
			c.shardDrained()
		}
	}
}
