package emit

import (
	"math/bits"

	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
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

func (e *Emitter) param(p param) kernel.Value {
	if e.Style.FixedSizes && p.role != roleNumber {
		return e.B.Bits(p.dtype, p.bits)
	}
	id, ok := e.params[p]
	if !ok {
		id = e.B.DeclareParam(p.dtype)
		e.params[p] = id
		e.Launch.Params = append(e.Launch.Params, p.bits)
	}
	return e.B.Emit(kernel.Instr{Op: kernel.Param, Type: p.dtype, Imm: id})
}

// Param is a value that the kernel gets at launch, even if its sizes are fixed.
func (e *Emitter) Param(dt dtype.T, bits uint64) kernel.Value {
	return e.param(param{dtype: dt, bits: bits, role: roleNumber})
}

// integer is a parameter of the type of indices.
func (e *Emitter) integer(n int, r role, place int) kernel.Value {
	return e.param(param{dtype: e.IndexType, bits: e.IndexType.FromInt(int64(n)), role: r, place: place})
}

// Fixed is an integer that is part of the kernel.
func (e *Emitter) Fixed(n int) kernel.Value { return e.B.Int(e.IndexType, n) }

// Size is an integer that the kernel gets at launch. Each call makes a new parameter.
func (e *Emitter) Size(n int) kernel.Value { return e.integer(n, roleSize, len(e.params)) }

// Bound is Size for the limit of an index. Calls with the same n and place share a parameter.
func (e *Emitter) Bound(n, place int) kernel.Value { return e.integer(n, roleBound, place) }

// Below emits ix < bound, once for a whole vector where the bound does not cut it.
func (e *Emitter) Below(ix *index.Index, bound int) kernel.Value {
	if base, _, width, ok := e.Aligned(ix); ok && bound%width == 0 {
		ix = base
	}
	return e.Less(e.Compute(ix), e.Bound(bound, 0))
}

// SplitBits divides x by the fixed power of two n.
func (e *Emitter) SplitBits(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.B.Op(kernel.Shr, x, e.Fixed(bits.TrailingZeros(uint(n)))), e.B.Op(kernel.And, x, e.Fixed(n-1))
}

// Divide divides x, which is not negative, by a size that the kernel gets at launch.
func (e *Emitter) Divide(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.divideAt(-int(x), x, n)
}

// DivideAnew is Divide with parameters of its own, even if x is also divided by a size that happens to be equal.
func (e *Emitter) DivideAnew(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.divideAt(len(e.params), x, n)
}

// divideAt is Divide with the parameters of the given place. Integer division is slow on every device,
// so in 32 bits it multiplies by a magic number, as Granlund and Montgomery do.
func (e *Emitter) divideAt(place int, x kernel.Value, n int) (quotient, remainder kernel.Value) {
	b, divisor := e.B, e.integer(n, roleDivisor, place)
	if e.IndexType == dtype.Int64 {
		quotient = b.Op(kernel.Div, x, divisor)
	} else {
		shift := bits.Len(uint(n - 1))
		magic := func(value int, r role) kernel.Value {
			return e.param(param{dtype: dtype.Uint32, bits: uint64(value), role: r, place: int(b.Def(divisor).Imm)})
		}
		u := b.Bitcast(dtype.Uint32, x)
		high := b.Op(kernel.MulHi, u, magic(1<<32*(1<<shift-n)/n+1, roleMultiplier))
		quotient = b.Bitcast(dtype.Int32, b.Op(kernel.Shr, e.Add(high, u), magic(shift, roleShift)))
	}
	return quotient, e.Sub(x, e.Mul(quotient, divisor))
}

// Compute emits an index.
func (e *Emitter) Compute(ix *index.Index) kernel.Value { return e.computeAt(0, ix, 1) }

// Address emits an index into an array.
func (e *Emitter) Address(array kernel.MemID, ix *index.Index) kernel.Value {
	return e.vectorAddress(array, ix, 1)
}

// vectorAddress is Address for the start of a vector of the given width.
func (e *Emitter) vectorAddress(array kernel.MemID, ix *index.Index, width int) kernel.Value {
	return e.computeAt(int(array)+1, ix, width)
}

// computeAt gives each term a place below the given one, by the rank of its stride,
// so the copies of an access in an unrolled loop share their parameters.
func (e *Emitter) computeAt(place int, ix *index.Index, width int) kernel.Value {
	if v, ok := e.addresses[ix]; ok && e.B.Visible(v) {
		return v
	}
	e.Group.MaxIndex = max(e.Group.MaxIndex, ix.Hi)
	sum, constant := e.Fixed(0), e.Fixed(0)
	if ix.Offset != 0 {
		sum = e.integer(ix.Offset, roleOffset, place)
	}
	for _, t := range ix.Terms {
		if t.Kind == index.Element && t.Times == 1 {
			width = t.Hi + 1
		}
	}
	for _, t := range ix.Terms {
		own := place*257 + 1<<16
		for _, other := range ix.Terms {
			own += ints.Bit(other.Times < t.Times)
		}
		v := e.computeAtom(own, t.Atom)
		if t.Times == width || e.builtIn(t.Times, ix) {
			v = e.Mul(v, e.Fixed(t.Times))
		} else {
			v = e.Mul(v, e.integer(t.Times, roleStride, own))
		}
		if t.Kind == index.Element {
			constant = e.Add(constant, v)
		} else {
			sum = e.Add(sum, v)
		}
	}
	sum = e.Add(sum, constant)
	e.addresses[ix] = sum
	return sum
}

// LongIndex is the range from which an index is used enough to repay a kernel with its small factors built in.
const LongIndex = 1 << 15

// builtIn reports whether n, which multiplies or divides part of ix, is better made part of the kernel.
// Only the few factors of vectors and of packed dtypes are.
func (e *Emitter) builtIn(n int, ix *index.Index) bool {
	isLane := len(ix.Terms) == 1 && ix.Terms[0].Kind == index.Variable && e.B.Def(ix.Terms[0].Value).Op == kernel.Lane
	return n == 1 || (n == 2 || n == 4 || n == 8) && (ix.Hi >= LongIndex || e.Style.FixedSizes || isLane)
}

type division struct {
	of *index.Index
	by int
}

func (e *Emitter) computeAtom(place int, a *index.Atom) kernel.Value {
	switch a.Kind {
	case index.Variable:
		return a.Value
	case index.Element:
		return e.Fixed(a.By)
	case index.Assumed:
		return e.computeAt(place, a.Of, 1)
	}
	parts, ok := e.divisions[division{a.Of, a.By}]
	if !ok || !e.B.Visible(parts[0]) || !e.B.Visible(parts[1]) {
		x := e.computeAt(place, a.Of, 1)
		if e.builtIn(a.By, a.Of) {
			parts[0], parts[1] = e.SplitBits(x, a.By)
		} else {
			parts[0], parts[1] = e.divideAt(place, x, a.By)
		}
		e.divisions[division{a.Of, a.By}] = parts
	}
	if a.Kind == index.Quotient {
		return parts[0]
	}
	return parts[1]
}
