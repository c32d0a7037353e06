package onnx

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

var (
	devices = flag.String("devices", "cpu,vulkan", "where to run the node tests")
	every   = flag.Bool("all", false, "run every node test on every device, not a sample on those but the CPU")
)

// generated returns the cases that a script in testdata writes, a folder for each. They are kept for later runs.
func generated(t testing.TB, script string, args ...string) []string {
	python := need.Python(t, "onnx", "onnxruntime")
	const versions = `from importlib.metadata import version; print([version(p) for p in ("onnx", "onnxruntime", "numpy", "ml_dtypes")])`
	recipe, err := exec.CommandContext(t.Context(), python, "-c", versions).Output()
	expect.OK(t, err)
	for _, path := range append(expect.Must(filepath.Glob("testdata/*.py")), "../../scripts/runtime_tools.py") {
		recipe = append(recipe, expect.Must(os.ReadFile(path))...)
	}
	root, err := need.Folder("onnx-"+strings.TrimSuffix(script, ".py"), fmt.Sprint(string(recipe), args, ownChannelBlock()), func(folder string) error {
		command := exec.CommandContext(t.Context(), python, append([]string{"-B", "testdata/" + script, folder}, args...)...)
		if out, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return casesIn(t, root)
}

func casesIn(t testing.TB, root string) (dirs []string) {
	models, _ := filepath.Glob(filepath.Join(root, "*", "model.onnx"))
	if len(models) == 0 {
		t.Fatalf("no cases in %s", root)
	}
	for _, path := range models {
		dirs = append(dirs, filepath.Dir(path))
	}
	return dirs
}

// nodeTests returns the folders of the ONNX project's node tests.
func nodeTests(t testing.TB) []string {
	if root := os.Getenv("AXLE_TEST_ONNX_NODES"); root != "" {
		return casesIn(t, root)
	}
	return generated(t, "nodes.py")
}

// outcome is how one test went. err is nil, or ErrUnsupported, unless the test has failed.
type outcome struct {
	ops     []string
	plain   bool // its inputs and outputs are all tensors of axle's dtypes
	dynamic bool
	err     error
}

// sampleEvery keeps the time short on devices that compile slowly.
const sampleEvery = 23

func sampled(spec string, i int) bool {
	return *every || spec == "cpu" && !testing.Short() || i%sampleEvery == 0
}

// TestNodes demands that no test gives a wrong answer, and that 96% of those on plain tensors pass.
func TestNodes(t *testing.T) {
	dirs := nodeTests(t)
	for spec := range strings.SplitSeq(*devices, ",") {
		t.Run(spec, func(t *testing.T) {
			d := devicetest.Open(t, spec)
			outcomes := make([]outcome, len(dirs))
			var ran atomic.Int64
			t.Cleanup(func() { summarise(t, spec, outcomes, int(ran.Load()) == len(dirs)) })
			for i, dir := range dirs {
				if !sampled(spec, i) {
					continue
				}
				t.Run(strings.TrimPrefix(filepath.Base(dir), "test_"), func(t *testing.T) {
					t.Parallel()
					ran.Add(1)
					o := &outcomes[i]
					if o.err = runFolder(t, d, dir, o); o.err != nil && !errors.Is(o.err, axle.ErrUnsupported) {
						t.Error(o.err)
					}
				})
			}
		})
	}
}

func summarise(t *testing.T, spec string, outcomes []outcome, complete bool) {
	outcomes = slices.DeleteFunc(outcomes, func(o outcome) bool { return !o.plain })
	passed, refused := 0, make(map[string]int)
	for _, o := range outcomes {
		if o.err == nil {
			passed++
		} else if errors.Is(o.err, axle.ErrUnsupported) {
			refused[o.err.Error()]++
		}
	}
	t.Logf("%d of %d tests on plain tensors pass", passed, len(outcomes))
	for _, why := range slices.Sorted(maps.Keys(refused)) {
		t.Logf("%d refused: %s", refused[why], why)
	}
	if complete && passed*100 < len(outcomes)*96 {
		t.Error("that is less than 96%")
	}
	if complete && spec == "cpu" {
		checkTable(t, outcomes, passed)
	}
}

// runFolder runs a model.onnx on the test_data_set_0 beside it.
func runFolder(t *testing.T, d *axle.Device, dir string, o *outcome) error {
	f, err := Open(t.Context(), filepath.Join(dir, "model.onnx"), d.Info().Memory)
	if err != nil {
		return err
	}
	defer f.Close()
	o.ops = slices.Collect(maps.Keys(f.Ops))
	o.plain = !slices.ContainsFunc(slices.Concat(f.Inputs, f.Outputs), func(p Port) bool { return p.DType() == 0 || p.Strings != nil })
	p, err := f.Load(t.Context(), d, Options{})
	if err != nil {
		return err
	}
	defer p.Close()
	scope := axle.NewScope()
	defer scope.Close()
	out, err := p.Run(t.Context(), readInputs(t, d, scope, dir, f.Inputs))
	o.dynamic = p.dynamic.Load()
	if err != nil {
		return err
	}
	return compareOutputs(t, f, dir, out)
}

// compareOutputs closes them.
func compareOutputs(t *testing.T, f *File, dir string, out []*axle.Tensor) error {
	defer axle.Close(out...)
	data, err := axle.Fetch(t.Context(), out...)
	if err != nil {
		return err
	}
	within := tolerances(t, dir)
	for i, got := range out {
		want := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("output_%d.pb", i)), f.Outputs[i].Strings)
		if f.Ops["Bernoulli"]+f.Ops["RandomUniformLike"] > 0 && len(want.data) == len(data[i]) {
			want.data = data[i] // those are NumPy's own draws, so only the type can agree
		}
		if err := compare(&value{dtype: got.DType(), shape: got.Shape(), data: data[i]}, want, within[min(i, len(within)-1)]); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

func readInputs(t testing.TB, d *axle.Device, scope *axle.Scope, dir string, ports []Port) (in []*axle.Tensor) {
	for i, port := range ports {
		v := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("input_%d.pb", i)), port.Strings)
		// Not onDevice, which could make a constant of it.
		in = append(in, scope.Track(axle.FromBytes(d, v.dtype, v.data, sizeOf(v.shape))).Reshape(v.shape...))
	}
	return in
}

