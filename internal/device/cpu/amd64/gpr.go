package amd64

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

const (
	movStore opcode = 0x89
	movLoad  opcode = 0x8b
	lea      opcode = 0x8d
)

// The classic arithmetic operations, by the number that their opcodes are made from.
const (
	opAdd     = 0
	opOr      = 1
	opAnd     = 4
	opSub     = 5
	opXor     = 6
	opCompare = 7
)

var classic = [...]int{m.Add: opAdd, m.Sub: opSub, m.And: opAnd, m.Or: opOr, m.Xor: opXor}

func classicOpcode(op int) opcode { return opcode(op<<3 | 3) }

func (a *assembler) immediate(op int, wide bool, rm operand, value int32) {
	if value == int32(int8(value)) {
		a.legacy(opcode(0x83).when(wide, w1), op, rm)
		a.put(byte(value))
	} else {
		a.legacy(opcode(0x81).when(wide, w1), op, rm)
		a.put32(value)
	}
}

func (a *assembler) move(dst, src int) {
	if dst != src {
		a.legacy(movLoad|w1, dst, register(src))
	}
}

// compare sets the flags, and returns the condition code under which in.Cond holds.
func (a *assembler) compare(in *m.Instr) byte {
	if in.Src[1] == m.None {
		a.immediate(opCompare, is64(in.Type), source(in, 0), int32(in.Imm))
	} else {
		a.legacy(classicOpcode(opCompare).when(is64(in.Type), w1), in.Src[0].Number(), source(in, 1))
	}
	if in.Type.IsSigned() {
		return [...]byte{m.Eq: 4, m.Ne: 5, m.Lt: 0xc, m.Le: 0xe, m.Gt: 0xf, m.Ge: 0xd}[in.Cond]
	}
	return [...]byte{m.Eq: 4, m.Ne: 5, m.Lt: 2, m.Le: 6, m.Gt: 7, m.Ge: 3}[in.Cond]
}

var generalLoads = [...]opcode{
	dtype.Int8: x0F | 0xbe, dtype.Uint8: x0F | 0xb6, dtype.Int16: x0F | 0xbf, dtype.Uint16: x0F | 0xb7,
	dtype.Int32: movLoad, dtype.Uint32: movLoad, dtype.Int64: movLoad | w1, dtype.Uint64: movLoad | w1,
}

var generalStores = [...]opcode{1: lowByte | 0x88, 2: p66 | movStore, 4: movStore, 8: movStore | w1}

func (a *assembler) general(in *m.Instr) {
	dst, x := in.Dst.Number(), in.Src[0].Number()
	w := opcode(0).when(is64(in.Type), w1)
	switch in.Op {
	case m.Move:
		a.move(dst, x)
	case m.Add, m.Sub, m.Mul, m.And, m.Or, m.Xor:
		a.arithmetic(in, w)
	case m.Div:
		a.divide(in, w)
	case m.Shl, m.Shr:
		digit, prefix := 4, p66
		switch {
		case in.Op == m.Shl:
		case in.Type.IsSigned():
			digit, prefix = 7, pF3
		default:
			digit, prefix = 5, pF2
		}
		if in.Src[1] == m.None {
			a.move(dst, x)
			a.legacy(0xc1|w, digit, register(dst))
			a.put(byte(in.Imm))
		} else {
			a.vex(prefix|x0F38|0xf7|w, false, dst, in.Src[1].Number(), register(x)) // shlx, sarx, shrx
		}
	case m.Compare:
		a.legacy(x0F|0x90|opcode(a.compare(in)), 0, register(temporary)) // setcc
		a.legacy(generalLoads[dtype.Uint8], dst, register(temporary))
	case m.Select:
		condition, y := a.compare(in.Comparison()), in.Src[1].Number()
		if dst == x {
			condition, x, y = condition^1, y, x
		}
		a.move(dst, y)
		a.legacy(x0F|0x40|opcode(condition)|w1, dst, register(x)) // cmovcc
	case m.Convert:
		if in.From.IsSigned() {
			a.legacy(0x63|w1, dst, register(x)) // movsxd
		} else {
			a.legacy(movLoad, dst, register(x))
		}
	case m.Address:
		a.legacy(lea|w1, dst, address(in))
	case m.Load:
		a.legacy(generalLoads[in.Type], dst, address(in))
	case m.Store:
		a.legacy(generalStores[in.Type.Size()], in.Src[2].Number(), address(in))
	case m.Prefetch:
		a.legacy(x0F|0x18, 1, address(in)) // prefetcht0
	}
}

