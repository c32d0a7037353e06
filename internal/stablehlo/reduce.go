package stablehlo

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/graph"
)

var combiners = map[graph.Op]string{graph.Sum: "add", graph.Prod: "multiply", graph.Max: "maximum", graph.Min: "minimum"}

func (e *emitter) reduce(n *graph.Node, x value) value {
	x = e.widen(x)
	dt := x.DType
	result := Type{DType: dt}
	for axis, size := range x.Shape {
		if !slices.Contains(n.Axes, axis) {
			result.Shape = append(result.Shape, size)
		}
	}
	in := []value{x, e.scalar(dt, n.Op.Identity(dt))}
	reduced := e.operation("reduce", []Type{result}, "dimensions = "+array(n.Axes...), in, e.combiner(combiners[n.Op], dt))[0]
	return e.reshape(e.convert(reduced, n.DType), n.Shape)
}

// cumSum is a window as long as the axis, which XLA recognises and computes as a blocked scan.
func (e *emitter) cumSum(x value, axis int, backward bool) value {
	wide, rank := e.widen(x), len(x.Shape)
	window := slices.Repeat([]int{1}, rank)
	window[axis] = x.Shape[axis]
	padding := join(window, func(size int) string {
		if backward {
			return list(0, size-1)
		}
		return list(size-1, 0)
	})
	attributes := fmt.Sprintf("window_dimensions = %s, padding = dense<[%s]> : tensor<%dx2xi64>", array(window...), padding, rank)
	in := []value{wide, e.scalar(wide.DType, 0)}
	return e.convert(e.operation("reduce_window", []Type{wide.Type}, attributes, in, e.combiner("add", wide.DType))[0], x.DType)
}

// largeDot is a size, in every dimension, from which XLA hands a product to the vendor's library.
const largeDot = 128

func (e *emitter) matMul(t Type, x, y value) value {
	rank := len(t.Shape)
	m, n, k := t.Shape[rank-2], t.Shape[rank-1], x.Shape[rank-1]
	if k == 0 {
		return e.full(t, 0)
	}
	sum := t.DType.Wide()
	// Without HIGHEST, a GPU rounds float32 operands to ten bits.
	precision := "#stablehlo<precision HIGHEST>"
	switch {
	case t.DType.IsInt():
		x, y = e.convert(x, sum), e.convert(y, sum)
	case t.DType.IsHalf():
		precision, sum = "#stablehlo<precision DEFAULT>", dtype.Float32
		if e.options.WideDots && min(m, n, k) >= largeDot {
			sum = t.DType
		}
	}
	batch := list(graph.AllAxes(rank - 2)...)
	attributes := fmt.Sprintf("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = %s, "+
		"rhs_batching_dimensions = %[1]s, lhs_contracting_dimensions = %s, rhs_contracting_dimensions = %s>, "+
		"precision_config = [%s, %[4]s]", batch, list(rank-1), list(rank-2), precision)
	return e.convert(e.op("dot_general", t.of(sum), attributes, x, y), t.DType)
}
