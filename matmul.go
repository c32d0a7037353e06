package axle

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// MatMul is NumPy's matmul. The last two axes are matrices and those before them broadcast;
// a vector is a row on the left and a column on the right, and loses that axis again.
// The 16-bit floats accumulate in float32.
func (t *Tensor) MatMul(y *Tensor) *Tensor {
	return apply("MatMul", []*Tensor{t, y}, func(in []*node) (*node, error) {
		for _, err := range []error{sameDType(in[0], in[1]), numbers.check(in[0].DType)} {
			if err != nil {
				return nil, err
			}
		}
		return matMul(in[0], in[1])
	})
}

func matMul(x, y *node) (*node, error) {
	if len(x.Shape) == 0 || len(y.Shape) == 0 {
		return nil, shapeError("a scalar is not a matrix; use Mul")
	}
	var kept []int // of the result's last two axes
	if len(x.Shape) == 1 {
		x = x.Reshape(1, x.Shape[0])
	} else {
		kept = append(kept, x.Shape[len(x.Shape)-2])
	}
	if len(y.Shape) == 1 {
		y = y.Reshape(y.Shape[0], 1)
	} else {
		kept = append(kept, y.Shape[len(y.Shape)-1])
	}
	xBatch, yBatch := x.Shape[:len(x.Shape)-2], y.Shape[:len(y.Shape)-2]
	m, k, n := x.Shape[len(xBatch)], x.Shape[len(xBatch)+1], y.Shape[len(yBatch)+1]
	if inner := y.Shape[len(yBatch)]; inner != k {
		return nil, shapeError("inner sizes %d and %d differ", k, inner)
	}
	batch, err := broadcastShape(xBatch, yBatch)
	if err != nil {
		return nil, err
	}
	batched := func(matrix ...int) []int { return slices.Concat(batch, matrix) }
	for _, shape := range [][]int{batched(m, k), batched(k, n), batched(m, n)} {
		if err := checkShape(shape); err != nil {
			return nil, err
		}
	}
	if graph.Size(yBatch) == 1 { // one tall product is faster than many, and so is its gradient
		return x.Reshape(graph.Size(batch)*m, k).MatMul(y.Reshape(k, n)).Reshape(batched(kept...)...), nil
	}
	return x.BroadcastTo(batched(m, k)...).MatMul(y.BroadcastTo(batched(k, n)...)).Reshape(batched(kept...)...), nil
}
