package multicore

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each does jobs 0 to n-1 on up to GOMAXPROCS goroutines, of which the caller's is one.
func Each(n int, do func(job int)) { Workers(n, func() func(int) { return do }) }

// Workers is Each for jobs that need memory of their own: every goroutine calls newWorker once.
func Workers(n int, newWorker func() func(job int)) {
	if n <= 0 {
		return
	}
	var next atomic.Int64
	work := func() {
		do := newWorker()
		for job := int(next.Add(1)) - 1; job < n; job = int(next.Add(1)) - 1 {
			do(job)
		}
	}
	var others sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
