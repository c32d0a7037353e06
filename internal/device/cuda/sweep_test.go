package cuda_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/workload"
)

func TestEveryCallFailsUnderMixedWork(t *testing.T) {
	devicetest.Open(t, "cuda") // which keeps the context, so that opening again is quick
	open, driver := workload.Prepare(t, "cuda"), expect.Must(cu.Load())
	defer driver.Faults.Store(nil)
	sweep := func(code cu.Code, kinds ...error) {
		var faults workload.Faults
		driver.Faults.Store(new(func(name string) cu.Code {
			if faults.Strike(name) {
				return code
			}
			return cu.Success
		}))
		t.Log(faults.Sweep(t, open, kinds...))
	}
	sweep(cu.ErrorIllegalAddress, axle.ErrDeviceLost)
	sweep(cu.ErrorOutOfMemory, axle.ErrOutOfMemory, axle.ErrDeviceLost)
}
