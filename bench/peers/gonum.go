package peers

import (
	"errors"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle/bench/harness"
)

// In float32, gonum has only BLAS.
func gonum32(w *harness.Workload, in [][]float32) (goCall[float32], error) {
	return gonumProduct(w, in, gonum.Implementation{}.Sgemm, gonum.Implementation{}.Sgemv)
}

func gonum64(w *harness.Workload, in [][]float64) (goCall[float64], error) {
	if w.Kind != "row_sum" {
		return gonumProduct(w, in, gonum.Implementation{}.Dgemm, gonum.Implementation{}.Dgemv)
	}
	rows, columns := w.Inputs[0].Shape[0], w.Inputs[0].Shape[1]
	return filling(rows, func(out []float64) {
		for i := range out {
			out[i] = floats.Sum(in[0][i*columns:][:columns])
		}
	}), nil
}

func gonumProduct[T float](w *harness.Workload, in [][]T,
	gemm func(ta, tb blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int),
	gemv func(t blas.Transpose, m, n int, alpha T, a []T, lda int, x []T, incX int, beta T, y []T, incY int),
) (goCall[T], error) {
	if w.Kind != "matmul" || len(w.Inputs[0].Shape) != 2 {
		return goCall[T]{}, errors.ErrUnsupported
	}
	m, k, n := w.Inputs[0].Shape[0], w.Inputs[0].Shape[1], w.Inputs[1].Shape[1]
	return filling(m*n, func(out []T) {
		if n == 1 {
			gemv(blas.NoTrans, m, k, 1, in[0], k, in[1], 1, 0, out, 1)
		} else {
			gemm(blas.NoTrans, blas.NoTrans, m, n, k, 1, in[0], k, in[1], n, 0, out, n)
		}
	}), nil
}

// filling is a call that overwrites one output, as gonum's users would.
func filling[T float](size int, fill func(out []T)) goCall[T] {
	out := make([]T, size)
	run := func() error {
		fill(out)
		return nil
	}
	return goCall[T]{run, func() ([]T, error) { return out, nil }}
}
