// Package portable runs kernel IR in plain Go, on any machine.
//
// Each instruction is one typed loop over a group's lanes, so that dispatch is paid per group and not per
// element. The lanes move in step, under a mask where they disagree, which also serves kernels written for a GPU.
// Every access is checked against its array. Under package verify, unwritten memory is poisoned and races are errors.
package portable

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/verify"
)

// Target describes the interpreter to the compiler.
func Target() *hardware.Target {
	return hardware.New(hardware.Target{MaxLanes: 256, Subgroup: 256, SharedBytes: 256 << 10, Float64: true, ExactDivide: true})
}

// Program is a kernel ready to run. It is safe for concurrent use.
type Program struct {
	*analysis
	fused    bool
	threads  bool // it was written for lanes that do not move in step
	machines sync.Pool
}

// Compile prepares a kernel that has no transcendentals. Of t it heeds GPU, Subgroup and FusedFMA,
// so that it can stand in for another device.
func Compile(k *kernel.Kernel, t *hardware.Target) (*Program, error) {
	for _, in := range k.Body {
		if in.Op.Transcendental() {
			return nil, fmt.Errorf("kernel %s: %v has not been lowered", k.Name, in.Op)
		}
	}
	return &Program{analysis: analyse(k, min(k.Lanes, t.Subgroup)), fused: t.FusedFMA, threads: t.GPU}, nil
}

// Run executes the groups in [first, end), with one buffer for each Global array.
// An access outside an array is an error.
func (p *Program) Run(first, end int, buffers [][]byte, params []uint64) (err error) {
	m, _ := p.machines.Get().(*machine)
	if m == nil {
		m = newMachine(p)
	}
	if len(buffers) != len(m.globals) || len(params) != len(p.k.Params) {
		return fmt.Errorf("kernel %s takes %d buffers and %d parameters, not %d and %d",
			p.k.Name, len(m.globals), len(p.k.Params), len(buffers), len(params))
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error, misaligned, race:
			err = fmt.Errorf("kernel %s, group %d, v%d (%v): %v", p.k.Name, m.group, m.access, p.k.Body[m.access], r)
		default:
			panic(r)
		}
	}()
	for i, id := range m.globals {
		m.arrays[id] = buffers[i]
	}
	m.params = params
	m.run(m.perRun)
	for m.group = first; m.group < end; m.group++ {
		if verify.Enabled {
			m.forgetGroup(p.k)
		}
		m.run(m.perGroup)
	}
	for _, id := range m.globals {
		m.arrays[id] = nil
	}
	p.machines.Put(m)
	return nil
}
