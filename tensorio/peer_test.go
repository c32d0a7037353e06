package tensorio_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/tensorio"
)

// array is a tensor on the host, as testdata/peer.py describes it.
type array struct {
	DType string
	Shape []int
	Data  []byte
}

func peer(t *testing.T, action, folder string) (files map[string]map[string]array) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need.Python(t, "numpy", "safetensors", "ml_dtypes"), "testdata/peer.py", action, folder)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &files)
	}
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func fetch(t *testing.T, tensors map[string]*axle.Tensor) map[string]array {
	t.Helper()
	arrays := map[string]array{}
	for name, x := range tensors {
		data, err := axle.Fetch(t.Context(), x)
		if err != nil {
			t.Fatal(err)
		}
		arrays[name] = array{x.DType().String(), append([]int{}, x.Shape()...), append([]byte{}, data[0]...)}
	}
	return arrays
}

func compare(t *testing.T, file string, got, want map[string]array) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s: got %d tensors, want %d", file, len(got), len(want))
	}
	for name := range want {
		if !reflect.DeepEqual(got[name], want[name]) {
			t.Errorf("%s: %q is %.40v, want %.40v", file, name, got[name], want[name])
		}
	}
}

func TestLoadsWhatPythonSaves(t *testing.T) {
	folder := t.TempDir()
	files := peer(t, "write", folder)
	if len(files) < 80 {
		t.Fatalf("the peer wrote only %d files", len(files))
	}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for file, want := range files {
			tensors, err := tensorio.Load(d, filepath.Join(folder, file))
			if err != nil {
				t.Fatal(err)
			}
			compare(t, file, fetch(t, tensors), want)
			for _, x := range tensors {
				x.Close()
			}
		}
		if live := d.Stats().BuffersLive; live != 0 {
			t.Errorf("%d buffers outlive the loaded tensors", live)
		}
	})

	t.Run("Inspect", func(t *testing.T) {
		c, err := tensorio.Inspect(filepath.Join(folder, "all.safetensors"))
		want := files["all.safetensors"]
		if err != nil || c.Format != "safetensors" || c.Metadata["format"] != "np" || len(c.Tensors) != len(want) {
			t.Fatalf("got %+v, %v", c, err)
		}
		for _, e := range c.Tensors {
			if a := want[e.Name]; e.DType.String() != a.DType || !reflect.DeepEqual(e.Shape, a.Shape) || e.Bytes != int64(len(a.Data)) {
				t.Errorf("got %+v, want %v", e, a)
			}
		}
	})

	t.Run("Inspect lists what cannot be loaded", func(t *testing.T) {
		for file, want := range map[string][]tensorio.Entry{
			"F8_E4M3.safetensors": {{Name: "w", Unsupported: "F8_E4M3", Shape: []int{2}, Bytes: 2}},
			"complex.npy":         {{Unsupported: "<c16", Shape: []int{1}, Bytes: 16}},
			"bfloat16.npz":        {{Name: "fine", DType: axle.Float64, Shape: []int{3}, Bytes: 24}, {Name: "w", Unsupported: "<V2", Shape: []int{2, 3}, Bytes: 12}},
			"structured.npy":      {{Unsupported: "structured", Shape: []int{2}, Bytes: 20}},
		} {
			expect.Same(t, expect.Must(tensorio.Inspect(filepath.Join(folder, "refused", file))).Tensors, want)
		}
	})

	t.Run("Refusals", func(t *testing.T) {
		d := devicetest.Open(t, "cpu")
		paths, _ := filepath.Glob(filepath.Join(folder, "refused", "*"))
		if len(paths) == 0 {
			t.Fatal("the peer wrote nothing to refuse")
		}
		for _, path := range paths {
			word := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
			expect.OK(t, expect.Failure(tensorio.Inspect(path)))
			_, err := tensorio.Load(d, path)
			if !errors.Is(err, axle.ErrUnsupported) || !strings.Contains(strings.ReplaceAll(err.Error(), path, ""), word) {
				t.Errorf("got %v; want ErrUnsupported, with %q", err, word)
			}
		}
	})
}

func TestPythonLoadsWhatIsSaved(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	rng := rand.New(rand.NewPCG(1, 2))
	tensors, arrays := map[string]*axle.Tensor{}, map[string]array{}
	add := func(name string, dt axle.DType, size int, shape ...int) {
		data := make([]byte, size*dt.Bits()/8)
		for i := range data {
			if data[i] = byte(rng.Uint32()); dt == axle.Bool {
				data[i] &= 1
			}
		}
		tensors[name] = axle.FromBytes(d, dt, data).Reshape(shape...)
		arrays[name] = array{dt.String(), append([]int{}, shape...), data}
	}
	for _, dt := range []axle.DType{axle.Bool, axle.Int8, axle.Int16, axle.Int32, axle.Int64,
		axle.Uint8, axle.Uint16, axle.Uint32, axle.Uint64, axle.Float16, axle.Float32, axle.Float64} {
		add(dt.String()+"-scalar", dt, 1)
		add(dt.String()+"-vector", dt, 7, 7)
		add(dt.String()+"-empty", dt, 0, 3, 0)
		add(dt.String()+"-cube", dt, 30, 2, 3, 5)
	}

	folder, want := t.TempDir(), map[string]map[string]array{}
	save := func(file string, tensors map[string]*axle.Tensor, arrays map[string]array) {
		if err := tensorio.Save(filepath.Join(folder, file), tensors); err != nil {
			t.Fatal(err)
		}
		want[file] = maps.Clone(arrays)
	}
	for name, x := range tensors {
		save(name+".npy", map[string]*axle.Tensor{name: x}, map[string]array{"": arrays[name]})
	}
	for _, name := range []string{"", "a/b", "/fc/Gemm_output_0", "w.npy", "naïve 重み", "<say> \"hi\"\n\x1b[2J"} {
		add(name, axle.Int8, 3, 3)
	}
	save("all.npz", tensors, arrays)
	add("bfloat16", axle.BFloat16, 6, 2, 3)
	save("all.safetensors", tensors, arrays)
	save("none.npz", nil, nil)
	save("none.safetensors", nil, nil)

	got := peer(t, "read", folder)
	for file := range want {
		compare(t, file, got[file], want[file])
	}
}
