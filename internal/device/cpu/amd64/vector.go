package amd64

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

const (
	movaps  = x0F | 0x28
	pshufd  = p66 | x0F | ib | 0x70
	permq   = p66 | x0F3A | w1 | ib // its opcode is zero
	movdTo  = p66 | x0F | 0x6e      // from memory or a general register
	movdOut = p66 | x0F | 0x7e
)

var floatOpcodes = [...]opcode{m.Add: 0x58, m.Mul: 0x59, m.Sub: 0x5c, m.Min: 0x5d, m.Div: 0x5e, m.Max: 0x5f, m.Sqrt: 0x51}

// onFloats completes an opcode of the 0F map that has ps and pd forms.
func onFloats(op opcode, t dtype.T) opcode { return (x0F | op).when(is64(t), p66|wEVEX) }

// integerOpcodes has the forms for 32 and 64 bits.
var integerOpcodes = [...][2]opcode{
	m.Add:     {x0F | 0xfe, x0F | 0xd4},
	m.Sub:     {x0F | 0xfa, x0F | 0xfb},
	m.Mul:     {x0F38 | 0x40, x0F38 | 0x40},
	m.MulEven: {1: x0F | 0xf4},
	m.Min:     {x0F38 | 0x39, x0F38 | 0x39},
	m.Max:     {x0F38 | 0x3d, x0F38 | 0x3d},
	m.And:     {x0F | 0xdb, x0F | 0xdb},
	m.AndNot:  {x0F | 0xdf, x0F | 0xdf},
	m.Or:      {x0F | 0xeb, x0F | 0xeb},
	m.Xor:     {x0F | 0xef, x0F | 0xef},
}

func binaryOpcode(op m.Op, t dtype.T) opcode {
	if t.IsFloat() && floatOpcodes[op] != 0 {
		return onFloats(floatOpcodes[op], t)
	}
	code := (p66 | integerOpcodes[op][t.Size()/8]).when(is64(t), wEVEX)
	if (op == m.Min || op == m.Max) && t.IsUnsigned() {
		code += 2
	}
	return code
}

// broadcasts go from memory or a vector, by the size of an element.
var broadcasts = [...]opcode{1: p66 | x0F38 | 0x78, 2: p66 | x0F38 | 0x79, 4: p66 | x0F38 | 0x58, 8: p66 | x0F38 | wEVEX | 0x59}

func (a *assembler) vectorOperation(in *m.Instr) {
	dst, t, bytes := in.Dst.Number(), in.Type, in.Bytes
	x, y := source(in, 0), source(in, 1)
	w := opcode(0).when(is64(t), w1)
	switch in.Op {
	case m.Move:
		a.vector(movaps, bytes, dst, 0, x)
	case m.Add, m.Sub, m.Mul, m.Div, m.Min, m.Max, m.MulEven, m.And, m.Or, m.Xor, m.AndNot:
		if x.memory || in.Op == m.AndNot {
			x, y = y, x
		}
		a.vector(binaryOpcode(in.Op, t), bytes, dst, x.reg, y)
	case m.Shl, m.Shr:
		a.shift(in, w)
	case m.Fma:
		a.fma(in, w)
	case m.Dot:
		if sum := source(in, 2); sum.reg != dst {
			a.vector(movaps, bytes, dst, 0, sum)
		}
		a.vector(p66|x0F38|0x50, bytes, dst, x.reg, y) // vpdpbusd
	case m.MulPairs:
		if in.From == dtype.Uint8 {
			a.vector(p66|x0F38|0x04, bytes, dst, x.reg, y) // vpmaddubsw
		} else {
			a.vector(p66|x0F|0xf5, bytes, dst, x.reg, y) // vpmaddwd
		}
	case m.Scale:
		a.vector(p66|x0F38|0x2c|w, bytes, dst, x.reg, y) // vscalef
	case m.Sqrt:
		a.vector(onFloats(floatOpcodes[in.Op], t), bytes, dst, 0, x)
	case m.Round, m.Floor, m.Ceil, m.Trunc:
		a.vector((p66|x0F3A|ib|0x08).when(is64(t), wEVEX|1), bytes, dst, 0, x)
		a.put(8 | byte(in.Op-m.Round))
	case m.Compare:
		a.compareVectors(in, w)
	case m.Select:
		if a.AVX512 {
			a.evex(p66|x0F38|0x64|w, bytes, dst, y.reg, x, in.Src[2].Number()) // vpblendm
		} else {
			a.vector(p66|x0F3A|ib|0x4a, bytes, dst, y.reg, x) // vblendvps
			a.put(byte(in.Src[2].Number() << 4))
		}
	case m.Convert:
		a.convert(in)
	case m.Upper:
		a.vector((p66|x0F3A|ib|0x39).when(a.AVX512, w1|2), bytes, x.reg, 0, register(dst)) // vextracti
		a.put(1)
	case m.Join:
		a.vector((p66|x0F3A|ib|0x38).when(a.AVX512, w1|2), bytes, dst, x.reg, y) // vinserti
		a.put(1)
	case m.Shuffle:
		a.shuffle(in)
	case m.Permute:
		a.vector(p66|x0F38|0x36, bytes, dst, y.reg, x) // vpermd
	case m.First:
		a.vector(broadcasts[t.Size()], bytes, dst, 0, x)
	case m.Splat:
		if a.AVX512 {
			a.vector(p66|x0F38|0x7c|w, bytes, dst, 0, x)
		} else {
			a.vector(movdTo|w, 16, dst, 0, x)
			a.vector(broadcasts[t.Size()], bytes, dst, 0, register(dst))
		}
	case m.Extract:
		a.vector(movdOut|w, 16, x.reg, 0, register(dst))
	case m.Any:
		a.vector(onFloats(0x50, t), bytes, dst, 0, x) // vmovmsk
		a.keepLanes(in, int(bytes)/t.Size())
	}
}

