package lazy

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// Deferred bounds checks. A kernel checks its indices on the device and leaves the result in a flag buffer. Waiting for
// every flag would stall the queue, so each value records the checks that it depends on, and their flags are read back
// together with the next download. Only the values that depend on a failed check report its error.

// pendingCheck is the bounds checks that a value depends on: those of the launch that made it and, through parents,
// those of that launch's inputs. Once it is resolved, only err is left.
type pendingCheck struct {
	err atomic.Pointer[error] // nil until it is resolved; then &passed, or the failure

	// These are guarded by the list's lock.
	flags   []checkFlag
	parents []*pendingCheck
	readers int // readbacks of its flags that are in flight
	age     int // the successive launches that have passed it, or its oldest parent, on to their results
}

// passed is a nil error, whose address marks a check that is resolved and has not failed.
var passed error

func (c *pendingCheck) resolved() bool { return c.err.Load() != nil }

// failure returns c's error, if it is known to have failed. c may be nil.
func (c *pendingCheck) failure() error {
	if c == nil || !c.resolved() {
		return nil
	}
	return *c.err.Load()
}

// checkFlag is the result buffer of one bounds check, and the op that it is for.
type checkFlag struct {
	storage *storage
	site    *graph.Site
}

// checkList is a device's unresolved checks. Its lock may be taken while a lock domain's is held.
type checkList struct {
	count    atomic.Int64  // len(all)
	failures atomic.Uint64 // the checks that have ever failed
	mu       multicore.Mutex
	all      []*pendingCheck // oldest first
}

const (
	// mostPendingChecks bounds the unresolved checks of a program that never reads.
	mostPendingChecks = 256
	// oldestCheck is the age at which the host waits for a check, so that a training loop learns of a bad index in
	// time.
	oldestCheck = 28
)

// IndexError is a failed check. It matches fault.ErrIndex.
type IndexError struct {
	*graph.Site
	flag uint64
}

func (e *IndexError) Error() string {
	if e.Within != "" {
		return e.Within + ": " + e.Problem(e.flag)
	}
	return e.Problem(e.flag)
}

func (e *IndexError) Unwrap() error { return fault.ErrIndex }

// unverified reports whether n's value depends on a check that is unresolved or has failed.
func unverified(n *graph.Node) bool {
	c := stateOf(n).check
	return c != nil && c.err.Load() != &passed
}

