package memory

import (
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

// adding is a launch that stores the sum of some buffers.
func adding(to *Buffer, from ...*Buffer) Launch {
	b := kernel.NewBuilder("add", 1)
	out, sum := b.Declare(kernel.Mem{Type: dtype.Int32}), b.Lane()
	for range from {
		sum = b.Op(kernel.Add, sum, b.Load(b.Declare(kernel.Mem{Type: dtype.Int32}), b.Lane(), kernel.None))
	}
	b.Store(out, b.Lane(), kernel.None, sum)
	return Launch{Step: plan.Step{Kernel: b.Finish(), Groups: 1}, Arrays: append([]*Buffer{to}, from...)}
}

func TestVerifierFindsDamage(t *testing.T) {
	type parts struct {
		*Program
		assigned   *plan.Plan
		x, a, b, y *Buffer
	}
	for says, damage := range map[string]func(p parts){
		"another value has taken slot": func(p parts) { p.b.storage.slot = p.a.storage.slot },
		"two of its buffers share":     func(p parts) { p.a.storage.slot = p.y.storage.slot },
		"is too small":                 func(p parts) { p.assigned.Slots[p.a.storage.slot].Bytes = 1 },
		"it writes input":              func(p parts) { p.b.storage.slot = p.x.storage.slot },
		"nothing reads":                func(p parts) { p.Launches[2] = adding(p.y, p.a) },
		"before that is written":       func(p parts) { p.Launches = p.Launches[1:] },
		"is never written":             func(p parts) { p.Launches = nil },
	} {
		word := func() *Buffer { return NewBuffer(dtype.Int32, 1) }
		p := parts{x: word(), a: word(), b: word(), y: word()}
		launches := []Launch{adding(p.a, p.x), adding(p.b, p.x), adding(p.y, p.a, p.b)}
		p.Program = &Program{Launches: launches, Inputs: []*Buffer{p.x}, Outputs: []*Buffer{p.y}}
		p.assigned = Assign(p.Program, 0)
		expect.OK(t, Verify(p.Program, p.assigned))
		damage(p)
		expect.Error(t, Verify(p.Program, p.assigned), nil, says)
	}
}
