package graph

import (
	"math"

	"github.com/axle/axle/internal/dtype"
)

// Is reports whether n is the constant v. It tells the two zeros of a float apart.
func (n *Node) Is(v float64) bool { return n.Op == Const && n.Bits == n.DType.FromFloat(v) }

func simplifyElementwise(n *Node) *Node {
	if folded := foldConstants(n); folded != nil {
		return folded
	}
	x, y := n.In[0], n.In[len(n.In)-1]
	negativeZero := math.Copysign(0, -1) // x + 0 is not x when x is -0
	switch n.Op {
	case Neg, Not:
		if x.Op == n.Op {
			return x.In[0]
		}
	case Add:
		return without(x, y, negativeZero)
	case Mul:
		return without(x, y, 1)
	case Or, Xor:
		return without(x, y, 0)
	case And:
		if x.Is(0) || y.Is(0) {
			return n.Number(0)
		}
	case Sub, Shl, Shr:
		if y.Is(0) {
			return x
		}
	case Div:
		return simplifyDivision(x, y)
	case Pow:
		if y.Is(1) {
			return x
		} else if y.Is(2) {
			return x.Mul(x)
		}
	case LessEqual:
		if x.Is(0) && isCounting(y) {
			return Splat(dtype.Bool, 1, n.Shape)
		}
	case Where:
		if x.Op == Const {
			return n.In[2-x.Bits]
		} else if n.In[1] == y {
			return y
		}
	}
	return nil
}

// isCounting reports whether n shows the elements of an Iota, which are never negative.
func isCounting(n *Node) bool {
	if n = n.BehindViews(); n.Op == Cast && n.DType == dtype.Int64 {
		n = n.In[0].BehindViews()
	}
	return n.Op == Iota
}

// without returns the operand that is not the identity element, if one is.
func without(x, y *Node, identity float64) *Node {
	switch {
	case y.Is(identity):
		return x
	case x.Is(identity):
		return y
	}
	return nil
}

// simplifyDivision multiplies instead where the reciprocal is exact in every float type.
func simplifyDivision(x, y *Node) *Node {
	if y.Is(1) {
		return x
	}
	if y.Op != Const || !y.DType.IsFloat() {
		return nil
	}
	v := y.DType.Float(y.Bits)
	if fraction, exponent := math.Frexp(v); math.Abs(fraction) == 0.5 && exponent > -13 && exponent <= 14 {
		return x.Scale(1 / v)
	}
	return nil
}

// foldConstants covers the float arithmetic that derivatives leave behind. Computing in float64
// and rounding again gives the same result as the narrower type would for these operations.
// It also covers the casts of zero points, and the square roots in the scale of an exported attention.
func foldConstants(n *Node) *Node {
	if x := n.In[0]; n.Op == Cast && x.Op == Const && x.DType.IsInt() && x.DType.Bits() <= 32 {
		switch value := x.DType.Int(x.Bits); {
		case n.DType.IsInt():
			return n.Integer(int(value))
		case n.DType == dtype.Float32:
			return n.Number(float64(value))
		}
	}
	for _, in := range n.In {
		if in.Op != Const || !in.DType.IsFloat() {
			return nil
		}
	}
	dt := n.In[0].DType
	x, y := dt.Float(n.In[0].Bits), dt.Float(n.In[len(n.In)-1].Bits)
	switch n.Op {
	case Cast:
		if n.DType.IsFloat() {
			return n.Number(x)
		}
	case Neg:
		return n.Number(-x)
	case Add:
		return n.Number(x + y)
	case Sub:
		return n.Number(x - y)
	case Mul:
		return n.Number(x * y)
	case Div:
		return n.Number(x / y)
	case Sqrt:
		if x >= 0 {
			return n.Number(math.Sqrt(x))
		}
	case Equal:
		if x == y {
			return Splat(dtype.Bool, 1, n.Shape)
		}
		return Splat(dtype.Bool, 0, n.Shape)
	}
	return nil
}
