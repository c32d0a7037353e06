package memory

import (
	"slices"

	"github.com/axle/axle/internal/compile/plan"
)

// storage is the memory of a buffer, and of those that overwrite it in turn.
type storage struct {
	slot    int // -1 until it has one
	bytes   int
	lastUse int
	donor   int

	ofConst bool // a Const launch writes it
	lasts   bool // and another kind reads it, so it has to outlast the run
}

// A large free slot is not given to storage that is over loosestFit times smaller. Otherwise each small result that is
// needed later would occupy the slot of the large value that it was reduced from.
const (
	loosestFit = 4
	smallSlot  = 16 << 10 // bytes
)

// allocator gives out a plan's slots, by linear scan.
type allocator struct {
	*plan.Plan
	levels plan.Levels
	free   []int
	spare  int // bytes
}

// Assign removes p's dead launches and gives its buffers slots. It spends up to spare bytes on new slots
// where reusing a free one would make a launch wait for another that it does not depend on.
func Assign(p *Program, spare int) *plan.Plan {
	p.removeDeadLaunches()
	a := &allocator{Plan: &plan.Plan{Inputs: len(p.Inputs), Outputs: len(p.Outputs), MaxPace: p.MaxPace}, spare: spare}
	for i, l := range p.Launches {
		for _, b := range l.Arrays {
			b.lastUse = i
		}
	}
	external := slices.Concat(p.Inputs, p.Outputs)
	for i, b := range external {
		b.storage = &storage{slot: i, bytes: b.Bytes(), donor: -1}
	}
	p.shareStorage()
	for _, b := range external {
		a.Slots = append(a.Slots, plan.Slot{Bytes: b.Bytes(), Donor: b.storage.donor})
	}
	if c := p.Control; c != nil { // the host writes it before the first launch, and reads it after the last
		a.Control = len(a.Slots)
		c.storage.slot, c.storage.lastUse = a.Control, len(p.Launches)
		a.Slots = append(a.Slots, plan.Slot{Bytes: c.Bytes(), Donor: -1})
	}
	for i, l := range p.Launches {
		a.place(l)
		for _, b := range l.Arrays {
			s := b.storage
			if s.lastUse == i && s.slot >= len(external) && !s.lasts && !slices.Contains(a.free, s.slot) {
				a.free = append(a.free, s.slot)
			}
		}
	}
	return a.Plan
}

// shareStorage lets each buffer move into the storage of one that it may overwrite and that is not needed again.
func (p *Program) shareStorage() {
	for i, l := range p.Launches {
		for _, b := range l.Arrays {
			if b.storage == nil {
				b.storage = &storage{slot: -1, bytes: b.Bytes(), ofConst: l.Const, donor: -1}
			}
			b.storage.lasts = b.storage.lasts || b.storage.ofConst && !l.Const
		}
		placed, taken := make(map[*Buffer]bool), make(map[*Buffer]bool)
		for _, alias := range l.Aliases {
			dst, src := alias.Result, alias.Source
			if src.storage == nil || dst.storage == nil || src.lastUse != i || src.storage.lasts || placed[dst] || taken[src] {
				continue
			}
			switch from := src.storage; {
			case from.slot < 0:
				from.slot = dst.storage.slot // an output's, if dst is one
				dst.storage = from
			case from.slot < len(p.Inputs):
				dst.storage.donor = from.slot
			default:
				continue
			}
			placed[dst], taken[src] = true, true
		}
		for _, b := range l.Arrays {
			b.storage.lastUse = max(b.storage.lastUse, b.lastUse)
		}
	}
}

// place finds slots for the launch's new buffers, and adds it to the plan.
func (a *allocator) place(l Launch) {
	writes := l.Writes()
	l.Buffers = make([]int, len(l.Arrays))
	for i, b := range l.Arrays {
		l.Buffers[i] = b.storage.slot
	}
	level := a.levels.Next(l.Buffers, writes)
	for i, b := range l.Arrays {
		if b.storage.slot < 0 {
			a.takeSlot(b.storage, level)
		}
		l.Buffers[i] = b.storage.slot
	}
	if !l.Const {
		a.levels.Add(l.Buffers, writes)
	}
	if l.Kernel != nil || l.Buffers[0] != l.Buffers[1] {
		a.Steps = append(a.Steps, l.Step)
	}
}

// takeSlot gives s the free slot nearest in size, growing it if need be, or a new one. level is that of the launch that writes it.
func (a *allocator) takeSlot(s *storage, level int) {
	best, bestGap, avoidsWait := -1, 0, false
	for i, slot := range a.free {
		have := a.Slots[slot].Bytes
		gap := max(have-s.bytes, 2*(s.bytes-have))
		switch {
		case have > max(loosestFit*s.bytes, smallSlot):
		case a.levels.Touched(slot) >= level && s.bytes <= a.spare && !s.ofConst:
			avoidsWait = true
		case !s.lasts && (best < 0 || gap < bestGap):
			best, bestGap = i, gap
		}
	}
	if best < 0 {
		s.slot = len(a.Slots)
		a.Slots = append(a.Slots, plan.Slot{Donor: -1, Const: s.lasts})
	} else {
		s.slot = a.free[best]
		a.free = slices.Delete(a.free, best, best+1)
	}
	grown := max(0, s.bytes-a.Slots[s.slot].Bytes)
	a.Slots[s.slot].Bytes += grown
	if avoidsWait {
		a.spare -= grown
	}
}
