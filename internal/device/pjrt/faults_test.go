package pjrt_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/pjrt"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/workload"
	"github.com/axle/axle/xla"
)

func TestEveryCallFailsUnderMixedWork(t *testing.T) {
	open := workload.Prepare(t, "xla:cpu")
	for name, kinds := range map[string][]error{"refused": nil, "out of memory": {axle.ErrOutOfMemory}} {
		t.Run(name, func(t *testing.T) {
			var faults workload.Faults
			saboteur := pjrt.Sabotage(t, "cpu", kinds != nil, faults.Strike)
			failed := faults.Sweep(t, open, kinds...)
			expect.OK(t, saboteur.Leaks())
			// These are called once in a process, or only with a GPU or a second device, and have tests of their own.
			rare := []string{"PJRT_Plugin_Initialize", "PJRT_Plugin_Attributes", "PJRT_Buffer_ToHostBuffer", "PJRT_Buffer_CopyRawToHost", "PJRT_Buffer_CopyToDevice"}
			rare = append(append(rare, wrapCalls...), "PJRT_Device_LocalHardwareId")
			for _, name := range pjrt.Fallible() {
				if !slices.Contains(failed, name) && !slices.Contains(rare, name) {
					t.Errorf("%s never failed; give package workload a job that calls it", name)
				}
			}
		})
	}
}

func TestConcurrentCallersWhoGiveUpShareOneCompilation(t *testing.T) {
	expect.OK(t, devicetest.Open(t, "xla:cpu").Close())
	var compilations atomic.Int64
	held := make(chan struct{})
	pjrt.Sabotage(t, "cpu", false, func(name string) bool {
		if name == "PJRT_Client_Compile" {
			compilations.Add(1)
			<-held
		}
		return false
	})
	d := devicetest.Open(t, "xla:cpu", axle.WithCacheDir(""))
	negated := func() *axle.Tensor { return axle.FromSlice(d, []float32{1, 2}).Neg() }
	var uncancelled sync.WaitGroup
	uncancelled.Go(func() { expect.Same(t, expect.Must(axle.Read[float32](negated())), []float32{-1, -2}) })
	for tries := 0; tries < 5 || compilations.Load() == 0; tries++ {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		if err := axle.Eval(ctx, negated()); err == nil {
			t.Error("there is a result, and no executable")
		}
		cancel()
	}
	close(held)
	uncancelled.Wait()
	expect.Same(t, compilations.Load(), 1)
}

func TestLoadedExecutableIsSavedWithItsCode(t *testing.T) {
	cache := axle.WithCacheDir(t.TempDir())
	for range 2 { // the second device loads it from the cache
		d := devicetest.Open(t, "xla:cpu", cache)
		x := axle.FromSlice(d, []float32{-1, 2})
		e := expect.Must(xla.Compile(d, expect.Must(xla.Export(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0].Abs()} }, x))))
		for range 2 {
			e = expect.Must(xla.Deserialize(d, expect.Must(e.Serialize())))
			expect.Same(t, devicetest.Read[float32](t, expect.Must(e.Run(t.Context(), x))[0]), []float32{1, 2})
		}
	}
}
