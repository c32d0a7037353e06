package spirv

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Drivers miscompile a few valid forms. What they would seize on is hidden behind a zero that they cannot see through.

// hideWrap returns the arguments of a right shift. A pair of them that wraps to a narrow signed type gets a hidden count:
// NVIDIA's compiler would do the arithmetic before it in that type, and there it does not wrap the negation of the least value.
func (e *emitter) hideWrap(in *kernel.Instr, x, count id) []id {
	if inner := &e.k.Body[in.Args[0]]; in.Type == dtype.Int32 && inner.Op == kernel.Shl && inner.Args[1] == in.Args[1] {
		count = e.wordOp(opBitwiseXor, count, e.opaqueZero)
	}
	return []id{x, count}
}

// disguise returns x, the result of an instruction. Lavapipe 22 turns y*0 into 0 and y+0 into y whatever the float
// controls say, and gets the comparison of a sign-extended Int32 with a constant wrong.
func (e *emitter) disguise(in *kernel.Instr, x id) id {
	switch t := in.Type; {
	case !e.options.Lavapipe:
	case in.Op == kernel.Const && (t == dtype.Int64 || t.IsFloat() && t.Float(in.Imm) == 0):
		return e.hide(t, x)
	case in.Op == kernel.Load && t.IsFloat() && in.Args[1] != kernel.None:
		return e.hide(t, x) // it is a constant zero if the guard turns out to be constant
	case (in.Op == kernel.Min || in.Op == kernel.Max) && t.IsFloat():
		// Lavapipe 26 compares a subnormal as zero but selects it as it is, so the greater of 0 and another
		// number could be negative. Adding -0 flushes it and changes nothing else.
		return e.exact(e.op(opFAdd, e.scalar(t), x, e.hide(t, e.constant(t, 1<<(t.Bits()-1)))))
	}
	return x
}

// roundBySums returns x made whole as the instruction says, or zero if the driver can be left to do that. On a processor
// without AVX-512, lavapipe 22 rounds a float64 wrongly: it loses ties and signs of zero, and leaves alone what is over 2^24.
func (e *emitter) roundBySums(in *kernel.Instr, x id) id {
	const t = dtype.Float64
	if !e.options.Lavapipe || in.Type != t || !slices.Contains([]kernel.Op{kernel.Round, kernel.Trunc, kernel.Floor, kernel.Ceil}, in.Op) {
		return 0
	}
	float, bits := e.scalar(t), e.scalar(dtype.Uint64)
	number := func(v float64) id { return e.constant(t, t.FromFloat(v)) }
	add := func(x, y id) id { return e.exact(e.op(opFAdd, float, x, y)) }
	sign := e.op(opBitwiseAnd, bits, e.op(opBitcast, bits, x), e.constant(dtype.Uint64, 1<<63))
	flipped := func(y id, op opcode) id {
		return e.op(opBitcast, float, e.op(op, bits, e.op(opBitcast, bits, y), sign))
	}

	size := flipped(x, opBitwiseXor)
	whole := e.op(opSelect, float, e.less(t, size, number(1<<52)), add(add(size, number(1<<52)), e.hide(t, number(-1<<52))), size)
	stepIf := func(past id, step float64) id { return e.op(opSelect, float, past, add(whole, number(step)), whole) }
	switch in.Op {
	case kernel.Trunc:
		whole = stepIf(e.less(t, size, whole), -1)
	case kernel.Floor:
		whole = flipped(whole, opBitwiseOr)
		whole = stepIf(e.less(t, x, whole), -1)
	case kernel.Ceil:
		whole = flipped(whole, opBitwiseOr)
		whole = stepIf(e.less(t, whole, x), 1)
	}
	return flipped(whole, opBitwiseOr)
}

// hide returns x in a form whose value the driver cannot know.
func (e *emitter) hide(t dtype.T, x id) id {
	bits := t.Unsigned()
	zero := e.convert(dtype.Uint32, bits, e.opaqueZero)
	if !t.IsFloat() {
		return e.op(opBitwiseXor, e.scalar(bits), x, zero)
	}
	return e.op(opBitcast, e.scalar(t), e.op(opBitwiseXor, e.scalar(bits), e.op(opBitcast, e.scalar(bits), x), zero))
}

// baseOf returns the address of the Global array that an instruction touches. Lavapipe 26 loads from an address
// that all lanes share even in a branch that none of them takes, so there the address is made to depend on the lane.
// That is the lane in the subgroup: in a group of one, the driver knows the other to be zero.
func (e *emitter) baseOf(in *kernel.Instr) id {
	base := e.arrays[in.Mem()].base
	if !e.options.Lavapipe {
		return base
	}
	zero := e.convert(dtype.Uint32, dtype.Uint64, e.wordOp(opBitwiseAnd, e.subgroupLane(), e.opaqueZero))
	return e.op(opIAdd, e.scalar(dtype.Uint64), base, zero)
}
