package stablehlo

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// direct names the primitives that an operation matches exactly.
var direct = map[graph.Op]string{
	graph.Neg: "negate", graph.Abs: "abs", graph.Not: "not",
	graph.Floor: "floor", graph.Ceil: "ceil", graph.Round: "round_nearest_even",
	graph.Sqrt: "sqrt", graph.Rsqrt: "rsqrt", graph.Exp: "exponential", graph.Expm1: "exponential_minus_one",
	graph.Log: "log", graph.Sin: "sine", graph.Cos: "cosine", graph.Tanh: "tanh",
	graph.Erf: "chlo.erf",
	graph.Add: "add", graph.Sub: "subtract", graph.Mul: "multiply",
	graph.Maximum: "maximum", graph.Minimum: "minimum",
	graph.And: "and", graph.Or: "or", graph.Xor: "xor", graph.Shl: "shift_left", graph.Shr: "shift_right_logical",
}

var directions = map[graph.Op]string{graph.Equal: "EQ", graph.NotEqual: "NE", graph.Less: "LT", graph.LessEqual: "LE"}

func (e *emitter) elementwise(n *graph.Node, in []value) value {
	switch n.Op {
	case graph.Bitcast:
		return e.bitcast(in[0], n.DType)
	case graph.Where:
		return e.where(in[0], in[1], in[2])
	}
	for i := range in {
		if foldedWrongly(n, n.In[i]) {
			in[i] = e.splat(n.In[i], true)
		}
		in[i] = e.widen(in[i])
		if rewritten(n, n.In[i]) {
			in[i] = e.hide(in[i])
		}
	}
	return e.convert(e.compute(n, in), n.DType)
}

// compute applies n to inputs that are not 16-bit floats.
func (e *emitter) compute(n *graph.Node, in []value) value {
	x := in[0]
	switch op := n.Op; {
	case op == graph.Cast:
		return e.cast(x, n.DType)
	case op.Comparison():
		return e.compare(directions[op], x, in[1])
	case op == graph.Abs && x.DType.IsUnsigned():
		return x
	case op == graph.Neg && narrow(x.DType):
		return e.negate(x)
	case op == graph.Abs && narrow(x.DType):
		return e.each("maximum", x, e.negate(x))
	case op == graph.Shr && x.DType.IsSigned():
		return e.each("shift_right_arithmetic", in...)
	case op == graph.Div && x.DType.IsFloat():
		// XLA turns division by a broadcast into multiplication by its reciprocal, after which 49/49 is
		// not 1. A divisor that depends on x is no broadcast.
		return e.each("divide", x, e.where(e.compare("EQ", x, x), in[1], x))
	case op == graph.Div:
		return e.floorDiv(x, in[1])
	case op == graph.Mod:
		return e.mod(x, in[1])
	case op == graph.Pow:
		return e.pow(x, in[1])
	case composed[op] != nil:
		return composed[op](e, x)
	case direct[op] != "":
		return e.each(direct[op], in...)
	}
	return e.refuse(n)
}

func narrow(dt dtype.T) bool { return dt.IsInt() && dt.Bits() < 32 }

// negate subtracts from a zero that the compiler cannot see. NVIDIA's negates a narrow integer in 32 bits
// and may forget to wrap it.
func (e *emitter) negate(x value) value {
	return e.each("subtract", e.splat(graph.Splat(x.DType, 0, x.Shape), true), x)
}

// foldedWrongly reports whether input is a constant that XLA must not see: it takes x+0 for x, which it is
// not if x is -0, and makes a negation of 0-x and of x*-1.
func foldedWrongly(n, input *graph.Node) bool {
	switch n.Op {
	case graph.Add:
		return n.DType.IsFloat() && input.Is(0)
	case graph.Sub:
		return (n.DType.IsFloat() || narrow(n.DType)) && input.Is(0)
	case graph.Mul, graph.Div:
		return narrow(n.DType) && input.Op == graph.Const && input.Bits == n.DType.Mask()
	}
	return false
}

