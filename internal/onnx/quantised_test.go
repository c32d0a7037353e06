package onnx_test

import (
	"testing"

	"github.com/axle/axle/internal/devicetest"
)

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
