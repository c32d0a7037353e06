package onnx

import (
	"math"

	"github.com/axle/axle"
)

func init() {
	for name, f := range map[string]func(x *tensor) *tensor{
		"Tan":   func(x *tensor) *tensor { return x.Sin().Div(x.Cos()) },
		"Atan":  arctangent,
		"Asin":  func(x *tensor) *tensor { return arctangent(x.Div(oneLess(x).Mul(x.Add(1)).Sqrt())) },
		"Acos":  func(x *tensor) *tensor { return arctangent(oneLess(x).Div(x.Add(1)).Sqrt()).Mul(2) },
		"Sinh":  func(x *tensor) *tensor { return x.Expm1().Sub(x.Neg().Expm1()).Mul(0.5) },
		"Cosh":  func(x *tensor) *tensor { return x.Exp().Add(x.Neg().Exp()).Mul(0.5) },
		"Atanh": func(x *tensor) *tensor { return x.Log1p().Sub(x.Neg().Log1p()).Mul(0.5) },
		"Acosh": func(x *tensor) *tensor { return x.Sub(1).Add(x.Sub(1).Sqrt().Mul(x.Add(1).Sqrt())).Log1p() },
		"Asinh": func(x *tensor) *tensor {
			a := x.Abs()
			small := a.Add(a.Square().Div(a.Square().Add(1).Sqrt().Add(1))).Log1p()
			return axle.Where(a.Greater(1e9), a.Log().Add(math.Ln2), small).Mul(x.Sign())
		},
	} {
		register(name, func(c *call) *tensor { return inFloats(c.in(0), f) })
	}
}

func oneLess(x *tensor) *tensor { return x.Neg().Add(1) }

// arctangent halves the angle three times, to where eight terms of the series are exact in float64.
func arctangent(x *tensor) *tensor {
	steep := x.Abs().Greater(1)
	z := axle.Where(steep, axle.Where(steep, x, 1).Reciprocal(), x)
	for range 3 {
		z = z.Div(z.Square().Add(1).Sqrt().Add(1))
	}
	square := z.Square()
	series := square.Mul(-1.0 / 15)
	for n := 13.0; n > 1; n -= 2 {
		series = series.Add(1 / n).Mul(square).Neg()
	}
	angle := series.Add(1).Mul(z).Mul(8)
	return axle.Where(steep, x.Sign().Mul(math.Pi/2).Sub(angle), angle)
}
