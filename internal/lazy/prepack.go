package lazy

import (
	"sync/atomic"

	"github.com/axle/axle/internal/device"
)

// A Jit function's program prepacks its weights in the layout that its kernels read, which can double their memory. The
// prepacked copy is only a cache. When memory is short the driver drops it, and for a while calls run programs that
// were compiled without prepacking.

// prepackBackoff is an exponential backoff from prepacking, counted in calls. Each period is twice as long as the last,
// so that a device that is always short of memory seldom tries again.
type prepackBackoff struct {
	left, last atomic.Int64
}

const shortestBackoff = 16

func (b *prepackBackoff) begin() {
	length := max(shortestBackoff, 2*min(b.last.Load(), 1<<30))
	b.last.Store(length)
	b.left.Store(length)
}

// take counts a call, and reports whether it should run without prepacking.
func (b *prepackBackoff) take() bool { return b.left.Load() > 0 && b.left.Add(-1) >= 0 }

// dropPrepacked has the driver free its programs' prepacked weights, and reports whether there were any.
func (d *Device) dropPrepacked() (dropped bool) {
	_ = d.Use(func(drv device.Device) error { // a closed driver has freed them already
		prepacker, ok := drv.(device.Prepacker)
		dropped = ok && prepacker.DropPrepacked()
		return nil
	})
	return dropped
}

func (p *program) prepacks() bool {
	prepacking, ok := p.compiled.(device.Prepacking)
	return ok && prepacking.Prepacks()
}
