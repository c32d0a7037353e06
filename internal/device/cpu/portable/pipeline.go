package portable

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
)

// cluster runs the groups of a pipelined kernel, as many at a time as run together.
// Each subgroup has a machine of its own, and runs as a coroutine until it must wait.
type cluster struct {
	groups  []*pipeline
	all     []*subgroup
	running *subgroup // nil between turns
}

// pipeline is one of those groups.
type pipeline struct {
	k         *kernel.Kernel
	limits    *hardware.Pipelines
	cluster   *cluster
	rank      int
	subgroups []*subgroup

	barriers    []phaseBarrier
	histories   []history    // by MemID
	multipliers []multiplier // by place in Kernel.Products
	meetings    []meeting    // by a team's first subgroup
}

// subgroup is a machine's part in a pipeline.
type subgroup struct {
	*pipeline
	*machine
	number int
	clock  clock

	yield   func(struct{}) bool
	ready   func() bool // whether it can go on
	waiting func() string

	copies, copied int32   // the time of the next CopyVec, and of the latest
	products       int32   // how many it has started
	heldUntil      []int32 // by value: the latest product that has it for a sum or an operand
	registers      int     // what Registers has set, or zero
}

// checkPipelined reports what keeps a target from running a pipelined kernel.
func checkPipelined(k *kernel.Kernel, t *hardware.Target) error {
	switch {
	case t.Pipelines == nil:
		return errors.New("the target has no pipelines")
	case k.Lanes%t.Subgroup != 0:
		return fmt.Errorf("%d lanes are no whole number of subgroups", k.Lanes)
	case k.Has(kernel.CopyTile) && !t.Pipelines.CopiesTiles, k.Has(kernel.Registers) && !t.Pipelines.MovesRegisters:
		return errors.New("the target lacks CopyTile or Registers")
	case k.Cluster > 0 && !t.Pipelines.Clusters:
		return errors.New("the target lacks clusters")
	case slices.ContainsFunc(k.Body, func(in kernel.Instr) bool { return in.Op == kernel.Barrier && in.Imm != kernel.SubgroupOnly }):
		return errors.New("it has both phase barriers and a Barrier of the whole group")
	}
	for id, m := range k.Mems {
		if m.Swizzled && m.Type.Bytes(m.Len)%swizzleBytes != 0 {
			return fmt.Errorf("m%d is Swizzled, but no multiple of %d bytes", id, swizzleBytes)
		}
	}
	for _, s := range k.Products {
		kind, ok := t.Product(s.Type)
		if !ok || kind.Team != s.Team || kind.OnlyAlongK && (!s.Left.AlongK || !s.Right.AlongK) || k.Lanes < s.Team*t.Subgroup {
			return fmt.Errorf("the target has no product %v", s)
		}
	}
	return nil
}

func newCluster(program *Program) *cluster {
	c := new(cluster)
	for rank := range max(program.whole.Cluster, 1) {
		p := newPipeline(program)
		p.cluster, p.rank = c, rank
		c.groups, c.all = append(c.groups, p), append(c.all, p.subgroups...)
	}
	return c
}

func newPipeline(program *Program) *pipeline {
	k := program.whole
	n := k.Lanes / program.subgroup
	p := &pipeline{
		k: k, limits: program.limits, barriers: make([]phaseBarrier, len(k.Barriers)),
		histories: make([]history, len(k.Mems)), meetings: make([]meeting, n),
	}
	for i := range k.Products {
		p.multipliers = append(p.multipliers, newMultiplier(&k.Products[i]))
	}
	for i := range n {
		s := &subgroup{pipeline: p, number: i, heldUntil: make([]int32, len(k.Body))}
		s.machine = newMachine(program, s)
		p.subgroups = append(p.subgroups, s)
		for id, m := range k.Mems {
			if m.Space == kernel.Shared {
				s.arrays[id] = p.subgroups[0].arrays[id]
			}
		}
	}
	return p
}

func (c *cluster) bind(buffers [][]byte, params []uint64) {
	for _, s := range c.all {
		s.bind(buffers, params)
	}
}

func (c *cluster) place(k *kernel.Kernel) string {
	if c.running == nil {
		return fmt.Sprint("group ", c.all[0].group)
	}
	return fmt.Sprintf("subgroup %d of %s", c.running.number, c.running.place(k))
}

func (p *pipeline) startGroup(group int) {
	for i := range p.barriers {
		p.barriers[i] = newPhaseBarrier(p)
	}
	for i := range p.histories {
		p.histories[i].forget()
	}
	for _, s := range p.subgroups {
		s.group, s.clock, s.ready = group, make(clock, p.agents()), func() bool { return true }
		s.copies, s.copied, s.products, s.registers = 1, 0, 0, 0
		clear(s.heldUntil)
		s.meet()
		s.forgetGroup(p.k)
	}
}

