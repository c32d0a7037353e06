package reference

import (
	"math"
	"slices"
)

// vector is a row or a column of an operand, laid out for a quick dot product.
type vector struct {
	elements []element
	mid, rad []float64
	grain    float64
	plain    bool // all are finite floats
}

func (a *Array) vectors(axis int) []vector {
	lines, _, _ := a.lines([]int{axis})
	out := make([]vector, len(lines))
	for i, line := range lines {
		v := vector{line, make([]float64, len(line)), make([]float64, len(line)), math.Inf(1), a.dtype.isFloat()}
		for k, e := range line {
			if v.plain = v.plain && finite(e.lo) && finite(e.hi); v.plain {
				v.rad[k] = (e.hi - e.lo) / 2
				v.mid[k] = e.lo + v.rad[k]
				v.grain = min(v.grain, grainOf(e.lo))
			}
		}
		out[i] = v
	}
	return out
}

func (a *Array) dot(x, y vector) element {
	s := newTally()
	if x.plain && y.plain {
		var mid, rad, magnitude float64
		for k, xm := range x.mid {
			ym := y.mid[k]
			mid += xm * ym
			magnitude += math.Abs(xm * ym)
			rad += math.Abs(xm)*y.rad[k] + x.rad[k]*(math.Abs(ym)+y.rad[k])
		}
		s = tally{terms: len(x.mid), mid: mid, rad: rad, magnitude: magnitude + rad, grain: x.grain * y.grain}
		return s.result(a.machine, a.dtype)
	}
	for k, xe := range x.elements {
		switch ye := y.elements[k]; {
		case xe.isUnknown() || ye.isUnknown():
			return unknown
		case a.dtype.isFloat():
			s.add(corners(xe, ye, exactProduct))
		default:
			s.n += xe.n * ye.n
		}
	}
	return s.result(a.machine, a.dtype)
}

// MatMul is NumPy's matmul.
func (a *Array) MatMul(b *Array) *Array {
	if len(b.shape) == 1 {
		return a.MatMul(b.Unsqueeze(1)).Squeeze(-1)
	} else if len(a.shape) == 1 {
		return a.Unsqueeze(0).MatMul(b).Squeeze(-2)
	}
	m, k, n := a.dim(-2), a.dim(-1), b.dim(-1)
	batch := Broadcast(a.shape[:len(a.shape)-2], b.shape[:len(b.shape)-2])
	rows := a.BroadcastTo(slices.Concat(batch, []int{m, k})...).vectors(-1)
	columns := b.BroadcastTo(slices.Concat(batch, []int{k, n})...).vectors(-2)
	return a.machine.tabulate(a.dtype, slices.Concat(batch, []int{m, n}), func(i int) element {
		return a.dot(rows[i/n], columns[i/n/m*n+i%n])
	})
}
