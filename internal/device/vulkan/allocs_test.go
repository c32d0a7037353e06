//go:build !race

package vulkan

import (
	"testing"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
)

// The race detector makes sync.Pool drop objects at random.
func TestSteadyCallAllocatesNothing(t *testing.T) {
	const size = 4 * lanes
	r, data := newRig(t, quiet, nil), noise(0, size)
	slots := []device.Block{r.alloc(size), r.alloc(size)}
	if slots[0].(*block).buffer.Mapped == nil {
		t.Skip("the device's uploads are staged")
	}
	prepared := r.prepare([]plan.Step{mix(1, 1, 0, 0, 1), mix(1, 1, 1, 0, 1)}, 2, size)
	reads := []device.Read{{Src: slots[1], Dst: make([]byte, size)}}
	call := func() {
		r.must(r.Write(slots[0], 0, data))
		r.must(r.Run(t.Context(), prepared, slots))
		r.must(r.Read(t.Context(), reads))
	}
	for range 2 * readsBeforeMirrors {
		call()
	}
	if n := testing.AllocsPerRun(50, call); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
