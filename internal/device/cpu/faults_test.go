package cpu_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/cpu/jit"
	"github.com/axle/axle/internal/device/cpu/pages"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/internal/testing/workload"
)

func TestEachCallForPagesFails(t *testing.T) {
	if _, err := jit.Host(); err != nil {
		need.Missing(t, "machine-code", err.Error())
	}
	for guard, want := range map[string][]string{"0": {"Map", "Seal"}, "1": {"Forbid", "Map", "Seal"}} {
		t.Setenv("AXLE_GUARD", guard)
		open := workload.Prepare(t, "cpu")
		var faults workload.Faults
		var mapped atomic.Int64
		pages.Faults.Store(new(func(name string) error {
			switch {
			case name == "Unmap":
				mapped.Add(-1)
			case faults.Strike(name):
				return errors.New(name + " is refused")
			case name == "Map":
				mapped.Add(1)
			}
			return nil
		}))
		t.Cleanup(func() { pages.Faults.Store(nil) })
		expect.Same(t, faults.Sweep(t, open, axle.ErrOutOfMemory), want)
		if n := mapped.Load(); n > 0 {
			t.Errorf("%d mappings are left", n)
		}
	}
}
