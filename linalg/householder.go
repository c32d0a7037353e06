package linalg

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// A Householder reflection is I - u·uᵀ, where u has length √2, or is zero for no reflection at all.
// A sequence of them is a matrix with a u in each row, and row k is zero before place k.

// blockWidth is the most reflections that one matmul applies.
const blockWidth = 64

// reflector returns the reflection that leaves the vector x alone before place k, and turns the rest into beta and then zeros.
// The matrix that x comes from must be scaled: a rest whose square would lose digits counts as zero.
func reflector(x, k tensor) (u, beta tensor) {
	at := positions(x, x.Size())
	tail := axle.Where(at.Greater(k), x, 0)
	alpha, rest := axle.Where(at.Equal(k), x, 0).Sum(), tail.Square().Sum()
	length := alpha.Square().Add(rest).Sqrt()
	needless := rest.Less(leastNormal(x) / epsilon(x))
	beta = axle.Where(needless, alpha, axle.Where(alpha.Less(0), length, length.Neg()))
	factor := axle.Where(needless, 0, beta.Mul(beta.Sub(alpha)).Sqrt().Reciprocal())
	return axle.Where(at.Equal(k), alpha.Sub(beta), tail).Mul(factor), beta
}

// reflect applies reflections to each of the rows, from the first to the last or backward. In the compact WY form
// their product is I - Uᵀ·T·U, and the inverse of T is the upper triangle of U·Uᵀ with ones on its diagonal.
func reflect(rows, us tensor, backward bool) tensor {
	weights := unitDiagonal(us.MatMul(transposed(us))).SolveTriangular(eye(us, us.Dim(-2), us.Dim(-2)), backward)
	return rows.Sub(rows.MatMul(transposed(us)).MatMul(weights).MatMul(us))
}

// unreflect is reflect backward for any number of reflections. A nil rows stands for as many of the identity's, which is quicker.
func unreflect(rows, us tensor) tensor {
	count, length := us.Dim(-2), us.Dim(-1)
	if count <= blockWidth {
		if rows == nil {
			rows = eye(us, count, length)
		}
		return reflect(rows, us, true)
	}
	later := from(from(us, -2, blockWidth), -1, blockWidth)
	if rows == nil {
		rows = axle.Concat(-2, eye(us, blockWidth, length), unreflect(nil, later).Pad(-1, blockWidth, 0, 0))
	} else {
		rows = axle.Concat(-1, rows.Slice(-1, 0, blockWidth), unreflect(from(rows, -1, blockWidth), later))
	}
	return reflect(rows, us.Slice(-2, 0, blockWidth), true)
}

// triangularise is blocked Householder QR of the matrix whose columns are given as rows. It finds the reflections
// for the first count of those, and applies them to all. r is the transpose of the first count rows of R.
func triangularise(columns tensor, count int) (us, r tensor) {
	h := count
	switch {
	case count > panelWidth:
		h = min(firstHalf(count), blockWidth)
	case columns.Dim(-2) <= panelWidth+panelWidth/4: // the few other columns are not worth a matmul
		out := each(func(in ...tensor) []tensor {
			final, stacked := steps(count, func(k tensor, carry []tensor) (next, out []tensor) {
				u, _ := reflector(composite.Pick(carry[0], k, 0), k)
				return list(carry[0].Sub(outer(carry[0].MatMul(u), u))), list(u)
			}, in[0])
			return list(stacked[0], final[0].Slice(1, 0, count).Tril(0))
		}, columns)
		return out[0], out[1]
	}
	us, corner := triangularise(columns.Slice(-2, 0, h), h)
	others := reflect(from(columns, -2, h), us, false)
	if h == count {
		return us, axle.Concat(-2, corner, others.Slice(-1, 0, h))
	}
	later, rest := triangularise(from(others, -1, h), count-h)
	return axle.Concat(-2, us, later.Pad(-1, h, 0, 0)), axle.Concat(-2, corner.Pad(-1, 0, count-h, 0), axle.Concat(-1, others.Slice(-1, 0, h), rest))
}

// updated is the matrix a - leftᵀ·right. Within a panel, a step only reads a, and adds rows to left and right.
type updated struct{ a, left, right tensor }

func (m updated) transposed() updated { return updated{m.a.Transpose(), m.right, m.left} }

func (m updated) row(k tensor) tensor {
	return composite.Pick(m.a, k, 0).Sub(composite.Pick(m.left, k, 1).MatMul(m.right))
}

func (m updated) times(x tensor) tensor { return m.a.MatMul(x).Sub(m.right.MatMul(x).MatMul(m.left)) }

// reduceFromBothSides runs step for each row k of a square matrix. A step subtracts two outer products from it, whose factors
// it gives as rows. It also gives a reflection, and an element each of a diagonal and an off-diagonal, which are returned stacked.
func reduceFromBothSides(a tensor, step func(m updated, k tensor) (left, right tensor, out []tensor)) (us, diagonal, offDiagonal tensor) {
	var reflections, diagonals, offDiagonals []tensor
	for n := a.Dim(-1); a.Dim(-1) > 0; {
		size := a.Dim(-1)
		width := min(size, panelWidth)
		out := each(func(in ...tensor) []tensor {
			final, stacked := steps(width, func(k tensor, carry []tensor) (next, out []tensor) {
				left, right, out := step(updated{in[0], carry[0], carry[1]}, k)
				return list(composite.SetRows(carry[0], k.Mul(2), left), composite.SetRows(carry[1], k.Mul(2), right)), out
			}, full(a, 0, 2*width, size), full(a, 0, 2*width, size))
			return append(final, stacked...)
		}, a)
		a = from(from(a, -2, width), -1, width).Sub(transposed(from(out[0], -1, width)).MatMul(from(out[1], -1, width)))
		reflections = append(reflections, out[2].Pad(-1, n-size, 0, 0))
		diagonals, offDiagonals = append(diagonals, out[3]), append(offDiagonals, out[4])
	}
	return axle.Concat(-2, reflections...), axle.Concat(-1, diagonals...), axle.Concat(-1, offDiagonals...)
}

// tridiagonalise reflects a symmetric matrix from both sides until it is tridiagonal. The off-diagonal ends with a zero.
func tridiagonalise(a tensor) (us, diagonal, offDiagonal tensor) {
	return reduceFromBothSides(a, func(m updated, k tensor) (left, right tensor, out []tensor) {
		row := m.row(k)
		u, beta := reflector(row, k.Add(1))
		p := m.times(u)
		w := p.Sub(u.Mul(p.Mul(u).Sum().Div(2)))
		return axle.Stack(0, u, w), axle.Stack(0, w, u), list(u, composite.Pick(row, k, 0), beta)
	})
}

// bidiagonalise is Golub and Kahan's reduction of a square matrix to an upper bidiagonal one. It returns only the reflections from the right.
func bidiagonalise(a tensor) (vs, diagonal, offDiagonal tensor) {
	return reduceFromBothSides(a, func(m updated, k tensor) (left, right tensor, out []tensor) {
		u, alpha := reflector(m.transposed().row(k), k)
		y := u.MatMul(m.a).Sub(m.left.MatMul(u).MatMul(m.right))
		v, beta := reflector(m.row(k).Sub(y.Mul(composite.Pick(u, k, 0))), k.Add(1))
		x := m.times(v).Sub(u.Mul(y.Mul(v).Sum()))
		return axle.Stack(0, u, x), axle.Stack(0, y, v), list(v, alpha, beta)
	})
}
