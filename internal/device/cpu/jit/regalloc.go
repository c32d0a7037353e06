package jit

import (
	"math"
	"math/bits"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// file says what one class of physical registers holds. A live value that is in none is at its home in memory.
type file struct {
	holds [32]m.Reg
	used  uint32
	dirty uint32 // those whose value may be missing from its home
}

type state [m.Classes]file

// allocator is a one-pass register allocator, in the style of linear scan. When it runs out, it spills the value that
// is needed last (Belady's rule). The first jump to a label decides the state there, and other paths move values to
// match it, so a rare branch pays for its own spills and a loop keeps what it was entered with.
type allocator struct {
	isa       m.ISA
	registers [m.Classes]uint32
	vregs     []vreg
	instrs    []instr
	lives     []liveInterval
	uses      uses
	loopEnds  map[int32]int32

	pos       int32
	state     state
	reachable bool
	tracks    []track
	expiring  []m.Reg // for each position, the first of the registers whose life ends there
	labels    []join
	loops     []loop
	pressure  [][m.Classes]int32

	frameBytes int
	freeSlots  map[uint8][]int32 // by size
	out        []m.Instr
}

// track is the allocator's knowledge of a virtual register.
type track struct {
	at       m.Reg // its physical register, or None
	want     m.Reg // the one that it had when a loop was last entered
	becomes  m.Reg // the variable that it is moved to
	nextDead m.Reg // in the list of allocator.expiring
	weight   int32 // scratch for enterLoop
	slot     bool  // its home is a spill slot
}

// allocate returns f with physical registers, and the size of its frame.
func allocate(isa m.ISA, f *function, frameBytes int) (*m.Program, int) {
	instrs := simplify(isa, f)
	a := &allocator{
		isa: isa, registers: isa.Traits().Registers, vregs: f.vregs, instrs: instrs,
		lives: findLives(instrs, len(f.vregs)), uses: findUses(instrs, len(f.vregs)), loopEnds: loopEnds(instrs),
		reachable: true, tracks: make([]track, len(f.vregs)), expiring: make([]m.Reg, len(instrs)),
		labels: make([]join, f.labels), frameBytes: frameBytes, freeSlots: make(map[uint8][]int32),
		out: make([]m.Instr, 0, len(instrs)*5/4+32),
	}
	a.prepare()
	for pos := range instrs {
		a.pos = int32(pos)
		a.step(&instrs[pos])
		for r := a.expiring[pos]; r != m.None; r = a.tracks[r].nextDead {
			a.expire(r)
		}
	}
	f.intern(nil, 64)
	return &m.Program{Instrs: a.out, Labels: len(a.labels), Pool: f.pool}, a.frameBytes
}

func (a *allocator) prepare() {
	markDeaths(a.instrs, a.lives)
	for r, interval := range a.lives {
		if interval.end >= 0 {
			a.tracks[r].nextDead, a.expiring[interval.end] = a.expiring[interval.end], m.Reg(r)
		}
	}
	for pos := range a.instrs {
		switch in := &a.instrs[pos]; in.Op {
		case m.Move:
			a.tracks[in.Src[0]].becomes = in.Dst
		case m.Label:
			a.labels[in.Target].pos = int32(pos)
		}
	}
	a.measurePressure()
}

func (a *allocator) step(in *instr) {
	switch in.Op {
	case enter:
		a.enterLoop()
	case leave:
		a.loops = a.loops[:len(a.loops)-1]
	case m.Label:
		a.bind(in.Target)
	case m.Jump:
		a.reconcile(in.Target)
		a.out, a.reachable = append(a.out, in.Instr), false
	case m.Branch:
		out, _ := a.operands(in)
		a.branch(out)
	case m.Move:
		a.move(in)
	default:
		a.compute(in)
	}
}

func bit(physical m.Reg) uint32 { return 1 << physical.Number() }

func lowest(set uint32) m.Reg { return m.Physical(bits.TrailingZeros32(set)) }

// operands brings an instruction's sources into registers, but for one that can stay in memory.
// It returns the instruction with those operands, and the registers among them.
func (a *allocator) operands(in *instr) (out m.Instr, locked [m.Classes]uint32) {
	out = in.Instr
	for _, s := range in.Src {
		if s > 0 && a.tracks[s].at != m.None {
			locked[a.vregs[s].class] |= bit(a.tracks[s].at)
		}
	}
	inMemory, _ := a.isa.Operands(out)
	for i, s := range in.Src {
		if s <= 0 {
			continue
		}
		v := &a.vregs[s]
		if a.tracks[s].at == m.None {
			if inMemory&(1<<i) != 0 && uint16(v.bytes) >= in.Bytes && !a.worthLoading(s) {
				out.Src[i], out.Imm, inMemory = v.home, int64(v.offset), 0
				continue
			}
			p := a.take(s, locked[v.class])
			a.transfer(m.Load, s, p)
			a.hold(s, p, false)
			locked[v.class] |= bit(p)
		}
		out.Src[i] = a.tracks[s].at
	}
	return out, locked
}

// worthLoading reports whether r is read again in this loop, and there is a register to spare.
func (a *allocator) worthLoading(r m.Reg) bool {
	class := a.vregs[r].class
	later := a.uses.after(r, a.pos)
	return len(later) > 0 && later[0] < a.innermost().end && bits.OnesCount32(a.registers[class]&^a.state[class].used) > 1
}

func (a *allocator) compute(in *instr) {
	out, locked := a.operands(in)
	if in.Dst == m.None {
		a.releaseDying(in)
		a.out = append(a.out, out)
		return
	}

	// The result best replaces an operand that dies: the addend of an Fma, or else a variable's old value.
	class := a.vregs[in.Dst].class
	_, shared := a.isa.Operands(out)
	var reusable, apart uint32
	best := m.None
	for _, i := range [...]int{2, 0, 1, 3} {
		s, p := in.Src[i], out.Src[i]
		switch {
		case p <= 0 || a.vregs[s].class != class:
		case shared&(1<<i) == 0:
			apart |= bit(p)
		case in.dies&(1<<i) != 0:
			reusable |= bit(p)
			if kept := a.innermost().kept[class]; best == m.None || kept&bit(best) == 0 && kept&bit(p) != 0 {
				best = p
			}
		}
	}
	avoid := locked[class]&^reusable | apart
	a.releaseDying(in)
	if want := a.wanted(in.Dst); best == m.None || avoid&bit(best) != 0 || want != m.None && (a.state[class].used|avoid)&bit(want) == 0 {
		best = a.take(in.Dst, avoid)
	}
	out.Dst = best
	a.hold(in.Dst, best, true)
	a.out = append(a.out, out)
}

func (a *allocator) releaseDying(in *instr) {
	for i, s := range in.Src {
		if in.dies&(1<<i) != 0 {
			a.release(s)
		}
	}
}

func (a *allocator) move(in *instr) {
	src, dst := in.Src[0], in.Dst
	a.release(dst)
	from := a.tracks[src].at
	switch {
	case from == m.None:
		from = a.take(dst, 0)
		a.transfer(m.Load, src, from)
	case in.dies != 0:
		a.release(src)
	default:
		to := a.take(dst, bit(from))
		a.copy(dst, to, from)
		from = to
	}
	a.hold(dst, from, true)
}

// wanted is the physical register that would spare r a move at the end of a loop, or None.
func (a *allocator) wanted(r m.Reg) m.Reg {
	t := &a.tracks[r]
	if t.want == m.None {
		return a.tracks[t.becomes].want
	}
	return t.want
}

// take finds r a physical register that is not in avoid, evicting a value if need be.
func (a *allocator) take(r m.Reg, avoid uint32) m.Reg {
	class := a.vregs[r].class
	f := &a.state[class]
	allowed := a.registers[class] &^ avoid
	free := allowed &^ f.used
	if want := a.wanted(r); want != m.None && free&bit(want) != 0 {
		return want
	}
	if spare := free &^ a.innermost().kept[class]; spare != 0 {
		return lowest(spare)
	}
	if free != 0 {
		return lowest(free)
	}
	victim, farthest := m.None, int64(-1)
	for ; allowed != 0; allowed &= allowed - 1 {
		p := lowest(allowed)
		distance := int64(a.distance(f.holds[p.Number()]))
		if f.dirty&bit(p) == 0 {
			distance *= 2 // it costs no store
		}
		if distance > farthest {
			victim, farthest = p, distance
		}
	}
	a.evict(f.holds[victim.Number()])
	return victim
}

// distance estimates how many instructions will run before r is next read.
func (a *allocator) distance(r m.Reg) int32 {
	next := func(pos int32) int32 {
		later := a.uses.after(r, pos)
		for i, use := range later {
			if a.instrs[use].rare <= a.instrs[a.pos].rare || i == 8 {
				return use
			}
		}
		return math.MaxInt32 / 2
	}
	loop, use := a.innermost(), next(a.pos)
	if use < loop.end {
		return use - a.pos
	}
	if again := next(loop.start); again <= a.pos && a.lives[r].start < loop.start {
		return loop.end - a.pos + again - loop.start
	}
	return use - a.pos + int32(len(a.instrs))
}

func (a *allocator) hold(r, p m.Reg, dirty bool) {
	f := &a.state[a.vregs[r].class]
	f.holds[p.Number()], a.tracks[r].at = r, p
	f.used |= bit(p)
	if dirty {
		f.dirty |= bit(p)
	}
}

func (a *allocator) release(r m.Reg) {
	if p := a.tracks[r].at; p != m.None {
		f := &a.state[a.vregs[r].class]
		f.holds[p.Number()], a.tracks[r].at = m.None, m.None
		f.used &^= bit(p)
		f.dirty &^= bit(p)
	}
}

// save brings r's home up to date.
func (a *allocator) save(r m.Reg) {
	if f, p := &a.state[a.vregs[r].class], a.tracks[r].at; f.dirty&bit(p) != 0 {
		a.transfer(m.Store, r, p)
		f.dirty &^= bit(p)
	}
}

func (a *allocator) evict(r m.Reg) {
	a.save(r)
	a.release(r)
}

func (a *allocator) expire(r m.Reg) {
	a.release(r)
	if v := &a.vregs[r]; a.tracks[r].slot {
		a.freeSlots[v.bytes] = append(a.freeSlots[v.bytes], v.offset)
	}
}

// transfer loads or stores the physical register p at r's home.
func (a *allocator) transfer(op m.Op, r, p m.Reg) {
	v := &a.vregs[r]
	if v.home == m.None {
		v.home, a.tracks[r].slot = m.Frame, true
		if free := a.freeSlots[v.bytes]; len(free) > 0 {
			v.offset, a.freeSlots[v.bytes] = free[len(free)-1], free[:len(free)-1]
		} else {
			v.offset = int32(ints.RoundUp(a.frameBytes, int(v.bytes)))
			a.frameBytes = int(v.offset) + int(v.bytes)
		}
	}
	in := m.Instr{Op: op, Class: v.class, Type: dtype.Uint64, Bytes: uint16(v.bytes), Src: [4]m.Reg{v.home}, Imm: int64(v.offset)}
	if op == m.Load {
		in.Dst = p
	} else {
		in.Src[2] = p
	}
	a.out = append(a.out, in)
}

// copy moves r's value between physical registers.
func (a *allocator) copy(r, to, from m.Reg) {
	v := &a.vregs[r]
	a.out = append(a.out, m.Instr{Op: m.Move, Class: v.class, Type: dtype.Uint64, Bytes: uint16(v.bytes), Dst: to, Src: [4]m.Reg{from}})
}
