package plan

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
)

// assignment is a finished plan beside the launches that it was made from, whose buffers say which value a slot should hold.
type assignment struct {
	*Plan
	launches []launch
	edges    []*buffer
	control  *buffer // nil unless it runs in slices
}

// verify checks that every buffer is written before it is read, that no two live buffers share a slot,
// and that no launch is dead. It follows each way in which a driver may run the plan.
func (a assignment) verify() error {
	for i := range a.launches {
		if k := a.launches[i].Kernel; k != nil {
			if err := k.Verify(); err != nil {
				return err
			}
		}
	}
	if live := liveLaunches(a.launches, a.edges[a.Inputs:]); slices.Contains(live, false) {
		return fmt.Errorf("nothing reads what %q writes", a.launches[slices.Index(live, false)].Label)
	}
	for _, donate := range []bool{false, true} {
		run := simulation{assignment: a, donate: donate, holds: make(map[int]*buffer)}
		if err := run.all(); err != nil {
			return fmt.Errorf("%w, in\n%v", err, a.Plan)
		}
	}
	return nil
}

// simulation tracks which buffer's value is in each slot.
type simulation struct {
	assignment
	donate  bool // outputs take over their donors
	holds   map[int]*buffer
	written map[*buffer]bool // since this run began, or in its earlier slices
}

func (s *simulation) slot(b *buffer) int {
	slot := b.home.slot
	if donor := s.Slots[slot].Donor; s.donate && donor >= 0 {
		return donor
	}
	return slot
}

// all follows the first run, and a later one that finds only the Kept slots as they were.
func (s *simulation) all() error {
	for _, first := range []bool{true, false} {
		s.written = make(map[*buffer]bool)
		for slot, b := range s.holds {
			if s.written[b] = s.Slots[slot].Kept; !s.written[b] {
				delete(s.holds, slot)
			}
		}
		for _, b := range s.edges[:s.Inputs] {
			s.put(b)
		}
		passes := 1
		if s.control != nil {
			passes = 2
		}
		for range passes {
			if err := s.pass(first); err != nil {
				return err
			}
		}
		for i, b := range s.edges[s.Inputs:] {
			if b.size > 0 && s.written[b] && s.holds[s.slot(b)] != b {
				return fmt.Errorf("output %d is overwritten", i)
			}
			if b.size > 0 && !s.written[b] {
				return fmt.Errorf("output %d is never written", i)
			}
		}
	}
	return nil
}

func (s *simulation) put(b *buffer) { s.holds[s.slot(b)], s.written[b] = b, true }

// pass follows the steps once, after the host has written the control word if there is one.
func (s *simulation) pass(first bool) error {
	if s.control != nil {
		s.put(s.control)
	}
	for i := range s.launches {
		if l := &s.launches[i]; first || !l.Once {
			if err := s.launch(l); err != nil {
				return fmt.Errorf("launch %d (%s): %w", i, l.Label, err)
			}
		}
	}
	return nil
}

func (s *simulation) launch(l *launch) error {
	writes, reads := l.Writes(), l.reads()
	for i, b := range l.buffers {
		slot := s.slot(b)
		switch {
		case b.bytes() > s.Slots[slot].Bytes:
			return fmt.Errorf("slot %d is too small", slot)
		case writes[i] && b.home.slot < s.Inputs:
			return fmt.Errorf("it writes input %d", slot)
		case reads[i] && !writes[i] && !s.written[b]:
			return fmt.Errorf("it reads slot %d before that is written", slot)
		case s.written[b] && s.holds[slot] != b && (reads[i] || s.control == nil):
			return fmt.Errorf("another value has taken slot %d", slot)
		}
	}
	writer := make(map[int]*buffer)
	for i, b := range l.buffers {
		if writes[i] {
			writer[s.slot(b)] = b
		}
	}
	for _, b := range l.buffers {
		if w := writer[s.slot(b)]; w != nil && w != b && !slices.Contains(l.overwrites, [2]*buffer{w, b}) {
			return fmt.Errorf("two of its buffers share slot %d", s.slot(b))
		}
	}
	for _, b := range writer {
		s.put(b)
	}
	return nil
}

// reads says which of its buffers the step loads from.
func (s *Step) reads() (read []bool) {
	if s.Kernel == nil {
		return []bool{false, true}
	}
	loaded := make([]bool, len(s.Kernel.Mems))
	for i := range s.Kernel.Body {
		if in := &s.Kernel.Body[i]; in.Op == kernel.Load || in.Op == kernel.LoadVec {
			loaded[in.Mem()] = true
		}
	}
	for id, m := range s.Kernel.Mems {
		if m.Space == kernel.Global {
			read = append(read, loaded[id])
		}
	}
	return read
}

// verify checks that each value is made once, is read only while it is live, and is freed unless it is an output.
func (f *Flow) verify(params int) error {
	live := make([]bool, f.Values)
	for v := range params {
		live[v] = true
	}
	for i, act := range f.Acts {
		if slices.ContainsFunc(act.In, func(v int) bool { return !live[v] }) {
			return fmt.Errorf("act %d reads a value that is not live, in\n%v", i, f)
		}
		if !slices.ContainsFunc(act.Out, func(v int) bool { return !slices.Contains(act.Dead, v) }) {
			return fmt.Errorf("nothing reads the results of act %d, in\n%v", i, f)
		}
		for j, v := range act.In {
			live[v] = live[v] && !act.Last[j]
		}
		for _, v := range act.Out {
			live[v] = true
		}
		for _, v := range act.Dead {
			live[v] = false
		}
	}
	for _, v := range f.Outputs {
		if !live[v] || v < params {
			return fmt.Errorf("output %d is repeated, freed or a parameter, in\n%v", v, f)
		}
		live[v] = false
	}
	if leaked := slices.Index(live[params:], true); leaked >= 0 {
		return fmt.Errorf("value %d is never freed, in\n%v", params+leaked, f)
	}
	return nil
}
