package pjrt

import (
	"math"
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib/mathtest"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
)

// compute applies a sample's operation on d.
func compute(t *testing.T, d *Device, s *mathtest.Sample) []float64 {
	op, shape := graph.Floor, []int{len(s.X)}
	for op.String() != s.Op.String() {
		op++
	}
	p := []*graph.Node{graph.NewParam(0, dtype.Float64, shape), graph.NewParam(1, dtype.Float64, shape)}
	var others []*graph.Node
	if mathtest.Binary(s.Op) {
		others = append(others, p[1].Cast(s.Type))
	}
	g := graph.New(p, []*graph.Node{p[0].Cast(s.Type).Apply(op, others...).Cast(dtype.Float64)})
	in := []device.Buffer{upload(t, d, dtype.Float64, s.X, shape...), upload(t, d, dtype.Float64, s.Y, shape...)}
	return evaluate[float64](t, d, g, in...)
}

// bounds are the errors in docs/xla.md that pass 4 ulp, on the CPU or on a GPU, in float32 and float64.
var bounds = map[kernel.Op][2]float64{
	kernel.Exp: {5, 4}, kernel.Expm1: {5, 4}, kernel.Cos: {4, 8}, kernel.Tanh: {6, 8},
	kernel.Lgamma: {32, 32}, kernel.Digamma: {32, 32}, kernel.Trigamma: {32, 32},
}

// judged returns a result's error as docs/xla.md counts it.
func judged(s *mathtest.Sample, m mathtest.Miss) float64 {
	tiny, epsilon := 0x1p-126, 0x1p-23
	if s.Type == dtype.Float64 {
		tiny, epsilon = 0x1p-1022, 0x1p-52
	}
	switch {
	case s.Op == kernel.Mod && min(math.Abs(m.X), math.Abs(m.Y)) < tiny/epsilon:
		return 0 // the remainder may be subnormal, and then flushed before its sign is corrected
	case s.Op == kernel.Trigamma && m.Want > 1/tiny:
		return 0 // it overflows a little early
	case (s.Op == kernel.Lgamma || s.Op == kernel.Digamma) && !math.IsInf(m.ULPs, 0) && m.ULPs > 0:
		// Their error is absolute near their zeros, and a negative argument is reflected with a loss of digits.
		scale := max(math.Abs(m.Want), 1)
		if m.X < 0 {
			scale *= max(1, math.Log(1-m.X)) * 4
		}
		return min(m.ULPs, math.Abs(m.Got-m.Want)/scale/epsilon)
	}
	return m.ULPs
}

func TestAccuracy(t *testing.T) {
	d := open(t, 0, config())
	for width, dt := range []dtype.T{dtype.Float32, dtype.Float64} {
		for _, op := range mathtest.Ops() {
			s := mathtest.NewSample(op, dt, 3000, 1)
			var worst mathtest.Miss
			for i, got := range compute(t, d, s) {
				m := s.Miss(i, got, d.info.FlushesTiny)
				if m.ULPs = judged(s, m); m.ULPs > worst.ULPs {
					worst = m
				}
			}
			t.Log(dt, op, worst)
			if worst.ULPs > max(bounds[op][width], 4) {
				t.Errorf("%v %v is less accurate than documented", dt, op)
			}
		}
	}
}
