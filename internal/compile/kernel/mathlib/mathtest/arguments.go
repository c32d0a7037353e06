package mathtest

import (
	"math"
	"math/rand/v2"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// step moves x by n places among t's numbers, away from zero.
func step(t dtype.T, x float64, n int) float64 {
	return t.Float((t.FromFloat(x) + uint64(n)) & t.Mask())
}

func bothSigns(xs ...float64) []float64 {
	for _, x := range xs {
		xs = append(xs, -x)
	}
	return xs
}

func (s *Sample) addEdges() {
	t := s.Type
	digits, _ := limits(t)
	least, tiny, huge, exactly := t.Float(1), minNormal(t), t.Float(t.Highest()-1), math.Ldexp(1, digits)
	special := bothSigns(0, least, 5*least, tiny/2, tiny, 3*tiny, 1e-20, 0.1, 0.5, step(t, 1, -1), 1, step(t, 1, 1), 2, 2.5, 3,
		49, exactly-1, exactly, 1e20, huge/3, huge/2, huge, math.Inf(1), math.NaN())
	for _, x := range special {
		if !Binary(s.Op) {
			s.Add(x, 0)
			continue
		}
		for _, y := range special {
			s.Add(x, y)
		}
	}
	if Binary(s.Op) {
		return
	}
	// Where results overflow, underflow, saturate or vanish, and where methods usually change.
	for _, x := range bothSigns(math.Log(huge), math.Log(tiny), math.Log(tiny/2)-math.Log(exactly/2), math.Log(exactly),
		math.Log(exactly)/2, 1/exactly, 1/exactly/8, math.Sqrt(tiny), math.Sqrt(tiny)/2, math.Ln2/4, math.Ln2/2, math.Sqrt2/2,
		math.Sqrt2-1, 0.5, 1, math.Sqrt2, 1.4616321449683623, 1.5, 2, 2.4570247382208006, 2.5, 4, 6, 11, math.Pi/4, math.Pi/2,
		math.Pi, 0x1p13, 0x1p16, 0x1p20, 0x1p36,
		4.0849e36, 2.5599833278e305, // lgamma all but overflows
		0x1.f37c8ap95, 0x1.6ac5b262ca1ffp849) { // the float32 and the float64 nearest to a multiple of π/2
		for n := -2; n <= 2; n++ {
			s.Add(step(t, x, n), 0)
		}
	}
}

func (s *Sample) addRandom(n int, seed uint64) {
	t := s.Type
	digits, minExponent := limits(t)
	rng := rand.New(rand.NewPCG(seed, uint64(s.Op)))
	between := func(low, high float64) float64 { return low + (high-low)*rng.Float64() }
	scaled := func(low, high int) float64 {
		return math.Ldexp(between(1, 2)*float64(1-2*rng.IntN(2)), low+rng.IntN(high-low))
	}
	beside := func(x float64) float64 { return step(t, x, rng.IntN(7)-3) }
	logRange := float64(digits-minExponent) * math.Ln2
	draws := []func() float64{
		func() float64 { return t.Float(rng.Uint64() & t.Mask()) },
		func() float64 { return between(-1, 1) },
		func() float64 { return between(0, 4) },
		func() float64 { return between(-20, 20) },
		func() float64 { return between(-logRange, logRange) },
		func() float64 { return scaled(-40, 40) },
		func() float64 { return math.Round(between(-20, 20)) + scaled(-digits, 0) },
		func() float64 { return math.Round(scaled(0, 8)) },
		func() float64 { return beside(math.Round(scaled(0, 40)) * math.Pi / 2) },
	}
	draw := func() float64 { return roundTo(t, draws[rng.IntN(len(draws))]()) }

	for i := range n {
		x, y := draw(), 0.0
		switch {
		case s.Op == kernel.Pow && i%2 == 0: // results all over the range, which magnify the logarithm's error most
			x = math.Abs(x)
			y = between(-logRange, logRange) / math.Log(x)
		case s.Op == kernel.Mod && i%4 == 0: // remainders next to nothing
			y = draw()
			x = beside(y * math.Round(scaled(0, digits+4)))
		case Binary(s.Op):
			y = draw()
		}
		s.Add(x, y)
	}
}
