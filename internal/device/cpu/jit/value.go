package jit

import (
	"encoding/binary"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// value is a kernel value in registers. A uniform integer or Bool may be a scalar, in one General register.
// All else is a vector, uniform floats too, which takes two registers if one is too narrow.
type value struct {
	regs [2]m.Reg
	t    dtype.T
	mask dtype.T // of a Bool vector: Int32 or Int64, whose lanes it matches
}

// lane is the type of the lanes of a vector.
func (x value) lane() dtype.T {
	if x.t == dtype.Bool {
		return x.mask
	}
	return x.t
}

// as gives the same bits another type.
func (x value) as(t dtype.T) value {
	x.t = t
	return x
}

func scalarValue(t dtype.T, r m.Reg) value { return value{regs: [2]m.Reg{r}, t: t} }

// generalType is the type that scalars of type t are computed in.
func generalType(t dtype.T) dtype.T {
	if t == dtype.Bool {
		return dtype.Uint32
	}
	return t
}

func (l *lowering) isScalar(x value) bool { return l.vregs[x.regs[0]].class == m.General }

// parts is the number of registers in a vector of type t.
func (l *lowering) parts(t dtype.T) int {
	return (l.k.Lanes*t.Size()-1)/l.traits.VectorBytes + 1
}

// used is the number of bytes that lanes take in each of those registers.
func (l *lowering) used(t dtype.T) int { return min(l.k.Lanes*t.Size(), l.traits.VectorBytes) }

// width is the size of those registers.
func (l *lowering) width(t dtype.T) uint16 { return uint16(max(l.used(t), 16)) }

// class is the register file that holds the vector x.
func (l *lowering) class(x value) m.Class {
	if x.t == dtype.Bool {
		return l.maskClass
	}
	return m.Vector
}

// template is an instruction on vectors like x, without operands.
func (l *lowering) template(op m.Op, x value) m.Instr {
	return m.Instr{Op: op, Class: l.class(x), Type: x.lane(), Bytes: l.width(x.lane())}
}

// each applies an instruction to each part of the vectors xs, and returns a vector like result.
func (l *lowering) each(in m.Instr, result value, xs ...value) value {
	result.regs = [2]m.Reg{}
	for p := range l.parts(result.lane()) {
		for i, x := range xs {
			in.Src[i] = x.regs[p]
		}
		result.regs[p] = l.pure(l.class(result), in)
	}
	return result
}

// everywhere is a vector like x whose parts are all r.
func (l *lowering) everywhere(x value, r m.Reg) value {
	x.regs = [2]m.Reg{r}
	x.regs[l.parts(x.lane())-1] = r
	return x
}

// bits is a constant: a scalar unless it is a float.
func (l *lowering) bits(t dtype.T, bits uint64) value {
	if t.IsFloat() {
		return l.vectorBits(t, bits)
	}
	return scalarValue(t, l.integer(t.Int(bits)))
}

func (l *lowering) vectorBits(t dtype.T, bits uint64) value {
	return l.everywhere(value{t: t}, l.repeated(constantKey{bits & t.Mask(), t.Size(), int(l.width(t)), m.Vector}))
}

func (l *lowering) int(t dtype.T, v int64) value     { return l.bits(t, t.FromInt(v)) }
func (l *lowering) float(t dtype.T, v float64) value { return l.bits(t, t.FromFloat(v)) }

// constantMask is true in all lanes or none, and false in any spare lanes of its registers.
func (l *lowering) constantMask(lane dtype.T, truth bool) value {
	key := constantKey{size: 8, bytes: int(l.width(lane)), class: l.maskClass}
	if key.class == m.Mask {
		key.bytes = 8
	}
	switch {
	case !truth:
	case key.class == m.Mask:
		key.bits = 1<<(l.used(lane)/lane.Size()) - 1
	default:
		// Elements of 16 bytes leave the upper half zero.
		key.bits = 1<<64 - 1
		if l.used(lane) < 16 {
			key.size = 16
		}
	}
	return l.everywhere(value{t: dtype.Bool, mask: lane}, l.repeated(key))
}

// laneNumbers is the value of the Lane instruction.
func (l *lowering) laneNumbers() value {
	if l.k.Lanes == 1 {
		return l.int(dtype.Int32, 0)
	}
	if l.lane == m.None {
		var data []byte
		for i := range uint32(l.width(dtype.Int32) / 4) {
			data = binary.LittleEndian.AppendUint32(data, i)
		}
		l.lane = l.resident(m.Vector, len(data), m.Pool, l.intern(data, len(data)))
	}
	return l.everywhere(value{t: dtype.Int32}, l.lane)
}

// vector is x as a vector.
func (l *lowering) vector(x value) value {
	switch {
	case !l.isScalar(x):
		return x
	case x.t == dtype.Bool:
		return l.maskFor(l.maskLane, x)
	}
	if c, ok := l.integerIn(x.regs[0], x.t); ok {
		return l.vectorBits(x.t, uint64(c))
	}
	in := l.template(m.Splat, x)
	in.Src[0] = x.regs[0]
	return l.everywhere(x, l.pure(m.Vector, in))
}

// maskFor is the Bool x as a mask for vectors of type t.
func (l *lowering) maskFor(t dtype.T, x value) value {
	lane := t.Wide().Signed()
	result := value{t: dtype.Bool, mask: lane}
	switch {
	case l.isScalar(x):
		if c, ok := l.integerIn(x.regs[0], dtype.Uint32); ok {
			return l.constantMask(lane, c != 0)
		}
		in := l.template(m.Splat, result)
		in.Src[0] = l.op(m.Sub, l.int(lane, 0), l.convert(lane, x.as(dtype.Uint32))).regs[0]
		return l.everywhere(result, l.pure(l.maskClass, in))
	case x.mask == lane:
		return x
	case l.maskClass == m.Vector:
		result.regs = l.convert(lane, x.as(x.mask)).regs
	case l.parts(dtype.Int64) == 1:
		result.regs = x.regs
	case lane == dtype.Int64:
		result.regs = [2]m.Reg{x.regs[0], l.half(x.regs[0], 1)}
	default:
		result.regs[0] = l.join(x.regs)
	}
	return result
}

// half is a register that starts with the lanes of r that belong to one part of a 64-bit vector.
func (l *lowering) half(r m.Reg, part int) m.Reg {
	if part == 0 {
		return r
	}
	class := l.vregs[r].class
	return l.pure(class, m.Instr{Op: m.Upper, Class: class, Bytes: uint16(l.traits.VectorBytes), Src: [4]m.Reg{r}})
}

// join is the inverse of half.
func (l *lowering) join(halves [2]m.Reg) m.Reg {
	if halves[1] == m.None {
		return halves[0]
	}
	class := l.vregs[halves[0]].class
	return l.pure(class, m.Instr{
		Op: m.Join, Class: class, Bytes: uint16(l.traits.VectorBytes), Src: [4]m.Reg{halves[0], halves[1]},
	})
}

// scalar is lane 0 of the integer x, or the uniform Bool x, as a scalar.
func (l *lowering) scalar(x value) value {
	switch {
	case l.isScalar(x):
		return x
	case x.t == dtype.Bool:
		return l.any(x)
	}
	in := l.template(m.Extract, x)
	in.Src[0] = x.regs[0]
	return scalarValue(x.t, l.pure(m.General, in))
}

// any is a scalar that says whether x is true in some lane.
func (l *lowering) any(x value) value {
	if l.isScalar(x) {
		return x
	}
	in := l.template(m.Or, x)
	in.Src[0] = x.regs[0]
	if x.regs[1] != m.None && x.regs[1] != x.regs[0] {
		in.Src[1] = x.regs[1]
		in.Src = [4]m.Reg{l.pure(l.maskClass, in)}
	}
	in.Op, in.Imm = m.Any, int64(l.used(x.mask)/x.mask.Size())
	return l.compare(m.Ne, scalarValue(dtype.Uint32, l.pure(m.General, in)), l.int(dtype.Uint32, 0))
}

// copyValue is x in new registers, which make a variable if they are mutable.
func (l *lowering) copyValue(x value, mutable bool) value {
	for p, r := range x.regs {
		if r != m.None {
			x.regs[p] = l.copyOf(r, mutable)
		}
	}
	return x
}

// declare makes a variable, as a scalar or in a single register if it is always uniform.
func (l *lowering) declare(first value, isUniform bool) value {
	switch {
	case isUniform && first.t.IsFloat():
		first.regs[1] = m.None
	case isUniform:
		first = l.scalar(first)
	case first.t == dtype.Bool:
		first = l.maskFor(l.maskLane, first)
	default:
		first = l.vector(first)
	}
	return l.copyValue(first, true)
}

func (l *lowering) read(variable value) value {
	x := l.copyValue(variable, false)
	if !l.isScalar(x) && x.regs[1] == m.None {
		return l.everywhere(x, x.regs[0])
	}
	return x
}

func (l *lowering) assign(variable, x value) {
	switch {
	case l.isScalar(variable):
		x = l.scalar(x)
	case x.t == dtype.Bool:
		x = l.maskFor(variable.mask, x)
	default:
		x = l.vector(x)
	}
	for p, r := range variable.regs {
		if r != m.None {
			l.move(r, x.regs[p])
		}
	}
}
