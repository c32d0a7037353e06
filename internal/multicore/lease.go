package multicore

import (
	"runtime"
	"sync/atomic"
)

// Lease counts the users of a resource. Its methods are safe for concurrent use.
type Lease struct {
	state   atomic.Int64 // twice the users, plus closed
	end     func()
	cleanup runtime.Cleanup
}

const closed, user = 1, 2

// NewLease returns a lease that closes by itself when owner is unreachable. So end must not refer to owner.
func NewLease[T any](owner *T, end func()) *Lease {
	l := &Lease{end: end}
	l.cleanup = runtime.AddCleanup(owner, (*Lease).close, l)
	return l
}

// Hold adds a user, unless the lease is closed.
func (l *Lease) Hold() bool {
	for {
		state := l.state.Load()
		if state&closed != 0 {
			return false
		}
		if l.state.CompareAndSwap(state, state+user) {
			return true
		}
	}
}

// Release undoes a Hold.
func (l *Lease) Release() {
	if l.state.Add(-user) == closed {
		l.end()
	}
}

// Close refuses new users. Closing again does nothing.
func (l *Lease) Close() {
	l.cleanup.Stop()
	l.close()
}

func (l *Lease) close() {
	if l.state.Or(closed) == 0 {
		l.end()
	}
}
