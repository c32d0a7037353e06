package jit

import (
	"cmp"
	"math/bits"
	"slices"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

// join is a label.
type join struct {
	pos   int32
	state *state // nil until some path has reached it
}

type loop struct {
	start, end int32
	kept       [m.Classes]uint32 // the registers that hold values at its head
	inner      bool              // it holds no other loop that usually runs
}

func (a *allocator) innermost() loop {
	if len(a.loops) == 0 {
		return loop{end: int32(len(a.instrs))}
	}
	return a.loops[len(a.loops)-1]
}

// measurePressure counts the values that instructions have defined and that are live after each one.
func (a *allocator) measurePressure() {
	a.pressure = make([][m.Classes]int32, len(a.instrs))
	live := make([]bool, len(a.vregs))
	var count [m.Classes]int32
	set := func(r m.Reg, now bool, change int32) {
		if r > 0 && live[r] != now {
			live[r] = now
			count[a.vregs[r].class] += change
		}
	}
	for pos := range a.instrs {
		in := &a.instrs[pos]
		for i, s := range in.Src {
			if in.dies&(1<<i) != 0 {
				set(s, false, -1)
			}
		}
		set(in.Dst, true, 1)
		a.pressure[pos] = count
		for r := a.expiring[pos]; r != m.None; r = a.tracks[r].nextDead {
			set(r, false, -1)
		}
	}
}

// enterLoop fills the registers that a loop's own values leave free with the outer values that it uses most.
func (a *allocator) enterLoop() {
	l := loop{start: a.pos, end: a.loopEnds[a.pos]}
	outer, need := a.survey(&l)
	for class := range m.Classes {
		f := &a.state[class]
		room := bits.OnesCount32(a.registers[class]) - int(need[class])
		wanted := outer[class]
		if len(wanted) > room {
			// One more register is needed to pass the others through.
			slices.SortStableFunc(wanted, func(x, y m.Reg) int { return cmp.Compare(a.tracks[y].weight, a.tracks[x].weight) })
			room = min(max(room-1, 2), len(wanted))
			for _, r := range wanted[room:] {
				a.tracks[r].weight = 0
			}
			wanted = wanted[:room]
		}
		room -= len(wanted)
		for _, r := range f.holds {
			if r != m.None && a.tracks[r].weight == 0 {
				if room--; room < 0 || slices.Contains(outer[class], r) {
					a.evict(r)
				}
			}
		}
		for _, r := range wanted {
			if a.tracks[r].at == m.None {
				p := a.take(r, 0)
				a.transfer(m.Load, r, p)
				a.hold(r, p, false)
			}
			a.tracks[r].weight, a.tracks[r].want = 0, a.tracks[r].at
		}
		l.kept[class] = f.used
	}
	for pos := l.start; pos < l.end; pos++ {
		if r := a.instrs[pos].Dst; a.tracks[r].at != m.None {
			a.state[a.vregs[r].class].dirty |= bit(a.tracks[r].at)
		}
	}
	a.loops = append(a.loops, l)
}

// survey lists and weighs the outer values that a loop usually touches, and counts the registers that its own need.
func (a *allocator) survey(l *loop) (outer [m.Classes][]m.Reg, need [m.Classes]int32) {
	l.inner = true
	depth := 0
	touch := func(r m.Reg) {
		if r <= 0 || a.lives[r].start > l.start {
			return
		}
		t, class := &a.tracks[r], a.vregs[r].class
		if t.weight == 0 {
			outer[class] = append(outer[class], r)
		}
		t.weight = min(t.weight+1<<min(3*depth, 15), 1<<30)
	}
	for pos := l.start + 1; pos < l.end; pos++ {
		in := &a.instrs[pos]
		if in.rare > a.instrs[l.start].rare {
			continue
		}
		switch in.Op {
		case enter:
			depth, l.inner = depth+1, false
		case leave:
			depth--
		}
		for _, s := range in.Src {
			touch(s)
		}
		touch(in.Dst)
		for class, count := range a.pressure[pos] {
			need[class] = max(need[class], count-a.pressure[l.start][class])
		}
	}
	return outer, need
}

// bind arrives at a label.
func (a *allocator) bind(label int32) {
	in := m.Instr{Op: m.Label, Target: label}
	if a.labels[label].state == nil && a.innermost().inner && a.heads(label) {
		in.Imm = 1
	}
	if a.reachable || a.labels[label].state == nil {
		a.reconcile(label)
	}
	for _, f := range &a.state {
		for _, r := range f.holds {
			a.tracks[r].at = m.None
		}
	}
	a.state, a.reachable = *a.labels[label].state, true
	for _, f := range &a.state {
		for n, r := range f.holds {
			if r != m.None {
				a.tracks[r].at = m.Physical(n)
			}
		}
	}
	a.out = append(a.out, in)
}

// heads reports whether the innermost loop's last jump goes to label.
func (a *allocator) heads(label int32) bool {
	last := &a.instrs[a.innermost().end-1]
	return (last.Op == m.Jump || last.Op == m.Branch) && last.Target == label
}

// branch emits a conditional jump, around the moves that its target needs if there are any.
func (a *allocator) branch(in m.Instr) {
	at := len(a.out)
	a.out = append(a.out, in)
	a.reconcile(in.Target)
	if len(a.out) == at+1 {
		return
	}
	skip := int32(len(a.labels))
	a.labels = append(a.labels, join{})
	a.out[at].Cond, a.out[at].Target = in.Cond.Not(), skip
	a.out = append(a.out, m.Instr{Op: m.Jump, Target: in.Target}, m.Instr{Op: m.Label, Target: skip})
}

// reconcile emits what turns the present state into that at a label, but leaves the allocator's state alone.
func (a *allocator) reconcile(label int32) {
	j := &a.labels[label]
	now := a.state
	for class := range now {
		f := &now[class]
		for set := f.used; set != 0; set &= set - 1 {
			p := lowest(set)
			if liveInterval := a.lives[f.holds[p.Number()]]; liveInterval.start > j.pos || liveInterval.end < j.pos {
				f.holds[p.Number()] = m.None
				f.used &^= bit(p)
				f.dirty &^= bit(p)
			}
		}
	}
	if j.state == nil {
		j.state = new(state)
		*j.state = now
		return
	}
	for class := range now {
		a.shuffle(&now[class], &j.state[class], j.pos > a.pos || a.instrs[a.pos].Op == m.Label)
	}
}

// shuffle rearranges one class of registers. If no code has yet relied on the target, it may be made dirtier.
func (a *allocator) shuffle(from, to *file, adaptable bool) {
	var source [32]m.Reg // for each register of the target, where its value is; None for its home
	var pending, read uint32
	for set := from.used; set != 0; set &= set - 1 {
		p := lowest(set)
		r, n := from.holds[p.Number()], p.Number()
		if to.holds[n] != r {
			n = slices.Index(to.holds[:], r)
		}
		switch {
		case from.dirty&bit(p) == 0:
		case n >= 0 && (adaptable || to.dirty&(1<<n) != 0):
			to.dirty |= 1 << n
		default:
			a.transfer(m.Store, r, p)
		}
		if n >= 0 {
			source[n] = p
			if n != p.Number() {
				pending |= 1 << n
				read |= bit(p)
			}
		}
	}
	for pending != 0 {
		ready := pending &^ read
		p := lowest(cmp.Or(ready, pending))
		r, src := to.holds[p.Number()], source[p.Number()]
		if ready != 0 {
			a.copy(r, p, src)
		} else { // a cycle, broken by way of memory
			if from.dirty&bit(src) != 0 {
				a.transfer(m.Store, r, src)
			}
			source[p.Number()] = m.None
		}
		pending &^= bit(p)
		read &^= bit(src)
	}
	for set := to.used; set != 0; set &= set - 1 {
		if p := lowest(set); source[p.Number()] == m.None {
			a.transfer(m.Load, to.holds[p.Number()], p)
		}
	}
}
