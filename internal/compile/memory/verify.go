package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/axle/axle/internal/compile/plan"
)

// VerifyKernels checks the kernel of each launch.
func (p *Program) VerifyKernels() error {
	for _, l := range p.Launches {
		if l.Kernel != nil {
			if err := l.Kernel.Verify(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Verify checks the plan that Assign has made of p: every buffer is written before it is read, no two live buffers
// share a slot, and no launch is dead. It follows each way in which a device may run the plan.
func Verify(p *Program, assigned *plan.Plan) error {
	if dead := slices.Index(p.liveLaunches(), false); dead >= 0 {
		return fmt.Errorf("nothing reads what %q writes", p.Launches[dead].Label)
	}
	for _, donate := range []bool{false, true} {
		s := simulation{Program: p, slots: assigned.Slots, donate: donate, holds: make(map[int]*Buffer)}
		if err := cmp.Or(s.run(true), s.run(false)); err != nil {
			return fmt.Errorf("%w, in\n%v", err, assigned)
		}
	}
	return nil
}

// simulation tracks which buffer's value is in each slot.
type simulation struct {
	*Program
	slots   []plan.Slot
	donate  bool // outputs take over their donors
	holds   map[int]*Buffer
	written map[*Buffer]bool // since this run began, or in its earlier time slices
}

func (s *simulation) slot(b *Buffer) int {
	slot := b.storage.slot
	if donor := s.slots[slot].Donor; s.donate && donor >= 0 {
		return donor
	}
	return slot
}

func (s *simulation) put(b *Buffer) { s.holds[s.slot(b)], s.written[b] = b, true }

// run follows the first run, or a later one, which finds only the Const slots as they were.
func (s *simulation) run(first bool) error {
	s.written = make(map[*Buffer]bool)
	maps.DeleteFunc(s.holds, func(slot int, _ *Buffer) bool { return !s.slots[slot].Const })
	for _, b := range s.holds {
		s.written[b] = true
	}
	for _, b := range s.Inputs {
		s.put(b)
	}
	err := s.timeSlice(first)
	if err == nil && s.Control != nil {
		err = s.timeSlice(first)
	}
	if err != nil {
		return err
	}
	for i, b := range s.Outputs {
		switch {
		case b.Size == 0:
		case !s.written[b]:
			return fmt.Errorf("output %d is never written", i)
		case s.holds[s.slot(b)] != b:
			return fmt.Errorf("output %d is overwritten", i)
		}
	}
	return nil
}

// timeSlice follows the launches once, after the host has written the control word if there is one.
func (s *simulation) timeSlice(first bool) error {
	if s.Control != nil {
		s.put(s.Control)
	}
	for i := range s.Launches {
		l := &s.Launches[i]
		if l.Const && !first {
			continue
		}
		if err := s.launch(l); err != nil {
			return fmt.Errorf("launch %d (%s): %w", i, l.Label, err)
		}
	}
	return nil
}

func (s *simulation) launch(l *Launch) error {
	writes, reads := l.Writes(), l.Reads()
	writer := make(map[int]*Buffer)
	for i, b := range l.Arrays {
		slot := s.slot(b)
		switch {
		case b.Bytes() > s.slots[slot].Bytes:
			return fmt.Errorf("slot %d is too small", slot)
		case writes[i] && b.storage.slot < len(s.Inputs):
			return fmt.Errorf("it writes input %d", slot)
		case reads[i] && !writes[i] && !s.written[b]:
			return fmt.Errorf("it reads slot %d before that is written", slot)
		case s.written[b] && s.holds[slot] != b && (reads[i] || s.Control == nil):
			return fmt.Errorf("another value has taken slot %d", slot)
		case writes[i]:
			writer[slot] = b
		}
	}
	for _, b := range l.Arrays {
		if w := writer[s.slot(b)]; w != nil && w != b && !slices.Contains(l.Aliases, Alias{Result: w, Source: b}) {
			return fmt.Errorf("two of its buffers share slot %d", s.slot(b))
		}
	}
	for _, b := range writer {
		s.put(b)
	}
	return nil
}
