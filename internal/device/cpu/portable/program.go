// Package portable runs kernel IR in plain Go, on any machine.
//
// Each instruction is one typed loop over a group's lanes, so that dispatch is paid per group and not per
// element. The lanes move in step, under a mask where they disagree, which also serves kernels written for a GPU.
// Every access is checked against its array. Under package verify, unwritten memory is poisoned and races are errors.
//
// In a pipelined kernel only the lanes of a subgroup move in step. Races, missing waits and deadlocks there are always errors.
package portable

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
)

// Target describes the interpreter to the compiler.
func Target() *hardware.Target {
	return hardware.New(hardware.Target{MaxLanes: 256, Subgroup: 256, SharedBytes: 256 << 10, Float64: true, ExactDivide: true})
}

// Program is a kernel ready to run. It is safe for concurrent use.
type Program struct {
	*analysis
	whole    *kernel.Kernel // the analysis of a pipelined one is of a single subgroup
	limits   *hardware.Pipelines
	fused    bool
	threads  bool      // it was written for lanes that do not move in step
	machines sync.Pool // of groupRunners
}

// groupRunner is a machine or a cluster.
type groupRunner interface {
	bind(buffers [][]byte, params []uint64)
	runGroup(k *kernel.Kernel, group int)
	place(k *kernel.Kernel) string // where it has stopped
}

// fault describes a rule of the IR that a kernel has broken.
type fault string

func fail(format string, args ...any) { panic(fault(fmt.Sprintf(format, args...))) }

// Compile prepares a kernel that has no transcendentals. Of t it heeds GPU, Subgroup, Pipelines and FusedFMA,
// so that it can stand in for another device.
func Compile(k *kernel.Kernel, t *hardware.Target) (*Program, error) {
	for _, in := range k.Body {
		if in.Op.Transcendental() {
			return nil, fmt.Errorf("kernel %s: %v has not been lowered", k.Name, in.Op)
		}
	}
	inStep := k
	if k.Pipelined() {
		if err := checkPipelined(k, t); err != nil {
			return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
		}
		inStep = new(*k)
		inStep.Lanes = t.Subgroup
	}
	return &Program{analysis: analyse(inStep, min(k.Lanes, t.Subgroup)), whole: k, limits: t.Pipelines, fused: t.FusedFMA, threads: t.GPU}, nil
}

// Run executes the groups in [first, end), with one buffer for each Global array.
// An access outside an array is an error.
func (p *Program) Run(first, end int, buffers [][]byte, params []uint64) (err error) {
	if len(buffers) != p.k.Buffers() || len(params) != len(p.k.Params) {
		return fmt.Errorf("kernel %s takes %d buffers and %d parameters, not %d and %d",
			p.k.Name, p.k.Buffers(), len(p.k.Params), len(buffers), len(params))
	}
	m := p.idleRunner()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error, fault:
			err = fmt.Errorf("kernel %s, %s: %v", p.k.Name, m.place(p.k), r)
		default:
			panic(r)
		}
	}()
	m.bind(buffers, params)
	for group := first; group < end; group++ {
		m.runGroup(p.k, group)
	}
	m.bind(nil, nil)
	p.machines.Put(m)
	return nil
}

func (p *Program) idleRunner() groupRunner {
	if m, ok := p.machines.Get().(groupRunner); ok {
		return m
	}
	if p.k.Pipelined() {
		return newCluster(p)
	}
	return newMachine(p, nil)
}
