package lbfgs

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// The reference is the textbook update, H ← (I - ρsyᵀ) H (I - ρysᵀ) + ρssᵀ, on dense matrices.
func TestTheNormalIsThatOfBFGS(t *testing.T) {
	variances := []float64{0.5, 2, 1, 3}
	pairs := []pair{
		{[]float64{1, 2, 0, -1}, []float64{2, 1, 1, 0.5}},
		{[]float64{-1, 0.5, 3, 1}, []float64{0.2, 1, 2, -1}},
	}
	h := mat.DenseCopyOf(mat.NewDiagDense(4, variances))
	for _, p := range pairs {
		s, y := mat.NewVecDense(4, p.s), mat.NewVecDense(4, p.y)
		var v, next mat.Dense
		v.RankOne(mat.NewDiagDense(4, []float64{1, 1, 1, 1}), -1/mat.Dot(s, y), s, y)
		next.Product(&v, h, v.T())
		h.RankOne(&next, 1/mat.Dot(s, y), s, s)
	}
	at := Point{Q: []float64{1, 0, -2, 3}, Grad: []float64{0.3, -1, 2, 0.1}}
	var mean mat.VecDense
	mean.MulVec(h, mat.NewVecDense(4, at.Grad))
	mean.AddVec(&mean, mat.NewVecDense(4, at.Q))
	var precision mat.Dense
	if err := precision.Inverse(h); err != nil {
		t.Fatal(err)
	}

	n := newNormal(at, variances, pairs)
	for _, z := range [][]float64{{0, 0, 0, 0}, {1, 0, 0, 0}, {0.5, -2, 1, 0.25}, {0, 1, 1, -3}} {
		q, length := n.Draw(z), mat.Norm(mat.NewVecDense(4, z), 2)
		var gap mat.VecDense
		gap.SubVec(mat.NewVecDense(4, q), &mean)
		want := -(mat.Inner(&gap, &precision, &gap) + math.Log(mat.Det(h))) / 2
		for _, got := range []float64{n.LogDensity(q), -length*length/2 - n.LogDet} {
			if !(math.Abs(got-want) < 1e-10) {
				t.Errorf("the draw for %v has log density %v, want %v", z, got, want)
			}
		}
	}
}

// The density is of the mean and the log standard deviation of n normal values, whose own are c and c/20.
func TestAscendCrossesThePlateauOfALargeScale(t *testing.T) {
	for _, n := range []float64{3, 200, 1e5} {
		for _, c := range []float64{170, 1000, -5000, 5e5, 1e9, 1e13} {
			f := func(q []float64) Point {
				gap, precision := c-q[0], math.Exp(-2*q[1])
				squares := n * (gap*gap + c*c/400) * precision
				at := Point{Q: q, Grad: []float64{n * gap * precision, squares - n}, LogP: -n*q[1] - squares/2}
				if math.IsNaN(at.LogP) {
					at.LogP = math.Inf(-1)
				}
				return at
			}
			for start := range 25 {
				var end Point
				for end = range Ascend(f, f([]float64{float64(start/5 - 2), float64(start%5 - 2)}), 6, 1e-3) {
				}
				if short := f([]float64{c, math.Log(math.Abs(c) / 20)}).LogP - end.LogP; !(short < 0.1) {
					t.Errorf("%v values about %v: start %d ends at %v, %v below the mode", n, c, start, end.Q, short)
				}
			}
		}
	}
}
