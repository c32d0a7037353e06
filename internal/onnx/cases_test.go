package onnx

import (
	"flag"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/hub"
	"github.com/axle/axle/internal/testing/need"
)

func TestCasesMatchONNXRuntime(t *testing.T) {
	cases := generated(t, "cases.py")
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, dir := range cases {
			name := filepath.Base(dir)
			if strings.HasPrefix(name, "layer_") && d.Info().Spec != "cpu" && !*every {
				continue // they are many, and differ only in what the importer does
			}
			t.Run(name, func(t *testing.T) {
				var o outcome
				before := d.Stats().BuffersLive
				if err := runFolder(t, d, dir, &o); err != nil {
					t.Fatal(err)
				}
				if want := strings.HasPrefix(name, "eager_"); o.dynamic != want {
					t.Errorf("ran without Jit: %v, want %v", o.dynamic, want)
				}
				if left := d.Stats().BuffersLive - before; left != 0 {
					t.Errorf("%d buffers outlive the model and its results", left)
				}
			})
		}
	})
}

var (
	sweepRounds = flag.String("rounds", "25", "how many random cases TestSweeps draws of each kind")
	sweepSeed   = flag.String("seed", "1", "the seed of those")
	sweepOnly   = flag.String("only", "", "a pattern for the names of the kinds to draw")
)

// TestSweepsMatchONNXRuntime draws attributes, dtypes and edge shapes at random for each family of operators.
func TestSweepsMatchONNXRuntime(t *testing.T) { runAll(t, sweeps(t)) }

func sweeps(t *testing.T) []string {
	return generated(t, "sweeps.py", *sweepRounds, *sweepSeed, *sweepOnly)
}

// TestWhatONNXRuntimesToolsWrite runs its float16 converter, optimisers and quantisers, alone and one after another.
func TestWhatONNXRuntimesToolsWrite(t *testing.T) {
	need.Python(t, "onnxruntime", "onnx_ir", "sympy") // which keeps a plain "go test" off the network
	folder, err := hub.Folder(t.Context(), io.Discard, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
	if err != nil {
		need.Missing(t, "models", err.Error())
	}
	runAll(t, generated(t, "tools.py", filepath.Join(folder, "onnx", "model.onnx")))
}

// runAll demands that every case passes on the CPU, and a sample of them on the other devices.
func runAll(t *testing.T, cases []string) {
	for spec := range strings.SplitSeq(*devices, ",") {
		t.Run(spec, func(t *testing.T) {
			d := devicetest.Open(t, spec)
			for i, dir := range cases {
				if !sampled(spec, i) {
					continue
				}
				t.Run(filepath.Base(dir), func(t *testing.T) {
					t.Parallel()
					if err := runFolder(t, d, dir, new(outcome)); err != nil {
						t.Errorf("%v\n%s", err, dir)
					}
				})
			}
		})
	}
}
