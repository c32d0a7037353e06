package portable

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
)

// phaseBarrier is the state of one. Copies land at once, so a phase ends with its last arrival, or the last share of a multicast.
type phaseBarrier struct {
	phase    int32
	ended    clock   // what happens before the end of the phase before
	gathered clock   // and before this one's arrivals so far
	arrived  []agent // subgroups' lanes, in this phase
	copiers  []agent // those whose CopyTiles count towards it
	owed     int     // the shares of tiles that those await, less the ones that have landed
	passed   []event
	copied   int32 // the time of the latest CopyTile
	visited  int32 // and of the latest arrival from another group
}

func newPhaseBarrier(p *pipeline) phaseBarrier {
	return phaseBarrier{ended: make(clock, p.agents()), gathered: make(clock, p.agents())}
}

func (p *pipeline) barrier(number int) *phaseBarrier {
	if number < 0 || number >= len(p.barriers) {
		fail("barrier %d is out of range, with %d declared", number, len(p.barriers))
	}
	return &p.barriers[number]
}

// openPhase returns a barrier of p, having checked that what the subgroup does now can count towards its current phase alone.
func (s *subgroup) openPhase(p *pipeline, number int) *phaseBarrier {
	b := p.barrier(number)
	if slices.Contains(b.arrived, s.agent(itsLanes)) {
		fail("the subgroup has already arrived in phase %d of barrier %d", b.phase, number)
	}
	if s.clock[p.barrierAgent(number)] < b.phase {
		fail("it is for phase %d of barrier %d, but no Await before it has seen phase %d end", b.phase, number, b.phase-1)
	}
	return b
}

func (s *subgroup) arrive(number int, way uint64) {
	groups := []*pipeline{s.pipeline}
	if way == kernel.AtCluster {
		groups = s.cluster.groups
	}
	for _, p := range groups {
		b := s.openPhase(p, number)
		b.gathered.join(s.clock)
		if way == kernel.AfterCopies {
			b.gathered[s.agent(itsCopies)] = s.copies
			s.copies++
		}
		if b.arrived = append(b.arrived, s.agent(itsLanes)); p != s.pipeline {
			b.visited = b.phase + 1
		}
		p.endPhaseIfDue(number)
	}
	s.meet()
}

// land notes that the subgroup's share of a tile has reached p. Whoever sees the phase end knows which phases the subgroup
// had seen end, but nothing of what its lanes have written.
func (s *subgroup) land(p *pipeline, number int) {
	b := p.barrier(number)
	for i := range s.barriers {
		a := s.barrierAgent(i)
		b.gathered[a] = max(b.gathered[a], s.clock[a])
	}
	b.owed--
	p.endPhaseIfDue(number)
}

func (p *pipeline) endPhaseIfDue(number int) {
	b := &p.barriers[number]
	if len(b.arrived) < p.k.Barriers[number] || b.owed != 0 {
		return
	}
	for _, copier := range b.copiers {
		if !slices.Contains(b.arrived, copier) {
			fail("phase %d of barrier %d ends without %s, which copies a tile for it", b.phase, number, p.name(copier))
		}
	}
	for _, e := range b.passed {
		if b.gathered[e.agent] < e.time {
			overtaken(number, p.name(e.agent), e.at, b.phase)
		}
	}
	b.phase++
	b.gathered[p.barrierAgent(number)] = b.phase
	copy(b.ended, b.gathered)
	b.arrived, b.copiers, b.passed = b.arrived[:0], b.copiers[:0], b.passed[:0]
}

func overtaken(barrier int, subgroup string, await kernel.Value, phase int32) {
	fail("barrier %d may run two phases ahead of %s: its Await at v%d passes in phase %d, which can end without it",
		barrier, subgroup, await, phase)
}

// await passes in the first phase of the other parity that the barrier can be in, for all that the subgroup knows.
// A parity tells no more, so the barrier must stay in that phase until the subgroup has passed.
func (s *subgroup) await(number, parity int) {
	b, phase := s.barrier(number), s.clock[s.barrierAgent(number)]
	if parity != 0 && parity != 1 {
		fail("%d is no parity", parity)
	}
	if int(phase%2) == parity {
		phase++
	}
	s.wait(func() bool { return b.phase >= phase }, func() string {
		return fmt.Sprintf("phase %d of barrier %d to end, in which %d of %d have arrived", b.phase, number, len(b.arrived), s.k.Barriers[number])
	})
	if b.phase > phase {
		overtaken(number, s.name(s.agent(itsLanes)), s.access, phase)
	}
	s.clock.join(b.ended)
	b.passed = append(b.passed, s.laneEvent(several))
}
