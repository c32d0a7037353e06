package amd64

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

type conversion struct {
	op      opcode
	avx512  bool // AVX2 lacks it
	outward bool // the result is the r/m operand
}

var conversions = map[[2]dtype.T]conversion{ // from, to
	{dtype.Int32, dtype.Float32}:   {op: x0F | 0x5b},
	{dtype.Int32, dtype.Float64}:   {op: pF3 | x0F | 0xe6},
	{dtype.Float32, dtype.Int32}:   {op: pF3 | x0F | 0x5b},
	{dtype.Float64, dtype.Int32}:   {op: p66 | x0F | wEVEX | 0xe6},
	{dtype.Float32, dtype.Float64}: {op: x0F | 0x5a},
	{dtype.Float64, dtype.Float32}: {op: p66 | x0F | wEVEX | 0x5a},
	{dtype.Float16, dtype.Float32}: {op: p66 | x0F38 | 0x13},
	{dtype.Float32, dtype.Float16}: {op: p66 | x0F3A | ib | 0x1d, outward: true},

	{dtype.Uint32, dtype.Float32}: {op: pF2 | x0F | 0x7a, avx512: true},
	{dtype.Uint32, dtype.Float64}: {op: pF3 | x0F | 0x7a, avx512: true},
	{dtype.Int64, dtype.Float32}:  {op: x0F | w1 | 0x5b, avx512: true},
	{dtype.Int64, dtype.Float64}:  {op: pF3 | x0F | w1 | 0xe6, avx512: true},
	{dtype.Uint64, dtype.Float32}: {op: pF2 | x0F | w1 | 0x7a, avx512: true},
	{dtype.Uint64, dtype.Float64}: {op: pF3 | x0F | w1 | 0x7a, avx512: true},
	{dtype.Float32, dtype.Uint32}: {op: x0F | 0x78, avx512: true},
	{dtype.Float32, dtype.Int64}:  {op: p66 | x0F | 0x7a, avx512: true},
	{dtype.Float32, dtype.Uint64}: {op: p66 | x0F | 0x78, avx512: true},
	{dtype.Float64, dtype.Uint32}: {op: x0F | w1 | 0x78, avx512: true},
	{dtype.Float64, dtype.Int64}:  {op: p66 | x0F | w1 | 0x7a, avx512: true},
	{dtype.Float64, dtype.Uint64}: {op: p66 | x0F | w1 | 0x78, avx512: true},
}

func conversionFor(to, from dtype.T) (conversion, bool) {
	if !to.IsInt() || !from.IsInt() {
		c, ok := conversions[[2]dtype.T{from, to}]
		return c, ok
	}
	// The opcodes of vpmovsx, vpmovzx and vpmov differ alike with the narrower size.
	sizes := [...]opcode{1: 1, 2: 3, 4: 5}[min(to.Size(), from.Size())]
	if to.Size() < from.Size() {
		return conversion{op: pF3 | x0F38 | 0x30 | sizes, avx512: true, outward: true}, true
	}
	return conversion{op: (p66 | x0F38 | 0x20 | sizes).when(from.IsUnsigned(), 0x10)}, true
}

func (a *assembler) convert(in *m.Instr) {
	c, _ := conversionFor(in.Type, in.From)
	switch {
	case c.avx512 && !a.AVX512:
		a.truncate(in)
	case c.outward:
		a.vector(c.op, in.Bytes, in.Src[0].Number(), 0, register(in.Dst.Number()))
		if c.op&ib != 0 {
			a.put(0) // to nearest even
		}
	default:
		a.vector(c.op, in.Bytes, in.Dst.Number(), 0, source(in, 0))
	}
}

// truncate narrows integers on AVX2, whose packing instructions saturate and work on each 16 bytes apart.
func (a *assembler) truncate(in *m.Instr) {
	const evenOnes = 0x08
	dst := in.Dst.Number()
	if is64(in.From) {
		a.vector(pshufd, in.Bytes, dst, 0, source(in, 0))
		a.put(evenOnes)
	} else {
		shift := m.Instr{Op: m.Shl, Type: dtype.Int32, Bytes: in.Bytes, Dst: in.Dst, Src: in.Src, Imm: int64(32 - in.Type.Bits())}
		a.shift(&shift, 0)
		shift.Op, shift.Src[0] = m.Shr, in.Dst
		a.shift(&shift, 0)
		a.vector(p66|x0F|0x6b, in.Bytes, dst, dst, register(dst)) // vpackssdw
	}
	if in.Bytes == 32 {
		a.vector(permq, in.Bytes, dst, 0, register(dst))
		a.put(evenOnes)
	}
	if in.Type.Size() == 1 {
		a.vector(p66|x0F|0x63, 16, dst, dst, register(dst)) // vpacksswb
	}
}
