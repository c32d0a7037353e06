//go:build unix

package onnx_test

import (
	"os"
	"testing"

	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/expect"
	"github.com/axle/axle/internal/onnx"
)

// Copying a new model over an old one does this.
func TestAFileCutShortWhileItLoadsIsAnError(t *testing.T) {
	const small, large = 1 << 14, 1 << 22 // other threads than the caller's copy a large weight
	dataLast := func(n int) proto {
		return sub(5, integer(1, n), integer(2, 1), text(8, "w"), raw(make([]float32, n)...))
	}
	for _, c := range []struct {
		name, spec string
		weight     proto
	}{
		{"in the parser", "cpu", weight("w", small, raw(make([]float32, small)...))},
		{"small", "cpu", dataLast(small)}, {"large", "cpu", dataLast(large)},
		{"small", "vulkan", dataLast(small)}, {"large", "vulkan", dataLast(large)},
		{"large", "xla:cpu", dataLast(large)},
	} {
		t.Run(c.name+" on "+c.spec, func(t *testing.T) {
			d := devicetest.Open(t, c.spec)
			path := write(t, scaling(c.weight), t.TempDir(), "m.onnx")
			f := expect.Must(onnx.Open(path))
			defer f.Close()
			expect.OK(t, os.Truncate(path, int64(len(c.weight)/4)))
			_, err := f.Load(d, onnx.Options{})
			wantError(t, err, "cut short")
			expect.Same(t, d.Stats().BuffersLive, 0)
		})
	}
}
