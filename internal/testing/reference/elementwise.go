package reference

import (
	"math"
	"math/big"
)

// operand returns v, an array or a Go number, as an array.
func (a *Array) operand(v any) *Array {
	if b, ok := v.(*Array); ok {
		return b
	}
	return a.machine.Full(a.dtype, v)
}

// each applies f to the known elements, and gives an array of type t.
func (a *Array) each(t DType, f func(element) element) *Array {
	return a.machine.tabulate(t, a.shape, func(i int) element {
		if a.data[i].isUnknown() {
			return unknown
		}
		return f(a.machine.flushed(a.dtype, a.data[i]))
	})
}

// zip is each for two operands, which it broadcasts.
func (a *Array) zip(t DType, v any, f func(x, y element) element) *Array {
	b := a.operand(v)
	shape := Broadcast(a.shape, b.shape)
	xs, ys, m := a.BroadcastTo(shape...).data, b.BroadcastTo(shape...).data, a.machine
	return m.tabulate(t, shape, func(i int) element {
		if xs[i].isUnknown() || ys[i].isUnknown() {
			return unknown
		}
		return f(m.flushed(a.dtype, xs[i]), m.flushed(a.dtype, ys[i]))
	})
}

func (a *Array) integers(v any, f func(x, y int64) int64) *Array {
	return a.zip(a.dtype, v, func(x, y element) element { return element{n: a.dtype.wrap(f(x.n, y.n))} })
}

func (a *Array) arithmetic(v any, ints func(x, y int64) int64, floats func(x, y float64) element) *Array {
	if !a.dtype.isFloat() {
		return a.integers(v, ints)
	}
	return a.zip(a.dtype, v, func(x, y element) element { return a.machine.rounded(a.dtype, corners(x, y, floats)) })
}

// Add returns a + v.
func (a *Array) Add(v any) *Array {
	return a.arithmetic(v, func(x, y int64) int64 { return x + y }, exactSum)
}

// Sub returns a - v.
func (a *Array) Sub(v any) *Array { return a.Add(a.operand(v).Neg()) }

// Mul returns a * v.
func (a *Array) Mul(v any) *Array {
	return a.arithmetic(v, func(x, y int64) int64 { return x * y }, exactProduct)
}

// divide floors, and gives zeros for a zero divisor.
func (t DType) divide(x, y int64) (quotient, rest int64) {
	switch {
	case y == 0:
		return 0, 0
	case !t.signed:
		return int64(uint64(x) / uint64(y)), int64(uint64(x) % uint64(y))
	case x%y != 0 && (x < 0) != (y < 0):
		return x/y - 1, x%y + y
	}
	return x / y, x % y
}

// Div returns a / v, floored for integers.
func (a *Array) Div(v any) *Array {
	if !a.dtype.isFloat() {
		return a.integers(v, func(x, y int64) int64 { q, _ := a.dtype.divide(x, y); return q })
	}
	return a.zip(a.dtype, v, func(x, y element) element {
		if math.Signbit(y.lo) != math.Signbit(y.hi) && !x.isNaN() {
			return unknown
		}
		q := corners(x, y, func(x, y float64) element { return point(x / y) })
		return a.machine.approximate(a.dtype, q, a.machine.bound("Div"), Bound{Ulps: 0.5})
	})
}

// Mod returns the remainder, with the sign of v.
func (a *Array) Mod(v any) *Array {
	if !a.dtype.isFloat() {
		return a.integers(v, func(x, y int64) int64 { _, r := a.dtype.divide(x, y); return r })
	}
	return a.zip(a.dtype, v, func(x, y element) element {
		if !x.exact() || !y.exact() {
			return unknown
		}
		r := math.Mod(x.lo, y.lo)
		if a.machine.flushed(a.dtype, point(r)).holdsZero() && r != 0 {
			return unknown
		}
		if r != 0 && (r < 0) != (y.lo < 0) {
			return a.machine.rounded(a.dtype, exactSum(r, y.lo))
		}
		return a.machine.rounded(a.dtype, point(r))
	})
}