// behind returns the unresolved checks that nodes depend on, oldest first.
// With others set, it adds every other check that no readback is fetching.
func (l *checkList) behind(nodes []*graph.Node, others bool) (list []*pendingCheck) {
	if l.count.Load() == 0 {
		return nil
	}
	wanted := make(map[*pendingCheck]bool)
	for _, n := range nodes {
		wanted[stateOf(n).check] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Backward(l.all) {
		if others && c.readers == 0 || wanted[c] {
			list = append(list, c)
			for _, parent := range c.parents {
				wanted[parent] = true
			}
		}
	}
	slices.Reverse(list)
	return list
}

// propagateChecks returns the pending check of each class of a launch's outputs, or nil if there are none, and whether
// any is old enough to wait for. It takes over the references to the flags.
func (tx *txn) propagateChecks(
	l *lineage, sites []*graph.Site, in []*graph.Node, flags []*storage,
) (byClass []*pendingCheck, tooOld bool) {
	inherits := slices.ContainsFunc(in, unverified)
	if len(flags) == 0 && !inherits {
		return nil, false
	}
	byClass = make([]*pendingCheck, len(l.classes))
	var (
		last       *pendingCheck
		lastChecks []int
	)
	tx.checks.mu.Lock()
	defer tx.checks.mu.Unlock()
	tooOld = ageChecks(in)
	for i, deps := range l.classes {
		parents := make([]*pendingCheck, 0, 4)
		for _, p := range deps.params {
			if !inherits || p >= len(in) {
				break
			}
			if unverified(in[p]) && !slices.Contains(parents, stateOf(in[p]).check) {
				parents = append(parents, stateOf(in[p]).check)
			}
		}
		failed := slices.IndexFunc(parents, func(c *pendingCheck) bool { return c.failure() != nil })
		switch {
		case failed >= 0:
			byClass[i] = parents[failed]
		case len(deps.checks) == 0 && len(parents) == 1:
			byClass[i] = parents[0]
		case len(deps.checks) == 0 && len(parents) == 0:
		case last != nil && slices.Equal(deps.checks, lastChecks) && slices.Equal(parents, last.parents):
			byClass[i] = last // the weights that a training step updates all share one
		default:
			last = &pendingCheck{parents: slices.Clone(parents)}
			lastChecks = deps.checks
			for _, parent := range parents {
				last.age = max(last.age, parent.age)
			}
			for _, c := range deps.checks {
				flag := flags[l.flags[c]]
				flag.refs.Add(1)
				last.flags = append(last.flags, checkFlag{storage: flag, site: sites[l.sites[c]]})
			}
			byClass[i] = last
			tx.checks.all = append(tx.checks.all, last)
		}
	}
	tx.checks.count.Store(int64(len(tx.checks.all)))
	for _, flag := range flags {
		tx.dropStorage(flag)
	}
	return byClass, tooOld
}

// ageChecks adds one to the age of each unresolved check of a launch's inputs, and reports whether any has reached
// oldestCheck. The caller holds the list's lock.
func ageChecks(in []*graph.Node) (tooOld bool) {
	aged := make([]*pendingCheck, 0, 4)
	for _, n := range in {
		if c := stateOf(n).check; c != nil && !c.resolved() && !slices.Contains(aged, c) {
			c.age++
			aged = append(aged, c)
			tooOld = tooOld || c.age >= oldestCheck
		}
	}
	return tooOld
}

// readback is a download of the result flags of pending checks.
type readback struct {
	checks []*pendingCheck  // oldest first
	flags  map[*storage]int // the position of each in values
	order  []*storage       // by that position
	values []byte           // eight for each flag
}

// beginReadback holds references to the checks' flags until endReadback.
func (l *checkList) beginReadback(checks []*pendingCheck) readback {
	if len(checks) == 0 {
		return readback{}
	}
	flags, order := make(map[*storage]int), make([]*storage, 0, len(checks))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range checks {
		c.readers++
		for _, flag := range c.flags {
			if _, known := flags[flag.storage]; !known {
				flag.storage.refs.Add(1)
				flags[flag.storage], order = len(order), append(order, flag.storage)
			}
		}
	}
	return readback{checks: checks, flags: flags, order: order, values: make([]byte, 8*len(flags))}
}

// endReadback resolves the checks, if their flags were fetched.
func (tx *txn) endReadback(r readback, fetched bool) {
	if len(r.checks) == 0 {
		return
	}
	l := &tx.checks
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range r.checks {
		c.readers--
		if fetched && !c.resolved() {
			err := r.outcome(c)
			tx.resolve(c, err)
			if err != &passed {
				l.failures.Add(1)
			}
		}
	}
	for _, flag := range slices.Backward(r.order) { // so that the next launch gets the same buffers again
		tx.dropStorage(flag)
	}
	l.all = slices.DeleteFunc(l.all, (*pendingCheck).resolved)
	l.count.Store(int64(len(l.all)))
}

// outcome returns the first failure among c's parents, which are resolved, and then among its own flags, or &passed.
func (r readback) outcome(c *pendingCheck) *error {
	for _, parent := range c.parents {
		if err := parent.err.Load(); err != &passed {
			return err
		}
	}
	for _, flag := range c.flags {
		if value := binary.LittleEndian.Uint64(r.values[8*r.flags[flag.storage]:]); value != 0 {
			return new(error(&IndexError{Site: flag.site, flag: value}))
		}
	}
	return &passed
}

// resolve sets c's outcome, and releases its flags and its parents.
func (tx *txn) resolve(c *pendingCheck, err *error) {
	for _, flag := range c.flags {
		tx.dropStorage(flag.storage)
	}
	c.flags, c.parents = nil, nil
	c.err.Store(err)
}

// failPendingChecks resolves every check with err and frees the flags, which cannot be read from a lost device.
func (d *Device) failPendingChecks(err error) {
	tx := d.beginTxn()
	defer tx.end()
	l := &d.checks
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.all {
		tx.resolve(c, &err)
	}
	l.all = nil
	l.count.Store(0)
}
