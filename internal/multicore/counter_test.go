package multicore

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCounterLosesNothing(t *testing.T) {
	var (
		c     Counter
		taken atomic.Int64
		wg    sync.WaitGroup
	)
	for range 8 {
		wg.Go(func() {
			for i := range 1000 {
				c.Add(3)
				if i%100 == 0 {
					taken.Add(c.Take())
				}
			}
		})
	}
	wg.Wait()
	if taken.Load()+c.Load() != 8*1000*3 {
		t.Errorf("%d taken and %d left", taken.Load(), c.Load())
	}
}

func TestPartIsInRangeAndAllocatesNothing(t *testing.T) {
	for range 2 * Parts {
		runtime.GC() // which may give the fallback a new number
		if part := Part(); part < 0 || part >= Parts {
			t.Fatalf("part %d", part)
		}
	}
	if allocs := testing.AllocsPerRun(100, func() { Part() }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestRefCountDrainsOnceAfterItsLastRelease(t *testing.T) {
	for range 200 {
		var inside, drained atomic.Int64
		count := NewRefCount(func() { drained.Add(1 + 100*inside.Load()) })
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for ref := count.Acquire(); ref != nil; ref = count.Acquire() {
					inside.Add(1)
					runtime.Gosched()
					inside.Add(-1)
					ref.Release()
				}
			})
		}
		runtime.Gosched()
		count.Close()
		wg.Wait()
		if drained.Load() != 1 || count.Acquire() != nil {
			t.Fatalf("drained %d times with %d inside", drained.Load()%100, drained.Load()/100)
		}
	}
}
