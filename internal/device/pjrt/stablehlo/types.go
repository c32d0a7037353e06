package stablehlo

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// Type is a tensor's type.
type Type struct {
	DType dtype.T
	Shape []int
}

var elementNames = map[dtype.T]string{
	dtype.Bool: "i1",
	dtype.Int2: "i2", dtype.Int4: "i4", dtype.Int8: "i8", dtype.Int16: "i16", dtype.Int32: "i32", dtype.Int64: "i64",
	dtype.Uint2: "ui2", dtype.Uint4: "ui4", dtype.Uint8: "ui8", dtype.Uint16: "ui16", dtype.Uint32: "ui32",
	dtype.Uint64:  "ui64",
	dtype.Float16: "f16", dtype.BFloat16: "bf16", dtype.Float32: "f32", dtype.Float64: "f64",
}

func typeOf(n *graph.Node) Type { return Type{n.DType, n.Shape} }

// Bytes is the room that a tensor of this type takes.
func (t Type) Bytes() int { return t.DType.Bytes(graph.Size(t.Shape)) }

// String spells the type as MLIR does.
func (t Type) String() string {
	b := append(make([]byte, 0, 32), "tensor<"...)
	for _, d := range t.Shape {
		b = append(strconv.AppendInt(b, int64(d), 10), 'x')
	}
	return string(b) + elementNames[t.DType] + ">"
}

func (t Type) of(dt dtype.T) Type { return Type{dt, t.Shape} }

// literal spells one element. Floats are given by their bits, which keeps NaNs and signed zeros.
func literal(dt dtype.T, bits uint64) string {
	if dt.IsFloat() {
		return fmt.Sprintf("0x%0*X", dt.Bits()/4, bits)
	}
	return dt.Format(bits)
}

// join separates what f makes of each item with commas.
func join[T any](items []T, f func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = f(item)
	}
	return strings.Join(parts, ", ")
}

// list spells the integers of a dimension-numbers attribute.
func list(values ...int) string { return "[" + join(values, strconv.Itoa) + "]" }

// array spells a dense array attribute.
func array(values ...int) string {
	if len(values) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + join(values, strconv.Itoa) + ">"
}
