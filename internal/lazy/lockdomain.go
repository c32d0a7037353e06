package lazy

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/multicore"
)

// lockDomain is the lock of a connected component of the pending graph. It guards the nodes' inputs and state, and
// their handles.
//
// Domains form a union-find (disjoint-set) forest with union by rank, and only a root's mutex is used. Each upload
// starts a new domain, and an op on two domains unites them for good. So requests that share no tensor share no lock.
type lockDomain struct {
	mu     multicore.Mutex
	parent atomic.Pointer[lockDomain] // nil for a root
	rank   int                        // an upper bound on the height of its tree
}

// root is the find operation. It does no path compression, so that it only reads.
func (d *lockDomain) root() *lockDomain {
	for parent := d.parent.Load(); parent != nil; parent = d.parent.Load() {
		d = parent
	}
	return d
}

// lock locks d's root, and returns it. It retries if that stopped being a root while it waited.
func (d *lockDomain) lock() *lockDomain {
	for {
		d = d.root()
		d.mu.Lock()
		if d.parent.Load() == nil {
			return d
		}
		d.mu.Unlock()
	}
}

// txn is a goroutine's critical section on one lock domain. Its methods are the ones that need the lock. The lock is
// never held across a call into the driver or into another Device, and nothing is rolled back: others may see and
// change the graph whenever it is dropped.
type txn struct {
	*Device
	domain  *lockDomain
	garbage []releaser // to release once the lock is dropped
	_       [24]byte   // pads it to a cache line, against false sharing
}

// releaser is something to give back once the lock is dropped.
type releaser interface{ Release() }

var txns = sync.Pool{New: func() any { return &txn{garbage: make([]releaser, 0, 8)} }}

// beginTxn unites the domains of all the handles, and locks the result. The caller must call end.
func (d *Device) beginTxn(handles ...*Handle) *txn {
	tx := txns.Get().(*txn)
	tx.Device = d
	for _, h := range handles {
		tx.union(h.domain)
	}
	if tx.domain == nil {
		tx.union(new(lockDomain))
	}
	return tx
}

// union merges another domain, which may be nil, into the locked one. It may drop the lock meanwhile.
func (tx *txn) union(other *lockDomain) {
	switch {
	case other == nil:
		return
	case tx.domain == nil:
		tx.domain = other.lock()
		return
	}
	other = other.root()
	if other == tx.domain {
		return
	}
	locked := other.mu.TryLock()
	if locked && other.parent.Load() != nil {
		other.mu.Unlock()
		locked = false
	}
	if !locked {
		// To avoid deadlock, only the holder of unionMu may wait for one domain's lock while it holds another's.
		tx.domain.mu.Unlock()
		tx.unionMu.Lock()
		defer tx.unionMu.Unlock()
		tx.domain = tx.domain.lock()
		if other.root() == tx.domain {
			return
		}
		other = other.lock()
	}
	if other.rank > tx.domain.rank {
		other, tx.domain = tx.domain, other
	}
	tx.domain.rank = max(tx.domain.rank, other.rank+1)
	other.parent.Store(tx.domain)
	other.mu.Unlock()
}

// unlock drops the lock, and then releases the garbage.
func (tx *txn) unlock() {
	tx.domain.mu.Unlock()
	garbage := tx.garbage
	tx.garbage = garbage[:0]
	for i, g := range garbage {
		garbage[i] = nil
		g.Release()
	}
}

func (tx *txn) end() {
	tx.unlock()
	tx.Device, tx.domain = nil, nil
	txns.Put(tx)
}

// unlocked calls f without the lock. It takes the lock again even if f panics, since callers' deferred calls need it.
func (tx *txn) unlocked(f func() error) error {
	defer func() { tx.domain = tx.domain.lock() }()
	tx.unlock()
	return f()
}

// await drops the lock until done is closed.
func (tx *txn) await(ctx context.Context, done <-chan struct{}) error {
	return tx.unlocked(func() error {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
