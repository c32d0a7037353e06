//go:build unix

package onnx_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/axle/axle/internal/onnx"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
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
			f := expect.Must(onnx.Open(t.Context(), path, 0))
			defer f.Close()
			expect.OK(t, os.Truncate(path, int64(len(c.weight)/4)))
			_, err := f.Load(t.Context(), d, onnx.Options{})
			wantError(t, err, "cut short")
			expect.Same(t, d.Stats().BuffersLive, 0)
		})
	}
}

// The rest of a file's last page reads as zeros, so there is no fault to notice.
func TestAFileCutWithinItsLastPageIsAnError(t *testing.T) {
	d, ones := devicetest.Open(t, "cpu"), slices.Repeat([]float32{1}, 100)
	inside := scaling(sub(5, integer(1, len(ones)), integer(2, 1), text(8, "w"), raw(ones...)))
	outside := scaling(weight("w", len(ones), external("location", "data")))
	for name, model := range map[string]proto{"m.onnx": inside, "data": outside} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, make([]byte, 4*len(ones)), dir, "data")
			f := expect.Must(onnx.Open(t.Context(), write(t, model, dir, "m.onnx"), 0))
			defer f.Close()
			expect.Must(f.Load(t.Context(), d, onnx.Options{})).Close() // which maps the external data
			expect.OK(t, os.Truncate(filepath.Join(dir, name), 200))
			_, err := f.Load(t.Context(), d, onnx.Options{})
			wantError(t, err, "cut short")
			expect.Same(t, d.Stats().BuffersLive, 0)
		})
	}
}

func TestAShorterFileMayTakeTheNameOfOneThatLoads(t *testing.T) {
	d, dir := devicetest.Open(t, "cpu"), t.TempDir()
	path := write(t, scaling(weight("w", 2, raw(1, 2))), dir, "m.onnx")
	f := expect.Must(onnx.Open(t.Context(), path, 0))
	defer f.Close()
	expect.OK(t, os.Rename(write(t, nil, dir, "new"), path))
	expect.Must(f.Load(t.Context(), d, onnx.Options{})).Close()
}
