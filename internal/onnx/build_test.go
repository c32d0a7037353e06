package onnx_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// These write the fields of onnx.proto, for the tests that need no Python.

type proto = []byte

func sub(number protowire.Number, parts ...proto) proto {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), bytes.Join(parts, nil))
}

func text(number protowire.Number, s string) proto { return sub(number, []byte(s)) }

func integer(number protowire.Number, n int) proto {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n))
}

func opset(number protowire.Number, domain string, version int) proto {
	return sub(number, text(1, domain), integer(2, version))
}

func opsets(number protowire.Number) proto {
	return append(opset(number, "", 18), opset(number, "local", 1)...)
}

func modelOf(graph ...proto) proto {
	return bytes.Join([]proto{integer(1, 9), sub(7, graph...), opsets(8)}, nil)
}

// at has a model import another version of a domain.
func at(domain string, version int, model proto) proto {
	return append(model, opset(8, domain, version)...)
}

// nodeFields takes names with spaces between them, of which "_" is one that is left out.
func nodeFields(op, inputs, outputs string, more ...proto) proto {
	if dot := strings.LastIndex(op, "."); dot >= 0 {
		op, more = op[dot+1:], append(more, text(7, op[:dot]))
	}
	for name := range strings.FieldsSeq(inputs) {
		more = append(more, text(1, strings.TrimPrefix(name, "_")))
	}
	for name := range strings.FieldsSeq(outputs) {
		more = append(more, text(2, name))
	}
	return bytes.Join(append(more, text(4, op)), nil)
}

func step(op, inputs, outputs string, more ...proto) proto {
	return sub(1, nodeFields(op, inputs, outputs, more...))
}

func graphAttribute(name string, graph ...proto) proto {
	return sub(5, text(1, name), sub(6, graph...))
}

func number(name string, v float32) proto {
	return sub(5, text(1, name), sub(7, littleEndian([]float32{v})))
}

func whole(name string, values ...int) proto {
	fields := []proto{text(1, name)}
	for _, v := range values {
		fields = append(fields, integer(8, v))
	}
	return sub(5, fields...)
}

func word(name, value string) proto { return sub(5, text(1, name), text(4, value)) }

// typed is an input of a TensorProto.DataType, whose negative sizes are free.
func typed(name string, element int, shape ...int) proto {
	var sizes []proto
	for _, n := range shape {
		sizes = append(sizes, sub(1, integer(1, n)))
	}
	return sub(11, text(1, name), sub(2, sub(1, integer(1, element), sub(2, sizes...))))
}

// scalar is a weight of one int64 (7) or bool (9).
func scalar(name string, element, value int) proto {
	return sub(5, integer(2, element), text(8, name), integer(map[int]protowire.Number{7: 7, 9: 5}[element], value))
}

// branches are the attributes of an If, each of which must compute its last name.
func branches(yes proto, a string, no proto, b string) proto {
	return append(graphAttribute("then_branch", yes, output(a)), graphAttribute("else_branch", no, output(b))...)
}

// loopBody has the inputs i, c and s, and the outputs c and t.
func loopBody(nodes ...proto) proto {
	return graphAttribute("body", sub(11, text(1, "i")), sub(11, text(1, "c")), input("s"), bytes.Join(nodes, nil), output("c"), output("t"))
}

// unary is a function from a to b.
func unary(name string, more proto, nodes ...proto) proto {
	fields := []proto{text(1, name), text(10, "local"), opsets(9), text(4, "a"), text(5, "b"), more}
	for _, n := range nodes {
		fields = append(fields, sub(7, n))
	}
	return sub(25, fields...)
}

func input(name string) proto  { return sub(11, text(1, name), sub(2, sub(1, integer(1, 1)))) }
func output(name string) proto { return sub(12, text(1, name)) }

// weight is a float32 vector of n elements.
func weight(name string, n int, more ...proto) proto {
	return sub(5, append(more, integer(1, n), integer(2, 1), text(8, name))...)
}

func littleEndian(values []float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func raw(values ...float32) proto { return sub(9, littleEndian(values)) }

// external takes keys and values in turn.
func external(entries ...string) proto {
	fields := integer(14, 1)
	for i := 0; i < len(entries); i += 2 {
		fields = append(fields, sub(13, text(1, entries[i]), text(2, entries[i+1]))...)
	}
	return fields
}

// scaling is y = x * w.
func scaling(w proto) proto { return modelOf(input("x"), w, step("Mul", "x w", "y"), output("y")) }

func write(t testing.TB, data []byte, path ...string) string {
	t.Helper()
	name := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return name
}
