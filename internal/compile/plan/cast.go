package plan

import (
	"math"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func (e *emitter) cast(from, to dtype.T, x kernel.Value) kernel.Value {
	b := e.b
	switch {
	case to == dtype.Bool:
		return b.Op(kernel.Ne, x, b.Int(from.Wide(), 0))
	case from == dtype.Bool:
		return b.Select(x, b.Int(to.Wide(), 1), b.Int(to.Wide(), 0))
	case from.IsFloat() && to.IsInt():
		return e.saturate(to, x)
	case from == dtype.Float64 && to.IsHalf():
		return b.Narrow(to, e.roundToOdd(x))
	case from.IsInt() && from.Bits() < 32 && to.IsFloat(): // some processors convert only signed integers quickly
		x = b.Convert(dtype.Int32, x)
	}
	return e.round(to, b.Convert(to.Wide(), x))
}

// saturate truncates the float x to the integer dtype.
func (e *emitter) saturate(to dtype.T, x kernel.Value) kernel.Value {
	b, from := e.b, e.b.Type(x)
	lowest := to.Float(to.Lowest())
	beyond := math.Ldexp(1, to.Bits()) + lowest // a power of two, so exact in any float
	v := b.Select(e.less(b.Float(from, lowest), x), b.Convert(to.Wide(), x), e.literal(to, to.Lowest()))
	v = b.Select(e.less(x, b.Float(from, beyond)), v, e.literal(to, to.Highest()))
	return b.Select(b.Op(kernel.Eq, x, x), v, e.literal(to, 0))
}

// roundToOdd narrows a Float64 to a Float32 so that rounding that to 16 bits equals rounding once.
func (e *emitter) roundToOdd(x kernel.Value) kernel.Value {
	b := e.b
	near := b.Convert(dtype.Float32, x)
	size, nearSize := b.Op(kernel.Abs, x), b.Op(kernel.Abs, b.Convert(dtype.Float64, near))
	bits, one := b.Bitcast(dtype.Uint32, near), b.Int(dtype.Uint32, 1)
	bits = b.Select(e.less(size, nearSize), b.Op(kernel.Or, e.sub(bits, one), one), bits)
	bits = b.Select(e.less(nearSize, size), b.Op(kernel.Or, bits, one), bits)
	return b.Bitcast(dtype.Float32, bits)
}

func (e *emitter) bitcast(from, to dtype.T, x kernel.Value) kernel.Value {
	if from.Bits() >= 32 {
		return e.b.Bitcast(to, x)
	}
	if from.IsHalf() {
		x = e.halfBits(from, x)
	}
	if to.IsHalf() {
		return e.halfValue(to, e.round(dtype.Uint16, e.b.Convert(dtype.Uint32, x)))
	}
	return e.round(to, e.b.Convert(to.Wide(), x))
}

// The layouts of float16 and float32.
const (
	halfSign       = 0x8000
	halfInfinity   = 0x7c00
	halfNormal     = 0x0400
	halfTiniest    = 0x1p-24
	extraFraction  = 13
	extraBias      = 127 - 15
	singleInfinity = 0x7f800000
)

// half is a value of a 16-bit float type.
type half struct {
	dtype dtype.T
	value kernel.Value
}

// halfBits encodes a Float32 that a 16-bit float holds exactly.
func (e *emitter) halfBits(dt dtype.T, x kernel.Value) kernel.Value {
	bits, known := e.halves[half{dt, x}]
	if known && e.b.Visible(bits) {
		return bits
	}
	if def := e.b.Def(x); def.Op == kernel.Select {
		bits = e.b.Select(def.Args[0], e.halfBits(dt, def.Args[1]), e.halfBits(dt, def.Args[2]))
	} else {
		bits = e.encodeHalf(dt, x)
	}
	e.halves[half{dt, x}] = bits
	return bits
}

// halfValue decodes a 16-bit float.
func (e *emitter) halfValue(dt dtype.T, bits kernel.Value) kernel.Value {
	x := e.decodeHalf(dt, bits)
	e.halves[half{dt, x}] = bits
	return x
}

func (e *emitter) encodeHalf(half dtype.T, x kernel.Value) kernel.Value {
	b := e.b
	word := func(n int) kernel.Value { return b.Int(dtype.Uint32, n) }
	upper := b.Op(kernel.Shr, b.Bitcast(dtype.Uint32, x), word(16))
	if half == dtype.BFloat16 {
		return upper
	}
	bits := b.Op(kernel.And, b.Bitcast(dtype.Uint32, x), word(math.MaxInt32)) // a GPU's Abs may change a NaN
	size := b.Bitcast(dtype.Float32, bits)
	moved := b.Op(kernel.Shr, bits, word(extraFraction))
	v := b.Select(e.less(bits, word(singleInfinity)), e.sub(moved, word(extraBias<<10)), b.Op(kernel.And, moved, word(halfSign-1)))
	tiny := b.Convert(dtype.Uint32, e.mul(size, b.Float(dtype.Float32, 1/halfTiniest)))
	v = b.Select(e.less(size, b.Float(dtype.Float32, halfNormal*halfTiniest)), tiny, v)
	return b.Op(kernel.Or, v, b.Op(kernel.And, upper, word(halfSign)))
}

func (e *emitter) decodeHalf(half dtype.T, bits kernel.Value) kernel.Value {
	b := e.b
	word := func(n int) kernel.Value { return b.Int(dtype.Uint32, n) }
	if half == dtype.BFloat16 {
		return b.Bitcast(dtype.Float32, b.Op(kernel.Shl, bits, word(16)))
	}
	size := b.Op(kernel.And, bits, word(halfSign-1))
	moved := b.Op(kernel.Shl, size, word(extraFraction))
	v := b.Select(e.less(size, word(halfInfinity)), e.add(moved, word(extraBias<<23)), b.Op(kernel.Or, moved, word(singleInfinity)))
	tiny := e.mul(b.Convert(dtype.Float32, size), b.Float(dtype.Float32, halfTiniest))
	v = b.Select(e.less(size, word(halfNormal)), b.Bitcast(dtype.Uint32, tiny), v)
	return b.Bitcast(dtype.Float32, b.Op(kernel.Or, v, b.Op(kernel.Shl, b.Op(kernel.And, bits, word(halfSign)), word(16))))
}
