package arm64

import (
	"math/bits"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

// Loads and stores of one byte at an unscaled offset. The size's logarithm goes in the top two bits.
const (
	opStore      = 0x38000000
	opLoad       = 0x38400000
	opLoadSigned = 0x38c00000 // to 32 bits
	opPrefetch   = 0xf8800000
	toVector     = 1 << 26
	wholeVector  = 1 << 23

	opLoadSplat = 0x4d40c000
)

func log2(n int) uint32 { return uint32(bits.TrailingZeros(uint(n))) }

// transfer picks the form of a load or store that can hold its offset.
func (a *assembler) transfer(op uint32, size, reg, base int, offset int64) {
	const scaled, byRegister = 1 << 24, 0x00206800
	switch units := offset / int64(size); {
	case offset >= 0 && offset%int64(size) == 0 && units < 1<<12:
		a.put(op|scaled|uint32(units)<<10, reg, base, 0)
	case offset >= -256 && offset < 256:
		a.put(op|uint32(offset&511)<<12, reg, base, 0)
	default:
		a.constant(temporary, offset)
		a.put(op|byRegister, reg, base, temporary)
	}
}

func (a *assembler) memory(in *m.Instr) {
	base := in.Src[0].Number()
	switch in.Src[0] {
	case m.Frame:
		base = frame
	case m.Pool:
		base = pool
	}
	reg, op, size := in.Dst.Number(), uint32(opLoad), in.Type.Size()
	if in.Op == m.Store {
		reg, op = in.Src[2].Number(), opStore
	}
	switch {
	case in.Op == m.Address:
		if in.Src[1] != m.None {
			a.put(opAdd|is64|log2(int(in.Scale))<<10, reg, base, in.Src[1].Number())
			base = reg
		}
		if in.Imm != 0 || base != reg {
			a.withImmediate(opAdd|is64, reg, base, in.Imm)
		}
	case in.Op == m.Prefetch:
		a.transfer(opPrefetch, 8, 0, base, in.Imm)
	case in.Op == m.LoadSplat:
		if in.Imm != 0 {
			a.withImmediate(opAdd|is64, temporary, base, in.Imm)
			base = temporary
		}
		a.put(opLoadSplat|log2(size)<<10, reg, base, 0)
	case in.Class == m.Vector && in.Bytes == 16:
		a.transfer(op|toVector|wholeVector, 16, reg, base, in.Imm)
	case in.Class == m.Vector:
		a.transfer(op|toVector|log2(int(in.Bytes))<<30, int(in.Bytes), reg, base, in.Imm)
	default:
		if in.Op == m.Load && in.Type.IsSigned() && size < 4 {
			op = opLoadSigned
		}
		a.transfer(op|log2(size)<<30, size, reg, base, in.Imm)
	}
}
