package jit

import (
	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// region is a loop, or an arm of a divergent If. Code in it runs only while some lane is active,
// which is why a uniform load needs no mask.
type region struct {
	mask   value // a variable that holds the active lanes; absent in a loop that all lanes leave together
	exit   int32
	loop   bool
	shrunk bool // a Break has taken lanes from the mask, perhaps the last
}

// masked is the innermost region that has a mask, or nil.
func (l *lowering) masked() *region {
	for i := len(l.regions) - 1; i >= 0; i-- {
		if l.regions[i].mask.present() {
			return &l.regions[i]
		}
	}
	return nil
}

// active is the mask of the lanes that are running, or absent if all are.
func (l *lowering) active() value {
	if r := l.masked(); r != nil {
		return l.read(r.mask)
	}
	return value{}
}

// activeWhere is cond in the running lanes, and false in the others.
func (l *lowering) activeWhere(cond value) value {
	if mask := l.active(); mask.present() {
		return l.op(m.And, mask, cond)
	}
	return cond
}

// test is a comparison that holds if cond, a scalar, has the given truth. It is cond's own, if cond is one.
func (l *lowering) test(cond value, truth bool) m.Instr {
	in, ok := l.definition(cond.regs[0])
	if ok && in.Op == m.Xor && in.Src[1] == m.None && in.Imm == 1 {
		return l.test(scalarValue(dtype.Bool, in.Src[0]), !truth)
	}
	if !ok || in.Op != m.Compare {
		in = m.Instr{Type: dtype.Uint32, Cond: m.Ne, Src: [4]m.Reg{cond.regs[0]}}
	}
	in.Dst = m.None
	if !truth {
		in.Cond = in.Cond.Not()
	}
	return in
}

// branch jumps if cond, a scalar, has the given truth.
func (l *lowering) branch(cond value, truth bool, label int32) {
	if c, ok := l.integerIn(cond.regs[0], dtype.Uint32); ok && (c != 0) != truth {
		return
	}
	in := l.test(cond, truth)
	in.Op, in.Target = m.Branch, label
	l.emit(in)
}

func (l *lowering) onlyIf(cond value, kind blockKind, body func()) {
	end := l.newLabel()
	l.branch(cond, false, end)
	l.openBlock(kind)
	body()
	l.closeBlock()
	l.label(end)
}

// either runs rare if cond holds, and else usual. As two separate branches,
// they leave the registers to the usual path's liking.
func (l *lowering) either(cond value, rare, usual func()) {
	l.onlyIf(cond, rareBlock, rare)
	l.onlyIf(l.not(cond), branchBlock, usual)
}

func (l *lowering) conditional(v kernel.Value) {
	f, cond := &l.facts[v], l.values[l.k.Body[v].Args[0]]
	kind, thenEnd := branchBlock, f.otherwise
	if f.otherwise == kernel.None {
		// An If that only corrects variables is how the math library treats unusual arguments.
		thenEnd = f.end
		if !f.effects {
			kind = rareBlock
		}
	}
	switch {
	case f.divergent && !l.isScalar(cond):
		l.maskedArm(cond, kind, v+1, thenEnd)
		if f.otherwise != kernel.None {
			l.maskedArm(l.not(cond), kind, f.otherwise+1, f.end)
		}
	case f.otherwise == kernel.None:
		l.onlyIf(l.scalar(cond), kind, func() { l.run(v+1, f.end) })
	default:
		end := l.newLabel()
		l.onlyIf(l.scalar(cond), kind, func() {
			l.run(v+1, f.otherwise)
			l.jump(end)
		})
		l.openBlock(kind)
		l.run(f.otherwise+1, f.end)
		l.closeBlock()
		l.label(end)
	}
	l.leaveIfIdle()
}

func (l *lowering) maskedArm(cond value, kind blockKind, from, to kernel.Value) {
	mask, exit := l.activeWhere(cond), l.newLabel()
	l.branch(l.any(mask), false, exit)
	l.openBlock(kind)
	l.within(region{mask: l.declare(mask, false), exit: exit}, from, to)
	l.closeBlock()
	l.label(exit)
}

func (l *lowering) within(r region, from, to kernel.Value) {
	l.regions = append(l.regions, r)
	l.run(from, to)
	l.regions = l.regions[:len(l.regions)-1]
}

// leaveIfIdle skips the rest of a region whose last lane may have broken out.
func (l *lowering) leaveIfIdle() {
	if r := l.masked(); r != nil && r.shrunk {
		r.shrunk = false
		l.branch(l.any(l.read(r.mask)), false, r.exit)
	}
}

func (l *lowering) breakWhere(cond value, isUniform bool) {
	if r := &l.regions[len(l.regions)-1]; r.loop && (isUniform || l.isScalar(cond)) {
		l.branch(l.scalar(cond), true, r.exit)
		return
	}
	gone := l.activeWhere(cond)
	for i := len(l.regions) - 1; ; i-- {
		r := &l.regions[i]
		l.assign(r.mask, l.op(m.AndNot, l.read(r.mask), gone))
		r.shrunk = true
		if r.loop {
			break
		}
	}
	l.leaveIfIdle()
}

// repeat emits a loop. more, if given, is its test, and is emitted before the first round and after each.
func (l *lowering) repeat(more func() value, body func(exit int32)) {
	head, exit := l.newLabel(), l.newLabel()
	l.openBlock(loopBlock)
	l.emit(m.Instr{Op: enter})
	if more != nil {
		l.branch(more(), false, exit)
	}
	l.label(head)
	body(exit)
	l.emit(m.Instr{Op: m.Poll, Imm: int64(l.top().cost)})
	if more != nil {
		l.branch(more(), true, head)
	} else {
		l.jump(head)
	}
	l.emit(m.Instr{Op: leave})
	l.closeBlock()
	l.label(exit)
}

// count emits a loop over a scalar counter, a variable of 64 bits that cannot wrap if its bounds have 32.
// The body gets the counter's value in this round.
func (l *lowering) count(counter, end, step value, body func(i value, exit int32)) {
	l.repeat(func() value { return l.compare(m.Lt, l.read(counter), end) }, func(exit int32) {
		i := l.read(counter)
		l.vregs[i.regs[0]].wide = true
		body(i, exit)
		l.assign(counter, l.op(m.Add, i, step))
	})
}

func (l *lowering) loop(v kernel.Value) {
	in, f := &l.k.Body[v], &l.facts[v]
	r := region{loop: true}
	if f.divergent {
		r.mask = l.declare(l.activeWhere(l.bits(dtype.Bool, 1)), false)
	}
	body := func(exit int32) {
		r.exit = exit
		l.within(r, v+1, f.end)
	}
	switch {
	case in.Op == kernel.Loop:
		l.repeat(nil, body)
	case l.isUniform(in.Args...):
		wide := dtype.Int64
		if in.Type == dtype.Uint64 {
			wide = in.Type
		}
		bound := func(i int) value { return l.convert(wide, l.scalar(l.values[in.Args[i]])) }
		l.count(l.declare(bound(0), true), bound(1), bound(2), func(i value, exit int32) {
			l.vregs[i.regs[0]].wide = in.Type == dtype.Int32
			l.values[v] = i.as(in.Type)
			body(exit)
		})
	default:
		counter := l.declare(l.values[in.Args[0]], l.isUniform(v))
		more := func() value {
			mask := l.op(m.And, l.read(r.mask), l.compare(m.Lt, l.read(counter), l.values[in.Args[1]]))
			l.assign(r.mask, mask)
			return l.any(mask)
		}
		l.repeat(more, func(exit int32) {
			l.values[v] = l.read(counter)
			body(exit)
			l.assign(counter, l.op(m.Add, l.values[v], l.values[in.Args[2]]))
		})
	}
}
