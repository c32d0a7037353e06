package emit

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
)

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

// StoredAs is the dtype by which the kernel accesses a buffer. See fuse.BitExactNodes.
func (e *Emitter) StoredAs(buf *memory.Buffer) dtype.T {
	if e.bitExact[buf] {
		return dtype.Uint16
	}
	return buf.DType
}

// Decoded returns the value of an element that was loaded as StoredAs says.
func (e *Emitter) Decoded(buf *memory.Buffer, x kernel.Value) kernel.Value {
	if e.bitExact[buf] {
		return e.halfValue(buf.DType, x)
	}
	return x
}

// Encoded is the inverse of Decoded.
func (e *Emitter) Encoded(buf *memory.Buffer, x kernel.Value) kernel.Value {
	if e.bitExact[buf] {
		return e.halfBits(buf.DType, x)
	}
	return x
}

// Carrier is the type in which a kernel keeps a node's elements in a tile of its own, with the conversions to it and from it.
type Carrier struct {
	Type     dtype.T
	To, From func(kernel.Value) kernel.Value
}

// CarrierOf returns one that keeps every bit of n's elements, where that matters.
func (e *Emitter) CarrierOf(n *graph.Node) Carrier {
	if len(e.bitExact) > 0 && n.DType.IsHalf() {
		return Carrier{
			Type: dtype.Uint32,
			To:   func(x kernel.Value) kernel.Value { return e.halfBits(n.DType, x) },
			From: func(x kernel.Value) kernel.Value { return e.halfValue(n.DType, x) },
		}
	}
	same := func(x kernel.Value) kernel.Value { return x }
	return Carrier{Type: n.DType.Wide(), To: same, From: same}
}

// half is a value of a 16-bit float type.
type half struct {
	dtype dtype.T
	value kernel.Value
}

// halfBits encodes a Float32 that a 16-bit float holds exactly.
func (e *Emitter) halfBits(dt dtype.T, x kernel.Value) kernel.Value {
	bits, known := e.halves[half{dt, x}]
	if known && e.B.Visible(bits) {
		return bits
	}
	if def := e.B.Def(x); def.Op == kernel.Select {
		bits = e.B.Select(def.Args[0], e.halfBits(dt, def.Args[1]), e.halfBits(dt, def.Args[2]))
	} else {
		bits = e.encodeHalf(dt, x)
	}
	e.halves[half{dt, x}] = bits
	return bits
}

// halfValue decodes a 16-bit float.
func (e *Emitter) halfValue(dt dtype.T, bits kernel.Value) kernel.Value {
	x := e.decodeHalf(dt, bits)
	e.halves[half{dt, x}] = bits
	return x
}

func (e *Emitter) encodeHalf(half dtype.T, x kernel.Value) kernel.Value {
	b := e.B
	word := func(n int) kernel.Value { return b.Int(dtype.Uint32, n) }
	upper := b.Op(kernel.Shr, b.Bitcast(dtype.Uint32, x), word(16))
	if half == dtype.BFloat16 {
		return upper
	}
	bits := b.Op(kernel.And, b.Bitcast(dtype.Uint32, x), word(math.MaxInt32)) // a GPU's Abs may change a NaN
	size := b.Bitcast(dtype.Float32, bits)
	moved := b.Op(kernel.Shr, bits, word(extraFraction))
	v := b.Select(e.Less(bits, word(singleInfinity)), e.Sub(moved, word(extraBias<<10)), b.Op(kernel.And, moved, word(halfSign-1)))
	tiny := b.Convert(dtype.Uint32, e.Mul(size, b.Float(dtype.Float32, 1/halfTiniest)))
	v = b.Select(e.Less(size, b.Float(dtype.Float32, halfNormal*halfTiniest)), tiny, v)
	return b.Op(kernel.Or, v, b.Op(kernel.And, upper, word(halfSign)))
}

func (e *Emitter) decodeHalf(half dtype.T, bits kernel.Value) kernel.Value {
	b := e.B
	word := func(n int) kernel.Value { return b.Int(dtype.Uint32, n) }
	if half == dtype.BFloat16 {
		return b.Bitcast(dtype.Float32, b.Op(kernel.Shl, bits, word(16)))
	}
	size := b.Op(kernel.And, bits, word(halfSign-1))
	moved := b.Op(kernel.Shl, size, word(extraFraction))
	v := b.Select(e.Less(size, word(halfInfinity)), e.Add(moved, word(extraBias<<23)), b.Op(kernel.Or, moved, word(singleInfinity)))
	tiny := e.Mul(b.Convert(dtype.Float32, size), b.Float(dtype.Float32, halfTiniest))
	v = b.Select(e.Less(size, word(halfNormal)), b.Bitcast(dtype.Uint32, tiny), v)
	return b.Bitcast(dtype.Float32, b.Op(kernel.Or, v, b.Op(kernel.Shl, b.Op(kernel.And, bits, word(halfSign)), word(16))))
}
