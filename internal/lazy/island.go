package lazy

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/multicore"
)

// island is the lock of some nodes that refer to none outside it. It guards their inputs and state, and their handles.
// Each new source starts one, and an op on two joins them for good, so requests that share no tensor share no lock.
type island struct {
	mu   multicore.Mutex
	into atomic.Pointer[island] // the one that it has joined, whose lock now stands for it
	rank int                    // bounds the length of the chains that end here
}

func (i *island) root() *island {
	for into := i.into.Load(); into != nil; into = i.into.Load() {
		i = into
	}
	return i
}

// lock locks i's root, and returns it.
func (i *island) lock() *island {
	for {
		i = i.root()
		if i.mu.Lock(); i.into.Load() == nil {
			return i
		}
		i.mu.Unlock()
	}
}

// visit is a goroutine's hold on an island. Its methods are the ones that need the lock,
// which is never held across a call into the driver or into another Device.
type visit struct {
	*Device
	island  *island
	garbage []releaser
	_       [24]byte // fills the cache line, which another core's might share
}

// releaser is something to give back once the lock is dropped.
type releaser interface{ Release() }

var visits = sync.Pool{New: func() any { return &visit{garbage: make([]releaser, 0, 8)} }}

// visit locks one island that holds all the handles. The caller leaves.
func (d *Device) visit(handles ...*Handle) *visit {
	v := visits.Get().(*visit)
	v.Device = d
	for _, h := range handles {
		v.join(h.island)
	}
	if v.island == nil {
		v.join(new(island))
	}
	return v
}

// join makes one island of the visited one and another, if that is not nil. It may drop the lock meanwhile.
func (v *visit) join(other *island) {
	switch {
	case other == nil:
		return
	case v.island == nil:
		v.island = other.lock()
		return
	}
	if other = other.root(); other == v.island {
		return
	}
	locked := other.mu.TryLock()
	if locked && other.into.Load() != nil {
		other.mu.Unlock()
		locked = false
	}
	if !locked {
		// One goroutine at a time may wait for a lock while it has another, so none waits in a circle.
		v.island.mu.Unlock()
		v.joining.Lock()
		defer v.joining.Unlock()
		if v.island = v.island.lock(); other.root() == v.island {
			return
		}
		other = other.lock()
	}
	if other.rank > v.island.rank {
		other, v.island = v.island, other
	}
	v.island.rank = max(v.island.rank, other.rank+1)
	other.into.Store(v.island)
	other.mu.Unlock()
}

// unlock drops the lock, and then gives back what was let go of under it.
func (v *visit) unlock() {
	v.island.mu.Unlock()
	garbage := v.garbage
	v.garbage = garbage[:0]
	for i, g := range garbage {
		garbage[i] = nil
		g.Release()
	}
}

func (v *visit) leave() {
	v.unlock()
	v.Device, v.island = nil, nil
	visits.Put(v)
}

// unlocked calls f without the lock. It has the lock again afterwards even if f panics, as the callers' deferred calls need.
func (v *visit) unlocked(f func() error) error {
	defer func() { v.island = v.island.lock() }()
	v.unlock()
	return f()
}

// await drops the lock until done is closed.
func (v *visit) await(ctx context.Context, done <-chan struct{}) error {
	return v.unlocked(func() error {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
