// Package stablehlo writes a graph as StableHLO text that keeps axle's semantics, and reads the
// signature of a module's text.
package stablehlo

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/axle/axle/internal/dtype"
)

// Module is an emitted graph, with how its arguments and constants arrive left open.
type Module struct {
	Params, Results []Type

	// Scalars are the graph's constants and slice offsets.
	Scalars []Scalar

	// Reuses gives, for each Param, the result that can best take over its memory, or -1.
	Reuses []int

	// Loops reports whether the running time depends on the data, and Stoppable whether the
	// module then takes the argument that Options describes.
	Loops, Stoppable bool

	// Body is the text of the operations. Graphs that differ only in their Scalars' values share it.
	Body string

	returned []value
}

// Scalar is one constant.
type Scalar struct {
	DType dtype.T
	Bits  uint64

	// Fragile says that a result may change if XLA knows the value. It reassociates float constants, for one.
	Fragile bool
}

// Variant says how a Module is called. The zero value is the graph's own signature.
type Variant struct {
	Shapes  [][]int // of the arguments, if some differ from the Params'
	Donated []bool  // the arguments whose memory goes to the result in Reuses
	Hoisted []bool  // the Scalars that are read from Tables, which follow the other arguments

	// Embedded holds the elements of the last Params, which are then constants and not arguments.
	Embedded [][]byte
}

// Table is a vector of hoisted Scalars of one dtype.
type Table struct {
	Type
	Data    []byte
	scalars []int
}

// Tables returns the arguments that carry the hoisted Scalars.
func (m *Module) Tables(hoisted []bool) []Table {
	var tables []Table
	for i, hoist := range hoisted {
		if !hoist {
			continue
		}
		s := m.Scalars[i]
		at := slices.IndexFunc(tables, func(t Table) bool { return t.DType == s.DType })
		if at < 0 {
			at, tables = len(tables), append(tables, Table{Type: Type{s.DType, []int{0}}})
		}
		t := &tables[at]
		t.Shape[0]++
		t.Data = binary.LittleEndian.AppendUint64(t.Data, s.Bits)[:t.Bytes()]
		t.scalars = append(t.scalars, i)
	}
	return tables
}

func paramName(i int) string  { return "%p" + strconv.Itoa(i) }
func scalarName(i int) string { return "%c" + strconv.Itoa(i) }

// Text returns the whole module.
func (m *Module) Text(v Variant) string {
	b := builder{prefix: "%h"}
	var args []string
	for i, t := range m.Params {
		arg := value{paramName(i), t}
		if at := i - len(m.Params) + len(v.Embedded); at >= 0 {
			b.define(arg, b.constant(t, v.Embedded[at]))
			continue
		}
		if v.Shapes != nil && !slices.Equal(v.Shapes[i], t.Shape) {
			arg = value{"%arg" + strconv.Itoa(i), Type{t.DType, v.Shapes[i]}}
			b.define(value{paramName(i), t}, arg)
		}
		args = append(args, declare(arg))
		if v.Donated != nil && v.Donated[i] {
			args[i] += fmt.Sprintf(" {tf.aliasing_output = %d : i32}", m.Reuses[i])
		}
	}
	for _, table := range m.Tables(v.Hoisted) {
		arg := b.fresh(table.Type)
		args = append(args, declare(arg))
		for at, i := range table.scalars {
			b.define(value{scalarName(i), Type{DType: table.DType}}, b.slice(arg, 0, at, at+1))
		}
	}
	for i, s := range m.Scalars {
		if v.Hoisted == nil || !v.Hoisted[i] {
			b.line(scalarName(i), " = stablehlo.constant dense<", literal(s.DType, s.Bits), "> : ", Type{DType: s.DType}.String())
		}
	}
	if m.Stoppable {
		args = append(args, declare(stop))
	}
	b.text.WriteString(m.Body)
	return b.finish(args, m.returned)
}

// define gives the elements of source the name and shape of v.
func (b *builder) define(v, source value) {
	b.line(v.name, " = stablehlo.reshape ", source.name, " : (", source.String(), ") -> ", v.String())
}

// finish makes the operations written so far the main function of a module.
func (b *builder) finish(args []string, results []value) string {
	b.operation("func.return", nil, "", results)
	return "module @axle {\n  func.func public @main(" + join(args, func(s string) string { return s }) +
		") -> (" + join(results, typeName) + ") {\n" + b.text.String() + "  }\n}\n"
}

// Conversion returns a module that gives a tensor another shape, or another width of integer.
func Conversion(from, to Type) string {
	b := builder{prefix: "%"}
	arg := b.fresh(from)
	return b.finish([]string{declare(arg)}, []value{b.convert(b.reshape(arg, to.Shape), to.DType)})
}