// rewritten reports whether XLA would merge n with its input by an identity of real numbers, such as
// log(exp(x)) = x or a/b/c = a/(b*c), that fails where floats overflow.
func rewritten(n, input *graph.Node) bool {
	if !n.DType.IsFloat() {
		return false
	}
	switch n.Op {
	case graph.Log:
		return input.Op == graph.Exp || input.Op == graph.Pow
	case graph.Div, graph.Rsqrt:
		return input.Op == graph.Div || input.Op == graph.Pow
	case graph.Pow:
		return input.Op == graph.Exp
	case graph.Mul:
		return n.In[0].Op == graph.Exp && n.In[1].Op == graph.Exp
	case graph.Sqrt:
		return input.Op == graph.Mul && input.In[0] == input.In[1]
	}
	return false
}

// hide returns x in a form that XLA's simplifier does not look through. Unlike a barrier, it fuses.
func (e *emitter) hide(x value) value {
	return e.where(e.compare("EQ", x, x), x, e.number(x, math.NaN()))
}

func (e *emitter) cast(x value, to dtype.T) value {
	switch {
	case to == dtype.Bool:
		return e.compare("NE", x, e.full(x.Type, 0))
	case to.IsHalf():
		return e.convert(x, dtype.Float32)
	case !x.DType.IsFloat() || to.IsFloat():
		return e.convert(x, to)
	}
	// StableHLO leaves what is out of range to the implementation. Highest, as a float, is exact or rounds up.
	result := e.convert(x, to)
	for _, end := range []struct {
		direction string
		bits      uint64
	}{{"GE", to.Highest()}, {"LE", to.Lowest()}} {
		beyond := e.compare(end.direction, x, e.number(x, to.Float(end.bits)))
		result = e.where(beyond, e.full(result.Type, end.bits), result)
	}
	return e.where(e.compare("EQ", x, x), result, e.full(result.Type, 0))
}

// safeDivisor replaces by 1 the integers that hardware may trap on: 0, and -1 if signed.
func (e *emitter) safeDivisor(y value) value {
	traps := e.compare("EQ", y, e.number(y, 0))
	if y.DType.IsSigned() {
		traps = e.each("or", traps, e.compare("EQ", y, e.number(y, -1)))
	}
	return e.where(traps, e.number(y, 1), y)
}

// opposed reports where a truncating division's remainder is not zero and differs in sign from the divisor.
func (e *emitter) opposed(remainder, y value) value {
	zero := e.number(y, 0)
	differ := e.each("xor", e.compare("LT", remainder, zero), e.compare("LT", y, zero))
	return e.each("and", differ, e.compare("NE", remainder, zero))
}

func (e *emitter) floorDiv(x, y value) value {
	safe := e.safeDivisor(y)
	quotient := e.each("divide", x, safe)
	if x.DType.IsSigned() {
		remainder := e.each("subtract", x, e.each("multiply", quotient, safe))
		quotient = e.each("subtract", quotient, e.convert(e.opposed(remainder, y), x.DType))
	}
	// Where the divisor was replaced it is 0 or -1, and the quotient is the product.
	return e.where(e.compare("EQ", safe, y), quotient, e.each("multiply", x, y))
}

func (e *emitter) mod(x, y value) value {
	if x.DType.IsInt() {
		y = e.safeDivisor(y)
	}
	remainder := e.each("remainder", x, y)
	if x.DType.IsUnsigned() {
		return remainder
	}
	result := e.where(e.opposed(remainder, y), e.each("add", remainder, y), remainder)
	if x.DType.IsInt() {
		return result
	}
	// A zero takes the divisor's sign too.
	size := e.each("abs", result)
	return e.where(e.compare("LT", y, e.number(y, 0)), e.each("negate", size), size)
}
