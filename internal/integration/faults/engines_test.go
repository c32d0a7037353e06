package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/workload"
)

func TestConcurrentCloseUnderAHundredUsers(t *testing.T) {
	for _, name := range workload.Engines {
		t.Run(name, func(t *testing.T) {
			open, cache := workload.Prepare(t, name), axle.WithCacheDir(t.TempDir())
			for _, closing := range []string{"model", "device"} {
				e := expect.Must(open.Start(cache))
				closer, jobs := e.Device.Close, e.Jobs
				if closing == "model" {
					closer, jobs = e.Unload, jobs[:1]
				}
				var finished atomic.Int64
				var wg sync.WaitGroup
				for user := range 100 {
					job := jobs[0]
					if user < len(jobs) { // the others are too dear for many
						job = jobs[user]
					}
					wg.Go(func() {
						for {
							if err := job.Run(t.Context(), rand.New(rand.NewPCG(0, 0))); err != nil {
								if !errors.Is(err, axle.ErrClosed) {
									t.Errorf("%s, closing the %s: %v", job.Name, closing, err)
								}
								return
							}
							if finished.Add(1) == 200 {
								if err := closer(); err != nil {
									t.Error(err)
								}
							}
							runtime.Gosched()
						}
					})
				}
				wg.Wait()
				if finished.Load() < 200 {
					t.Errorf("the users left before the %s was closed", closing)
				}
				expect.OK(t, errors.Join(e.Close(), workload.NoArrays()))
			}
		})
	}
}

// cancelMidway calls run with ever more work, until a deadline falls in the middle of it. It returns that size.
func cancelMidway(t *testing.T, run func(ctx context.Context, size int) error) int {
	t.Helper()
	for size := 1; size <= 1<<10; size *= 4 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		err := run(ctx, size)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return size
		}
		expect.OK(t, err)
	}
	t.Fatal("the work always ran to its end")
	return 0
}

// Loops have their own test in the conformance suite.
func TestCancelledProductsCanBeReadAgain(t *testing.T) {
	const n, products = 256, 24
	for _, spec := range []string{"cpu", "vulkan", "xla:cpu"} {
		t.Run(spec, func(t *testing.T) {
			d, shift := devicetest.Open(t, spec), make([]float32, n*n)
			for i := range n {
				shift[i*n+(i+1)%n] = 1
			}
			rotate := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
				x := in[0]
				for range products {
					x = x.MatMul(in[1])
				}
				return []*axle.Tensor{x}
			})
			by := axle.FromSlice(d, shift, n, n)
			start := axle.Arange(d, axle.Float32, n).BroadcastTo(8, n)
			expect.OK(t, axle.Eval(t.Context(), rotate(start, by)...)) // so that it is not the compiler that is cancelled
			var x *axle.Tensor
			calls := cancelMidway(t, func(ctx context.Context, calls int) error {
				x = start
				for range calls {
					x = rotate(x, by)[0]
				}
				return axle.Eval(ctx, x)
			})
			for i, got := range devicetest.Read[float32](t, x) {
				if want := (i + (n-1)*calls*products) % n; got != float32(want) {
					t.Fatalf("element %d is %v, want %d", i, got, want)
				}
			}
		})
	}
}
