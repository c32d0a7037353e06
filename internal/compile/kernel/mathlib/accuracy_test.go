package mathlib_test

import (
	"flag"
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib/mathtest"
	"github.com/axle/axle/internal/dtype"
)

var samples = flag.Int("samples", 3000, "random arguments for each function and type")

var floats = []dtype.T{dtype.Float32, dtype.Float64}

func TestAccuracy(t *testing.T) {
	for _, dt := range floats {
		for _, op := range mathtest.Ops() {
			t.Run(fmt.Sprint(dt, "/", op), func(t *testing.T) {
				s := mathtest.NewSample(op, dt, *samples, 1)
				for _, m := range machines {
					got := m.run(t, elementwise(op, dt), s.X, s.Y)
					if worst := s.Worst(got, m.flushes(dt)); worst.ULPs > mathtest.Bound(op) {
						t.Errorf("%s: %v", m.name, worst)
					} else {
						t.Logf("%s: %.2f ulp", m.name, worst.ULPs)
					}
				}
			})
		}
	}
}

func TestDecayIsExp(t *testing.T) {
	for _, dt := range floats {
		x := mathtest.NewSample(kernel.Exp, dt, *samples, 3).X
		for i := range x {
			x[i] = -math.Abs(x[i])
		}
		for i := range 8000 { // through the subnormal results of both types
			x = append(x, -float64(i)/10)
		}
		for _, m := range machines {
			want := m.run(t, elementwise(kernel.Exp, dt), x, nil)
			for i, got := range m.run(t, elementwise(kernel.ExpNonPositive, dt), x, nil) {
				if got != want[i] && (!math.IsNaN(got) || !math.IsNaN(want[i])) {
					t.Fatalf("%s: %v decay(%v) = %v, and exp is %v", m.name, dt, x[i], got, want[i])
				}
			}
		}
	}
}

// Some results are compared with == by users, so being within a few ulps is not enough.
func TestExactResults(t *testing.T) {
	type row struct{ x, y, want float64 }
	rows := map[kernel.Op][]row{
		kernel.Exp:      {{0, 0, 1}, {math.Inf(-1), 0, 0}, {-1e9, 0, 0}},
		kernel.Expm1:    {{-50, 0, -1}},
		kernel.Log:      {{1, 0, 0}},
		kernel.Cos:      {{0, 0, 1}, {math.Pi, 0, -1}},
		kernel.Sin:      {{math.Pi / 2, 0, 1}},
		kernel.Tanh:     {{25, 0, 1}, {math.Inf(-1), 0, -1}},
		kernel.Sigmoid:  {{0, 0, 0.5}, {50, 0, 1}, {-1000, 0, 0}},
		kernel.Softplus: {{50, 0, 50}, {-1000, 0, 0}},
		kernel.Erf:      {{7, 0, 1}, {math.Inf(-1), 0, -1}},
		kernel.Lgamma:   {{1, 0, 0}, {2, 0, 0}},
		kernel.Rsqrt:    {{1, 0, 1}, {4, 0, 0.5}, {64, 0, 0.125}},
	}
	for n := 1.0; n < 4000; n++ {
		rows[kernel.Sqrt] = append(rows[kernel.Sqrt], row{n * n, 0, n})
		rows[kernel.Div] = append(rows[kernel.Div], row{n * 49, 49, n}, row{n * 3, n, 3}, row{n / 10, n / 10, 1})
		rows[kernel.Pow] = append(rows[kernel.Pow], row{n * n, 0.5, n}, row{n / 7, 1, n / 7})
		for power, p := 0.0, 1.0; math.Abs(p) < 1<<24 && power < 24; power, p = power+1, -p*n {
			rows[kernel.Pow] = append(rows[kernel.Pow], row{-n, power, p})
		}
	}
	for n := -126; n < 128; n++ {
		rows[kernel.Pow] = append(rows[kernel.Pow], row{2, float64(n), math.Ldexp(1, n)})
	}
	for op, rows := range rows {
		var x, y []float64
		for _, r := range rows {
			x, y = append(x, r.x), append(y, r.y)
		}
		for _, dt := range floats {
			for _, m := range machines {
				for i, got := range m.run(t, elementwise(op, dt), x, y) {
					if dt.FromFloat(got) != dt.FromFloat(rows[i].want) {
						t.Errorf("%s: %v %v(%v, %v) = %v, want %v", m.name, dt, op, x[i], y[i], got, rows[i].want)
						break
					}
				}
			}
		}
	}
}

// A value past 1 would make NaN of a later log(1-y) or sqrt(1-y*y).
func TestBoundedFunctionsStayInRange(t *testing.T) {
	x := make([]float64, 20000)
	for i := range x {
		x[i] = float64(i) / 499
	}
	for _, op := range []kernel.Op{kernel.Tanh, kernel.Sigmoid, kernel.Erf, kernel.Sin, kernel.Cos} {
		for _, dt := range floats {
			for _, m := range machines {
				for i, got := range m.run(t, elementwise(op, dt), x, nil) {
					if !(math.Abs(got) <= 1) {
						t.Fatalf("%s: %v %v(%v) = %v", m.name, dt, op, x[i], got)
					}
				}
			}
		}
	}
}

// Many drivers divide exactly without promising to.
func TestRefiningKeepsExactQuotients(t *testing.T) {
	for _, dt := range floats {
		s := mathtest.NewSample(kernel.Div, dt, *samples, 2)
		for _, fused := range []bool{false, true} {
			m := machine{target: hardware.Target{FusedFMA: fused}, modest: true}
			for i, got := range m.run(t, elementwise(kernel.Div, dt), s.X, s.Y) {
				want := dt.Float(dt.FromFloat(s.X[i] / s.Y[i]))
				if got != want && (math.Abs(want) > 0x1p-126 || dt == dtype.Float64 && !math.IsNaN(want)) {
					t.Fatalf("fused %v: %v %v / %v = %v, want %v", fused, dt, s.X[i], s.Y[i], got, want)
				}
			}
		}
	}
}

func TestDivisionByConstants(t *testing.T) {
	for _, dt := range floats {
		for _, c := range []float64{2, -0.25, 3, 0, math.Inf(1), 0x1p126, 0x1p127, 0x1p-126} {
			s := &mathtest.Sample{Op: kernel.Div, Type: dt}
			for _, x := range []float64{0, 1, -6, 1e30, 1e-30, math.Inf(1), math.NaN()} {
				s.Add(x, c)
			}
			k := mapping(dt, func(b *kernel.Builder, x, _ kernel.Value) kernel.Value {
				return b.Op(kernel.Div, x, b.Float(dt, c))
			})
			for _, m := range machines {
				if worst := s.Worst(m.run(t, k, s.X, nil), m.flushes(dt)); worst.ULPs > mathtest.Bound(kernel.Div) {
					t.Errorf("%s: %v: %v", m.name, dt, worst)
				}
			}
		}
	}
}
