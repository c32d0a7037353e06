package cuda_test

import (
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
)

func TestASteadyLoopOnAStandIn(t *testing.T) {
	gputest.OnStandIn(t, "^TestASteadyLoopAllocatesNothing$", "")
}

func TestASteadyLoopAllocatesNothing(t *testing.T) {
	d := devicetest.Open(t, "cuda")
	driver := expect.Must(cu.Load())
	var allocations atomic.Int64
	driver.Faults.Store(new(func(name string) cu.Code {
		if name == "cuMemAllocAsync" || name == "cuMemHostAlloc" {
			allocations.Add(1)
		}
		return cu.Success
	}))
	defer driver.Faults.Store(nil)
	for _, n := range []int{100, 1 << 18} {
		input := make([]float32, n)
		loop := func(steps int) int64 {
			d.ResetStats()
			for step := range steps {
				input[1] = float32(step)
				x := axle.FromSlice(d, input)
				y := gputest.Compute(x)
				expect.Same(t, devicetest.Read[float32](t, y)[1], float32(step))
				axle.Close(x, y)
			}
			return allocations.Swap(0)
		}
		first, later := loop(8), loop(40)
		if s := d.Stats(); first == 0 || later != 0 || s.PoolMisses != 0 || s.Uploads != 40 {
			t.Errorf("%d elements: %d allocations at first and %d later, with %+v", n, first, later, s)
		}
	}
}
