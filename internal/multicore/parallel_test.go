package multicore

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEveryJobIsDoneOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 1000} {
		done := make([]atomic.Int32, n)
		Each(n, func(job int) { done[job].Add(1) })
		for job := range done {
			if times := done[job].Load(); times != 1 {
				t.Errorf("job %d of %d was done %d times", job, n, times)
			}
		}
	}
}

func TestConcurrentWorkersAreOneToACore(t *testing.T) {
	const cores = 3
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	for n, want := range map[int]int{0: 0, 2: 2, 100: cores} {
		var workers atomic.Int32
		var started sync.WaitGroup
		started.Add(want)
		Workers(n, func() func(int) {
			workers.Add(1)
			started.Done()
			return func(int) { started.Wait() }
		})
		if got := int(workers.Load()); got != want {
			t.Errorf("%d jobs had %d workers, want %d", n, got, want)
		}
	}
}
