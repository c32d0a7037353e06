package workload

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
)

// Faults decides which native calls fail: each function, for one try, in every place that it is called from.
// It knows no function by name, so a new call is covered as soon as a job reaches it. It is safe for concurrent use.
type Faults struct {
	mu     sync.Mutex
	armed  bool
	try    int
	failed map[string]streak // by place
	all    map[string]bool   // by function
	recent []string          // the functions that no error has yet been blamed on
}

// streak is the failures of one place.
type streak struct{ try, calls int }

const (
	placeDepth    = 6 // how many of axle's own frames tell one place from another
	longestStreak = 6 // more than axle retries for want of memory
)

// Strike is for a binding's hook. It reports whether this call is to fail, with an error that names the function.
func (f *Faults) Strike(function string) bool {
	var callers [32]uintptr
	frames, place := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])]), function
	for depth, more := 0, true; more && depth < placeDepth; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.Contains(frame.Function, "/axle") && !strings.Contains(frame.Function, "/internal/native.") &&
			!strings.Contains(frame.Function, "/internal/testing/workload.") && !strings.HasSuffix(frame.File, "_test.go") {
			place, depth = fmt.Sprint(place, " ", frame.File, frame.Line), depth+1
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before, known := f.failed[place]
	if !f.armed || known && (before.try != f.try || before.calls == longestStreak) {
		return false
	}
	f.failed[place], f.all[function], f.recent = streak{f.try, before.calls + 1}, true, append(f.recent, function)
	return true
}

// blame reports whether err names a function that has failed since the last error.
func (f *Faults) blame(err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	recent := f.recent
	f.recent = nil
	return slices.ContainsFunc(recent, func(function string) bool { return strings.Contains(err.Error(), function) })
}

// arm begins a try, and returns how many places have failed so far.
func (f *Faults) arm(on bool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed == nil {
		f.failed, f.all = map[string]streak{}, map[string]bool{}
	}
	f.armed = on
	f.try++
	return len(f.failed)
}

// Sweep opens an engine, runs its jobs and closes it while calls fail, and tries each step until it works.
// An error must name the call that failed and, unless there are no kinds, be of one of them. It must leave the engine
// usable, or else lost for good, and then a new one must open. Nothing may leak. Sweep returns the functions that failed.
func (f *Faults) Sweep(t *testing.T, open Opener, kinds ...error) []string {
	t.Helper()
	defer f.arm(false)
	s := sweep{T: t, faults: f, open: open, kinds: kinds, cache: axle.WithCacheDir(t.TempDir())}
	// The second pass finds the cache warm, and reaches what a failure that was got round hid from the first.
	for pass := range uint64(2) {
		for job := 0; s.engine == nil || job < len(s.engine.Jobs); job++ {
			for !s.try(job, pass) {
				continue
			}
		}
		s.close()
	}
	t.Logf("calls failed in %d places, and %d errors reached the caller", f.arm(false), s.errors)
	if s.errors == 0 {
		t.Error("no call failed")
	}
	if err := NoArrays(); err != nil {
		t.Error(err)
	}
	return slices.Sorted(maps.Keys(f.all))
}

type sweep struct {
	*testing.T
	faults *Faults
	open   Opener
	kinds  []error
	cache  axle.Option
	engine *Engine
	errors int
}

// try reports whether a job succeeded.
func (s *sweep) try(job int, seed uint64) bool {
	s.faults.arm(true)
	if s.engine == nil {
		var err error
		if s.engine, err = s.open.Start(s.cache); s.judge("opening", err) {
			return false
		}
	}
	j := s.engine.Jobs[job]
	err := j.Run(s.Context(), rand.New(rand.NewPCG(seed, 7)))
	if s.judge(j.Name, err); errors.Is(err, axle.ErrDeviceLost) {
		if again := s.engine.Jobs[0].Run(s.Context(), rand.New(rand.NewPCG(seed, 7))); !errors.Is(again, axle.ErrDeviceLost) {
			s.Errorf("%s: first %v, and then %v", j.Name, err, again)
		}
		s.close()
	}
	return err == nil
}

func (s *sweep) close() {
	s.judge("closing", s.engine.Close())
	s.engine = nil
}

// judge ends the test at an error that the faults do not explain, and reports whether there was any.
func (s *sweep) judge(doing string, err error) bool {
	if err == nil {
		return false
	}
	s.errors++
	kind := len(s.kinds) == 0 || slices.ContainsFunc(s.kinds, func(kind error) bool { return errors.Is(err, kind) })
	if !s.faults.blame(err) || !kind || errors.Is(err, ErrWrong) || errors.Is(err, ErrLeak) {
		s.Fatalf("%s: %v; want the name of the call that failed, and one of the kinds %v", doing, err, s.kinds)
	}
	return true
}
