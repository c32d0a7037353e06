package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/dtype"
)

// buffer is an array that launches pass to one another.
type buffer struct {
	dtype dtype.T
	size  int // in elements

	cell *cell // where it is, if it belongs to one row of a team's kernel

	home    *home
	lastUse int // the last launch that touches it
}

func newBuffer(dt dtype.T, size int) *buffer { return &buffer{dtype: dt, size: size} }

func (b *buffer) bytes() int { return b.dtype.Bytes(b.size) }

// home is the memory of a buffer, and of those that overwrite it in turn.
type home struct {
	slot    int // -1 until it has one
	bytes   int
	lastUse int
	once    bool // a Once launch writes it
	kept    bool // and another kind reads it
	donor   int
}

// spareToOverlap is the memory that a GPU's plan may spend so that independent launches need not wait for one another.
// Launches with larger results fill the device by themselves.
const spareToOverlap = 8 << 20

// slotter gives out a plan's slots. A launch's level is the length of the longest chain of launches that it waits for.
type slotter struct {
	*Plan
	free  []int
	spare int // bytes

	written, touched map[int]int // by slot, the greatest level that does so
}

// assignSlots finishes a plan. edges are the buffers of its inputs and then of its outputs, and control is nil or that
// of Plan.Control. It spends up to spare bytes on new slots where a free one would raise a launch's level.
func assignSlots(launches []launch, edges []*buffer, inputs int, control *buffer, spare int) *Plan {
	launches = withoutDeadLaunches(launches, edges[inputs:])
	plan := &slotter{Plan: &Plan{Inputs: inputs, Outputs: len(edges) - inputs}, spare: spare, written: map[int]int{}, touched: map[int]int{}}
	for i, l := range launches {
		for _, b := range l.buffers {
			b.lastUse = i
		}
	}
	for i, b := range edges {
		b.home = &home{slot: i, bytes: b.bytes(), donor: -1}
	}
	findHomes(launches, inputs)
	for _, b := range edges {
		plan.Slots = append(plan.Slots, Slot{Bytes: b.bytes(), Donor: b.home.donor})
	}
	if control != nil { // the host writes it before the first launch, and reads it after the last
		plan.Control = len(plan.Slots)
		control.home.slot, control.home.lastUse = plan.Control, len(launches)
		plan.Slots = append(plan.Slots, Slot{Bytes: control.bytes(), Donor: -1})
	}

	for i, l := range launches {
		level := plan.level(&l)
		for _, b := range l.buffers {
			if b.home.slot < 0 {
				plan.takeSlot(b.home, level)
			}
			l.Buffers = append(l.Buffers, b.home.slot)
		}
		plan.record(&l)
		for _, b := range l.buffers {
			if h := b.home; h.lastUse == i && h.slot >= len(edges) && !h.kept && !slices.Contains(plan.free, h.slot) {
				plan.free = append(plan.free, h.slot)
			}
		}
		if l.Kernel != nil || l.Buffers[0] != l.Buffers[1] {
			plan.Steps = append(plan.Steps, l.Step)
		}
	}
	verify.After("assigning slots", assignment{plan.Plan, launches, edges, control}.verify)
	return plan.Plan
}

func withoutDeadLaunches(launches []launch, outputs []*buffer) (kept []launch) {
	for i, live := range liveLaunches(launches, outputs) {
		if live {
			kept = append(kept, launches[i])
		}
	}
	return kept
}

// liveLaunches marks the launches that the outputs depend on.
func liveLaunches(launches []launch, outputs []*buffer) []bool {
	live, needed := make([]bool, len(launches)), make(map[*buffer]bool, len(launches))
	for _, b := range outputs {
		needed[b] = true
	}
	for i, l := range slices.Backward(launches) {
		for j, written := range l.Writes() {
			live[i] = live[i] || written && needed[l.buffers[j]]
		}
		for _, b := range l.buffers {
			needed[b] = needed[b] || live[i]
		}
	}
	return live
}

// level is that of a launch, by those of its buffers that have slots.
func (p *slotter) level(l *launch) (level int) {
	for i, written := range l.Writes() {
		slot := l.buffers[i].home.slot
		if level = max(level, p.written[slot]); written {
			level = max(level, p.touched[slot])
		}
	}
	return level + 1
}

func (p *slotter) record(l *launch) {
	if l.Once {
		return
	}
	level := p.level(l)
	for i, written := range l.Writes() {
		slot := l.Buffers[i]
		if p.touched[slot] = max(p.touched[slot], level); written {
			p.written[slot] = level
		}
	}
}

// findHomes lets each buffer move into the home of one that it may overwrite and that is not needed again.
func findHomes(launches []launch, inputs int) {
	for i, l := range launches {
		fresh, taken := make(map[*buffer]bool), make(map[*buffer]bool)
		for _, b := range l.buffers {
			if b.home == nil {
				b.home = &home{slot: -1, bytes: b.bytes(), once: l.Once, donor: -1}
			}
			b.home.kept = b.home.kept || b.home.once && !l.Once
		}
		for _, pair := range l.overwrites {
			dst, src := pair[0], pair[1]
			if src.home == nil || dst.home == nil || src.lastUse != i || src.home.kept || fresh[dst] || taken[src] {
				continue
			}
			switch from := src.home; {
			case from.slot < 0:
				from.slot = dst.home.slot // an output's, if dst is one
				dst.home = from
			case from.slot < inputs:
				dst.home.donor = from.slot
			default:
				continue
			}
			fresh[dst], taken[src] = true, true
		}
		for _, b := range l.buffers {
			b.home.lastUse = max(b.home.lastUse, b.lastUse)
		}
	}
}

// loosestFit is how many times larger than its home a large slot may be. Otherwise each small result that is
// kept for later would occupy the slot of the large value that it was reduced from.
const loosestFit = 4

// takeSlot gives h the free slot nearest in size, growing it if need be, or a new one.
func (p *slotter) takeSlot(h *home, level int) {
	best, bestGap, passed := -1, 0, false
	for i, slot := range p.free {
		have := p.Slots[slot].Bytes
		if have > max(loosestFit*h.bytes, smallestHeld) {
			continue
		}
		gap := max(have-h.bytes, 2*(h.bytes-have))
		if p.touched[slot] >= level && h.bytes <= p.spare && !h.once {
			passed = true
		} else if !h.kept && (best < 0 || gap < bestGap) {
			best, bestGap = i, gap
		}
	}
	if best < 0 {
		h.slot = len(p.Slots)
		p.Slots = append(p.Slots, Slot{Donor: -1, Kept: h.kept})
	} else {
		h.slot = p.free[best]
		p.free = slices.Delete(p.free, best, best+1)
	}
	grown := max(0, h.bytes-p.Slots[h.slot].Bytes)
	if p.Slots[h.slot].Bytes += grown; passed {
		p.spare -= grown
	}
}
