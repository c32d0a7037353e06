package axle

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// Erfc returns 1 - erf(t), accurately also where that is tiny.
func (t *Tensor) Erfc() *Tensor {
	return t.eachWidened("Erfc", func(x *node) *node {
		tail := upperTail(x.Apply(graph.Abs))
		return signBit(x).Select(x.Number(2).Sub(tail), tail).DerivedAs(x.Apply(graph.Erf).Apply(graph.Neg))
	})
}

// These polynomials interpolate at Chebyshev's nodes. Their constant terms come first.
var (
	// The p of upperTail, for x up to 10.5 and 27.5.
	erfcPoly32 = []float64{
		1.4577465, 0.3591184, -0.008914353, -0.045936577, 0.0014330342, 0.011423391, 0.00055112876, -0.0032486324, -0.0006628531, 0.00071691157,
		0.00029917533,
	}
	erfcPoly64 = []float64{
		1.5288520835389392, 0.3361699728199939, -0.09969972202015123, -0.009239989996883812, 0.02520652137419143, -0.007796684708899318,
		-0.004104917444465299, 0.003862571060229153, -9.603934981019339e-05, -0.0011810474334405412, 0.0004047861226998474, 0.0002508111916311732,
		-0.00019866705620536813, -2.319602238861433e-05, 6.674235298733174e-05, -1.0153046970584344e-05, -1.7122999923476918e-05,
		7.194446143158583e-06, 3.1358542304514424e-06, -2.789851744186456e-06, -2.518236092442135e-07, 8.02521393886689e-07,
		-5.589043228564385e-08, -1.6934275034863834e-07, 1.6353238027138688e-08, 2.0279862846371817e-08,
	}

	// erfinv(x)/x, in w - 2.5 for w up to 5, and in √w - 3 from there to 16. w is -log(1 - x²).
	erfInvCentrePoly = []float64{
		1.5014094, 0.24664028, -0.004177393, -0.0012527264, 0.00021834939, -4.97242e-06, -3.4639852e-06, 4.6813136e-07, 2.3335968e-08,
		-8.931926e-09,
	}
	erfInvTailPoly = []float64{
		2.8329768, 1.001675, 0.009445744, -0.007639139, 0.0056826784, -0.0035878157, 0.0014972225, -7.60479e-05, -0.00031992668, 0.00012924176,
	}
)

func polynomial(x *node, coefficients []float64) *node {
	last := len(coefficients) - 1
	sum := x.Number(coefficients[last])
	for _, c := range slices.Backward(coefficients[:last]) {
		sum = plus(sum.Mul(x), c)
	}
	return sum
}

// upperTail is erfc for x ≥ 0, as exp(-x²) / (1 + x·p(u)). p rises gently from 2/√π to √π, as u = (x-c)/(x+c) goes from -1 to 1.
func upperTail(x *node) *node {
	x = x.Apply(graph.Minimum, x.Number(byWidth(x, 10.5, 27.5))) // the result is 0 from here on
	c := byWidth(x, 2.0, 3)
	p := polynomial(plus(x, -c).Div(plus(x, c)), byWidth(x, erfcPoly32, erfcPoly64))
	// exp would magnify the rounding of x², so x is split into a head whose square is exact, and the rest.
	grid := byWidth(x, 0x1p8, 0x1p20)
	head := x.Scale(grid).Apply(graph.Round).Scale(1 / grid)
	rest := head.Sub(x).Mul(head.Add(x))
	bell := head.Mul(head).Apply(graph.Neg).Apply(graph.Exp)
	return bell.Add(bell.Mul(rest.Mul(polynomial(rest, []float64{1, 1.0 / 2, 1.0 / 6, 1.0 / 24})))).Div(plus(x.Mul(p), 1))
}

// ErfInv returns the inverse of the error function: ±Inf at ±1, and NaN beyond.
func (t *Tensor) ErfInv() *Tensor {
	return t.eachWidened("ErfInv", func(x *node) *node {
		a := magnitude(x)
		atEnd := equals(a, 1)
		inner := atEnd.Select(x.Number(0), a)
		y := erfInvOf(inner).WithSlope(graph.OfErfInv, inner)
		return timesSign(atEnd.Select(atEnd.Select(a, x.Number(0)).Scale(math.Inf(1)), y), x)
	})
}

// erfInvOf is for x in [0, 1). Float32 has polynomials in Giles's variables, and Float64 refines an estimate.
func erfInvOf(x *node) *node {
	short := x.Number(1).Sub(x)
	if x.DType == dtype.Float32 {
		w := short.Mul(plus(x, 1)).Apply(graph.Log).Apply(graph.Neg)
		return x.Mul(above(w, 5).Select(polynomial(plus(w.Apply(graph.Sqrt), -3), erfInvTailPoly), polynomial(plus(w, -2.5), erfInvCentrePoly)))
	}
	y := erfInvEstimate(x)
	for range 2 {
		y = erfInvNear(y, above(x, 0.5).Select(upperTail(y).Sub(short), x.Sub(y.Apply(graph.Erf))))
	}
	return y
}

// erfInvEstimate is Winitzki's approximation for x ≥ 0, which is within 0.2%.
func erfInvEstimate(x *node) *node {
	const a = 0.147
	log := x.Mul(x).Apply(graph.Neg).Apply(graph.Log1p)
	b, c := plus(log.Scale(0.5), 2/(math.Pi*a)), log.Scale(-1/a)
	return c.Div(b.Mul(b).Add(c).Apply(graph.Sqrt).Add(b)).Apply(graph.Sqrt)
}

// erfInvNear is the Taylor series of erfinv(erf(y) + d), up to d⁴.
func erfInvNear(y, d *node) *node {
	square := y.Mul(y)
	u := d.Mul(square.Apply(graph.Exp).Scale(math.SqrtPi / 2))
	third, fourth := plus(square.Scale(4.0/3), 1.0/3), y.Mul(plus(square.Scale(2), 7.0/6))
	return y.Add(u.Add(u.Mul(u).Mul(y.Add(u.Mul(third.Add(u.Mul(fourth)))))))
}
