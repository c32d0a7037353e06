package onnx

import (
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
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/need"
)

var (
	devices = flag.String("devices", "cpu,vulkan", "where to run the node tests")
	every   = flag.Bool("all", false, "run every node test on every device, not a sample on those but the CPU")
)

// nodeTests returns the folders of the ONNX project's node tests.
func nodeTests(t testing.TB) []string {
	root := os.Getenv("AXLE_TEST_ONNX_NODES")
	if root == "" {
		const find = `import importlib.util as u; print(u.find_spec("onnx").submodule_search_locations[0], end="")`
		dir, err := exec.CommandContext(t.Context(), need.Python(t, "onnx"), "-c", find).Output()
		if err != nil {
			t.Fatal(err)
		}
		root = filepath.Join(string(dir), "backend", "test", "data", "node")
	}
	dirs, _ := filepath.Glob(filepath.Join(root, "test_*"))
	if len(dirs) == 0 {
		t.Fatalf("no node tests in %s", root)
	}
	return dirs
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

// TestNodes demands that no test gives a wrong answer, and that nine in ten of those on plain tensors pass.
func TestNodes(t *testing.T) {
	dirs := nodeTests(t)
	for spec := range strings.SplitSeq(*devices, ",") {
		t.Run(spec, func(t *testing.T) {
			d := devicetest.Open(t, spec)
			outcomes := make([]outcome, len(dirs))
			var ran atomic.Int64
			t.Cleanup(func() { summarise(t, spec, outcomes, int(ran.Load()) == len(dirs)) })
			for i, dir := range dirs {
				if !*every && (spec != "cpu" || testing.Short()) && i%sampleEvery != 0 {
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
	if complete && passed*10 < len(outcomes)*9 {
		t.Error("that is less than nine in ten")
	}
	if complete && spec == "cpu" {
		checkTable(t, outcomes, passed)
	}
}

// runFolder runs a model.onnx on the test_data_set_0 beside it.
func runFolder(t *testing.T, d *axle.Device, dir string, o *outcome) error {
	f, err := Open(filepath.Join(dir, "model.onnx"))
	if err != nil {
		return err
	}
	defer f.Close()
	o.ops = slices.Collect(maps.Keys(f.Ops))
	o.plain = !slices.ContainsFunc(slices.Concat(f.Inputs, f.Outputs), func(p Port) bool { return p.DType() == 0 })
	p, err := f.Load(d, Options{})
	if err != nil {
		return err
	}
	defer p.Close()
	scope := axle.NewScope()
	defer scope.Close()
	out, err := p.Run(t.Context(), readInputs(t, d, scope, dir, len(f.Inputs)))
	if o.dynamic = p.dynamic.Load(); err != nil {
		return err
	}
	data, err := axle.Fetch(t.Context(), out...)
	if err != nil {
		return err
	}
	for i, got := range out {
		scope.Track(got)
		want := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("output_%d.pb", i)))
		for _, at := range wrapped[filepath.Base(dir)] {
			want.data[at] = 0x80
		}
		if strings.HasPrefix(filepath.Base(dir), "test_dft_inverse") {
			// The input is real, so the middle bin is too. Its expected imaginary parts are NumPy's rounding errors.
			for at := 101; at < 120; at += 2 {
				clear(want.data[4*at:][:4])
			}
		}
		if f.Ops["Bernoulli"]+f.Ops["RandomUniformLike"] > 0 && len(want.data) == len(data[i]) {
			want.data = data[i] // those are NumPy's own draws, so only the type can agree
		}
		if err := compare(&value{dtype: got.DType(), shape: got.Shape(), data: data[i]}, want); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

// wrapped lists expected elements that are below -128 and were wrapped round when the data was made.
// The operator's definition says to saturate, and so does ONNX Runtime.
var wrapped = map[string][]int{
	"test_qlinearmatmul_2D_int8_float16": {5}, "test_qlinearmatmul_3D_int8_float16": {1, 2, 7, 8},
	"test_qlinearmatmul_2D_int8_float32": {5}, "test_qlinearmatmul_3D_int8_float32": {1, 2, 7, 8},
}

func readInputs(t testing.TB, d *axle.Device, scope *axle.Scope, dir string, n int) (in []*axle.Tensor) {
	for i := range n {
		v := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("input_%d.pb", i)))
		// Not onDevice, which could make a constant of it.
		in = append(in, scope.Track(axle.FromBytes(d, v.dtype, v.data, sizeOf(v.shape))).Reshape(v.shape...))
	}
	return in
}

func readTensor(t testing.TB, path string) (v *value) {
	message, err := os.ReadFile(path)
	if err == nil {
		err = catch(func() {
			s := new(parser).tensor(message)
			v = &value{dtype: dtypeOf(s.element), shape: s.shape, data: s.elements()}
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// compare has the tolerances of the ONNX project's own runner. Those are finer than a 16-bit float, for which
// it allows two units in the last place.
func compare(got, want *value) error {
	if got.dtype != want.dtype || !slices.Equal(got.shape, want.shape) {
		return fmt.Errorf("got %v%v, want %v%v", got.dtype, got.shape, want.dtype, want.shape)
	}
	if !want.dtype.IsFloat() {
		if !slices.Equal(got.data, want.data) {
			if dtype.T(want.dtype).IsPacked() {
				return fmt.Errorf("got bytes %x, want %x", got.data, want.data)
			}
			return fmt.Errorf("got %d, want %d", decode[int](got.dtype, got.data), decode[int](want.dtype, want.data))
		}
		return nil
	}
	relative := max(1e-3, map[axle.DType]float64{axle.Float16: 0x1p-9, axle.BFloat16: 0x1p-6}[want.dtype])
	g := decode[float64](got.dtype, got.data)
	for i, w := range decode[float64](want.dtype, want.data) {
		near := !math.IsInf(w, 0) && math.Abs(g[i]-w) <= 1e-7+relative*math.Abs(w)
		if !near && g[i] != w && (!math.IsNaN(w) || !math.IsNaN(g[i])) {
			return fmt.Errorf("element %d is %v, want %v", i, g[i], w)
		}
	}
	return nil
}
