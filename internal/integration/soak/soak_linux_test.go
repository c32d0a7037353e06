package soak

import (
	"cmp"
	"errors"
	"flag"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/workload"
)

var (
	duration = flag.Duration("duration", time.Second, "how long to run")
	names    = flag.String("engines", strings.Join(workload.Engines, ","), "tvm, qnn and the specs of devices")
	entries  = flag.Int("entries", 4, "shrink the caches in memory to this size, so that they fill at once; 0 leaves them")
	cores    = flag.Float64("cores", 0, "pause so as to use about this many cores; 0 never pauses")
)

const (
	samples      = 30
	reloadRounds = 50

	// shortestJudged is the least time in which the caches can fill. A shorter run checks only results, bounds and leaks.
	shortestJudged = time.Minute
)

type engine struct {
	*workload.Engine
	name   string
	random *rand.Rand
}

func TestSoak(t *testing.T) {
	cache := t.TempDir()
	var engines []engine
	for i, name := range strings.Split(*names, ",") {
		opened, err := workload.Prepare(t, name)(axle.WithCacheDir(cache))
		expect.OK(t, err)
		e := engine{opened, name, rand.New(rand.NewPCG(3, uint64(i)))}
		for _, c := range e.caches() {
			*c.limit = cmp.Or(*entries, *c.limit)
		}
		expect.OK(t, e.Load())
		engines = append(engines, e)
	}

	var history history
	start, spent := time.Now(), processorTime()
	for round, taken := 1, 0; time.Since(start) < *duration && !t.Failed(); round++ {
		var wg sync.WaitGroup
		for _, e := range engines {
			wg.Go(func() {
				err := e.RunAll(t.Context(), e.random)
				if round%reloadRounds == 0 {
					err = errors.Join(err, e.Unload(), e.Load())
				}
				if err != nil {
					t.Errorf("round %d on %s: %v", round, e.name, err)
				}
			})
		}
		wg.Wait()
		if due := int(samples * time.Since(start) / *duration); due > taken && (*duration >= shortestJudged || due >= samples) {
			taken = due
			readings := measure(t, engines, cache)
			t.Logf("%v, round %d: %v", time.Since(start).Round(time.Second), round, readings)
			history.add(readings)
		}
		if *cores > 0 {
			time.Sleep(time.Duration(float64(processorTime()-spent) / *cores) - time.Since(start))
		}
	}
	t.Logf("used %.2f cores", float64(processorTime()-spent)/float64(time.Since(start)))
	t.Log("\n" + history.String())
	for _, problem := range history.problems(*duration >= shortestJudged) {
		t.Error(problem)
	}
	for _, e := range engines {
		expect.OK(t, e.Close())
	}
	expect.OK(t, workload.NoArrays())
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
