// Package amd64 encodes instructions for x86-64 with AVX2, FMA, F16C and BMI2, or with AVX-512 (F, VL, BW and DQ) too.
package amd64

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// The general registers that are never allocated.
const (
	temporary = 0  // rax
	stack     = 4  // rsp
	frame     = 5  // rbp
	budget    = 15 // r15
)

// ISA is one of the two instruction sets.
type ISA struct {
	AVX512 bool
	VNNI   bool // with AVX-512 VNNI or AVX-VNNI, as the case may be
}

// Traits implements machine.ISA.
func (isa ISA) Traits() m.Traits {
	const general = 0xffff &^ (1<<temporary | 1<<stack | 1<<frame | 1<<budget)
	if isa.AVX512 {
		// k0 cannot mask anything.
		return m.Traits{Name: "AVX-512", VectorBytes: 64, Registers: [...]uint32{general, 1<<32 - 1, 0xfe}, Indexed: true}
	}
	return m.Traits{Name: "AVX2", VectorBytes: 32, Registers: [...]uint32{general, 0xffff, 0}, Indexed: true}
}

// Has implements machine.ISA.
func (isa ISA) Has(in m.Instr) bool {
	t := in.Type
	switch in.Op {
	case m.FmaLane:
		return false
	case m.Dot:
		return isa.VNNI && in.From == dtype.Uint8
	case m.Div:
		return t.IsFloat()
	case m.Permute:
		return in.Bytes >= 32
	case m.Scale:
		return isa.AVX512
	case m.Convert:
		c, ok := conversionFor(t, in.From)
		return ok && (isa.AVX512 || !c.avx512 || t.IsInt() && in.From.IsInt())
	case m.Gather:
		return t.Size() >= 4
	case m.Scatter:
		return isa.AVX512 && t.Size() >= 4
	case m.Load, m.Store:
		return isa.AVX512 || in.Src[3] == m.None || t.Size() >= 4
	case m.Mul, m.Min, m.Max:
		return isa.AVX512 || t.IsFloat() || t.Size() == 4
	case m.Shr:
		return isa.AVX512 || t != dtype.Int64
	case m.Compare:
		return isa.AVX512 || t.IsFloat() || in.Cond == m.Eq || in.Cond == m.Lt && t.IsSigned()
	}
	return true
}

// Operands implements machine.ISA.
func (isa ISA) Operands(in m.Instr) (inMemory, shared uint8) {
	const first, second, third, all = 1, 2, 4, 15
	switch {
	case in.Op == m.Gather:
		return 0, 0
	case in.Class == m.Mask:
		return 0, all
	case in.Class == m.General:
		switch in.Op {
		case m.Add, m.Sub, m.Mul, m.And, m.Or, m.Xor, m.Compare, m.Branch:
			return second, all
		}
		return 0, all
	}
	switch in.Op {
	case m.Fma:
		inMemory = first | second | third
	case m.Dot:
		return second, third
	case m.Add, m.Mul, m.MulEven, m.And, m.Or, m.Xor:
		inMemory = first | second
	case m.Sub, m.Div, m.Min, m.Max, m.Scale, m.MulPairs:
		inMemory = second
	case m.Select, m.AndNot:
		inMemory = first
	case m.Compare:
		inMemory = second
		if !isa.AVX512 && in.Type.IsInt() {
			inMemory = first
		}
	}
	return inMemory, all
}

// Encode implements machine.ISA.
func (isa ISA) Encode(p *m.Program) ([]byte, error) {
	a := assembler{ISA: isa, code: append(make([]byte, 0, len(p.Pool)+8*len(p.Instrs)+1024), p.Pool...)}
	a.function(p)
	return a.code, nil
}
