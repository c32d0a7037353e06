package stablehlo

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// windows gathers by computed indices, which XLA fuses into whatever reads the result.
func (e *emitter) windows(n *graph.Node, x value) value {
	outer, length, inner := graph.Around(x.Shape, n.Axis)
	grid := Type{graph.IndexType(length), slices.Clone(n.Shape[n.Axis : n.Axis+2])}
	number := func(v int) value { return e.full(grid, grid.DType.FromInt(int64(v))) }
	at := number(n.Start())
	for axis, step := range []int{n.Sliding().Step, n.Sliding().Dilation} {
		at = e.each("add", at, e.each("multiply", e.iota(grid, axis), number(step)))
	}
	picked := e.gather(e.reshape(x, []int{outer, length, inner}), e.reshape(at, []int{1, graph.Size(grid.Shape), 1}))
	return e.reshape(picked, n.Shape)
}
