package jit

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// convert is x's value in type t, where either type may be one that exists only in memory.
func (l *lowering) convert(t dtype.T, x value) value {
	integers := t.IsInt() && x.t.IsInt()
	switch {
	case t == x.t, integers && t.Bits() == x.t.Bits():
		return x.as(t)
	case integers && l.isScalar(x):
		return l.convertScalar(t, x)
	}
	x = l.vector(x)
	in := m.Instr{Op: m.Convert, Class: m.Vector, Type: t, From: x.t, Bytes: max(l.width(t), l.width(x.t))}
	if !l.isa.Has(in) {
		return l.convertInSteps(t, x)
	}
	result := value{t: t}
	for p := range max(l.parts(t), l.parts(x.t)) {
		if in.Src[0] = x.regs[p]; in.Src[0] == m.None {
			in.Src[0] = l.half(x.regs[0], p)
		}
		result.regs[p] = l.pure(m.Vector, in)
	}
	if l.parts(t) == 1 {
		result.regs = [2]m.Reg{l.join(result.regs)}
	}
	return result
}

func (l *lowering) convertScalar(t dtype.T, x value) value {
	r := x.regs[0]
	if t.Bits() < 64 || l.vregs[r].wide && x.t.IsSigned() {
		return x.as(t)
	}
	if c, ok := l.integerIn(r, x.t); ok {
		return l.int(t, c)
	}
	return scalarValue(t, l.pure(m.General, m.Instr{Op: m.Convert, Type: dtype.Int64, From: x.t, Src: [4]m.Reg{r}}))
}

// convertInSteps does a conversion that the instruction set lacks, rounding only once.
func (l *lowering) convertInSteps(t dtype.T, x value) value {
	const f32, f64, u32, u64 = dtype.Float32, dtype.Float64, dtype.Uint32, dtype.Uint64
	switch {
	case t == dtype.BFloat16:
		return l.convert(dtype.Uint16, l.shift(m.Shr, l.roundToBFloat16(x).as(u32), 16)).as(t)
	case x.t == dtype.BFloat16:
		return l.shift(m.Shl, l.convert(u32, x.as(dtype.Uint16)), 16).as(t)

	case x.t == u32 && t == f32:
		high := l.convert(t, l.shift(m.Shr, x, 16).as(dtype.Int32))
		return l.fma(high, l.float(t, 1<<16), l.convert(t, l.op(m.And, x, l.int(u32, 0xffff)).as(dtype.Int32)))
	case x.t == f32 && t == u32:
		top := l.float(f32, 1<<31)
		above := l.op(m.Xor, l.convert(dtype.Int32, l.op(m.Sub, x, top)).as(t), l.bits(t, signBit(t)))
		return l.choose(l.compare(m.Lt, x, top), l.convert(dtype.Int32, x).as(t), above)

	case x.t == u32 && t == f64:
		return l.smallToFloat64(l.convert(u64, x))
	case x.t == dtype.Int32:
		return l.convert(t, l.convert(dtype.Int64, x))
	case x.t == f32:
		return l.convert(t, l.convert(f64, x))
	case x.t == f64 && t.Bits() == 32:
		return l.convert(t, l.convert(dtype.Int64, x))

	case x.t == f64:
		// Adding 1.5*2^52 leaves a small whole number in the low bits, in two's complement.
		x = l.unary(m.Trunc, x)
		high := l.unary(m.Floor, l.op(m.Mul, x, l.float(f64, 0x1p-32)))
		low := l.fma(high, l.float(f64, -0x1p32), x)
		lowBits := func(x value) value { return l.op(m.Add, x, l.float(f64, 0x1.8p52)).as(t) }
		return l.op(m.Or, l.shift(m.Shl, lowBits(high), 32), l.op(m.And, lowBits(low), l.int(t, 1<<32-1)))
	case t == f64:
		high, bias := l.shift(m.Shr, x.as(u64), 32), 0.0
		if x.t.IsSigned() {
			high, bias = l.op(m.Xor, high, l.int(u64, 1<<31)), 1<<31
		}
		low := l.smallToFloat64(l.op(m.And, x, l.int(x.t, 1<<32-1)))
		return l.fma(l.op(m.Sub, l.smallToFloat64(high), l.float(t, bias)), l.float(t, 0x1p32), low)
	}

	// From 64-bit integers to float32. The bits that float64 would round away are first gathered into one.
	spare := l.int(x.t, 1<<11-1)
	sticky := l.op(m.AndNot, l.op(m.Or, x, l.op(m.Add, l.op(m.And, x, spare), spare)), spare)
	exact := l.compare(m.Lt, l.abs(x).as(u64), l.int(u64, 1<<53))
	return l.convert(t, l.convert(f64, l.choose(exact, x, sticky)))
}

// smallToFloat64 converts 64-bit integers in [0, 2^52).
func (l *lowering) smallToFloat64(x value) value {
	magic := l.float(dtype.Float64, 0x1p52)
	return l.op(m.Sub, l.op(m.Or, x.as(magic.t), magic), magic)
}

// roundToBFloat16 leaves the nearest bfloat16 in the upper half of each Float32.
func (l *lowering) roundToBFloat16(x value) value {
	const t = dtype.Uint32
	bits := x.as(t)
	odd := l.op(m.And, l.shift(m.Shr, bits, 16), l.int(t, 1))
	rounded := l.op(m.Add, l.op(m.Add, bits, l.int(t, 0x7fff)), odd)
	return l.choose(l.compare(m.Eq, x, x), rounded, l.op(m.Or, bits, l.int(t, 1<<22))).as(x.t)
}

// narrow rounds the Float32 x to a 16-bit type, and back.
func (l *lowering) narrow(half dtype.T, x value) value {
	if half == dtype.BFloat16 {
		return l.op(m.And, l.roundToBFloat16(x), l.bits(x.t, 0xffff0000))
	}
	return l.convert(x.t, l.convert(half, x))
}

// storedType is the type of number that holds an element in memory.
func storedType(t dtype.T) dtype.T {
	if t == dtype.Bool {
		return dtype.Uint8
	}
	return t
}

// widen turns elements, as memory holds them, into values of their register type.
func (l *lowering) widen(t dtype.T, x value) value {
	x = l.convert(x.t.Wide(), x)
	if t == dtype.Bool {
		return l.compare(m.Ne, x, l.int(x.t, 0))
	}
	return x
}

// pack is the inverse of widen.
func (l *lowering) pack(t dtype.T, x value) value {
	switch {
	case t != dtype.Bool:
	case l.isScalar(x):
		x = x.as(dtype.Uint32)
	default:
		x = l.choose(x, l.int(dtype.Uint32, 1), l.int(dtype.Uint32, 0))
	}
	return l.convert(storedType(t), x)
}