// readTensor gives a string as its index among those known.
func readTensor(t testing.TB, path string, known []string) (v *value) {
	message, err := os.ReadFile(path)
	if err == nil {
		err = catch(func() {
			s := parseTensor(message)
			if s.element == stringType {
				var codes []int
				for f := range fields(message) {
					if f.number == 6 {
						codes = append(codes, slices.Index(known, string(f.bytes)))
					}
				}
				v = hostValue(axle.Int64, codes, s.shape...)
				return
			}
			v = &value{dtype: dtypeOf(s.element), shape: s.shape, data: s.elements()}
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func parseTensor(message []byte) *stored {
	p := parser{tally: tally{budget: newBudget(context.Background(), 0)}}
	return p.tensor(message)
}

// tolerance is how far an element may be from the expected one. Integers have none unless they are rounded from floats.
type tolerance struct {
	Relative, Absolute float64
	Steps              int
}

// tolerances has one for each output, and the last for all that remain. The default is that of the ONNX project's runner.
func tolerances(t *testing.T, dir string) (within []tolerance) {
	text, err := os.ReadFile(filepath.Join(dir, "tolerance.json"))
	if errors.Is(err, os.ErrNotExist) {
		return []tolerance{{Relative: 1e-3, Absolute: 1e-7}}
	}
	expect.OK(t, err)
	expect.OK(t, json.Unmarshal(text, &within))
	return within
}

// compare allows a 16-bit float two units in the last place, since the node tests' tolerances are finer than it is.
func compare(got, want *value, within tolerance) error {
	if got.dtype != want.dtype || !slices.Equal(got.shape, want.shape) {
		return fmt.Errorf("got %v%v, want %v%v", got.dtype, got.shape, want.dtype, want.shape)
	}
	if slices.Equal(got.data, want.data) {
		return nil
	}
	if dtype.T(want.dtype).IsPacked() {
		return fmt.Errorf("got bytes %x, want %x", got.data, want.data)
	}
	if !want.dtype.IsFloat() {
		g := decode[int](got.dtype, got.data)
		for i, w := range decode[int](want.dtype, want.data) {
			if gap := g[i] - w; gap < -within.Steps || gap > within.Steps {
				return fmt.Errorf("element %d is %v, want %v", i, g[i], w)
			}
		}
		return nil
	}
	relative := max(within.Relative, map[axle.DType]float64{axle.Float16: 0x1p-9, axle.BFloat16: 0x1p-6}[want.dtype])
	g := decode[float64](got.dtype, got.data)
	for i, w := range decode[float64](want.dtype, want.data) {
		near := !math.IsInf(w, 0) && math.Abs(g[i]-w) <= within.Absolute+relative*math.Abs(w)
		if !near && g[i] != w && (!math.IsNaN(w) || !math.IsNaN(g[i])) {
			return fmt.Errorf("element %d is %v, want %v", i, g[i], w)
		}
	}
	return nil
}
