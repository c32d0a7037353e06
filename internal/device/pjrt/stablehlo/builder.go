package stablehlo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// value is a named tensor in the text.
type value struct {
	name string
	Type
}

func nameOf(v value) string   { return v.name }
func typeName(v value) string { return v.String() }
func declare(v value) string  { return v.name + ": " + v.String() }

// builder writes operations in MLIR's generic form, which changes least from one release to the next.
type builder struct {
	text   strings.Builder
	prefix string
	count  int
	depth  int
}

// region is the body of an operation: it is given its arguments and returns its results.
type region struct {
	args []Type
	body func(args []value) []value
}

func (b *builder) fresh(t Type) value {
	b.count++
	return value{b.prefix + strconv.Itoa(b.count), t}
}

func (b *builder) line(parts ...string) {
	for range b.depth + 2 {
		b.text.WriteString("  ")
	}
	for _, part := range parts {
		b.text.WriteString(part)
	}
	b.text.WriteByte('\n')
}

// operation writes any operation. A name without a dialect is StableHLO's.
func (b *builder) operation(name string, results []Type, attributes string, in []value, regions ...region) []value {
	if !strings.Contains(name, ".") {
		name = "stablehlo." + name
	}
	out := make([]value, len(results))
	for i, t := range results {
		out[i] = b.fresh(t)
	}
	head := `"` + name + `"(` + join(in, nameOf) + ")"
	if len(out) > 0 {
		head = join(out, nameOf) + " = " + head
	}
	if attributes != "" {
		attributes = " {" + attributes + "}"
	}
	tail := attributes + " : (" + join(in, typeName) + ") -> (" + join(out, typeName) + ")"
	if len(regions) == 0 {
		b.line(head, tail)
		return out
	}
	b.line(head, " ({")
	for i, r := range regions {
		if i > 0 {
			b.line("}, {")
		}
		args := make([]value, len(r.args))
		for j, t := range r.args {
			args[j] = b.fresh(t)
		}
		if len(args) > 0 {
			b.line("^bb0(", join(args, declare), "):")
		}
		b.depth++
		b.operation("return", nil, "", r.body(args))
		b.depth--
	}
	b.line("})", tail)
	return out
}

func (b *builder) op(name string, result Type, attributes string, in ...value) value {
	return b.operation(name, []Type{result}, attributes, in)[0]
}

// each writes an elementwise operation whose result has its inputs' type.
func (b *builder) each(name string, in ...value) value { return b.op(name, in[0].Type, "", in...) }

// combiner is the region of a reduction or scatter that applies one operation to two scalars.
func (b *builder) combiner(name string, dt dtype.T) region {
	scalar := Type{DType: dt}
	return region{[]Type{scalar, scalar}, func(args []value) []value { return []value{b.each(name, args...)} }}
}

func (b *builder) scalar(dt dtype.T, bits uint64) value {
	t := Type{DType: dt}
	return b.op("constant", t, "value = dense<"+literal(dt, bits)+"> : "+t.String())
}

// constant writes a tensor's elements in hexadecimal.
func (b *builder) constant(t Type, data []byte) value {
	switch {
	case len(data) == 0:
		return b.full(t, 0)
	case t.DType == dtype.Bool:
		// Releases of MLIR differ on whether these are packed.
		return b.convert(b.constant(t.of(dtype.Uint8), data), dtype.Bool)
	}
	return b.op("constant", t, fmt.Sprintf(`value = dense<"0x%X"> : %v`, data, t))
}

// spread broadcasts a scalar.
func (b *builder) spread(scalar value, shape []int) value {
	if len(shape) == 0 {
		return scalar
	}
	return b.op("broadcast_in_dim", Type{scalar.DType, shape}, "broadcast_dimensions = "+array(), scalar)
}

func (b *builder) full(t Type, bits uint64) value { return b.spread(b.scalar(t.DType, bits), t.Shape) }

// number is a tensor of x's type that holds v everywhere.
func (b *builder) number(x value, v float64) value { return b.full(x.Type, x.DType.FromFloat(v)) }

func (b *builder) broadcast(x value, shape []int) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.op("broadcast_in_dim", Type{x.DType, shape}, "broadcast_dimensions = "+array(graph.AllAxes(len(shape))...), x)
}

func (b *builder) reshape(x value, shape []int) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.op("reshape", Type{x.DType, shape}, "", x)
}

func (b *builder) slice(x value, axis, start, end int) value {
	rank := len(x.Shape)
	return b.op("slice", Type{x.DType, graph.WithDim(x.Shape, axis, end-start)},
		"start_indices = "+array(graph.WithDim(make([]int, rank), axis, start)...)+
			", limit_indices = "+array(graph.WithDim(x.Shape, axis, end)...)+", strides = "+array(slices.Repeat([]int{1}, rank)...), x)
}

func (b *builder) convert(x value, dt dtype.T) value {
	if x.DType == dt {
		return x
	}
	return b.op("convert", x.of(dt), "", x)
}

// widen converts a 16-bit float to float32, and leaves anything else.
func (b *builder) widen(x value) value {
	if x.DType.IsHalf() {
		return b.convert(x, dtype.Float32)
	}
	return x
}

func (b *builder) bitcast(x value, dt dtype.T) value { return b.op("bitcast_convert", x.of(dt), "", x) }

// compare names the kind of comparison, without which XLA folds negative constants as if unsigned.
func (b *builder) compare(direction string, x, y value) value {
	kind := "UNSIGNED"
	if x.DType.IsFloat() {
		kind = "FLOAT"
	} else if x.DType.IsSigned() {
		kind = "SIGNED"
	}
	return b.op("compare", x.of(dtype.Bool), "comparison_direction = #stablehlo<comparison_direction "+direction+
		">, compare_type = #stablehlo<comparison_type "+kind+">", x, y)
}

func (b *builder) where(cond, x, y value) value { return b.op("select", x.Type, "", cond, x, y) }

func (b *builder) iota(t Type, axis int) value {
	return b.op("iota", t, fmt.Sprintf("iota_dimension = %d : i64", axis))
}

// shift moves x by places toward the end of axis, or toward its start if negative, filling the gap.
func (b *builder) shift(x value, axis, places int, fill uint64) value {
	rank := len(x.Shape)
	low, high := make([]int, rank), make([]int, rank)
	low[axis], high[axis] = places, -places
	return b.op("pad", x.Type, "edge_padding_low = "+array(low...)+", edge_padding_high = "+array(high...)+
		", interior_padding = "+array(make([]int, rank)...), x, b.scalar(x.DType, fill))
}
