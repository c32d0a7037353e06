package plan

import (
	"math/bits"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// param is a launch parameter. Equal values are one parameter only if they play one role in one place.
// Otherwise a length that happens to equal another size would get a kernel of its own.
type param struct {
	dtype dtype.T
	bits  uint64
	role  role
	place int // a number for the buffer, the term of an index or the call that it belongs to
}

type role uint8

const (
	roleNumber role = iota
	roleSize
	roleStride
	roleOffset
	roleBound
	roleDivisor
	roleMultiplier
	roleShift
	roleAhead
	roleLast
)

func (e *emitter) param(p param) kernel.Value {
	if e.p.team != nil && p.role != roleNumber { // such a kernel runs long enough to repay fixed sizes
		return e.b.Bits(p.dtype, p.bits)
	}
	id, ok := e.params[p]
	if !ok {
		id = e.b.DeclareParam(p.dtype)
		e.params[p] = id
		e.launch.Params = append(e.launch.Params, p.bits)
	}
	return e.b.Emit(kernel.Instr{Op: kernel.Param, Type: p.dtype, Imm: id})
}

// integer is a parameter of the type of indices.
func (e *emitter) integer(n int, r role, place int) kernel.Value {
	return e.param(param{e.intType, e.intType.FromInt(int64(n)), r, place})
}

// fixed is an integer that is part of the kernel.
func (e *emitter) fixed(n int) kernel.Value { return e.b.Int(e.intType, n) }

// size is an integer that the kernel gets at launch. Each call makes a new parameter.
func (e *emitter) size(n int) kernel.Value { return e.integer(n, roleSize, len(e.params)) }

// longIndex is the range from which an index is used enough to repay a kernel with its small factors built in.
const longIndex = 1 << 15

// builtIn reports whether n, which multiplies or divides part of ix, is better made part of the kernel.
// Only the few factors of vectors and of packed dtypes are.
func (e *emitter) builtIn(n int, ix *index) bool {
	lane := len(ix.terms) == 1 && ix.terms[0].kind == variable && e.b.Def(ix.terms[0].value).Op == kernel.Lane
	return n == 1 || (n == 2 || n == 4 || n == 8) && (ix.hi >= longIndex || e.p.team != nil || lane)
}

// splitBits divides x by the fixed power of two n.
func (e *emitter) splitBits(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.b.Op(kernel.Shr, x, e.fixed(bits.TrailingZeros(uint(n)))), e.b.Op(kernel.And, x, e.fixed(n-1))
}

// divide divides x, which is not negative, by a size that the kernel gets at launch.
func (e *emitter) divide(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.divideAt(-int(x), x, n)
}

// divideAt is divide with the parameters of the given place.
// In 32 bits it multiplies by the reciprocal, as integer division is slow on every device.
func (e *emitter) divideAt(place int, x kernel.Value, n int) (quotient, remainder kernel.Value) {
	b, divisor := e.b, e.integer(n, roleDivisor, place)
	if e.intType == dtype.Int64 {
		quotient = b.Op(kernel.Div, x, divisor)
	} else {
		shift := bits.Len(uint(n - 1))
		multiplier := uint64(1<<32*(1<<shift-n)/n + 1)
		u, place := b.Bitcast(dtype.Uint32, x), int(e.b.Def(divisor).Imm)
		high := b.Op(kernel.MulHi, u, e.param(param{dtype.Uint32, multiplier, roleMultiplier, place}))
		quotient = b.Bitcast(dtype.Int32, b.Op(kernel.Shr, e.add(high, u), e.param(param{dtype.Uint32, uint64(shift), roleShift, place})))
	}
	return quotient, e.sub(x, e.mul(quotient, divisor))
}

// compute emits an index.
func (e *emitter) compute(ix *index) kernel.Value { return e.computeAt(0, ix, 1) }

// address emits an index into mem, at which a vector of the given width starts.
func (e *emitter) address(mem kernel.MemID, ix *index, width int) kernel.Value {
	return e.computeAt(int(mem)+1, ix, width)
}

// computeAt gives each term a place below the given one, by the rank of its stride,
// so the copies of an access in an unrolled loop share their parameters.
func (e *emitter) computeAt(place int, ix *index, width int) kernel.Value {
	if v, ok := e.computed[ix]; ok && e.b.Visible(v) {
		return v
	}
	e.group.reach = max(e.group.reach, ix.hi)
	sum, constant := e.fixed(0), e.fixed(0)
	if ix.offset != 0 {
		sum = e.integer(ix.offset, roleOffset, place)
	}
	for _, t := range ix.terms {
		if t.kind == element && t.times == 1 {
			width = t.hi + 1
		}
	}
	for _, t := range ix.terms {
		own := place*257 + 1<<16
		for _, other := range ix.terms {
			if other.times < t.times {
				own++
			}
		}
		v := e.computeAtom(own, t.atom)
		if t.times == width || e.builtIn(t.times, ix) {
			v = e.mul(v, e.fixed(t.times))
		} else {
			v = e.mul(v, e.integer(t.times, roleStride, own))
		}
		if t.kind == element {
			constant = e.add(constant, v)
		} else {
			sum = e.add(sum, v)
		}
	}
	sum = e.add(sum, constant)
	e.computed[ix] = sum
	return sum
}

type division struct {
	of *index
	by int
}

func (e *emitter) computeAtom(place int, a *atom) kernel.Value {
	switch a.kind {
	case variable:
		return a.value
	case element:
		return e.fixed(a.by)
	case assumed:
		return e.computeAt(place, a.of, 1)
	}
	parts, ok := e.divided[division{a.of, a.by}]
	if !ok || !e.b.Visible(parts[0]) || !e.b.Visible(parts[1]) {
		if x := e.computeAt(place, a.of, 1); e.builtIn(a.by, a.of) {
			parts[0], parts[1] = e.splitBits(x, a.by)
		} else {
			parts[0], parts[1] = e.divideAt(place, x, a.by)
		}
		e.divided[division{a.of, a.by}] = parts
	}
	if a.kind == quotient {
		return parts[0]
	}
	return parts[1]
}