// abandoned unwinds a subgroup that waits, when another has failed.
type abandoned struct{}

func (s *subgroup) coroutine(yield func(struct{}) bool) {
	defer func() {
		if r := recover(); r != nil && r != (abandoned{}) {
			panic(r)
		}
	}()
	s.yield = yield
	s.run(s.perGroup)
	s.ready = nil
}

// wait lets other subgroups run until ready holds.
func (s *subgroup) wait(ready func() bool, waiting func() string) {
	if s.ready, s.waiting = ready, waiting; !ready() && !s.yield(struct{}{}) {
		panic(abandoned{})
	}
}

// runGroup runs a cluster's first group together with the rest.
func (c *cluster) runGroup(k *kernel.Kernel, group int) {
	if group%len(c.groups) != 0 {
		return
	}
	for _, p := range c.groups {
		p.startGroup(group + p.rank)
	}
	resume := make([]func() (struct{}, bool), len(c.all))
	for i, s := range c.all {
		var stop func()
		resume[i], stop = iter.Pull(s.coroutine)
		defer stop()
	}
	for moved := true; moved; {
		moved = false
		for i, s := range c.all {
			if s.ready != nil && s.ready() {
				c.running, moved = s, true
				resume[i]()
			}
		}
	}
	c.running = nil
	c.checkDeadlock()
	for _, p := range c.groups {
		p.checkNothingInFlight()
		if k.Has(kernel.Registers) {
			p.checkRegisters()
		}
	}
}

func (c *cluster) checkDeadlock() {
	var waits []string
	for _, s := range c.all {
		if s.ready != nil {
			waits = append(waits, fmt.Sprintf("%s waits at v%d for %s", s.name(s.agent(itsLanes)), s.access, s.waiting()))
		}
	}
	if waits != nil {
		fail("deadlock: %s", strings.Join(waits, "; "))
	}
}

func (p *pipeline) checkNothingInFlight() {
	over := make(clock, p.agents())
	for _, s := range p.subgroups {
		over.join(s.clock)
	}
	for _, s := range p.subgroups {
		if over[s.agent(itsCopies)] < s.copied {
			fail("it ends with copies by subgroup %d in flight", s.number)
		}
		if over[s.agent(itsProducts)] < s.products {
			fail("it ends with products of subgroup %d in flight", s.number)
		}
	}
	for i := range p.barriers {
		if over[p.barrierAgent(i)] < p.barriers[i].copied {
			fail("it ends with copies for barrier %d in flight", i)
		}
		if over[p.barrierAgent(i)] < p.barriers[i].visited {
			fail("it ends with another group's arrival at barrier %d in flight", i)
		}
	}
}

// The rules of the Registers op.
const (
	registerUnit, leastRegisters, mostRegisters = 8, 24, 256
	registerNeighbours                          = 4
)

func (s *subgroup) setRegisters(n int) {
	if s.registers != 0 || n%registerUnit != 0 || n < leastRegisters || n > mostRegisters {
		fail("registers are set once, to a multiple of %d from %d to %d", registerUnit, leastRegisters, mostRegisters)
	}
	s.registers = n
}

func (p *pipeline) checkRegisters() {
	total := 0
	for i, s := range p.subgroups {
		if s.registers == 0 || s.registers != p.subgroups[i-i%registerNeighbours].registers || len(p.subgroups)%registerNeighbours != 0 {
			fail("subgroup %d does not set its registers as its three neighbours do", i)
		}
		total += s.registers
	}
	if first := p.limits.LaneRegisters(p.k.Lanes); total > first*len(p.subgroups) {
		fail("its registers grow: each lane starts with %d, and the %d subgroups ask for %d together", first, len(p.subgroups), total)
	}
}

// pipelined assembles an instruction that only such a kernel has. The machine has one subgroup, which starts at its lane 0.
func (a *assembler) pipelined(v kernel.Value, in *kernel.Instr) {
	s := a.part
	var do op
	switch in.Op {
	case kernel.Arrive:
		barrier := a.agreed(in.Args[0])
		do = func() { s.arrive(barrier(0), in.Imm) }
	case kernel.Await:
		barrier, parity := a.agreed(in.Args[0]), a.agreed(in.Args[1])
		do = func() { s.await(barrier(0), parity(0)) }
	case kernel.CopyVec:
		do = a.copyVec(in)
	case kernel.CopyTile:
		do = a.copyTile(in)
	case kernel.Product:
		do = a.product(in)
	case kernel.AwaitProducts:
		do = func() { s.awaitProducts(int32(in.Imm)) }
	case kernel.Registers:
		do = func() { s.setRegisters(int(in.Imm)) }
	case kernel.Barrier:
		do = s.meet
	}
	a.emit(v, a.bySubgroups(v, func(int) { do() }))
}
