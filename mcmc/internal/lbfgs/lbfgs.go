// Package lbfgs climbs a log density by L-BFGS. Each step also gives a normal approximation, as Pathfinder needs
// (Zhang, Carpenter, Gelman and Vehtari 2022).
package lbfgs

import (
	"iter"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Point is a position, with what is known there. LogP is -Inf unless it and the gradient are finite.
type Point struct {
	Q, Grad []float64
	LogP    float64
}

// Density evaluates a position, and may keep it.
type Density func(q []float64) Point

// pair is a step s, and the fall y of the gradient along it.
type pair struct{ s, y []float64 }

// Ascend yields the start and each later point, with the approximation there, until no step gains anything
// or the approximation promises less than the tolerance. It remembers the given number of steps.
func Ascend(f Density, at Point, history int, tolerance float64) iter.Seq2[Point, *Normal] {
	return func(yield func(Point, *Normal) bool) {
		var pairs []pair
		// The first step moves no element by more than 1.
		variances := slices.Repeat([]float64{1 / max(floats.Norm(at.Grad, math.Inf(1)), 1)}, len(at.Q))
		for steps := 0; ; steps++ {
			n := newNormal(at, variances, pairs)
			if !yield(at, n) {
				return
			}
			next := at
			if steps <= history || n.Gain >= tolerance {
				next = search(f, at, n.step)
			}
			if !(next.LogP > at.LogP) {
				if next = crossPlateau(f, at, n.Scale); next.LogP-at.LogP < leastCrossing {
					return
				}
				for i, q := range next.Q {
					if q != at.Q[i] {
						variances[i] = max(variances[i], (q-at.Q[i])/at.Grad[i])
					}
				}
				at, pairs, steps = next, nil, 0
				continue
			}
			p := pair{moved(next.Q, -1, at.Q), moved(at.Grad, -1, next.Grad)}
			if floats.Dot(p.s, p.y) > 1e-12*math.Sqrt(floats.Dot(p.s, p.s)*floats.Dot(p.y, p.y)) {
				pairs = append(pairs[max(len(pairs)+1-history, 0):], p)
				p.rescale(variances)
			} else if length := floats.Dot(p.s, at.Grad) / (2 * n.Gain); length > 1 { // along a straight slope, go on as far again
				floats.Scale(length, variances)
			}
			at = next
		}
	}
}

// leastCrossing is the gain that tells a plateau from the last approach to a mode.
const leastCrossing = 0.01

// crossPlateau returns the highest point that it finds by moving each element uphill, ever further, until its slope turns.
//
// L-BFGS learns an element's scale only by moving it. While a normal's mean is far from the data, its standard deviation
// is as large as that distance, and the mean's slope is so slight that the point passes for a mode. At a true mode
// every slope turns within a few evaluations.
func crossPlateau(f Density, from Point, scale []float64) Point {
	const mostTries, growth = 60, 4
	best, step := from, make([]float64, len(scale))
	for i, g := range from.Grad {
		if g != 0 {
			step[i] = math.Copysign(scale[i], g)
		}
	}
	for try := 0; try < mostTries && floats.Norm(step, 1) > 0; try++ {
		at := f(moved(from.Q, 1, step))
		if math.IsInf(at.LogP, -1) {
			break
		}
		if at.LogP > best.LogP {
			best = at
		}
		turned := false
		for i, g := range at.Grad {
			if step[i] != 0 && g*step[i] <= 0 {
				step[i], turned = 0, true
			}
		}
		if !turned {
			floats.Scale(growth, step)
		}
	}
	return best
}

// rescale updates the diagonal from which the inverse Hessian is built (Gilbert and Lemaréchal 1989).
func (p pair) rescale(variances []float64) {
	var a, c float64
	for i, v := range variances {
		a, c = a+p.y[i]*p.y[i]*v, c+p.s[i]*p.s[i]/v
	}
	b := floats.Dot(p.s, p.y)
	for i, v := range variances {
		if next := b / (a/v*(1-p.s[i]*p.s[i]/(c*v)) + p.y[i]*p.y[i]); next > 0 && next < math.Inf(1) {
			variances[i] = next
		}
	}
}

// search looks along a direction for a point that meets the weak Wolfe conditions. Failing that, it returns
// the last one that gained enough, or else the start.
func search(f Density, from Point, direction []float64) Point {
	const sufficient, flatter, mostTries = 1e-4, 0.9, 20
	best, slope := from, floats.Dot(from.Grad, direction)
	short, long, length := 0.0, math.Inf(1), 1.0
	for try := 0; try < mostTries && from.LogP+length*slope > from.LogP; try++ {
		at := f(moved(from.Q, length, direction))
		switch {
		case !(at.LogP >= from.LogP+sufficient*length*slope):
			long = length
		case floats.Dot(at.Grad, direction) > flatter*slope:
			best, short = at, length
		default:
			return at
		}
		switch {
		case math.IsInf(long, 1):
			length *= 3
		case short == 0: // the peak of the parabola, within reason
			length *= max(0.1, slope*length/(2*(slope*length+from.LogP-at.LogP)))
		default:
			length = (short + long) / 2
		}
	}
	return best
}

func moved(from []float64, by float64, direction []float64) []float64 {
	return floats.AddScaledTo(make([]float64, len(from)), from, by, direction)
}
