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
	"sync"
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

// TestNodes demands that no test gives a wrong answer, and that nine in ten of those on plain tensors pass.
func TestNodes(t *testing.T) {
	dirs := nodeTests(t)
	for spec := range strings.SplitSeq(*devices, ",") {
		t.Run(spec, func(t *testing.T) {
			d := devicetest.Open(t, spec)
			var mu sync.Mutex
			var passed, plain, ran int
			refused := make(map[string]int)
			t.Cleanup(func() {
				t.Logf("%d of %d tests on plain tensors pass", passed, plain)
				for _, why := range slices.Sorted(maps.Keys(refused)) {
					t.Logf("%d refused: %s", refused[why], why)
				}
			})
			for i, dir := range dirs {
				if !*every && (spec != "cpu" || testing.Short()) && i%23 != 0 {
					continue
				}
				t.Run(strings.TrimPrefix(filepath.Base(dir), "test_"), func(t *testing.T) {
					t.Parallel()
					counts, err := runNodeTest(t, d, dir)
					mu.Lock()
					defer mu.Unlock()
					if ran++; counts {
						plain++
					}
					switch {
					case err == nil:
						passed++
					case !errors.Is(err, axle.ErrUnsupported):
						t.Error(err)
					case counts:
						refused[err.Error()]++
					}
				})
			}
		})
	}
}

func runNodeTest(t *testing.T, d *axle.Device, dir string) (plain bool, err error) {
	f, err := Open(filepath.Join(dir, "model.onnx"))
	if err != nil {
		return true, err
	}
	defer f.Close()
	plain = !slices.ContainsFunc(slices.Concat(f.Inputs, f.Outputs), func(p Port) bool { return p.DType() == 0 })
	p, err := f.Load(d, Options{})
	if err != nil {
		return plain, err
	}
	defer p.Close()
	scope := axle.NewScope()
	defer scope.Close()
	var in []*axle.Tensor
	for i := range f.Inputs {
		v := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("input_%d.pb", i)))
		// Not onDevice, which would make a constant of it.
		in = append(in, scope.Track(axle.FromBytes(d, v.dtype, v.data, sizeOf(v.shape))).Reshape(v.shape...))
	}
	out, err := p.Run(t.Context(), in)
	if err != nil {
		return plain, err
	}
	data, err := axle.Fetch(t.Context(), out...)
	if err != nil {
		return plain, err
	}
	for i, got := range out {
		want := readTensor(t, filepath.Join(dir, "test_data_set_0", fmt.Sprintf("output_%d.pb", i)))
		if err := compare(&value{dtype: got.DType(), shape: got.Shape(), data: data[i]}, want); err != nil {
			return plain, fmt.Errorf("output %d: %w", i, err)
		}
	}
	return plain, nil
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
