package mathlib_test

import (
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib"
	"github.com/axle/axle/internal/compile/kernel/mathlib/mathtest"
	"github.com/axle/axle/internal/dtype"
)

func TestFloat32NeedsNoWiderType(t *testing.T) {
	for _, op := range mathtest.Ops() {
		for _, m := range machines {
			for _, in := range mathlib.Lower(elementwise(op, dtype.Float32), &m.target).Body {
				if in.Type.Bits() > 32 {
					t.Fatalf("%s: %v uses %v", m.name, op, in.Type)
				}
			}
		}
	}
}

func TestLowerLeavesItsInputAlone(t *testing.T) {
	k := elementwise(kernel.Sin, dtype.Float32)
	before := k.String()
	mathlib.Lower(k, &hardware.Target{})
	if after := k.String(); after != before {
		t.Errorf("the kernel changed from\n%s\nto\n%s", before, after)
	}
}

func TestFunctionsShareOneTable(t *testing.T) {
	k := mapping(dtype.Float32, func(b *kernel.Builder, x, y kernel.Value) kernel.Value {
		return b.Op(kernel.Add, b.Op(kernel.Sin, x), b.Op(kernel.Cos, y))
	})
	if got := mathlib.Lower(k, &hardware.Target{}); len(got.Mems) != 4 || got.Mems[3].Space != kernel.Table {
		t.Errorf("want three buffers and then one table:\n%s", got)
	}
}

func BenchmarkLower(b *testing.B) {
	k := mapping(dtype.Float32, func(b *kernel.Builder, x, y kernel.Value) kernel.Value {
		return b.Op(kernel.Div, b.Op(kernel.Tanh, b.Op(kernel.Mul, x, y)), b.Op(kernel.Log, b.Op(kernel.Exp, y)))
	})
	for _, m := range machines[:4] {
		b.Run(m.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mathlib.Lower(k, &m.target)
			}
		})
	}
}

// GPU compilers turn short branches into selects, so the rare paths must be harmless for every argument.
func TestRarePathsMayAlwaysRun(t *testing.T) {
	for _, dt := range floats {
		for _, op := range []kernel.Op{kernel.Sin, kernel.Mod} {
			s := mathtest.NewSample(op, dt, 200, 4)
			m := machine{target: hardware.Target{FusedFMA: true, ExactDivide: true}, eager: true}
			m.run(t, elementwise(op, dt), s.X, s.Y) // fails on an index out of range
		}
	}
}
