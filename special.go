package axle

import (
	"math"

	"github.com/axle/axle/internal/compile/graph"
)

// Log2 returns the logarithms to base 2. It is exact for a power of 2.
func (t *Tensor) Log2() *Tensor {
	return t.eachWidened("Log2", func(x *node) *node {
		m, e := splitExponent(x)
		return e.Add(m.Apply(graph.Log).Scale(math.Log2E)).DerivedAs(x.Apply(graph.Log).Scale(math.Log2E))
	})
}

// Log10 returns the logarithms to base 10. It is exact for a power of 10.
func (t *Tensor) Log10() *Tensor {
	const head = 1233.0 / 4096 // of log10(2), and so short that its product with an exponent is exact
	return t.eachWidened("Log10", func(x *node) *node {
		m, e := splitExponent(x)
		rest := e.Scale(math.Ln2/math.Ln10 - head).Add(m.Apply(graph.Log).Scale(math.Log10E))
		return e.Scale(head).Add(rest).DerivedAs(x.Apply(graph.Log).Scale(math.Log10E))
	})
}

// LogAddExp returns log(exp(t) + exp(y)) without overflowing. Its gradient at equal infinities is zero.
func (t *Tensor) LogAddExp(y Operand) *Tensor { return t.pairWidened("LogAddExp", y, logAddExp) }

func logAddExp(x, y *node) *node {
	rises := x.Apply(graph.Less, y)
	low, high := rises.Select(x, y), rises.Select(y, x)
	noGap := x.Apply(graph.Equal, y).Apply(graph.And, isInf(x))
	return noGap.Select(x.Apply(graph.StopGrad), high.Add(noGap.Select(x.Number(0), low.Sub(high)).Apply(graph.Softplus)))
}

// Hypot returns sqrt(t² + y²), also where the squares would overflow or underflow. Its gradient at the origin is zero.
func (t *Tensor) Hypot(y Operand) *Tensor {
	return t.pairWidened("Hypot", y, func(x, y *node) *node {
		a, b, one := x.Apply(graph.Abs), y.Apply(graph.Abs), x.Number(1)
		plain := isInf(x).Apply(graph.Or, isInf(y)).Apply(graph.Or, equals(a.Add(b), 0))
		// Scaling by a power of two is exact. The bound on it leaves room for the gradient, which is scaled too.
		bound := byWidth(x, 0x1p90, 0x1p720)
		unit := binade(a.Apply(graph.Maximum, b)).Apply(graph.Maximum, x.Number(1/bound)).Apply(graph.Minimum, x.Number(bound))
		perUnit := one.Div(unit)
		p, q := plain.Select(one, x.Mul(perUnit)), plain.Select(one, y.Mul(perUnit))
		return plain.Select(isInf(x).Select(a, b), p.Mul(p).Add(q.Mul(q)).Apply(graph.Sqrt).Mul(unit))
	})
}
