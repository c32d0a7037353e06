package mathtest

import (
	"math"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func TestMissMeasuresErrors(t *testing.T) {
	inf, negativeZero := math.Inf(1), math.Copysign(0, -1)
	for _, c := range []struct {
		op      kernel.Op
		t       dtype.T
		x, got  float64
		flushes bool
		want    float64
	}{
		{kernel.Exp, dtype.Float32, 0, 1 + 0x3p-23, false, 3},
		{kernel.Exp, dtype.Float64, 0x1p-54, 1, false, 0.25},
		{kernel.Exp, dtype.Float64, -0x1p-55, 1, false, 0.25},
		{kernel.Exp, dtype.Float32, 1, math.NaN(), false, inf},
		{kernel.Exp, dtype.Float32, 89, math.MaxFloat32, false, inf},
		{kernel.Log, dtype.Float64, -1, 0, false, inf},
		{kernel.Sin, dtype.Float64, negativeZero, 0, false, inf},
		{kernel.Sin, dtype.Float32, 0x7p-149, 0, false, 7},
		{kernel.Sin, dtype.Float32, 0x7p-149, 0, true, 0},
		{kernel.Log, dtype.Float32, 0x7p-149, -inf, true, 0},
	} {
		s := &Sample{Op: c.op, Type: c.t}
		s.Add(c.x, 0)
		if got := s.Worst([]float64{c.got}, c.flushes); got.ULPs != c.want && !(math.Abs(got.ULPs-c.want) < 1e-9) {
			t.Errorf("%v %v: %v; want an error of %v", c.t, c.op, got, c.want)
		}
	}
}

// The expected values are mpmath's.
func TestPreciseReferences(t *testing.T) {
	for _, c := range []struct {
		f    func(number) number
		x    float64
		want string
	}{
		{exp, -700.25, "7.6787238131108722116498874443789e-305"},
		{expm1, 1e-10, "1.0000000000500000364338639858077e-10"},
		{log, 1e-300, "-690.7755278982137051803383445701"},
		{log1p, -0.25, "-0.28768207245178092743921900599383"},
		{sin, 1e+300, "-0.81788191211590859704588528275543"},
		{cos, 11, "0.0044256979880507857483550247239416"},
		{tanh, 0.75, "0.6351489523872873192144343573125"},
		{softplus, 3, "3.0485873515737420587589259198547"},
		{erf, -2.5, "-0.99959304798255504106043578426003"},
		{lgamma, 1.001, "-0.00057639359828330615151916241750693"},
		{lgamma, -2.457, "0.000037496305958099788484450853326824"},
		{digamma, -7.3, "4.3373073055100501421813290784377"},
		{trigamma, -0.3, "13.945160267805722488901408218127"},
	} {
		want, _ := fresh().SetString(c.want)
		if got := c.f(num(c.x)); math.Abs(nearest(quo(sub(got, want), want))) > 1e-28 {
			t.Errorf("at %v: got %.32g, want %s", c.x, got, c.want)
		}
	}
}
