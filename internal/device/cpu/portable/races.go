package portable

import (
	"fmt"

	"github.com/axle/axle/internal/compile/kernel"
)

// The interpreter's lanes move in step, so a missing barrier changes no result here as it would on a GPU.
// The race detector finds one anyway. It remembers who last wrote and read each element that lanes share, and reports two
// accesses by different lanes with no barrier between them, if one is a store that changes the element.

// race is the description of one.
type race string

// several stands for more than one lane.
const several = -1

// touch is the accesses of one kind to an element since the last barrier of the whole group.
type touch struct {
	barrier, subgroupBarrier int // how many there had been at the latest access
	lane, subgroup           int
}

type shadow struct {
	write, read touch
	bits        uint64 // what was last stored
}

type raceDetector struct {
	subgroup                   int
	barriers, subgroupBarriers int // so far; the start of a group counts as both
	shadows                    [][]shadow
}

// concurrent reports whether nothing orders an earlier access before one that lane makes now.
func (r *raceDetector) concurrent(t touch, lane int) bool {
	ordered := t.lane == lane || t.subgroup == lane/r.subgroup && t.subgroupBarrier < r.subgroupBarriers
	return t.barrier == r.barriers && !ordered
}

func (r *raceDetector) note(t *touch, lane int) {
	now := touch{r.barriers, r.subgroupBarriers, lane, lane / r.subgroup}
	if r.concurrent(*t, lane) {
		now.lane = several
		if t.subgroup != now.subgroup {
			now.subgroup = several
		}
	}
	*t = now
}

func (r *raceDetector) load(s *shadow, lane, at int) {
	// Lanes that have all stored one value may each read it back.
	if r.concurrent(s.write, lane) && s.write.lane != several {
		panic(race(fmt.Sprintf("lane %d reads element %d, which lane %d has written since the last barrier", lane, at, s.write.lane)))
	}
	r.note(&s.read, lane)
}

func (r *raceDetector) store(s *shadow, lane, at int, bits uint64) {
	unchanged := s.write.barrier == r.barriers && s.bits == bits
	if !unchanged && (r.concurrent(s.write, lane) || r.concurrent(s.read, lane)) {
		panic(race(fmt.Sprintf("lane %d writes element %d, which another lane has used since the last barrier", lane, at)))
	}
	s.bits = bits
	r.note(&s.write, lane)
}

// laneBits returns a function that gives a value's bits in each lane.
func (a *assembler) laneBits(v kernel.Value) func(lane int) uint64 {
	r, size := a.regs[v], a.k.Body[v].Type.Size()
	switch a.facts[v].form {
	case uniform:
		return func(int) uint64 { return bitsOf(r.one) }
	case linear:
		return func(lane int) uint64 { return (bitsOf(r.one) + uint64(lane)) & a.k.Body[v].Type.Mask() }
	}
	return func(lane int) uint64 { return bitsOf(r.all[lane*size:][:size]) }
}

// watch adds the detector's part to a load or a store.
func (a *assembler) watch(v kernel.Value, in *kernel.Instr) {
	m, id, mem := a.m, in.Mem(), &a.k.Mems[in.Mem()]
	r := m.races
	if r == nil || mem.Space != kernel.Shared && !mem.Handed {
		return
	}
	index, guard, mask := a.laneBits(in.Args[0]), func(int) uint64 { return 1 }, a.mask()
	if in.Args[1] != kernel.None {
		guard = a.laneBits(in.Args[1])
	}
	var values []func(int) uint64
	for _, x := range in.Args[2:] {
		values = append(values, a.laneBits(x))
	}
	a.emit(v, func() {
		m.access = v
		if length := len(m.arrays[id]) / mem.Type.Size(); len(r.shadows[id]) < length {
			r.shadows[id] = make([]shadow, length)
		}
		for lane := range a.k.Lanes {
			if mask != nil && mask[lane] == 0 || guard(lane) == 0 {
				continue
			}
			for part := range in.Width() {
				if at := int(index(lane)) + part; values == nil {
					r.load(&r.shadows[id][at], lane, at)
				} else {
					r.store(&r.shadows[id][at], lane, at, values[part](lane))
				}
			}
		}
	})
}

// barrier has only the detector's part.
func (a *assembler) barrier(v kernel.Value, in *kernel.Instr) {
	m, r, mask := a.m, a.m.races, a.mask()
	if r == nil {
		return
	}
	a.emit(v, func() {
		r.subgroupBarriers++
		if in.Imm == kernel.SubgroupOnly {
			return
		}
		m.access = v
		if !everyLane(mask) {
			panic(race("only some lanes reach the barrier"))
		}
		r.barriers++
	})
}
