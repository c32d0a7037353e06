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

func opsets(number protowire.Number) proto {
	return append(sub(number, integer(2, 18)), sub(number, text(1, "local"), integer(2, 1))...)
}

func modelOf(graph ...proto) proto {
	return bytes.Join([]proto{integer(1, 9), sub(7, graph...), opsets(8)}, nil)
}

// nodeFields takes names with spaces between them.
func nodeFields(op, inputs, outputs string, more ...proto) proto {
	if domain, name, ok := strings.Cut(op, "."); ok {
		op, more = name, append(more, text(7, domain))
	}
	for name := range strings.FieldsSeq(inputs) {
		more = append(more, text(1, name))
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
