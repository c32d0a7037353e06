package lazy

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// An index is checked on the device, which leaves the answer in a flag. Waiting for every flag would
// stall the queue, so a value carries a doubt instead, and the flags ride along with the next read.

// doubt is the checks that a value depends on. Once settled it has only its verdict.
type doubt struct {
	verdict atomic.Pointer[error] // nil until it is settled

	// These are guarded by the list's lock.
	checks  []check
	parents []*doubt
	readers int // downloads that are fetching its flags
	age     int // the launches in a row that have passed it, or the oldest of its parents, on to their results
}

// failure returns the verdict, if there is one yet and it is an error. d may be nil.
func (d *doubt) failure() error {
	if d == nil || d.verdict.Load() == nil {
		return nil
	}
	return *d.verdict.Load()
}

var innocent error

// doubtList is the doubts of a device that are not yet settled. Its lock may be taken under an island's.
type doubtList struct {
	count    atomic.Int64
	failures atomic.Uint64 // the checks that have ever failed
	mu       multicore.Mutex
	all      []*doubt // oldest first
}

type check struct {
	flag *storage
	site *graph.Site
}

const (
	// mostDoubts bounds the unsettled ones in a program that never reads.
	mostDoubts = 256
	// oldestDoubt is the age at which the host waits for a doubt's flags, so that a training loop learns of a bad index in time.
	oldestDoubt = 28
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

func doubtful(n *graph.Node) bool {
	doubt := stateOf(n).doubt
	return doubt != nil && doubt.verdict.Load() != &innocent
}

// behind returns the unsettled doubts that nodes depend on, oldest first.
// With strays, it adds those that no other read is fetching.
func (l *doubtList) behind(nodes []*graph.Node, strays bool) (list []*doubt) {
	if l.count.Load() == 0 {
		return nil
	}
	wanted := make(map[*doubt]bool)
	for _, n := range nodes {
		wanted[stateOf(n).doubt] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, doubt := range slices.Backward(l.all) {
		if strays && doubt.readers == 0 || wanted[doubt] {
			list = append(list, doubt)
			for _, parent := range doubt.parents {
				wanted[parent] = true
			}
		}
	}
	slices.Reverse(list)
	return list
}

// raiseDoubts returns the doubt of each class of a launch's outputs, or nil if there are none,
// and whether any is old enough to wait for. It takes over the references to the flags.
func (v *visit) raiseDoubts(l *lineage, sites []*graph.Site, in []*graph.Node, flags []*storage) (_ []*doubt, stale bool) {
	if len(flags) == 0 && !slices.ContainsFunc(in, doubtful) {
		return nil, false
	}
	var (
		doubts     = make([]*doubt, len(l.classes))
		last       *doubt
		lastChecks []int
	)
	v.doubts.mu.Lock()
	defer v.doubts.mu.Unlock()
	aged := make([]*doubt, 0, 4)
	for _, n := range in {
		if d := stateOf(n).doubt; d != nil && d.verdict.Load() == nil && !slices.Contains(aged, d) {
			d.age++
			aged, stale = append(aged, d), stale || d.age >= oldestDoubt
		}
	}
	for i, a := range l.classes {
		parents := make([]*doubt, 0, 4)
		for _, p := range a.params {
			if p < len(in) && doubtful(in[p]) && !slices.Contains(parents, stateOf(in[p]).doubt) {
				parents = append(parents, stateOf(in[p]).doubt)
			}
		}
		switch failed := slices.IndexFunc(parents, func(d *doubt) bool { return d.failure() != nil }); {
		case failed >= 0:
			doubts[i] = parents[failed]
		case len(a.checks) == 0 && len(parents) == 1:
			doubts[i] = parents[0]
		case len(a.checks) == 0 && len(parents) == 0:
		case last != nil && slices.Equal(a.checks, lastChecks) && slices.Equal(parents, last.parents):
			doubts[i] = last // as for each weight that a training step updates
		default:
			last, lastChecks = &doubt{parents: slices.Clone(parents)}, a.checks
			for _, parent := range parents {
				last.age = max(last.age, parent.age)
			}
			for _, c := range a.checks {
				flag := flags[l.flags[c]]
				flag.refs.Add(1)
				last.checks = append(last.checks, check{flag, sites[c]})
			}
			doubts[i], v.doubts.all = last, append(v.doubts.all, last)
		}
	}
	v.doubts.count.Store(int64(len(v.doubts.all)))
	for _, flag := range flags {
		v.dropStorage(flag)
	}
	return doubts, stale
}

// hearing is the fetching of some doubts' flags.
type hearing struct {
	doubts []*doubt         // oldest first
	flags  map[*storage]int // the place of each in values
	values []byte           // eight for each
}

// beginHearing keeps the flags until endHearing.
func (l *doubtList) beginHearing(doubts []*doubt) hearing {
	if len(doubts) == 0 {
		return hearing{}
	}
	flags := make(map[*storage]int)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, doubt := range doubts {
		doubt.readers++
		for _, c := range doubt.checks {
			if _, known := flags[c.flag]; !known {
				c.flag.refs.Add(1)
				flags[c.flag] = len(flags)
			}
		}
	}
	return hearing{doubts, flags, make([]byte, 8*len(flags))}
}

// endHearing settles the doubts if the values were fetched.
func (v *visit) endHearing(h hearing, fetched bool) {
	if len(h.doubts) == 0 {
		return
	}
	l := &v.doubts
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, doubt := range h.doubts {
		if doubt.readers--; fetched && doubt.verdict.Load() == nil {
			v.decide(doubt, h)
		}
	}
	for flag := range h.flags {
		v.dropStorage(flag)
	}
	l.all = slices.DeleteFunc(l.all, func(doubt *doubt) bool { return doubt.verdict.Load() != nil })
	l.count.Store(int64(len(l.all)))
}

func (v *visit) decide(doubt *doubt, h hearing) {
	verdict := &innocent
	for _, parent := range doubt.parents {
		if verdict == &innocent {
			verdict = parent.verdict.Load()
		}
	}
	for _, c := range doubt.checks {
		flag := binary.LittleEndian.Uint64(h.values[8*h.flags[c.flag]:])
		if verdict == &innocent && flag != 0 {
			verdict = new(error(&IndexError{c.site, flag}))
		}
	}
	if v.conclude(doubt, verdict); verdict != &innocent {
		v.doubts.failures.Add(1)
	}
}

func (v *visit) conclude(doubt *doubt, verdict *error) {
	for _, c := range doubt.checks {
		v.dropStorage(c.flag)
	}
	doubt.checks, doubt.parents = nil, nil
	doubt.verdict.Store(verdict)
}

// dismissDoubts gives every doubt the verdict err, and frees the flags, which a lost device will never tell.
func (d *Device) dismissDoubts(err error) {
	v, l := d.visit(), &d.doubts
	defer v.leave()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, doubt := range l.all {
		v.conclude(doubt, &err)
	}
	l.all = nil
	l.count.Store(0)
}
