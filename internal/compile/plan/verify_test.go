package plan

import (
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

// adding is a launch that stores the sum of some buffers.
func adding(to *buffer, from ...*buffer) launch {
	b := kernel.NewBuilder("add", 1)
	out, sum := b.Declare(kernel.Mem{Type: dtype.Int32}), b.Lane()
	for range from {
		sum = b.Op(kernel.Add, sum, b.Load(b.Declare(kernel.Mem{Type: dtype.Int32}), b.Lane(), kernel.None))
	}
	b.Store(out, b.Lane(), kernel.None, sum)
	return launch{Step: Step{Kernel: b.Finish(), Groups: 1}, buffers: append([]*buffer{to}, from...)}
}

func TestVerifierFindsDamage(t *testing.T) {
	type parts struct {
		*assignment
		x, a, b, y *buffer
	}
	for says, damage := range map[string]func(p parts){
		"another value has taken slot": func(p parts) { p.b.home.slot = p.a.home.slot },
		"two of its buffers share":     func(p parts) { p.a.home.slot = p.y.home.slot },
		"is too small":                 func(p parts) { p.Slots[p.a.home.slot].Bytes = 1 },
		"it writes input":              func(p parts) { p.b.home.slot = p.x.home.slot },
		"nothing reads":                func(p parts) { p.launches[2] = adding(p.y, p.a) },
		"before that is written":       func(p parts) { p.launches = p.launches[1:] },
		"is never written":             func(p parts) { p.launches = nil },
	} {
		word := func() *buffer { return newBuffer(dtype.Int32, 1) }
		p := parts{x: word(), a: word(), b: word(), y: word()}
		launches, edges := []launch{adding(p.a, p.x), adding(p.b, p.x), adding(p.y, p.a, p.b)}, []*buffer{p.x, p.y}
		p.assignment = &assignment{assignSlots(launches, edges, 1, nil, 0), launches, edges, nil}
		expect.OK(t, p.verify())
		damage(p)
		expect.Error(t, p.verify(), nil, says)
	}
}
