package onnx_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/model"
)

func TestAnEmptyTensorIsQuantisedToAnEmptyOne(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := expect.Must(model.Load(d, write(t, modelOf(input("x"), step("DynamicQuantizeLinear", "x", "y scale zero"), output("y"), output("zero")), t.TempDir(), "m.onnx")))
	defer m.Close()
	out := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": axle.Full(d, axle.Float32, 0, 2, 0)}))
	expect.Same(t, out["y"].Shape(), []int{2, 0})
	expect.Same(t, devicetest.Read[uint8](t, out["zero"]), []uint8{0})
}

func TestQuantisedModelStaysSmall(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := loadMiniLM(t, d, miniLMQuantised)
	loaded := d.Stats().BytesLive
	for _, length := range []int{1, 20} {
		runTokens(t, d, m, 1, length)
	}
	if live := d.Stats().BytesLive; live > loaded*5/4 {
		t.Errorf("the model takes %d bytes when it is loaded, and %d once it has run", loaded, live)
	}
}