func (a *assembler) shift(in *m.Instr, w opcode) {
	digit, byLane, byConstant := 6, opcode(0x47), opcode(0x72).when(is64(in.Type), wEVEX|1)
	switch {
	case in.Op == m.Shl:
	case in.Type.IsSigned():
		digit, byLane, byConstant = 4, 0x46, byConstant&^1
	default:
		digit, byLane = 2, 0x45
	}
	if in.Type.Size() == 2 { // only ever by a constant
		byConstant = 0x71
	}
	if in.Src[1] == m.None {
		a.vector(p66|x0F|ib|byConstant, in.Bytes, digit, in.Dst.Number(), source(in, 0))
		a.put(byte(in.Imm))
	} else {
		a.vector(p66|x0F38|byLane|w, in.Bytes, in.Dst.Number(), in.Src[0].Number(), source(in, 1))
	}
}

// fma picks the form that overwrites the operand in Dst and has any memory operand last.
func (a *assembler) fma(in *m.Instr, w opcode) {
	const form132, form213, form231 = p66 | x0F38 | 0x98, p66 | x0F38 | 0xa8, p66 | x0F38 | 0xb8
	dst, x, y, z := register(in.Dst.Number()), source(in, 0), source(in, 1), source(in, 2)
	if x.memory || y == dst {
		x, y = y, x
	}
	switch {
	case x == dst && z != dst && y.memory:
		a.vector(form132|w, in.Bytes, dst.reg, z.reg, y)
	case x == dst && z != dst:
		a.vector(form213|w, in.Bytes, dst.reg, y.reg, z)
	default:
		if z != dst {
			a.vector(movaps, in.Bytes, dst.reg, 0, z)
		}
		a.vector(form231|w, in.Bytes, dst.reg, x.reg, y)
	}
}

func (a *assembler) compareVectors(in *m.Instr, w opcode) {
	dst, t, x, y := in.Dst.Number(), in.Type, source(in, 0), source(in, 1)
	predicate := [...]byte{m.Eq: 0, m.Lt: 1, m.Le: 2, m.Ne: 4}[in.Cond]
	switch {
	case t.IsFloat():
		a.vector(onFloats(ib|0xc2, t), in.Bytes, dst, x.reg, y)
		a.put(predicate)
	case a.AVX512:
		a.vector((p66|x0F3A|ib|0x1e|w).when(t.IsSigned(), 1), in.Bytes, dst, x.reg, y)
		a.put(predicate)
	case in.Cond == m.Eq:
		a.vector(p66|[...]opcode{x0F | 0x76, x0F38 | 0x29}[t.Size()/8], in.Bytes, dst, y.reg, x)
	default:
		a.vector(p66|[...]opcode{x0F | 0x66, x0F38 | 0x37}[t.Size()/8], in.Bytes, dst, y.reg, x) // vpcmpgt
	}
}

func (a *assembler) shuffle(in *m.Instr) {
	const swapNeighbours, swapPairs = 0xb1, 0x4e
	dst, x := in.Dst.Number(), source(in, 0)
	switch in.Imm {
	case 4, 8:
		a.vector(pshufd, in.Bytes, dst, 0, x)
	case 16:
		a.vector(permq, in.Bytes, dst, 0, x)
	default:
		a.vector(p66|x0F3A|ib|0x43, in.Bytes, dst, x.reg, x) // vshufi32x4
	}
	if in.Imm == 4 {
		a.put(swapNeighbours)
	} else {
		a.put(swapPairs)
	}
}
