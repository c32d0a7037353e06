// Package mathtest measures the error of float functions against independent references, on awkward arguments.
package mathtest

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Ops lists the operations that have a reference: the transcendentals, Div and Sqrt.
func Ops() []kernel.Op { return slices.Sorted(maps.Keys(references)) }

// Binary reports whether op takes two arguments.
func Binary(op kernel.Op) bool { return op == kernel.Div || op == kernel.Pow || op == kernel.Mod }

// Bound is the error that axle's own compiler promises, in ulps. Zero means correctly rounded.
func Bound(op kernel.Op) float64 {
	switch op {
	case kernel.Sqrt, kernel.Mod:
		return 0
	case kernel.Div:
		return 0.5 + 0x1p-16
	case kernel.Digamma, kernel.Trigamma:
		return 8
	}
	return 4
}

// Sample is a list of arguments with their true results.
type Sample struct {
	Op   kernel.Op
	Type dtype.T   // Float32 or Float64
	X, Y []float64 // numbers of that type; Y is zero for a unary operation

	want []truth
}

// NewSample takes op's special and borderline arguments, and n random ones.
func NewSample(op kernel.Op, t dtype.T, n int, seed uint64) *Sample {
	s := &Sample{Op: op, Type: t}
	s.addEdges()
	s.addRandom(n, seed)
	return s
}

// Add appends arguments, rounded to the sample's type.
func (s *Sample) Add(x, y float64) {
	x, y = roundTo(s.Type, x), roundTo(s.Type, y)
	s.X, s.Y, s.want = append(s.X, x), append(s.Y, y), append(s.want, trueValue(s.Op, s.Type, x, y))
}

// Miss is one result's error.
type Miss struct {
	ULPs            float64 // infinite for a wrong NaN, infinity or sign of zero
	X, Y, Got, Want float64
}

func (m Miss) String() string {
	return fmt.Sprintf("%.2f ulp at (%v, %v): got %v, want %v", m.ULPs, m.X, m.Y, m.Got, m.Want)
}

// Worst finds the largest error among got, which has a result for each argument.
// If flushes, then subnormal arguments and results may count as zeros.
func (s *Sample) Worst(got []float64, flushes bool) Miss {
	var worst Miss
	for i := range s.X {
		if m := s.Miss(i, got[i], flushes); m.ULPs > worst.ULPs {
			worst = m
		}
	}
	return worst
}

// Miss measures the result for argument i.
func (s *Sample) Miss(i int, got float64, flushes bool) Miss {
	x, y := s.X[i], s.Y[i]
	m := Miss{ULPs: s.distance(x, got, s.want[i], flushes), X: x, Y: y, Got: got, Want: s.want[i].near}
	if fx, fy := s.flushed(x), s.flushed(y); flushes && (fx != x || fy != y) {
		for _, args := range [][2]float64{{fx, y}, {x, fy}, {fx, fy}} {
			m.ULPs = min(m.ULPs, s.distance(args[0], got, trueValue(s.Op, s.Type, args[0], args[1]), true))
		}
	}
	return m
}

func (s *Sample) flushed(x float64) float64 {
	if math.Abs(x) < minNormal(s.Type) {
		return math.Copysign(0, x)
	}
	return x
}

func (s *Sample) distance(x, got float64, want truth, flushes bool) float64 {
	finite := func(v float64) bool { return v-v == 0 }
	switch {
	case math.IsNaN(got) && math.IsNaN(want.near), math.IsInf(got, 0) && got == want.near:
		return 0
	case !finite(got) || !finite(want.near), got == 0 && want.near == 0 && math.Signbit(got) != math.Signbit(want.near):
		return math.Inf(1)
	case flushes && got == 0 && math.Abs(want.near) <= minNormal(s.Type):
		return 0
	}
	unit := ulp(s.Type, want.near)
	ulps := math.Abs((got-want.near)/unit - want.rest)
	if want.rest*want.near < 0 {
		// The truth may lie just below a power of two, where floats are twice as dense.
		ulps *= unit / ulp(s.Type, math.Nextafter(want.near, 0))
	}
	switch {
	case s.Op == kernel.Div && math.Abs(want.near) <= minNormal(s.Type):
		ulps /= 2 // a subnormal quotient may be rounded twice
	// Between negative integers the gamma functions' zeros are differences of larger terms.
	case s.Op == kernel.Lgamma && x < -2:
		ulps *= min(1, unit/ulp(s.Type, 1))
	case s.Op == kernel.Digamma && x < 0:
		ulps *= min(1, unit/ulp(s.Type, math.Log(3-x)))
	}
	return ulps
}
