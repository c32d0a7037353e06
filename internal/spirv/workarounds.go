package spirv

import (
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/kernel"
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
	t := in.Type
	var risky bool
	switch in.Op {
	case kernel.Const:
		risky = t == dtype.Int64 || t.IsFloat() && t.Float(in.Imm) == 0
	case kernel.Load:
		risky = t.IsFloat() && in.Args[1] != kernel.None // a constant zero, if the guard turns out to be constant
	}
	if !risky || !e.options.Lavapipe {
		return x
	}
	bits := t.Unsigned()
	zero := e.convert(dtype.Uint32, bits, e.opaqueZero)
	if !t.IsFloat() {
		return e.op(opBitwiseXor, e.scalar(bits), x, zero)
	}
	return e.op(opBitcast, e.scalar(t), e.op(opBitwiseXor, e.scalar(bits), e.op(opBitcast, e.scalar(bits), x), zero))
}

// baseOf returns the address of the Global array that an instruction touches. Lavapipe 26 loads from an address
// that all lanes share even in a branch that none of them takes, so there the address is made to depend on the lane.
func (e *emitter) baseOf(in *kernel.Instr) id {
	base := e.arrays[in.Mem()].base
	if !e.options.Lavapipe {
		return base
	}
	zero := e.convert(dtype.Uint32, dtype.Uint64, e.wordOp(opBitwiseAnd, e.lane, e.opaqueZero))
	return e.op(opIAdd, e.scalar(dtype.Uint64), base, zero)
}
