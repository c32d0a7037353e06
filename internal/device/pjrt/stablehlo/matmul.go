package stablehlo

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

const (
	// largeDot is a size, in every dimension, from which XLA hands a product to the vendor's library.
	largeDot = 128

	// A thinner product may be summed one term after another, so past longDot terms it is cut into blocks.
	longDot  = 16384
	dotBlock = 1024
)

func (e *emitter) matMul(t Type, x, y value) value {
	last := len(t.Shape) - 1
	m, n, k := t.Shape[last-1], t.Shape[last], x.Shape[last]
	sum := t.of(t.DType.Wide())
	switch {
	case k == 0:
		return e.full(t, 0)
	case t.DType.IsInt():
		x, y = e.convert(x, sum.DType), e.convert(y, sum.DType)
	case k > longDot && min(m, n) < largeDot:
		return e.convert(e.blockedDot(sum, x, y), t.DType)
	case t.DType.IsHalf() && e.options.WideDots && min(m, n, k) >= largeDot:
		sum = t
	}
	return e.convert(e.dot(sum, x, y, last-1), t.DType)
}

func (e *emitter) blockedDot(t Type, x, y value) value {
	row := len(t.Shape) - 2
	batch, m, n, k := t.Shape[:row], t.Shape[row], t.Shape[row+1], y.Shape[row]
	blocks := k / dotBlock
	whole := blocks * dotBlock
	xs := e.reshape(e.slice(x, row+1, 0, whole), slices.Concat(batch, []int{m, blocks, dotBlock}))
	ys := e.reshape(e.slice(y, row, 0, whole), slices.Concat(batch, []int{blocks, dotBlock, n}))
	sum := e.collapse(graph.Sum, e.dot(Type{t.DType, slices.Concat(batch, []int{blocks, m, n})}, xs, ys, row), row)
	if whole == k {
		return sum
	}
	return e.each("add", sum, e.dot(t, e.slice(x, row+1, whole, k), e.slice(y, row, whole, k), row))
}

// dot multiplies [B... K N] by x, whose last axis is K and whose M is at the given axis among the B.
func (e *emitter) dot(t Type, x, y value, row int) value {
	last := len(t.Shape) - 1
	// Without HIGHEST, a GPU rounds float32 operands to ten bits.
	precision := "#stablehlo<precision DEFAULT>"
	if x.DType == dtype.Float32 {
		precision = "#stablehlo<precision HIGHEST>"
	}
	attributes := fmt.Sprintf("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = %s, rhs_batching_dimensions = %s, "+
		"lhs_contracting_dimensions = %s, rhs_contracting_dimensions = %s>, precision_config = [%s, %[5]s]",
		list(slices.Delete(graph.AllAxes(last), row, row+1)...), list(graph.AllAxes(last-1)...), list(last), list(last-1), precision)
	return e.op("dot_general", t, attributes, x, y)
}
