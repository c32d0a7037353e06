package workload

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/axle/axle/internal/testing/expect"
)

// ONNX writes the layer as a model from x to y, with no need of Python, and returns its path.
func ONNX(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "layer.onnx")
	expect.OK(t, os.WriteFile(path, encodeLayer(), 0o600))
	return path
}

// encodeLayer uses the numbers of onnx.proto's fields.
func encodeLayer() []byte {
	number := func(field protowire.Number, v uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), v)
	}
	nested := func(field protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
	}
	text := func(field protowire.Number, s string) []byte { return nested(field, []byte(s)) }
	const float = 1
	rowsOf := func(field protowire.Number, name string, columns uint64) []byte {
		shape := nested(2, nested(1, text(2, "rows")), nested(1, number(1, columns)))
		return nested(field, text(1, name), nested(2, nested(1, number(1, float), shape)))
	}
	raw, _ := binary.Append(nil, binary.LittleEndian, convert[float32](weights))
	graph := nested(7,
		nested(1, text(1, "x"), text(1, "w"), text(2, "h"), text(4, "MatMul")),
		nested(1, text(1, "h"), text(2, "y"), text(4, "Tanh")),
		text(2, "layer"),
		nested(5, number(1, inputs), number(1, outputs), number(2, float), text(8, "w"), nested(9, raw)),
		rowsOf(11, "x", inputs), rowsOf(12, "y", outputs))
	return slices.Concat(number(1, 8), graph, nested(8, number(2, 17)))
}
