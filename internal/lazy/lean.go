package lazy

import (
	"sync/atomic"

	"github.com/axle/axle/internal/device"
)

// A Jit function's program keeps its weights packed for its kernels, which can take as much memory again as the weights.
// That is only a cache. When memory is short the driver drops it, and for a while calls run lean programs, which keep nothing.

// leanSpell counts down the calls that run lean programs. Each spell is twice as long as the last, so that a device that
// is always short seldom tries packing again.
type leanSpell struct {
	left, last atomic.Int64
}

const shortestSpell = 16

func (s *leanSpell) begin() {
	length := max(shortestSpell, 2*min(s.last.Load(), 1<<30))
	s.last.Store(length)
	s.left.Store(length)
}

// take reports whether a call should be lean.
func (s *leanSpell) take() bool { return s.left.Load() > 0 && s.left.Add(-1) >= 0 }

// dropKept has the driver free what its programs keep, and reports whether there was any.
func (d *Device) dropKept() (dropped bool) {
	_ = d.Use(func(drv device.Device) error { // a closed driver keeps nothing
		keeper, ok := drv.(device.Keeper)
		dropped = ok && keeper.DropKept()
		return nil
	})
	return dropped
}

func (p *program) keeps() bool {
	k, ok := p.compiled.(device.Keeping)
	return ok && k.Keeps()
}