// Pow returns a to the power v. An integer to a negative power is the truncated fraction.
func (a *Array) Pow(v any) *Array {
	if !a.dtype.isFloat() {
		return a.integers(v, func(x, y int64) int64 {
			if a.dtype.less(y, 0) && x != 1 && x != -1 {
				return 0
			}
			modulus := new(big.Int).Lsh(big.NewInt(1), 64)
			return int64(new(big.Int).Exp(big.NewInt(x), new(big.Int).SetUint64(uint64(y)), modulus).Uint64())
		})
	}
	return a.zip(a.dtype, v, func(x, y element) element {
		if monotonic := x.lo > 0 && !y.isNaN() || y.exact() && (x.exact() || x.hi < 0); !monotonic {
			return unknown
		}
		// Go's Pow squares repeatedly, and takes the exponential of a logarithm for the fraction.
		own := Bound{Ulps: 4 + min(y.magnitude(), 0x1p53) + min(math.Abs(log(x.magnitude())), 750)}
		if math.IsNaN(own.Ulps) {
			own.Ulps = 0
		}
		p := corners(x, y, func(x, y float64) element { return point(pow(x, y)) })
		return a.machine.approximate(a.dtype, p, a.machine.bound("Pow"), own)
	})
}

// tied reports whether the machine may compare two floats as zeros, and then pick either as it is.
func (a *Array) tied(x, y element) bool {
	return a.machine.Flushes && max(x.magnitude(), y.magnitude()) <= a.dtype.wide().SmallestNormal()
}

func (a *Array) larger(x, y element) element {
	switch {
	case !a.dtype.isFloat() && a.dtype.less(x.n, y.n):
		return y
	case !a.dtype.isFloat():
		return x
	case a.tied(x, y):
		return eitherSign(x.join(y))
	}
	return eitherSign(element{lo: max(x.lo, y.lo), hi: max(x.hi, y.hi)})
}

func (a *Array) smaller(x, y element) element {
	return a.dtype.mirror(a.larger(a.dtype.mirror(x), a.dtype.mirror(y)))
}

// mirror reverses the order of a type's values.
func (t DType) mirror(e element) element {
	if t.isFloat() {
		return element{lo: -e.hi, hi: -e.lo}
	}
	return element{n: t.wrap(^e.n)}
}

// Maximum returns the larger of a and v, or NaN.
func (a *Array) Maximum(v any) *Array { return a.zip(a.dtype, v, a.larger) }

// Minimum returns the smaller of a and v, or NaN.
func (a *Array) Minimum(v any) *Array { return a.zip(a.dtype, v, a.smaller) }

// And returns a & v.
func (a *Array) And(v any) *Array { return a.integers(v, func(x, y int64) int64 { return x & y }) }

// Or returns a | v.
func (a *Array) Or(v any) *Array { return a.integers(v, func(x, y int64) int64 { return x | y }) }

// Xor returns a ^ v.
func (a *Array) Xor(v any) *Array { return a.integers(v, func(x, y int64) int64 { return x ^ y }) }

// Not flips every bit, or negates a bool.
func (a *Array) Not() *Array { return a.Xor(-1) }

// ShiftLeft returns a << v. A negative count shifts every bit out.
func (a *Array) ShiftLeft(v any) *Array {
	return a.integers(v, func(x, y int64) int64 { return x << uint64(y) })
}

// ShiftRight returns a >> v. A negative count shifts every bit out.
func (a *Array) ShiftRight(v any) *Array {
	return a.integers(v, func(x, y int64) int64 {
		if a.dtype.signed {
			return x >> uint64(y)
		}
		return int64(uint64(x) >> uint64(y))
	})
}

// decide is the answer to a comparison that surely holds, surely fails, or could go either way.
func decide(holds, fails bool) element {
	if !holds && !fails {
		return unknown
	}
	return truth(holds)
}

// Equal returns a == v.
func (a *Array) Equal(v any) *Array {
	return a.zip(boolType, v, func(x, y element) element {
		overlap := x.n == y.n && x.lo <= y.hi && y.lo <= x.hi
		return decide(overlap && x.exact() && y.exact(), !overlap)
	})
}

