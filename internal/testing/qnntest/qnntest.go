// Package qnntest compiles context binaries with Qualcomm's toolchain, for the tests of several packages.
package qnntest

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/qnn"
	"github.com/axle/axle/tensorio"
)

//go:embed testdata/make.py
var script string

var made struct {
	sync.Mutex
	folder string
}

// Path returns one of the files that testdata/make.py describes. The test ends as by need.Missing if QNN or
// the toolchain is not installed.
func Path(t testing.TB, name string) string {
	t.Helper()
	made.Lock()
	defer made.Unlock()
	if made.folder == "" {
		rt, err := qnn.Open()
		if errors.Is(err, axle.ErrUnavailable) {
			need.Missing(t, "qnn", err.Error())
		}
		if err == nil {
			err = rt.Close()
		}
		if err == nil {
			python := need.Python(t, "onnx", "onnxruntime", "onnxruntime_qnn")
			made.folder, err = need.Folder("qnn", python+rt.Info().BuildID+script, func(folder string) error { return runScript(t, python, folder) })
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(made.folder, name)
}

func runScript(t testing.TB, python string, args ...string) error {
	cmd := exec.CommandContext(t.Context(), python, append([]string{"-"}, args...)...)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make.py: %w\n%s", err, out)
	}
	return nil
}

// Compile makes NAME.bin in folder from the float model NAME.onnx, calibrated on NAME.in.npz. It may end the test as Path does.
func Compile(t testing.TB, folder, name string) {
	t.Helper()
	Path(t, "")
	if err := runScript(t, need.Python(t, "onnx"), folder, name); err != nil {
		t.Fatal(err)
	}
}

// Step is how the ONNX model quantises a tensor.
type Step struct {
	Scale     float64
	ZeroPoint int64
}

// Steps returns those of a model's inputs and outputs.
func Steps(t testing.TB, model string) (steps map[string]Step) {
	t.Helper()
	text, err := os.ReadFile(Path(t, model+".json"))
	if err := errors.Join(err, json.Unmarshal(text, &steps)); err != nil {
		t.Fatal(err)
	}
	return steps
}

// Inputs returns a model's sample inputs, as floats.
func Inputs(t testing.TB, d *axle.Device, model string) map[string]*axle.Tensor {
	t.Helper()
	return load(t, d, model+".in.npz")
}

func load(t testing.TB, d *axle.Device, name string) map[string]*axle.Tensor {
	t.Helper()
	tensors, err := tensorio.Load(d, Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return tensors
}

// Match fails unless got is within one quantisation step of what ONNX Runtime makes of the sample inputs.
func Match(t testing.TB, model string, got map[string]*axle.Tensor) {
	t.Helper()
	wanted, steps := load(t, devicetest.Open(t, "cpu"), model+".out.npz"), Steps(t, model)
	if len(got) != len(wanted) {
		t.Fatalf("%s: %d outputs, want %d", model, len(got), len(wanted))
	}
	for name, want := range wanted {
		a, b := devicetest.Read[float32](t, got[name]), devicetest.Read[float32](t, want)
		// The hundredth allows for rounding to float32, which is up to 1/256 of a 16-bit step.
		near := func(x, y float32) bool { return math.Abs(float64(x)-float64(y)) <= 1.01*steps[name].Scale }
		if !slices.Equal(got[name].Shape(), want.Shape()) || !slices.EqualFunc(a, b, near) {
			t.Errorf("%s: with a step of %g, %s is\n%v, want\n%v", model, steps[name].Scale, name, a, b)
		}
		if spread := float64(slices.Max(b) - slices.Min(b)); spread < 50*steps[name].Scale {
			t.Errorf("%s: %s spans too few steps to show anything", model, name)
		}
	}
}
