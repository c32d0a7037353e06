package qnn

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/fault"
)

// life is the place of a runtime, context or graph in their tree. It never points to the public value,
// so a parent can close its children without keeping them from the collector.
type life struct {
	kind   string
	parent *life
	count  *Count
	free   func() error

	closing atomic.Bool
	busy    sync.RWMutex // read-locked by each call
	freed   bool

	family   sync.Mutex
	children map[*life]struct{}
}

// begin starts l, which ends at the latest when owner is collected. The caller has entered l's parent.
func begin[T any](owner *T, l *life) *life {
	if p := l.parent; p != nil {
		p.family.Lock()
		if p.children == nil {
			p.children = map[*life]struct{}{}
		}
		p.children[l] = struct{}{}
		p.family.Unlock()
	}
	count(func() { l.count.Alive++; l.count.Created++ })
	// Freeing may be slow, and all cleanups share a few goroutines.
	runtime.AddCleanup(owner, func(l *life) { go l.close() }, l)
	return l
}

// check fails from the moment that l or an ancestor begins to close, and names the oldest that has.
func (l *life) check() (err error) {
	if l == nil {
		return fault.New(fault.ErrClosed, "the value was not made by package qnn")
	}
	for ; l != nil; l = l.parent {
		if l.closing.Load() {
			err = fault.New(fault.ErrClosed, "the %s is closed", l.kind)
		}
	}
	return err
}

// enter keeps l, and so its ancestors, from being freed until leave.
func (l *life) enter() error {
	if err := l.check(); err != nil {
		return err
	}
	l.busy.RLock()
	err := l.check()
	if err != nil {
		l.busy.RUnlock()
	}
	return err
}

// leave takes the public value, which must not be collected in the middle of a call.
func (l *life) leave(owner any) {
	l.busy.RUnlock()
	runtime.KeepAlive(owner)
}

// close returns when l has been freed, by this call or another.
func (l *life) close() (err error) {
	if l == nil {
		return nil
	}
	l.closing.Store(true)
	l.busy.Lock()
	defer l.busy.Unlock()
	if l.freed {
		return nil
	}
	l.freed = true
	l.family.Lock()
	children := slices.Collect(maps.Keys(l.children))
	l.family.Unlock()
	for _, child := range children {
		err = errors.Join(err, child.close())
	}
	if l.free != nil {
		err = errors.Join(err, failed("close the QNN "+l.kind, l.free()))
	}
	count(func() { l.count.Alive-- })
	if p := l.parent; p != nil {
		p.family.Lock()
		delete(p.children, l)
		p.family.Unlock()
	}
	return err
}
