package arm64

import m "github.com/axle/axle/internal/device/cpu/machine"

type assembler struct {
	code   []uint32
	labels []int
	jumps  []jump
	far    bool // conditional jumps must reach further than their own megabyte
}

// jump is an instruction that is still to be given its distance to a label.
type jump struct {
	at, label   int
	conditional bool
}

// Condition codes. Flipping the lowest bit gives the opposite one.
const (
	ifNotEqual = 1
	ifNegative = 4
)

const (
	opB   = 0x14000000
	opBc  = 0x54000000
	opAdr = 0x10000000
	opBr  = 0xd61f0000
	opRet = 0xd65f03c0
)

// put appends an instruction with the usual register fields.
func (a *assembler) put(op uint32, d, n, r int) {
	a.code = append(a.code, op|uint32(d)|uint32(n)<<5|uint32(r)<<16)
}

func (a *assembler) newLabel() int {
	a.labels = append(a.labels, 0)
	return len(a.labels) - 1
}

func (a *assembler) bind(label int) { a.labels[label] = len(a.code) }

func (a *assembler) jump(label int) {
	a.jumps = append(a.jumps, jump{at: len(a.code), label: label})
	a.put(opB, 0, 0, 0)
}

func (a *assembler) jumpIf(condition uint32, label int) {
	if a.far {
		a.put(opBc|condition^1, 0, 2, 0)
		a.jump(label)
		return
	}
	a.jumps = append(a.jumps, jump{len(a.code), label, true})
	a.put(opBc|condition, 0, 0, 0)
}

// resolve completes the jumps, and reports whether they all reach.
func (a *assembler) resolve() bool {
	for _, j := range a.jumps {
		width, shift := 26, 0
		if j.conditional {
			width, shift = 19, 5
		}
		distance := a.labels[j.label] - j.at
		if distance < -1<<(width-1) || distance >= 1<<(width-1) {
			return false
		}
		a.code[j.at] |= uint32(distance) & (1<<width - 1) << shift
	}
	return true
}

// function encodes the program, and after it the rare paths that suspend and resume it.
func (a *assembler) function(p *m.Program) {
	a.labels = make([]int, p.Labels)
	resume, suspend := a.newLabel(), a.newLabel()
	leave := func(resumeAt int) {
		a.transfer(opStore|3<<30, 8, resumeAt, frame, m.FrameResume)
		a.put(opRet, 0, 0, 0)
	}

	a.put(opAdr, pool, 0, 0)
	a.withImmediate(opAdd|is64, pool, pool, -int64(len(p.Pool)))
	a.constant(budget, m.Budget)
	a.transfer(opLoad|3<<30, 8, temporary, frame, m.FrameResume)
	a.put(opSubs|is64, zero, temporary, zero)
	a.jumpIf(ifNotEqual, resume)

	type poll struct{ stub, back int }
	var polls []poll
	for i := range p.Instrs {
		if in := &p.Instrs[i]; in.Op != m.Poll {
			a.instruction(in)
		} else {
			p := poll{a.newLabel(), a.newLabel()}
			polls = append(polls, p)
			a.withImmediate(opSubs, budget, budget, in.Imm)
			a.jumpIf(ifNegative, p.stub)
			a.bind(p.back)
		}
	}
	leave(zero)

	for _, p := range polls {
		a.bind(p.stub)
		a.put(opAdr, temporary, 2, 0) // two instructions on
		a.jump(suspend)
		a.jump(p.back)
	}
	a.bind(suspend)
	a.moveAll(m.Store)
	leave(temporary)
	a.bind(resume)
	a.moveAll(m.Load)
	a.put(opBr, 0, temporary, 0)
}

func (a *assembler) moveAll(op m.Op) {
	for in := range m.SaveArea(op, ISA{}.Traits()) {
		a.instruction(&in)
	}
}

func (a *assembler) instruction(in *m.Instr) {
	switch {
	case in.Op == m.Label:
		a.bind(int(in.Target))
	case in.Op == m.Jump:
		a.jump(int(in.Target))
	case in.Op == m.Branch:
		a.jumpIf(a.compare(in), int(in.Target))
	case in.Op >= m.Address:
		a.memory(in)
	case in.Class == m.General:
		a.general(in)
	default:
		a.vector(in)
	}
}
