package onnx_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/onnx"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/model"
)

func integers(name string, values ...int) proto {
	fields := []proto{integer(1, len(values)), integer(2, 7), text(8, name)}
	for _, v := range values {
		fields = append(fields, integer(7, v))
	}
	return sub(5, fields...)
}

// FuzzModel demands that any file is refused in plain text or run, with no panic, hang or leak,
// and that what loads is what Inspect describes.
func FuzzModel(f *testing.F) {
	f.Add(scaling(weight("w", 4, raw(2, 3, 4, 5))))
	f.Add(scaling(weight("w", 4, external("location", "m.onnx", "offset", "4"))))
	f.Add(modelOf(input("x"), integers("a", 2, -1), integers("b", 1), integers("c", 0, 1, 1, 2), step("Reshape", "x a", "p"), step("Pad", "p c", "q"),
		step("Shape", "q", "s"), step("Tile", "q s", "r"), step("Slice", "r b b", "t"), step("Gather", "r a", "y"), output("y"), output("t")))
	f.Add(endless("Neg", "s"))
	f.Add(modelOf(input("x"), step("\x1b[2J.\u202e", "x", "y"), output("y")))
	f.Add(append(modelOf(input("x"), step("local.F", "x", "y", sub(5, text(1, "by"), integer(3, 0))), output("y")),
		sub(25, text(1, "F"), text(10, "local"), opsets(9), text(4, "a"), text(5, "b"), text(6, "by"),
			sub(7, nodeFields("Softmax", "a", "b", sub(5, text(1, "axis"), text(21, "by")))))...))
	branch := func(name, op string) proto { return graphAttribute(name, step(op, "x", "b"), output("b")) }
	f.Add(modelOf(input("x"), step("ReduceSum", "x", "s"), step("Cast", "s", "c", sub(5, text(1, "to"), integer(3, 9))),
		step("If", "c", "y", branch("then_branch", "Exp"), branch("else_branch", "Neg")), output("y")))
	d, dir := devicetest.Open(f, "cpu:portable", axle.WithMemoryLimit(16<<20)), f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if !onnx.Detect(data) {
			return
		}
		path := write(t, data, dir, "m.onnx")
		m, err := model.Load(d, path)
		if err == nil {
			described, loaded := expect.Must(model.Inspect(path)), m.Info()
			loaded.Engine = ""
			expect.Same(t, fmt.Sprint(described), fmt.Sprint(loaded))
			_, err = apply(ctx, d, m, 1, 2, 3, 4)
			m.Close()
		}
		expect.PlainText(t, err)
		if err != nil && strings.Contains(err.Error(), "internal error") {
			t.Error(err)
		}
		if live := devicetest.BuffersLive(t, d); live != 0 {
			t.Errorf("%d buffers are left", live)
		}
	})
}
