// Package arm64 encodes instructions for ARMv8.0 with NEON.
package arm64

import (
	"encoding/binary"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// The registers that are never allocated. x18 belongs to the platform, and x28 to x30 to Go.
const (
	temporary = 16
	platform  = 18
	budget    = 25
	frame     = 26
	pool      = 27
	zero      = 31

	vectorTemporary = 31
)

// ISA is the instruction set.
type ISA struct {
	DotProduct bool // it has that extension
}

// Traits implements machine.ISA.
func (ISA) Traits() m.Traits {
	const general = (1<<budget - 1) &^ (1<<temporary | 1<<platform)
	return m.Traits{Name: "NEON", VectorBytes: 16, Registers: [...]uint32{general, 1<<vectorTemporary - 1, 0}}
}

// Has implements machine.ISA.
func (isa ISA) Has(in m.Instr) bool {
	t := in.Type
	switch in.Op {
	case m.Gather, m.Scatter, m.Stream: // these cores notice a stream of stores by themselves
		return false
	case m.Scale, m.MulPairs, m.Permute:
		return false
	case m.Dot:
		return isa.DotProduct && in.From == dtype.Int8
	case m.Load, m.Store:
		return in.Src[3] == m.None
	case m.Div:
		return t.IsFloat()
	case m.Mul:
		return t.IsFloat() || t.Size() == 4
	case m.Min, m.Max: // the float instructions treat NaN and zeros otherwise
		return t.IsInt() && t.Size() == 4
	case m.Compare:
		return in.Cond != m.Ne
	case m.Convert:
		return canConvert(t, in.From)
	}
	return true
}

// Operands implements machine.ISA.
func (ISA) Operands(in m.Instr) (inMemory, shared uint8) {
	if in.Op == m.Fma || in.Op == m.FmaLane || in.Op == m.Dot {
		return 0, 1 << 2
	}
	return 0, 15
}

// Encode implements machine.ISA.
func (ISA) Encode(p *m.Program) ([]byte, error) {
	a := assembler{code: make([]uint32, 0, 2*len(p.Instrs)+256)}
	a.function(p)
	if !a.resolve() {
		a = assembler{far: true}
		a.function(p)
		if !a.resolve() {
			return nil, fault.New(fault.ErrUnsupported, "a kernel of %d instructions is too long for arm64's jumps", len(a.code))
		}
	}
	image := append(make([]byte, 0, len(p.Pool)+4*len(a.code)), p.Pool...)
	for _, word := range a.code {
		image = binary.LittleEndian.AppendUint32(image, word)
	}
	return image, nil
}
