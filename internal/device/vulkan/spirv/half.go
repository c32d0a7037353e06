package spirv

import "github.com/axle/axle/internal/dtype"

// Fields of a float32, and the float32 bits of float16's landmarks.
const (
	magnitude32 = 0x7fffffff
	infinity32  = 0x7f800000
	oneHalf32   = 0x3f000000

	rebias       = (127 - 15) << 23
	leastNormal  = (127 - 14) << 23
	leastTiny    = (127 - 24) << 23
	pastGreatest = (127 + 16) << 23
)

// nativeFloat16 reports whether the device's own conversions are sure to be those of IEEE 754.
func (e *emitter) nativeFloat16() bool {
	o := e.options
	return o.Float16 && o.RoundEven16 && o.KeepTiny16 && o.PreserveSpecials16
}

func (e *emitter) asFloat(bits id) id { return e.op(opBitcast, e.scalar(dtype.Float32), bits) }

func (e *emitter) narrow(half dtype.T, x id) id {
	if half == dtype.BFloat16 && e.roundsByAdding() {
		return e.asFloat(e.addToRound(x))
	}
	if half == dtype.BFloat16 {
		return e.asFloat(e.roundBFloat16(x))
	}
	bits := e.packHalves(half, x)
	if e.nativeFloat16() {
		// Drivers drop a conversion that is undone at once.
		bits = e.wordOp(opBitwiseXor, bits, e.opaqueZero)
	}
	return e.unpackHalf(half, bits, 0)
}

// packHalves rounds one or two float32 values into the halves of a word, the lower first.
func (e *emitter) packHalves(half dtype.T, xs ...id) id {
	if half == dtype.Float16 && e.nativeFloat16() {
		pair := [2]id{xs[0], e.constant(dtype.Float32, 0)}
		copy(pair[:], xs)
		return e.wordOp(opBitcast, e.exact(e.op(opFConvert, e.vector(half, 2), e.join(dtype.Float32, pair[:]...))))
	}
	if half == dtype.BFloat16 {
		return e.packRounded(e.roundBFloat16, xs)
	}
	return e.packRounded(e.roundFloat16, xs)
}

// packRounded is packHalves, given a rounding that leaves its result in the upper half of a word.
func (e *emitter) packRounded(round func(id) id, xs []id) id {
	word := e.withConstant(opShiftRightLogical, round(xs[0]), 16)
	if len(xs) == 2 {
		word = e.wordOp(opBitwiseOr, word, round(xs[1]))
	}
	return word
}

// biasToEven adds to a word what makes dropping its n low bits round to nearest even.
func (e *emitter) biasToEven(x id, n uint32) id {
	odd := e.withConstant(opBitwiseAnd, e.withConstant(opShiftRightLogical, x, n), 1)
	return e.wordOp(opIAdd, e.withConstant(opIAdd, x, 1<<(n-1)-1), odd)
}

// below selects then where the word x is below limit.
func (e *emitter) below(x id, limit uint32, then, otherwise id) id {
	return e.wordOp(opSelect, e.test(opULessThan, x, e.word(limit)), then, otherwise)
}

// roundBFloat16 returns a word with the float32 x as a bfloat16 in its upper half, and zeros below.
func (e *emitter) roundBFloat16(x id) id {
	bits := e.wordOp(opBitcast, x)
	quiet := e.withConstant(opBitwiseOr, bits, 0x40<<16)
	return e.withConstant(opBitwiseAnd, e.wordOp(opSelect, e.test(opFUnordNotEqual, x, x), quiet, e.biasToEven(bits, 16)), 0xffff0000)
}

// roundsByAdding reports whether addToRound may be used. It is wrong for subnormals, and its products must not underflow.
func (e *emitter) roundsByAdding() bool { return e.options.FusedFMA && !e.options.KeepTiny32 }

// addToRound is roundBFloat16 with half the integer work, which GPUs are slower at. Float arithmetic adds
// just under half a last place, and the rest of it if that place is odd; infinities, NaN and zeros see to themselves.
func (e *emitter) addToRound(x id) id {
	bits := e.wordOp(opBitcast, x)
	add := func(mask uint32, scale float64) {
		part, by := e.asFloat(e.withConstant(opBitwiseAnd, bits, mask)), e.constant(dtype.Float32, dtype.Float32.FromFloat(scale))
		x = e.exact(e.op(opExtInst, e.scalar(dtype.Float32), e.glsl, glslFma, part, by, x))
	}
	const power = 1<<31 | infinity32
	add(power, 0x1p-8-0x1p-16-0x1p-23)
	add(power|1<<16, 0x1p-16)
	return e.withConstant(opBitwiseAnd, e.wordOp(opBitcast, x), 0xffff0000)
}

// roundFloat16 is roundBFloat16 for float16.
func (e *emitter) roundFloat16(x id) id {
	bits := e.wordOp(opBitcast, x)
	size := e.withConstant(opBitwiseAnd, bits, magnitude32)
	// The last place of 0.5 is the least float16, so adding it rounds a subnormal result.
	sum := e.exact(e.op(opFAdd, e.scalar(dtype.Float32), e.asFloat(size), e.constant(dtype.Float32, oneHalf32)))
	tiny := e.withConstant(opISub, e.wordOp(opBitcast, sum), oneHalf32)
	normal := e.withConstant(opShiftRightLogical, e.biasToEven(e.withConstant(opISub, size, rebias), 13), 13)
	special := e.below(size, infinity32+1, e.word(0x7c00), e.word(0x7e00))
	rounded := e.below(size, leastNormal, tiny, e.below(size, pastGreatest, normal, special))
	return e.wordOp(opBitwiseOr, e.withConstant(opShiftLeftLogical, rounded, 16), e.withConstant(opBitwiseAnd, bits, 1<<31))
}

// unpackHalf widens the lower (0) or upper (1) half of a word.
func (e *emitter) unpackHalf(half dtype.T, word id, which uint32) id {
	float := e.scalar(dtype.Float32)
	if half == dtype.Float16 && e.nativeFloat16() {
		pair := e.op(opBitcast, e.vector(half, 2), word)
		return e.op(opFConvert, float, e.op(opCompositeExtract, e.scalar(half), pair, which))
	}
	top := e.withConstant(opBitwiseAnd, e.withConstant(opShiftLeftLogical, word, 16-16*which), 0xffff0000)
	if half == dtype.BFloat16 {
		return e.asFloat(top)
	}
	size := e.withConstant(opShiftRightLogical, e.withConstant(opBitwiseAnd, top, magnitude32), 16)
	tiny := e.exact(e.op(opFMul, float, e.op(opConvertUToF, float, size), e.constant(dtype.Float32, leastTiny)))
	moved := e.withConstant(opShiftLeftLogical, size, 13)
	large := e.below(size, 0x7c00, e.withConstant(opIAdd, moved, rebias), e.withConstant(opBitwiseOr, moved, infinity32))
	widened := e.below(size, 0x400, e.wordOp(opBitcast, tiny), large)
	return e.asFloat(e.wordOp(opBitwiseOr, widened, e.withConstant(opBitwiseAnd, top, 1<<31)))
}
