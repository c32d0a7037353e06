package axle

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

func checkSquare(a *node) error {
	if rank := len(a.Shape); rank < 2 || a.Shape[rank-1] != a.Shape[rank-2] {
		return shapeError("the last two axes of %v are not a square matrix", a.Shape)
	}
	return floats.check(a.DType)
}

// Cholesky returns the lower triangular L for which L Lᵀ is t, for each matrix in the last two axes.
// It reads only their lower triangles. One that is not positive definite gives NaNs.
func (t *Tensor) Cholesky() *Tensor {
	return t.apply("Cholesky", func(a *node) (*node, error) {
		if err := checkSquare(a); err != nil {
			return nil, err
		}
		return a.Widen().Cholesky().Cast(a.DType), nil
	})
}

// SolveTriangular returns the x for which t.MatMul(x) is b, reading only the lower triangle of t's
// matrices, or else only the upper. b is a vector or matrices, which broadcast as in MatMul.
func (t *Tensor) SolveTriangular(b *Tensor, lower bool) *Tensor {
	return apply("SolveTriangular", []*Tensor{t, b}, func(in []*node) (*node, error) {
		a, b := in[0], in[1]
		for _, err := range []error{checkSquare(a), sameDType(a, b)} {
			if err != nil {
				return nil, err
			}
		}
		like, err := matMul(a, b)
		if err != nil {
			return nil, err
		}
		if len(b.Shape) == 1 {
			b = b.Reshape(b.Size(), 1)
		}
		rank := len(b.Shape)
		batch, _ := broadcastShape(a.Shape[:len(a.Shape)-2], b.Shape[:rank-2]) // matMul has checked them
		n, m := b.Shape[rank-2], b.Shape[rank-1]
		if rows := graph.Size(batch); rows > 1 && a.Size() == n*n {
			return a.Widen().Reshape(n, n).SolveEach(b.Widen().Reshape(rows, n, m), !lower).Reshape(like.Shape...).Cast(a.DType), nil
		}
		x := a.Widen().BroadcastTo(slices.Concat(batch, []int{n, n})...).Solve(b.Widen().BroadcastTo(slices.Concat(batch, []int{n, m})...), !lower)
		return x.Reshape(like.Shape...).Cast(a.DType), nil
	})
}
