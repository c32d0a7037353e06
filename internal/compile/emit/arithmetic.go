package emit

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// direct lists the primitives that are one kernel instruction.
var direct = map[graph.Op]kernel.Op{
	graph.Neg: kernel.Neg, graph.Abs: kernel.Abs, graph.Not: kernel.Not,
	graph.Floor: kernel.Floor, graph.Ceil: kernel.Ceil, graph.Round: kernel.Round,
	graph.Sqrt: kernel.Sqrt, graph.Rsqrt: kernel.Rsqrt, graph.Exp: kernel.Exp, graph.Expm1: kernel.Expm1,
	graph.Log: kernel.Log, graph.Log1p: kernel.Log1p, graph.Sin: kernel.Sin, graph.Cos: kernel.Cos,
	graph.Tanh: kernel.Tanh, graph.Sigmoid: kernel.Sigmoid, graph.Softplus: kernel.Softplus, graph.Erf: kernel.Erf,
	graph.Lgamma: kernel.Lgamma, graph.Digamma: kernel.Digamma, graph.Trigamma: kernel.Trigamma,
	graph.Add: kernel.Add, graph.Sub: kernel.Sub, graph.Mul: kernel.Mul, graph.Div: kernel.Div,
	graph.Mod: kernel.Mod, graph.Pow: kernel.Pow, graph.And: kernel.And, graph.Or: kernel.Or, graph.Xor: kernel.Xor,
	graph.Equal: kernel.Eq, graph.NotEqual: kernel.Ne, graph.Less: kernel.Lt, graph.LessEqual: kernel.Le,
}

// arithmetic emits an elementwise primitive. Values of narrow dtypes travel in 32 bits, but always
// hold what storing them would, so that a result does not depend on where kernels begin and end.
func (e *Emitter) arithmetic(n *graph.Node, x, y, z kernel.Value) kernel.Value {
	b, dt := e.B, n.In[0].DType
	op := n.Op
	switch {
	case op == graph.Cast:
		return e.Cast(dt, n.DType, x)
	case op == graph.Bitcast:
		return e.bitcast(dt, n.DType, x)
	case op == graph.Where:
		return b.Select(x, y, z)
	case op == graph.Maximum:
		return e.Accumulate(graph.Max, x, y)
	case op == graph.Minimum:
		return e.Accumulate(graph.Min, x, y)
	case op == graph.Shl || op == graph.Shr:
		return e.shiftBits(op, dt, x, y)
	case op == graph.Abs && dt.IsUnsigned():
		return x
	case (op == graph.Div || op == graph.Mod) && dt.IsInt():
		return e.Round(dt, e.floorDivide(op, x, y))
	case op.Comparison():
		if dt == dtype.Bool {
			x, y = e.Cast(dt, dtype.Int32, x), e.Cast(dt, dtype.Int32, y)
		}
		return b.Op(direct[op], x, y)
	case op == graph.Exp && e.BelowRowMax(n.In[0]):
		return e.Round(dt, b.Op(kernel.ExpNonPositive, x))
	case op == graph.And || op == graph.Or || op == graph.Xor: // the spare bits stay as they should be
		return b.Op(direct[op], x, y)
	case len(n.In) == 1:
		return e.Round(dt, b.Op(direct[op], x))
	}
	return e.Round(dt, b.Op(direct[n.Op], x, y))
}

// BelowRowMax reports whether the group computes n as an element less the maximum of its row.
func (e *Emitter) BelowRowMax(n *graph.Node) bool {
	g := e.Group
	return e.Program.Computes(g, n, graph.Sub) && e.Program.Computes(g, n.In[1], graph.Broadcast) &&
		e.Program.Computes(g, n.In[1].In[0], graph.Max) && n.In[1].In[0].In[0] == n.In[0]
}

// Round wraps or rounds a 32-bit value to a narrower dtype.
func (e *Emitter) Round(dt dtype.T, x kernel.Value) kernel.Value {
	b, wide := e.B, dt.Wide()
	switch {
	case dt == wide:
		return x
	case dt.IsHalf():
		return b.Narrow(dt, x)
	case dt.IsUnsigned():
		return b.Op(kernel.And, x, b.Bits(wide, dt.Mask()))
	}
	spare := b.Int(wide, 32-dt.Bits())
	return b.Op(kernel.Shr, b.Op(kernel.Shl, x, spare), spare)
}

// Accumulate joins two values as the reduction op does.
func (e *Emitter) Accumulate(op graph.Op, x, y kernel.Value) kernel.Value {
	b, dt := e.B, e.B.Type(x)
	pick, logical := kernel.Max, kernel.Or
	switch op {
	case graph.Sum:
		return e.Add(x, y)
	case graph.Prod:
		return e.Mul(x, y)
	case graph.Min:
		pick, logical = kernel.Min, kernel.And
	}
	switch {
	case dt == dtype.Bool:
		return b.Op(logical, x, y)
	case dt.IsFloat() && e.Style.SelectMinMax:
		low, high := y, x
		if op == graph.Min {
			low, high = x, y
		}
		return b.Select(b.Op(kernel.Or, b.Op(kernel.Ne, x, x), e.Less(low, high)), x, y)
	case dt.IsFloat():
		return b.Select(b.Op(kernel.Ne, x, x), x, b.Op(pick, x, y)) // Min and Max give y if that is the NaN
	}
	return b.Op(pick, x, y)
}

func (e *Emitter) shiftBits(op graph.Op, dt dtype.T, x, count kernel.Value) kernel.Value {
	b, wide := e.B, dt.Wide()
	shift, beyond := kernel.Shl, b.Int(wide, 0)
	if op == graph.Shr {
		shift = kernel.Shr
		if dt.IsSigned() {
			beyond = b.Op(kernel.Shr, x, b.Int(wide, wide.Bits()-1))
		}
	}
	c, known := b.Constant(count)
	known = known && c < uint64(dt.Bits())
	if op == graph.Shr && dt != wide { // the spare bits make every longer count right
		if !known {
			count = b.Convert(wide, b.Op(kernel.Min, b.Convert(dtype.Uint32, count), b.Int(dtype.Uint32, 31)))
		}
		return b.Op(shift, x, count)
	}
	shifted := e.Round(dt, b.Op(shift, x, count))
	if known {
		return shifted
	}
	return b.Select(e.Less(b.Convert(wide.Unsigned(), count), b.Int(wide.Unsigned(), dt.Bits())), shifted, beyond)
}

// floorDivide emits integer Div or Mod.
func (e *Emitter) floorDivide(op graph.Op, x, y kernel.Value) kernel.Value {
	b, dt := e.B, e.B.Type(x)
	zero, one := b.Int(dt, 0), b.Int(dt, 1)
	byZero := b.Op(kernel.Eq, y, zero)
	divisor := b.Select(byZero, one, y)
	if dt.IsSigned() { // MinInt / -1 overflows, and -MinInt / 1 is the wrapped answer
		negates := b.Op(kernel.Eq, y, b.Int(dt, -1))
		x, divisor = b.Select(negates, b.Op(kernel.Neg, x), x), b.Select(negates, one, divisor)
	}
	q := b.Op(kernel.Div, x, divisor)
	r := e.Sub(x, e.Mul(q, divisor))
	if dt.IsSigned() {
		roundedUp := e.Both(b.Op(kernel.Ne, r, zero), e.Less(b.Op(kernel.Xor, r, divisor), zero))
		q, r = b.Select(roundedUp, e.Sub(q, one), q), b.Select(roundedUp, e.Add(r, divisor), r)
	}
	if op == graph.Mod {
		return r
	}
	return b.Select(byZero, zero, q)
}
