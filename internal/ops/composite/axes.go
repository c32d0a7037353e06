package composite

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/graph"
)

// MoveAxis transposes x so that axis from becomes axis to, and the others keep their order. Neither may be negative.
// A tensor that carries an error is returned as it is.
func MoveAxis(x *axle.Tensor, from, to int) *axle.Tensor {
	if Unusable(x) != nil {
		return x
	}
	others := slices.Delete(graph.AllAxes(x.Rank()), from, from+1)
	return x.Transpose(slices.Insert(others, to, from)...)
}
