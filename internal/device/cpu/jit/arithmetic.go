package jit

import (
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// op applies an operation to values of one type: as scalars if it can, else with the instruction set's
// vector instruction, else in terms of other operations.
func (l *lowering) op(op m.Op, x, y value) value {
	if l.isScalar(x) && l.isScalar(y) {
		switch op {
		case m.Div:
			return l.divideScalars(x, y)
		case m.AndNot:
			return l.op(m.And, x, l.not(y))
		case m.Min, m.Max:
			return l.extreme(op, x, y)
		}
		return scalarValue(x.t, l.pure(m.General, l.general(op, generalType(x.t), x.regs[0], y.regs[0])))
	}
	if x.t == dtype.Bool {
		lane := l.commonLane(x, y)
		x, y = l.maskFor(lane, x), l.maskFor(lane, y)
		return l.each(l.template(op, x), x, x, y)
	}

	in := l.template(op, x)
	if !l.isa.Has(in) {
		return l.compose(op, x, y)
	}
	x = l.vector(x)
	if count, ok := l.integerIn(y.regs[0], dtype.Uint32); ok && (op == m.Shl || op == m.Shr) {
		if in.Imm = count & int64(x.t.Bits()-1); in.Imm == 0 {
			return x
		}
		return l.each(in, x, x)
	}
	return l.each(in, x, x, l.vector(y))
}

// commonLane chooses the lanes in which to combine two Bools.
func (l *lowering) commonLane(x, y value) dtype.T {
	switch {
	case l.isScalar(x) && !l.isScalar(y):
		return y.mask
	case !l.isScalar(x) && (l.isScalar(y) || x.mask == y.mask):
		return x.mask
	}
	return l.maskLane
}

// compose does what some instruction set lacks for vectors.
func (l *lowering) compose(op m.Op, x, y value) value {
	switch op {
	case m.Min, m.Max:
		return l.extreme(op, x, y)
	case m.Mul: // of 64-bit integers
		a, b := l.vector(x).as(dtype.Uint64), l.vector(y).as(dtype.Uint64)
		cross := l.op(m.Add, l.op(m.MulEven, l.shift(m.Shr, a, 32), b), l.op(m.MulEven, a, l.shift(m.Shr, b, 32)))
		return l.op(m.Add, l.op(m.MulEven, a, b), l.shift(m.Shl, cross, 32)).as(x.t)
	case m.Shr: // of Int64
		sign := l.choose(l.compare(m.Lt, x, l.int(x.t, 0)), l.int(x.t, -1), l.int(x.t, 0))
		shifted := l.op(m.Shr, l.op(m.Xor, x, sign).as(dtype.Uint64), y.as(dtype.Uint64))
		return l.op(m.Xor, shifted.as(x.t), sign)
	}
	if x.t.Bits() == 32 {
		// A float64 quotient of 32-bit integers is never rounded across a whole number.
		return l.convert(x.t, l.op(m.Div, l.convert(dtype.Float64, x), l.convert(dtype.Float64, y)))
	}
	xs, ys := l.stage(stagedData, x), l.stage(stagedIndex, y)
	for lane := range l.k.Lanes {
		quotient := l.divideScalars(l.loadScalar(xs.element(lane), x.t), l.loadScalar(ys.element(lane), x.t))
		l.storeScalar(xs.element(lane), x.t, quotient)
	}
	return l.loadVector(xs, x.t, value{})
}

func (l *lowering) extreme(op m.Op, x, y value) value {
	if op == m.Min {
		return l.choose(l.compare(m.Lt, x, y), x, y)
	}
	return l.choose(l.compare(m.Lt, y, x), x, y)
}

// divideScalars keeps the divisors that can trap away from the hardware.
func (l *lowering) divideScalars(x, y value) value {
	one := l.int(x.t, 1)
	divide := func(y value) value {
		return scalarValue(x.t, l.pure(m.General, l.general(m.Div, x.t, x.regs[0], y.regs[0])))
	}
	if !x.t.IsSigned() {
		return divide(l.op(m.Max, y, one))
	}
	small := l.compare(m.Le, l.op(m.Add, y, one).as(x.t.Unsigned()), one.as(x.t.Unsigned()))
	return l.choose(small, l.op(m.Mul, x, y), divide(l.choose(small, one, y)))
}

func (l *lowering) shift(op m.Op, x value, count int64) value { return l.op(op, x, l.int(x.t, count)) }

// unary applies an operation that every instruction set has for float vectors.
func (l *lowering) unary(op m.Op, x value) value {
	if !x.t.IsFloat() {
		return x
	}
	return l.each(l.template(op, x), x, x)
}

func (l *lowering) fma(x, y, z value) value { return l.each(l.template(m.Fma, x), x, x, y, z) }

func (l *lowering) not(x value) value {
	if x.t == dtype.Bool {
		return l.op(m.Xor, x, l.bits(x.t, 1))
	}
	return l.op(m.Xor, x, l.int(x.t, -1))
}

func signBit(t dtype.T) uint64 { return 1 << (t.Bits() - 1) }

func (l *lowering) negate(x value) value {
	if x.t.IsFloat() {
		return l.op(m.Xor, x, l.bits(x.t, signBit(x.t)))
	}
	return l.op(m.Sub, l.int(x.t, 0), x)
}

func (l *lowering) abs(x value) value {
	switch {
	case x.t.IsFloat():
		return l.op(m.And, x, l.bits(x.t, signBit(x.t)-1))
	case x.t.IsSigned():
		return l.op(m.Max, x, l.negate(x))
	}
	return x
}

func (l *lowering) mulHi(x, y value) value {
	if l.isScalar(x) && l.isScalar(y) {
		product := l.op(m.Mul, l.convert(dtype.Uint64, x), l.convert(dtype.Uint64, y))
		return l.shift(m.Shr, product, 32).as(x.t)
	}
	// Pairs of lanes are worked on as 64-bit ones.
	x, y = l.vector(x), l.vector(y)
	pairs := func(op m.Op, count int64, xs ...value) value {
		return l.each(m.Instr{Op: op, Class: m.Vector, Type: dtype.Uint64, Bytes: l.width(x.t), Imm: count}, x, xs...)
	}
	even := pairs(m.MulEven, 0, x, y)
	odd := pairs(m.MulEven, 0, pairs(m.Shr, 32, x), pairs(m.Shr, 32, y))
	return pairs(m.Or, 0, pairs(m.Shr, 32, even), pairs(m.Shl, 32, pairs(m.Shr, 32, odd)))
}

func (l *lowering) compare(cond m.Cond, x, y value) value {
	if l.isScalar(x) && l.isScalar(y) {
		in := l.general(m.Compare, x.t, x.regs[0], y.regs[0])
		in.Cond = cond
		return scalarValue(dtype.Bool, l.pure(m.General, in))
	}
	in := l.template(m.Compare, x)
	in.Cond = cond
	switch {
	case l.isa.Has(in):
		return l.each(in, value{t: dtype.Bool, mask: x.t.Signed()}, l.vector(x), l.vector(y))
	case cond == m.Ne:
		return l.not(l.compare(m.Eq, x, y))
	case cond == m.Le:
		return l.not(l.compare(m.Lt, y, x))
	}
	flip := func(x value) value { return l.op(m.Xor, x, l.bits(x.t, signBit(x.t))).as(x.t.Signed()) }
	return l.compare(cond, flip(x), flip(y))
}

func (l *lowering) choose(cond, x, y value) value {
	switch {
	case l.isScalar(cond) && l.isScalar(x) && l.isScalar(y):
		in := l.test(cond, true)
		in.Op, in.From, in.Type = m.Select, in.Type, generalType(x.t)
		in.Src = [4]m.Reg{x.regs[0], y.regs[0], in.Src[0], in.Src[1]}
		return scalarValue(x.t, l.pure(m.General, in))
	case x.t == dtype.Bool:
		return l.op(m.Or, l.op(m.And, x, cond), l.op(m.AndNot, y, cond))
	}
	x = l.vector(x)
	return l.each(l.template(m.Select, x), x, x, l.vector(y), l.maskFor(x.t, cond))
}

// shuffleXor gives each lane the value of the lane whose number differs in the bits of mask.
func (l *lowering) shuffleXor(x value, mask int) value {
	if l.isScalar(x) {
		return x
	}
	for lanes := 1; lanes < l.k.Lanes; lanes *= 2 {
		in := l.template(m.Shuffle, x)
		switch in.Imm = int64(lanes * x.t.Size()); {
		case mask&lanes == 0:
		case int(in.Imm) == l.traits.VectorBytes:
			x.regs[0], x.regs[1] = x.regs[1], x.regs[0]
		default:
			x = l.each(in, x, x)
		}
	}
	return x
}

// first is lane 0 of x, in every lane.
func (l *lowering) first(x value) value {
	if !x.t.IsFloat() {
		return l.scalar(x)
	}
	return l.each(l.template(m.First, x), x, l.everywhere(x, x.regs[0]))
}
