package onnx_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/model"
)

func runTokens(t testing.TB, d *axle.Device, m *model.Model, batch, length int) {
	scope := axle.NewScope()
	defer scope.Close()
	ones := make([]int64, batch*length)
	for i := range ones {
		ones[i] = 1
	}
	x := scope.Track(axle.FromSlice(d, ones, batch, length))
	out, err := m.Run(t.Context(), map[string]*axle.Tensor{"input_ids": x, "attention_mask": x, "token_type_ids": x})
	if err == nil {
		err = axle.Eval(t.Context(), out["last_hidden_state"])
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Short sequences get schedules of their own, so it is the longer half that must find its kernels compiled.
func TestSequenceLengthsShareKernelsAndWeights(t *testing.T) {
	d := devicetest.Open(t, "cpu", axle.WithCacheDir(""))
	m := loadMiniLM(t, d, miniLMFloat)
	upTo := func(first, last int) axle.Stats {
		for length := first; length <= last; length++ {
			runTokens(t, d, m, 1, length)
		}
		return d.Stats()
	}
	one, half, all := upTo(128, 128), upTo(1, 64), upTo(65, 127)
	t.Logf("kernels: %d for length 128, %d with 1 to 64 too, %d for all", one.Compiles, half.Compiles, all.Compiles)
	if all.Compiles-half.Compiles > one.Compiles {
		t.Error("63 more lengths compiled more kernels than the first did")
	}
	if all.BytesLive > 2*one.BytesLive {
		t.Errorf("one length holds %d bytes, and all hold %d", one.BytesLive, all.BytesLive)
	}
}
