package graph

import "math"

// Slope names a function that is computed by a series or an iteration. Differentiating that would lose accuracy with
// each order, so the derivative is a formula in the function's argument and value. It is the Attrs of a StraightThrough.
type Slope uint8

// The functions.
const (
	OfAtan Slope = iota
	OfAsin
	OfAcos
	OfErfInv
	OfAsinh
	OfAcosh
)

func (s Slope) String() string {
	return "slope of " + [...]string{OfAtan: "atan", OfAsin: "asin", OfAcos: "acos", OfErfInv: "erfinv", OfAsinh: "asinh", OfAcosh: "acosh"}[s]
}
func (s Slope) appendKey(key []byte) []byte { return append(key, byte(s)) }

// WithSlope returns n, which is the given function of x, with that function's exact derivatives.
func (n *Node) WithSlope(s Slope, x *Node) *Node {
	y := n.DerivedAs(x)
	y.Attrs = s
	return y
}

// derivative is given the marked value y, so that a further derivative follows the formula too.
func (s Slope) derivative(x, y, g *Node) *Node {
	one := x.Number(1)
	switch s {
	case OfAtan:
		return g.Div(x.Mul(x).Add(one))
	case OfAsin: // as a product, 1 - x² does not cancel near ±1
		return g.Div(one.Sub(x).Mul(one.Add(x)).Apply(Sqrt))
	case OfAcos:
		return OfAsin.derivative(x, y, g).Apply(Neg)
	case OfAsinh:
		return g.Div(rootNear(x.Apply(Abs), x, func(x *Node) *Node { return x.Mul(x).Add(one) }))
	case OfAcosh: // the Maximum keeps the product negative below -1
		return g.Div(rootNear(x, x, func(x *Node) *Node { return x.Sub(one).Mul(x.Add(one).Apply(Maximum, one)) }))
	}
	return g.Scale(math.SqrtPi / 2).Mul(y.Mul(y).Apply(Exp))
}

// rootNear is the root of square(x), which is x² ± 1. Where size is so large that this rounds to x², and might overflow, it is size.
func rootNear(size, x *Node, square func(x *Node) *Node) *Node {
	far := x.Number(0x1p28).Apply(Less, size)
	return far.Select(size, square(far.Select(x.Number(2), x)).Apply(Sqrt))
}
