package arm64

import (
	"math/bits"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// Instructions on 32-bit general registers, which is64 turns into their 64-bit forms.
const (
	is64 = 1 << 31

	opAdd   = 0x0b000000
	opSub   = 0x4b000000
	opSubs  = 0x6b000000
	opAnd   = 0x0a000000
	opOrr   = 0x2a000000
	opEor   = 0x4a000000
	opMul   = 0x1b007c00
	opUdiv  = 0x1ac00800
	opSdiv  = 0x1ac00c00
	opLsl   = 0x1ac02000
	opLsr   = 0x1ac02400
	opAsr   = 0x1ac02800
	opCsel  = 0x1a800000
	opCsinc = 0x1a800400
	opMovn  = 0x12800000
	opMovz  = 0x52800000
	opMovk  = 0x72800000
	opSbfm  = 0x13000000
	opUbfm  = 0x53000000
)

var generalOps = [...]uint32{m.Add: opAdd, m.Sub: opSub, m.Mul: opMul, m.Div: opUdiv, m.And: opAnd, m.Or: opOrr, m.Xor: opEor, m.Shl: opLsl, m.Shr: opLsr}

func width(t dtype.T) uint32 {
	if t.Size() == 8 {
		return is64
	}
	return 0
}

// constant loads a value that fits an int32, extended to 64 bits.
func (a *assembler) constant(dst int, value int64) {
	low, high := int(value&0xffff), int(value>>16&0xffff)
	if value < 0 {
		a.put(opMovn|is64, dst, low^0xffff, 0)
	} else {
		a.put(opMovz|is64, dst, low, 0)
	}
	if value>>16 != value>>63 {
		a.put(opMovk|is64|1<<21, dst, high, 0)
	}
}

// withImmediate applies an operation on registers to a constant, in one instruction if it has such a form.
func (a *assembler) withImmediate(op uint32, dst, x int, value int64) {
	const addsOrSubtracts, subtracts, immediateForm = 0x1f000000, 1 << 30, 0x11000000
	if op&addsOrSubtracts == opAdd && value > -1<<12 && value < 1<<12 {
		if value < 0 {
			op, value = op^subtracts, -value
		}
		a.put(op&^addsOrSubtracts|immediateForm|uint32(value)<<10, dst, x, 0)
		return
	}
	a.constant(temporary, value)
	a.put(op, dst, x, temporary)
}

func (a *assembler) binary(op uint32, dst int, in *m.Instr) {
	if in.Src[1] == m.None {
		a.withImmediate(op|width(in.Type), dst, in.Src[0].Number(), in.Imm)
	} else {
		a.put(op|width(in.Type), dst, in.Src[0].Number(), in.Src[1].Number())
	}
}

// compare sets the flags, and returns the condition code under which in.Cond holds.
func (a *assembler) compare(in *m.Instr) uint32 {
	a.binary(opSubs, zero, in)
	if in.Type.IsSigned() {
		return [...]uint32{m.Eq: 0, m.Ne: 1, m.Lt: 11, m.Le: 13, m.Gt: 12, m.Ge: 10}[in.Cond]
	}
	return [...]uint32{m.Eq: 0, m.Ne: 1, m.Lt: 3, m.Le: 9, m.Gt: 8, m.Ge: 2}[in.Cond]
}

// bitfield rotates x right and keeps the bits up to top, as shifts and extensions are encoded.
func (a *assembler) bitfield(op uint32, t dtype.T, dst, x, rotation, top int) {
	a.put(op|width(t)|width(t)>>9|uint32(top)<<10, dst, x, rotation)
}

func (a *assembler) shift(op m.Op, t dtype.T, dst, x, count int) {
	last := t.Bits() - 1
	count &= last
	switch {
	case op == m.Shl:
		a.bitfield(opUbfm, t, dst, x, -count&last, last-count)
	case t.IsSigned():
		a.bitfield(opSbfm, t, dst, x, count, last)
	default:
		a.bitfield(opUbfm, t, dst, x, count, last)
	}
}

func (a *assembler) general(in *m.Instr) {
	dst, x, t := in.Dst.Number(), in.Src[0].Number(), in.Type
	byConstant := in.Src[1] == m.None
	switch {
	case in.Op == m.Move:
		a.put(opOrr|is64, dst, zero, x)
	case in.Op == m.Compare:
		a.put(opCsinc|(a.compare(in)^1)<<12, dst, zero, zero)
	case in.Op == m.Select:
		a.put(opCsel|is64|a.compare(in.Comparison())<<12, dst, x, in.Src[1].Number())
	case in.Op == m.Convert && in.From.IsSigned():
		a.bitfield(opSbfm, t, dst, x, 0, 31)
	case in.Op == m.Convert:
		a.put(opOrr, dst, zero, x)
	case byConstant && (in.Op == m.Shl || in.Op == m.Shr):
		a.shift(in.Op, t, dst, x, int(in.Imm))
	case byConstant && in.Op == m.Mul && bits.OnesCount64(uint64(in.Imm)) == 1:
		a.shift(m.Shl, t, dst, x, bits.TrailingZeros64(uint64(in.Imm)))
	case in.Op == m.Shr && t.IsSigned():
		a.binary(opAsr, dst, in)
	case in.Op == m.Div && t.IsSigned():
		a.binary(opSdiv, dst, in)
	default:
		a.binary(generalOps[in.Op], dst, in)
	}
}
