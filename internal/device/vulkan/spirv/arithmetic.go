package spirv

import (
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// direct holds the operations that are one instruction, by the kind of their arguments.
var direct = map[kernel.Op]struct{ float, signed, unsigned, boolean opcode }{
	kernel.Add: {opFAdd, opIAdd, opIAdd, 0},
	kernel.Sub: {opFSub, opISub, opISub, 0},
	kernel.Mul: {opFMul, opIMul, opIMul, 0},
	kernel.Div: {opFDiv, 0, 0, 0},
	kernel.Neg: {opFNegate, opSNegate, opSNegate, 0},
	kernel.And: {0, opBitwiseAnd, opBitwiseAnd, opLogicalAnd},
	kernel.Or:  {0, opBitwiseOr, opBitwiseOr, opLogicalOr},
	kernel.Xor: {0, opBitwiseXor, opBitwiseXor, opLogicalNotEqual},
	kernel.Not: {0, opNot, opNot, opLogicalNot},
	kernel.Shl: {0, opShiftLeftLogical, opShiftLeftLogical, 0},
	kernel.Shr: {0, opShiftRightArithmetic, opShiftRightLogical, 0},
	kernel.Eq:  {opFOrdEqual, opIEqual, opIEqual, 0},
	kernel.Ne:  {opFUnordNotEqual, opINotEqual, opINotEqual, 0},
	kernel.Lt:  {opFOrdLessThan, opSLessThan, opULessThan, 0},
	kernel.Le:  {opFOrdLessThanEqual, opSLessThanEqual, opULessThanEqual, 0},
}

// extended holds the float operations that are in GLSL.std.450.
var extended = map[kernel.Op]uint32{
	kernel.Fma: glslFma, kernel.Abs: glslFAbs, kernel.Sqrt: glslSqrt,
	kernel.Floor: glslFloor, kernel.Ceil: glslCeil, kernel.Trunc: glslTrunc, kernel.Round: glslRoundEven,
	kernel.ApproxMax: glslFMax, kernel.ApproxExp2: glslExp2,
}

func directOpcode(op kernel.Op, t dtype.T) opcode {
	switch forms := direct[op]; {
	case t.IsFloat():
		return forms.float
	case t.IsSigned():
		return forms.signed
	case t.IsUnsigned():
		return forms.unsigned
	default:
		return forms.boolean
	}
}

// arithmetic translates a pure operation, or returns zero if it cannot.
func (e *emitter) arithmetic(in *kernel.Instr) id {
	args := make([]id, len(in.Args))
	for i := range args {
		args[i] = e.arg(in, i)
	}
	if in.Op == kernel.Shr {
		args = e.hideWrap(in, args[0], args[1])
	}
	from, typ := e.argType(in, 0), e.scalar(in.Type)
	if x := e.inverseRootOf(in); x != 0 {
		return e.exact(e.op(opExtInst, typ, e.glsl, glslInverseSqrt, x))
	}
	if op := directOpcode(in.Op, from); op != 0 {
		if in.Type.IsFloat() {
			return e.exact(e.op(op, typ, args...))
		}
		return e.op(op, typ, args...)
	}
	if x := e.roundBySums(in, args[0]); x != 0 {
		return x
	}
	if number, ok := extended[in.Op]; ok && from.IsFloat() {
		return e.exact(e.op(opExtInst, typ, append([]id{e.glsl, number}, args...)...))
	}
	switch in.Op {
	case kernel.Div, kernel.Rem:
		return e.divide(in)
	case kernel.MulHi:
		return e.wordOp(opCompositeExtract, e.op(opUMulExtended, e.declare(opTypeStruct, 0, typ, typ), args...), 1)
	case kernel.Min:
		return e.op(opSelect, typ, e.less(from, args[0], args[1]), args[0], args[1])
	case kernel.Max:
		return e.op(opSelect, typ, e.less(from, args[1], args[0]), args[0], args[1])
	case kernel.Abs:
		if from.IsUnsigned() {
			return args[0]
		}
		return e.op(opExtInst, typ, e.glsl, glslSAbs, args[0])
	case kernel.Select:
		return e.op(opSelect, typ, args...)
	case kernel.Convert:
		return e.convert(from, in.Type, args[0])
	case kernel.Bitcast:
		if typ == e.scalar(from) {
			return args[0]
		}
		return e.op(opBitcast, typ, args[0])
	case kernel.Narrow:
		return e.narrow(dtype.T(in.Imm), args[0])
	}
	return 0
}

// inverseRootOf returns x if in is 1/sqrt(x) in float32, or else zero. Vulkan's InverseSqrt is no looser than those two steps.
func (e *emitter) inverseRootOf(in *kernel.Instr) id {
	if in.Op != kernel.Div || in.Type != dtype.Float32 {
		return 0
	}
	one, root := &e.k.Body[in.Args[0]], &e.k.Body[in.Args[1]]
	if one.Op != kernel.Const || one.Imm != in.Type.FromFloat(1) || root.Op != kernel.Sqrt {
		return 0
	}
	return e.arg(root, 0)
}

// exact forbids the driver to fuse or reassociate the operation that gave v.
func (e *emitter) exact(v id) id {
	e.decorations.put(opDecorate, v, decorationNoContraction)
	return v
}

func (e *emitter) wordOp(op opcode, args ...id) id { return e.op(op, e.scalar(dtype.Uint32), args...) }

// withConstant applies op to a word and a constant.
func (e *emitter) withConstant(op opcode, x id, c uint32) id { return e.wordOp(op, x, e.word(c)) }

func (e *emitter) test(op opcode, x, y id) id { return e.op(op, e.scalar(dtype.Bool), x, y) }

func (e *emitter) less(t dtype.T, x, y id) id { return e.test(directOpcode(kernel.Lt, t), x, y) }

// divide replaces the divisors that would trap in a software driver with one. A remainder comes
// from the quotient, because Vulkan leaves OpSRem undefined for negative arguments.
func (e *emitter) divide(in *kernel.Instr) id {
	t, typ := in.Type, e.scalar(in.Type)
	x, y := e.arg(in, 0), e.arg(in, 1)
	if d := &e.k.Body[in.Args[1]]; d.Op != kernel.Const || d.Imm == 0 || d.Imm == t.Mask() {
		traps := e.test(opIEqual, y, e.constant(t, 0))
		if t.IsSigned() {
			overflows := e.test(opLogicalAnd, e.test(opIEqual, x, e.constant(t, t.Lowest())), e.test(opIEqual, y, e.constant(t, t.Mask())))
			traps = e.test(opLogicalOr, traps, overflows)
		}
		y = e.op(opSelect, typ, traps, e.constant(t, 1), y)
	}
	quotient := e.op(bySign(t, opSDiv, opUDiv), typ, x, y)
	if in.Op == kernel.Div {
		return quotient
	}
	return e.op(opISub, typ, x, e.op(opIMul, typ, quotient, y))
}

func bySign(t dtype.T, signed, unsigned opcode) opcode {
	if t.IsSigned() {
		return signed
	}
	return unsigned
}

func (e *emitter) convert(from, to dtype.T, x id) id {
	typ := e.scalar(to)
	switch {
	case typ == e.scalar(from):
		return x
	case from.IsFloat() && to.IsFloat():
		return e.exact(e.op(opFConvert, typ, x))
	case from.IsFloat():
		return e.op(bySign(to, opConvertFToS, opConvertFToU), typ, x)
	case to.IsFloat():
		return e.exact(e.op(bySign(from, opConvertSToF, opConvertUToF), typ, x))
	}
	return e.op(bySign(from, opSConvert, opUConvert), typ, x)
}