// Less returns a < v.
func (a *Array) Less(v any) *Array {
	return a.zip(boolType, v, func(x, y element) element {
		if !a.dtype.isFloat() {
			return truth(a.dtype.less(x.n, y.n))
		}
		possible := x.lo < y.hi
		return decide(x.hi < y.lo, !possible)
	})
}

// NotEqual returns a != v.
func (a *Array) NotEqual(v any) *Array { return a.Equal(v).Not() }

// LessEqual returns a <= v.
func (a *Array) LessEqual(v any) *Array { return a.Less(v).Or(a.Equal(v)) }

// Greater returns a > v.
func (a *Array) Greater(v any) *Array { return a.operand(v).Less(a) }

// GreaterEqual returns a >= v.
func (a *Array) GreaterEqual(v any) *Array { return a.operand(v).LessEqual(a) }

// IsNaN reports which elements are NaN.
func (a *Array) IsNaN() *Array {
	return a.each(boolType, func(e element) element { return truth(e.isNaN()) })
}

// Where picks from x where cond holds, and else from y. One of the two is an array.
func Where(cond *Array, x, y any) *Array {
	like, ok := x.(*Array)
	if !ok {
		like = y.(*Array)
	}
	a, b := like.operand(x), like.operand(y)
	shape := Broadcast(cond.shape, Broadcast(a.shape, b.shape))
	cond, a, b = cond.BroadcastTo(shape...), a.BroadcastTo(shape...), b.BroadcastTo(shape...)
	return a.machine.tabulate(a.dtype, shape, func(i int) element {
		switch {
		case cond.data[i].isUnknown():
			return unknown
		case cond.data[i].n != 0:
			return a.data[i]
		}
		return b.data[i]
	})
}

// Neg returns -a.
func (a *Array) Neg() *Array {
	return a.each(a.dtype, func(e element) element {
		if a.dtype.isFloat() {
			return element{lo: -e.hi, hi: -e.lo}
		}
		return element{n: a.dtype.wrap(-e.n)}
	})
}

// Abs returns the magnitude. The lowest integer is its own.
func (a *Array) Abs() *Array {
	if !a.dtype.isFloat() {
		return Where(a.Less(0), a.Neg(), a)
	}
	return a.each(a.dtype, func(e element) element {
		if e.holdsZero() {
			return element{hi: e.magnitude()}
		}
		return e.through(math.Abs)
	})
}

// Sign returns -1, 0, 1 or NaN.
func (a *Array) Sign() *Array {
	return Where(a.Greater(0), 1, Where(a.Less(0), -1, a.Maximum(0)))
}

// Square returns a * a.
func (a *Array) Square() *Array { return a.Abs().Mul(a.Abs()) }

// Reciprocal returns 1 / a.
func (a *Array) Reciprocal() *Array { return a.operand(1).Div(a) }

// Relu returns the larger of a and zero.
func (a *Array) Relu() *Array { return a.Maximum(0) }

// StopGrad returns a.
func (a *Array) StopGrad() *Array { return a }

// Cast converts to another type.
func (a *Array) Cast(to DType) *Array {
	if to.boolean {
		return a.NotEqual(0)
	}
	return a.each(to, func(e element) element {
		if !e.exact() && to.isFloat() {
			return a.machine.rounded(to, e)
		}
		low, high := to.convert(element{lo: e.lo, n: e.n}, a.dtype), to.convert(element{lo: e.hi, n: e.n}, a.dtype)
		if !to.isFloat() {
			if low != high {
				return unknown
			}
			return low
		}
		// The way to 16 bits may pass through float32.
		return a.machine.flushed(to, low.join(high).join(to.wide().convert(e, a.dtype).through(to.round)))
	})
}

// Bitcast reads the stored bits as another type of the same width.
func (a *Array) Bitcast(to DType) *Array {
	return a.each(to, func(e element) element {
		if e.isNaN() || math.Float64bits(e.lo) != math.Float64bits(e.hi) {
			return unknown
		}
		return to.decode(a.dtype.encode(e))
	})
}
