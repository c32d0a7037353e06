package amd64

import (
	"encoding/binary"
	"slices"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// jump is a 32-bit displacement that ends at the given position and leads to a label.
type jump struct{ end, label int }

// poll is a place where the budget may run out.
type poll struct{ stub, back int }

// Condition codes. Flipping the lowest bit gives the opposite one.
const (
	ifNotEqual = 5
	ifNegative = 8
	always     = 0xff
)

func (a *assembler) newLabel() int {
	a.labels = append(a.labels, 0)
	return len(a.labels) - 1
}

func (a *assembler) bind(label int) { a.labels[label] = len(a.code) }

func (a *assembler) refer(label int) {
	a.put32(0)
	a.jumps = append(a.jumps, jump{len(a.code), label})
}

func (a *assembler) jump(condition byte, label int) {
	if condition == always {
		a.put(0xe9)
	} else {
		a.put(0x0f, 0x80|condition)
	}
	a.refer(label)
}

// function encodes the program, and after it the rare paths that suspend and resume it.
func (a *assembler) function(p *m.Program) {
	a.labels = make([]int, p.Labels)
	resume, suspend := a.newLabel(), a.newLabel()
	resumeWord := inFrame(m.FrameResume)
	streams := slices.ContainsFunc(p.Instrs, func(in m.Instr) bool { return in.Op == m.Stream })
	leave := func() {
		if streams {
			a.put(0x0f, 0xae, 0xf8) // sfence
		}
		a.legacy(movStore|w1, temporary, resumeWord)
		a.put(0xc5, 0xf8, 0x77, 0xc3) // vzeroupper; ret
	}

	a.legacy(0xc7, 0, register(budget))
	a.put32(m.Budget)
	a.immediate(opCompare, true, resumeWord, 0)
	a.jump(ifNotEqual, resume)
	for i := range p.Instrs {
		a.instruction(&p.Instrs[i])
	}
	a.legacy(0x33, temporary, register(temporary)) // xor
	leave()

	for _, p := range a.polls {
		a.bind(p.stub)
		a.put(0x48, 0x8d, 0x05) // lea rax, [rip+...]
		a.refer(p.back)
		a.jump(always, suspend)
	}
	a.bind(suspend)
	a.moveAll(m.Store)
	leave()
	a.bind(resume)
	a.moveAll(m.Load)
	a.legacy(0xff, 4, resumeWord) // jmp

	for _, j := range a.jumps {
		binary.LittleEndian.PutUint32(a.code[j.end-4:], uint32(a.labels[j.label]-j.end))
	}
}

func (a *assembler) moveAll(op m.Op) {
	for in := range m.SaveArea(op, a.Traits()) {
		a.instruction(&in)
	}
}

func (a *assembler) instruction(in *m.Instr) {
	switch {
	case in.Op == m.Label:
		if in.Imm == 1 {
			a.align(64)
		}
		a.bind(int(in.Target))
	case in.Op == m.Jump:
		a.jump(always, int(in.Target))
	case in.Op == m.Branch:
		a.jump(a.compare(in), int(in.Target))
	case in.Op == m.Poll:
		p := poll{a.newLabel(), a.newLabel()}
		a.polls = append(a.polls, p)
		a.immediate(opSub, false, register(budget), int32(in.Imm))
		a.jump(ifNegative, p.stub)
		a.bind(p.back)
	case in.Class == m.General:
		a.general(in)
	case in.Class == m.Mask:
		a.mask(in)
	case in.Op >= m.Load:
		a.vectorMemory(in)
	default:
		a.vectorOperation(in)
	}
}

// nops are the recommended instructions of each length that do nothing.
var nops = [...]string{
	"", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00", "\x66\x0f\x1f\x44\x00\x00",
	"\x0f\x1f\x80\x00\x00\x00\x00", "\x0f\x1f\x84\x00\x00\x00\x00\x00",
}

func (a *assembler) align(n int) {
	for len(a.code)%n != 0 {
		a.code = append(a.code, nops[min(n-len(a.code)%n, len(nops)-1)]...)
	}
}

func is64(t dtype.T) bool { return t.Size() == 8 }
