package portable

import (
	"fmt"

	"github.com/axle/axle/internal/compile/kernel"
)

// A pipelined kernel's copies and products take effect at once here, so a missing wait need change no result.
// Vector clocks find one anyway, whichever subgroup happens to run first: of two accesses to an element,
// one of which writes, the earlier must happen before the later.

// agent numbers something that touches memory in its own time. Each subgroup is three: its lanes, whose time counts their
// barriers and arrivals; its CopyVecs, which count its arrivals AfterCopies; and its products, which count themselves.
// After those comes one for each phase barrier's CopyTiles, whose time is the number of phases that have ended when they land.
// The agents of a cluster's next group follow.
type agent int16

// The agents of a subgroup.
const (
	itsLanes agent = iota
	itsCopies
	itsProducts
	agentsPerSubgroup
)

func (p *pipeline) groupAgents() agent {
	return agent(len(p.subgroups))*agentsPerSubgroup + agent(len(p.barriers))
}

func (p *pipeline) agents() int { return len(p.cluster.groups) * int(p.groupAgents()) }

func (s *subgroup) agent(kind agent) agent {
	return agent(s.rank)*s.groupAgents() + agent(s.number)*agentsPerSubgroup + kind
}

func (p *pipeline) barrierAgent(barrier int) agent {
	return agent(p.rank+1)*p.groupAgents() - agent(len(p.barriers)-barrier)
}

// name says which subgroup one of a subgroup's agents belongs to.
func (p *pipeline) name(a agent) string {
	name := fmt.Sprint("subgroup ", a%p.groupAgents()/agentsPerSubgroup)
	if len(p.cluster.groups) > 1 {
		name += fmt.Sprintf(" of the cluster's group %d", a/p.groupAgents())
	}
	return name
}

// clock has, for each agent, the latest of its times that is known to be over.
type clock []int32

func (c clock) join(other clock) {
	for i, t := range other {
		c[i] = max(c[i], t)
	}
}

// event is an access. Time zero, which every clock has, stands for none.
type event struct {
	time  int32
	at    kernel.Value
	agent agent
	lane  int16 // or several
}

// history is the latest accesses to each element of an array.
type history struct {
	writes []event
	bits   []uint64  // what lanes last stored
	reads  [][]event // by agent, for those that have read
}

func (h *history) forget() {
	clear(h.writes)
	for _, reads := range h.reads {
		clear(reads)
	}
}

func (p *pipeline) historyOf(id kernel.MemID) *history {
	h := &p.histories[id]
	if n := len(p.subgroups[0].arrays[id]) / p.k.Mems[id].Type.Size(); len(h.writes) != n {
		*h = history{writes: make([]event, n), bits: make([]uint64, n), reads: make([][]event, p.agents())}
	}
	return h
}

func (h *history) readsBy(a agent) []event {
	if h.reads[a] == nil {
		h.reads[a] = make([]event, len(h.writes))
	}
	return h.reads[a]
}

// follows reports whether an earlier access happens before one that a lane of s starts now.
func (s *subgroup) follows(earlier event, lane int16) bool {
	if earlier.agent == s.agent(itsLanes) && earlier.time == s.clock[earlier.agent] {
		return earlier.lane == lane && lane != several
	}
	return earlier.time <= s.clock[earlier.agent]
}

// conflict fails for an access to one of p's arrays. The earlier one was by an agent of p, as any that it sees is.
func (s *subgroup) conflict(p *pipeline, id kernel.MemID, at int, does string, earlier event, did string) {
	who, cure := s.name(earlier.agent), "no Arrive and Await order the two"
	switch kind := earlier.agent % p.groupAgents() % agentsPerSubgroup; {
	case earlier.agent >= p.barrierAgent(0):
		who, cure = fmt.Sprint("a copy for barrier ", earlier.agent-p.barrierAgent(0)), "no Await has seen it land"
	case kind == itsCopies:
		who, cure = "a copy by "+who, "no Await has seen it land"
	case kind == itsProducts:
		who, cure = "a product of "+who, "no AwaitProducts is known to have covered it"
	case earlier.agent == s.agent(itsLanes):
		who, cure = "another lane of the subgroup", "no barrier lies between the two"
	}
	fail("it %s m%d[%d], which %s %s at v%d: %s", does, id, at, who, did, earlier.at, cure)
}

func checkRange(id kernel.MemID, first, n, length int) {
	if first < 0 || first > length-n {
		fail("m%d[%d:%d] is out of range, with length %d", id, first, first+n, length)
	}
}

// read notes that n elements are read.
func (s *subgroup) read(id kernel.MemID, first, n int, now event) {
	h := s.historyOf(id)
	checkRange(id, first, n, len(h.writes))
	reads := h.readsBy(now.agent)[first : first+n]
	for i, w := range h.writes[first : first+n] {
		// Lanes that have all stored one value may each read it back.
		if !s.follows(w, now.lane) && (w.agent != now.agent || w.lane != several) {
			s.conflict(s.pipeline, id, first+i, "reads", w, "writes")
		}
		earlier := reads[i]
		if reads[i] = now; earlier.time == now.time && earlier.lane != now.lane {
			reads[i].lane = several
		}
	}
}

// write notes that n elements of one of p's arrays are written.
func (s *subgroup) write(p *pipeline, id kernel.MemID, first, n int, now event) {
	h := p.historyOf(id)
	checkRange(id, first, n, len(h.writes))
	for _, reads := range h.reads {
		if reads == nil {
			continue
		}
		for i, r := range reads[first : first+n] {
			if !s.follows(r, now.lane) {
				s.conflict(p, id, first+i, "overwrites", r, "reads")
			}
		}
	}
	for i, w := range h.writes[first : first+n] {
		if !s.follows(w, now.lane) {
			s.conflict(p, id, first+i, "overwrites", w, "writes")
		}
		h.writes[first+i] = now
	}
}

// laneEvent is an access that a lane of the group makes now.
func (s *subgroup) laneEvent(lane int) event {
	return event{s.clock[s.agent(itsLanes)], s.access, s.agent(itsLanes), int16(lane)}
}

func (s *subgroup) load(id kernel.MemID, lane, at int) { s.read(id, at, 1, s.laneEvent(lane)) }

func (s *subgroup) store(id kernel.MemID, lane, at int, bits uint64) {
	h, now := s.historyOf(id), s.laneEvent(lane)
	checkRange(id, at, 1, len(h.writes))
	w := &h.writes[at]
	byLanes := w.agent < s.barrierAgent(0) && w.agent%s.groupAgents()%agentsPerSubgroup == itsLanes
	if byLanes && !s.follows(*w, now.lane) && h.bits[at] == bits { // lanes may store one value to one place
		*w = now
		w.lane = several
		return
	}
	s.write(s.pipeline, id, at, 1, now)
	h.bits[at] = bits
}

// meet orders what the subgroup's lanes have done before what any of them does next.
func (s *subgroup) meet() { s.clock[s.agent(itsLanes)]++ }
