package onnx

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/need"
)

func TestCasesMatchONNXRuntime(t *testing.T) {
	root := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), need.Python(t, "onnx", "onnxruntime"), "testdata/cases.py", root).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cases, err := os.ReadDir(root)
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, c := range cases {
			if strings.HasPrefix(c.Name(), "layer_") && d.Info().Spec != "cpu" && !*every {
				continue // they are many, and differ only in what the importer does
			}
			t.Run(c.Name(), func(t *testing.T) {
				var o outcome
				before := d.Stats().BuffersLive
				if err := runFolder(t, d, filepath.Join(root, c.Name()), &o); err != nil {
					t.Fatal(err)
				}
				if want := strings.HasPrefix(c.Name(), "eager_"); o.dynamic != want {
					t.Errorf("ran without Jit: %v, want %v", o.dynamic, want)
				}
				if left := d.Stats().BuffersLive - before; left != 0 {
					t.Errorf("%d buffers outlive the model and its results", left)
				}
			})
		}
	})
}
