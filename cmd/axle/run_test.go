package main

import (
	"bytes"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/tensorio"
)

// sameTensors fails unless two files hold the same names, types and, to within rounding, values.
func sameTensors(t *testing.T, gotPath, wantPath string) {
	t.Helper()
	d := devicetest.Open(t, "cpu")
	got, err := tensorio.Load(d, gotPath)
	want, wantErr := tensorio.Load(d, wantPath)
	if err := errors.Join(err, wantErr); err != nil || len(got) != len(want) {
		t.Fatalf("%d tensors, want %d: %v", len(got), len(want), err)
	}
	for name, w := range want {
		a, err := axle.Read[float64](got[name].Cast(axle.Float64))
		b, wantErr := axle.Read[float64](w.Cast(axle.Float64))
		near := func(x, y float64) bool { return math.Abs(x-y) <= 1e-5*(1+math.Abs(y)) }
		if errors.Join(err, wantErr) != nil || got[name].DType() != w.DType() || !slices.Equal(got[name].Shape(), w.Shape()) || !slices.EqualFunc(a, b, near) {
			t.Errorf("%s is %v, want %v", name, got[name], w)
		}
	}
}

func TestModelsFromJAX(t *testing.T) {
	t.Setenv("AXLE_CACHE", "off")
	d := devicetest.Open(t, "xla:cpu")
	folder := t.TempDir()
	export := exec.CommandContext(t.Context(), need.Python(t, "jax", "flatbuffers"), "testdata/export_jax.py", folder)
	export.Env = append(os.Environ(), "JAX_PLATFORMS=cpu")
	if out, err := export.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Chdir(folder)

	t.Run("run", func(t *testing.T) {
		for _, name := range []string{"block", "newton"} {
			for form, device := range map[string]string{"mlir": "xla:cpu", "lowered": "cpu", "mlirbc": "cpu", "exported": "xla:cpu:1"} {
				out := filepath.Join(t.TempDir(), "out.npz")
				r := callJSON[runResult](t, "run", name+"."+form, "-i", name+".in.npz", "-o", out, "--device", device)
				if !strings.HasPrefix(r.Engine, "xla:cpu") || len(r.Outputs) != 2 {
					t.Errorf("%s.%s: %+v", name, form, r)
				}
				sameTensors(t, out, name+".out.npz")
			}
		}
	})

	t.Run("inputs by name", func(t *testing.T) {
		err := errors.Join(
			tensorio.Save("x.npy", map[string]*axle.Tensor{"": axle.Full(d, axle.Float32, 81, 17)}),
			tensorio.Save("a=b.npy", map[string]*axle.Tensor{"": axle.Full(d, axle.Float32, 0)}))
		if err != nil {
			t.Fatal(err)
		}
		if stdout, _ := call(t, 0, "run", "newton.mlir", "-d", "cpu", "-i", "arg1=a=b.npy", "-i", "arg0=x.npy"); !strings.Contains(stdout, "9 9 9") {
			t.Errorf("the roots of 81 are\n%s", stdout)
		}
	})

	t.Run("inspect", func(t *testing.T) {
		want := []modelTensor{{Name: "arg0", DType: "float32", Shape: []int{17}}, {Name: "arg1", DType: "float32", Shape: []int{}}}
		for _, form := range []string{"mlir", "mlirbc", "exported"} {
			if f := callJSON[modelFile](t, "inspect", "newton."+form); f.Format != "StableHLO" || !reflect.DeepEqual(f.Inputs, want) || len(f.Outputs) != 2 {
				t.Errorf("%s: %+v", form, f)
			}
		}
		if stdout, _ := call(t, 0, "inspect", "polymorphic.mlir"); !strings.Contains(stdout, "[-1 3]") {
			t.Errorf("a free size:\n%s", stdout)
		}
	})

	t.Run("bench", func(t *testing.T) {
		r := callJSON[modelFigures](t, "bench", "block.mlir", "--device", "xla:cpu", "--time", "1ms")
		if r.Runs < minRuns || r.Launches != 1 || !(0 < r.Best && r.Best <= r.Median && r.Median <= r.P95) {
			t.Errorf("%+v", r)
		}
	})

	t.Run("errors", func(t *testing.T) {
		bytecode, err := os.ReadFile("newton.mlirbc")
		err = errors.Join(err, os.WriteFile("kept.npz", []byte("earlier"), 0o600),
			os.WriteFile("cut.mlirbc", bytecode[:len(bytecode)/2], 0o600),
			os.WriteFile("future.mlirbc", bytes.ReplaceAll(bytecode, []byte("while_v1"), []byte("while_v9")), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			args   string
			status int
			says   string
		}{
			{"newton.mlir", exitFailure, `input "arg0" is missing; the model wants float32[17]`},
			{"newton.mlir -i block.in.npz", exitFailure, `no input "arg2"`},
			{"newton.mlir -i x.npy", exitWrongCall, "-i NAME=x.npy"},
			{"newton.mlir -i arg0=newton.in.npz", exitWrongCall, "holds 2 tensors"},
			{"newton.mlir -i newton.in.npz -i arg0=x.npy", exitWrongCall, "given twice"},
			{"newton.mlir -i newton.in.npz -o out.txt", exitWrongCall, ".safetensors"},
			{"newton.mlir -i newton.in.npz -o out.npy", exitFailure, "out.npy"},
			{"newton.mlir --entry other", exitFailure, "only main"},
			{"x.npy", exitFailure, "not a model"},
			{"cut.mlirbc", exitFailure, "XLA: "},
			{"future.mlirbc", exitFailure, "vhlo.while_v9"},
			{"polymorphic.mlir", exitFailure, "fixed shapes"},
			{"polymorphic.mlirbc", exitFailure, "f32[?,3]"},
			{"complex.mlirbc", exitFailure, "complex"},
		} {
			stdout, stderr := call(t, c.status, append([]string{"run", "-d", "cpu", "-o", "kept.npz"}, strings.Fields(c.args)...)...)
			if kept, _ := os.ReadFile("kept.npz"); stdout != "" || !strings.Contains(stderr, c.says) || string(kept) != "earlier" {
				t.Errorf("%s: printed %q and %q, and left %q", c.args, stdout, stderr, kept)
			}
		}
	})
}