// arithmetic fits three operands to instructions that overwrite their first.
func (a *assembler) arithmetic(in *m.Instr, w opcode) {
	dst, x := in.Dst.Number(), in.Src[0].Number()
	op := classicOpcode(classic[in.Op])
	if in.Op == m.Mul {
		op = x0F | 0xaf
	}
	switch y := source(in, 1); {
	case in.Op == m.Add && dst != x && in.Src[1] >= m.None:
		a.legacy(lea|w, dst, operand{reg: x, index: in.Src[1].Number(), scale: 1, offset: int32(in.Imm), memory: true})
	case in.Src[1] == m.None && in.Op == m.Mul:
		a.legacy(0x69|w, dst, register(x))
		a.put32(int32(in.Imm))
	case in.Src[1] == m.None:
		a.move(dst, x)
		a.immediate(classic[in.Op], w != 0, register(dst), int32(in.Imm))
	case in.Src[1] != in.Dst:
		a.move(dst, x)
		a.legacy(op|w, dst, y)
	case in.Op != m.Sub:
		a.legacy(op|w, dst, register(x))
	default:
		a.move(temporary, x)
		a.legacy(op|w, temporary, y)
		a.move(dst, temporary)
	}
}

// divide borrows rdx, which may hold anything, the divisor included.
func (a *assembler) divide(in *m.Instr, w opcode) {
	const rdx, push, pop = 2, 0x50, 0x58
	a.put(push | rdx)
	a.legacy(0xff, 6, source(in, 1)) // push
	a.move(temporary, in.Src[0].Number())
	divisor := operand{reg: stack, index: -1, memory: true}
	if in.Type.IsSigned() {
		if w != 0 {
			a.put(0x48)
		}
		a.put(0x99) // cdq, cqo
		a.legacy(0xf7|w, 7, divisor)
	} else {
		a.legacy(classicOpcode(opXor), rdx, register(rdx))
		a.legacy(0xf7|w, 6, divisor)
	}
	a.put(pop|rdx, pop|rdx)
	a.move(in.Dst.Number(), temporary)
}

var maskOpcodes = [...]opcode{m.And: x0F | 0x41, m.Or: x0F | 0x45, m.Xor: x0F | 0x47}

// mask encodes an instruction on AVX-512's mask registers, of which 16 bits are used.
func (a *assembler) mask(in *m.Instr) {
	dst, x := in.Dst.Number(), source(in, 0)
	switch in.Op {
	case m.Move:
		a.vex(x0F|0x90, false, dst, 0, x)
	case m.Load:
		a.vex(x0F|0x90, false, dst, 0, address(in))
	case m.Store:
		a.vex(x0F|0x91, false, in.Src[2].Number(), 0, address(in))
	case m.Splat:
		a.vex(x0F|0x92, false, dst, 0, x)
	case m.Any:
		a.vex(x0F|0x93, false, dst, 0, x)
		a.keepLanes(in, 16)
	case m.And, m.Or, m.Xor:
		a.vex(maskOpcodes[in.Op], true, dst, x.reg, source(in, 1))
	case m.AndNot:
		a.vex(x0F|0x42, true, dst, in.Src[1].Number(), x)
	case m.Upper:
		a.vex(p66|x0F3A|w1|0x30, false, dst, 0, x) // kshiftrw
		a.put(8)
	case m.Join:
		a.vex(p66|x0F|0x4b, true, dst, in.Src[1].Number(), x) // kunpckbw
	}
}

// keepLanes ends an Any whose result so far has a bit for each of so many lanes.
func (a *assembler) keepLanes(in *m.Instr, lanes int) {
	if int(in.Imm) < lanes {
		a.immediate(opAnd, false, register(in.Dst.Number()), 1<<in.Imm-1)
	}
}
