package amd64

import (
	"encoding/binary"
	"math/bits"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

type assembler struct {
	ISA
	code   []byte // starts with the pool
	labels []int
	jumps  []jump
	polls  []poll
}

// operand is what the ModRM byte's r/m field names: a register, or memory at base + index*scale + offset.
type operand struct {
	reg    int // the register, or the base
	index  int // -1 for none
	scale  uint8
	offset int32
	memory bool
	pool   bool // the offset is into the pool, which is reached relative to the instruction
	unit   int  // the factor of an EVEX instruction's one-byte offset; zero to use none
}

func register(n int) operand { return operand{reg: n, index: -1} }

func inFrame(offset int) operand {
	return operand{reg: frame, index: -1, offset: int32(offset), memory: true}
}

// address is the place that a memory operation names.
func address(in *m.Instr) operand {
	o := inFrame(int(in.Imm))
	o.pool = in.Src[0] == m.Pool
	if in.Src[0] > 0 {
		o.reg = in.Src[0].Number()
	}
	o.index, o.scale, o.unit = in.Src[1].Number(), in.Scale, int(in.Bytes)
	return o
}

// source is Src[i] of any other operation.
func source(in *m.Instr, i int) operand {
	if in.Src[i] > 0 {
		return register(in.Src[i].Number())
	}
	o := inFrame(int(in.Imm))
	o.pool, o.unit = in.Src[i] == m.Pool, int(in.Bytes)
	return o
}

// opcode is an operation's byte, with the flags below.
type opcode uint16

const (
	// The mandatory prefix.
	p66 opcode = 1 << 8
	pF3 opcode = 2 << 8
	pF2 opcode = 3 << 8

	// The opcode map.
	x0F   opcode = 1 << 10
	x0F38 opcode = 2 << 10
	x0F3A opcode = 3 << 10

	w1    opcode = 1 << 12 // the W bit
	wEVEX opcode = 1 << 13 // the W bit under EVEX alone
	ib    opcode = 1 << 14 // a one-byte immediate follows, which the caller appends

	lowByte opcode = 1 << 15 // it names a register's low byte, which takes a REX prefix even if empty
)

func (op opcode) prefix() byte { return byte(op >> 8 & 3) }
func (op opcode) escape() byte { return byte(op >> 10 & 3) }

func (op opcode) when(condition bool, flags opcode) opcode {
	if condition {
		return op | flags
	}
	return op
}

func flag(set bool, value byte) byte {
	if set {
		return value
	}
	return 0
}

func (a *assembler) put(b ...byte) { a.code = append(a.code, b...) }

func (a *assembler) put32(v int32) { a.code = binary.LittleEndian.AppendUint32(a.code, uint32(v)) }

// extensions are the R, X and B bits.
func extensions(reg int, rm operand) byte {
	return flag(reg&8 != 0, 4) | flag(rm.index >= 0 && rm.index&8 != 0, 2) | flag(rm.reg&8 != 0, 1)
}

// legacy encodes an instruction on general registers.
func (a *assembler) legacy(op opcode, reg int, rm operand) {
	if op.prefix() != 0 {
		a.put(0x66)
	}
	if rex := flag(op&w1 != 0, 8) | extensions(reg, rm); rex != 0 || op&lowByte != 0 {
		a.put(0x40 | rex)
	}
	if op.escape() != 0 {
		a.put(0x0f)
	}
	a.finish(op, reg, rm, 1)
}

// vex encodes an instruction whose second source, if it has one, is the register v.
func (a *assembler) vex(op opcode, long bool, reg, v int, rm operand) {
	rxb := extensions(reg, rm)
	last := byte(^v&15)<<3 | flag(long, 4) | op.prefix()
	if op.escape() == 1 && op&w1 == 0 && rxb&3 == 0 {
		a.put(0xc5, ^rxb&4<<5|last)
	} else {
		a.put(0xc4, ^rxb<<5|op.escape(), flag(op&w1 != 0, 0x80)|last)
	}
	a.finish(op, reg, rm, 1)
}

// zeroing, added to a mask register's number, clears the lanes that it leaves out.
const zeroing = 0x80

func (a *assembler) evex(op opcode, bytes uint16, reg, v int, rm operand, mask int) {
	rxb := extensions(reg, rm) | flag(!rm.memory && rm.reg >= 16, 2)
	length := byte(bits.Len16(bytes >> 5))
	a.put(0x62,
		^rxb<<5|flag(reg < 16, 0x10)|op.escape(),
		flag(op&(w1|wEVEX) != 0, 0x80)|byte(^v&15)<<3|4|op.prefix(),
		byte(mask)|length<<5|flag(v < 16 && rm.index < 16, 8))
	a.finish(op, reg, rm, rm.unit)
}

// vector encodes an unmasked instruction on vectors of the given width.
func (a *assembler) vector(op opcode, bytes uint16, reg, v int, rm operand) {
	if a.AVX512 {
		a.evex(op, bytes, reg, v, rm, 0)
	} else {
		a.vex(op, bytes == 32, reg, v, rm)
	}
}

// finish appends all that follows the prefixes.
func (a *assembler) finish(op opcode, reg int, rm operand, unit int) {
	a.put(byte(op))
	modrm := byte(reg&7) << 3
	switch {
	case !rm.memory:
		a.put(0xc0 | modrm | byte(rm.reg&7))
		return
	case rm.pool:
		a.put(modrm | 5)
		a.put32(rm.offset - int32(len(a.code)+4) - int32(flag(op&ib != 0, 1)))
		return
	}

	const noOffset, shortOffset, longOffset = 0x00, 0x40, 0x80
	mode, units := byte(longOffset), int(rm.offset)/max(unit, 1)
	switch {
	case rm.offset == 0 && rm.reg&7 != frame:
		mode = noOffset
	case units*unit == int(rm.offset) && units == int(int8(units)):
		mode = shortOffset
	}
	switch {
	case rm.index >= 0:
		a.put(mode|modrm|4, byte(bits.TrailingZeros8(rm.scale))<<6|byte(rm.index&7)<<3|byte(rm.reg&7))
	case rm.reg&7 == stack:
		a.put(mode|modrm|4, 0x24)
	default:
		a.put(mode | modrm | byte(rm.reg&7))
	}
	switch mode {
	case shortOffset:
		a.put(byte(units))
	case longOffset:
		a.put32(rm.offset)
	}
}
