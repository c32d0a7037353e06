package lazy

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
)

// storage is a reference-counted buffer that nodes share. It is freed with its last reference, or else when it is
// unreachable.
type storage struct {
	*allocation
	refs atomic.Int32 // atomic, since a pendingCheck may hold one and is in no lock domain
	_    [48]byte     // pads it to a cache line, against false sharing
}

// allocation is the part of a storage that its cleanup needs, and so must not refer to the storage.
type allocation struct {
	device *Device // nil while the storage is not in use
	buffer device.Buffer
	bytes  int64

	// These are guarded by the lock of its nodes. See isBatch.
	upload, pinned bool
	uses           uint8

	_ [29]byte // as for storage
}

// storages are reused with their cleanups, because adding and stopping one takes locks that the whole process shares.
var storages = sync.Pool{New: func() any {
	s := &storage{allocation: new(allocation)}
	runtime.AddCleanup(s, (*allocation).reclaim, s.allocation)
	return s
}}

func (d *Device) newStorage(b device.Buffer, bytes int, refs int32) *storage {
	s := storages.Get().(*storage)
	*s.allocation = allocation{device: d, buffer: b, bytes: int64(bytes)}
	s.refs.Store(refs)
	d.tally(&d.held, s.bytes)
	return s
}

func (tx *txn) dropStorage(s *storage) {
	if s.refs.Add(-1) == 0 {
		tx.garbage = append(tx.garbage, s)
	}
}

func (s *storage) Release() {
	s.free()
	storages.Put(s)
}

func (a *allocation) reclaim() {
	if d := a.device; d != nil {
		a.free()
		d.reclaimed.Add(1)
	}
}

func (a *allocation) free() {
	d, b := a.device, a.buffer
	d.tally(&d.held, -a.bytes)
	a.setPinned(false)
	*a = allocation{}
	_ = d.Use(func(drv device.Device) error { // a closed driver has freed it already
		drv.Free(b)
		return nil
	})
}

const leastSlack = 256 << 20

// nextCollection returns the bytes held at which to force a garbage collection, given those that are live now. The
// collector cannot see device memory, so it would otherwise have no reason to run.
func nextCollection(info *device.Info, live int64) int64 {
	slack := live + leastSlack
	if info.Discrete {
		slack = live + max(info.Memory/8, leastSlack)
	} else if info.Memory > 0 { // the system would end the process before it refused an allocation
		slack = min(slack, max((info.Memory-live)/2, leastSlack))
	}
	return live + slack
}

// mostCollections bounds the retries of one allocation while other goroutines keep freeing and taking memory.
const mostCollections = 16

// Allocating is Use for a call that allocates. If memory is short, it forces a garbage collection and calls f again.
func (d *Device) Allocating(f func(device.Device) error) error {
	if limit := d.collectAt.Load(); d.held.Load() > limit && d.collectAt.CompareAndSwap(limit, 2*limit) {
		Collect()
		d.collectAt.Store(nextCollection(&d.Info, d.held.Load()))
	}
	for tries, idle := 0, 0; ; tries++ {
		before := d.reclaimed.Load()
		err := d.Use(f)
		if err == nil || !errors.Is(err, fault.ErrOutOfMemory) {
			return err
		}
		if idle == 2 || tries == mostCollections {
			return d.retryWithoutPrepacked(f, err)
		}
		Collect()
		idle++
		if d.reclaimed.Load() != before {
			idle = 0
		}
	}
}

// retryWithoutPrepacked is the last resort of Allocating: it drops prepacked weights and, if there were any, calls f
// again.
func (d *Device) retryWithoutPrepacked(f func(device.Device) error, err error) error {
	if !d.dropPrepacked() {
		return err
	}
	if err = d.Use(f); err == nil {
		d.backoff.begin()
	}
	return err
}

// Collect runs the collector and gives its cleanups a chance to run. They have no order,
// so a caller that needs them all looks at the result and repeats.
func Collect() {
	done := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	runtime.GC()
	select {
	case <-done:
		runtime.Gosched()
	case <-time.After(100 * time.Millisecond): // another package's cleanup is blocking the queue
	}
}
