package tensorio_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/tensorio"
)

// saved returns the path and content of a new file.
func saved(t testing.TB, name string, tensors map[string]*axle.Tensor) (string, []byte) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := tensorio.Save(path, tensors); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, content
}

func TestPendingTensorsRoundTripByContent(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		x := axle.FromSlice(d, []float32{1, 2, 3, 4, 5, 6}, 2, 3).Transpose(1, 0).Mul(2)
		for _, name := range []string{"x.npy", "x.npz", "x.safetensors"} {
			path, _ := saved(t, name, map[string]*axle.Tensor{"": x})
			if err := os.Rename(path, path+".bin"); err != nil {
				t.Fatal(err)
			}
			got, err := tensorio.Load(d, path+".bin")
			if err != nil {
				t.Fatal(err)
			}
			values := devicetest.Read[float32](t, got[""])
			if !slices.Equal(values, []float32{2, 8, 4, 10, 6, 12}) || !slices.Equal(got[""].Shape(), []int{3, 2}) {
				t.Errorf("%s: got %v of shape %v", name, values, got[""].Shape())
			}
		}
	})
}

func TestFailedSaveKeepsTheOldFile(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	good := axle.Arange(d, axle.Int32, 3)
	closed := good.Add(1)
	closed.Close()
	path, before := saved(t, "w.npz", map[string]*axle.Tensor{"w": good})
	for name, c := range map[string]struct {
		tensor *axle.Tensor
		kind   error
	}{
		"nil":       {nil, nil},
		"closed":    {closed, axle.ErrClosed},
		"misshapen": {good.Reshape(2), axle.ErrShape},
		"bfloat16":  {good.Cast(axle.BFloat16), axle.ErrUnsupported},
		"index":     {good.Take(axle.FromSlice(d, []int32{9}), 0), axle.ErrIndex},
	} {
		err := tensorio.Save(path, map[string]*axle.Tensor{"a": good, "z": c.tensor})
		if err == nil || c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v, want %v", name, err, c.kind)
		}
		after, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 || !bytes.Equal(after, before) {
			t.Errorf("%s: the folder has %v, and the file %d bytes of %d", name, files, len(after), len(before))
		}
	}
}

func TestFailedLoadLeavesNoBuffer(t *testing.T) {
	maker := devicetest.Open(t, "cpu")
	path, content := saved(t, "w.npz", map[string]*axle.Tensor{
		"a": axle.Full(maker, axle.Uint8, 1, 300<<10),
		"z": axle.Full(maker, axle.Uint8, 'z', 300<<10),
	})
	check := func(name string, d *axle.Device, says string, kind error) {
		before := d.Stats().BuffersLive
		tensors, err := tensorio.Load(d, path)
		if err == nil || !strings.Contains(err.Error(), says) || kind != nil && !errors.Is(err, kind) {
			t.Errorf("%s: got %v; want %q of kind %v", name, err, says, kind)
		}
		if live := d.Stats().BuffersLive; tensors != nil || live != before {
			t.Errorf("%s: got %v, and %d live buffers after %d", name, tensors, live, before)
		}
	}

	small := devicetest.Open(t, "cpu", axle.WithMemoryLimit(500<<10))
	check("never fits", small, "out of memory", axle.ErrOutOfMemory)
	if uploads := small.Stats().Uploads; uploads != 0 {
		t.Errorf("%d tensors of a file that could never fit were uploaded", uploads)
	}

	crowded := devicetest.Open(t, "cpu", axle.WithMemoryLimit(1<<20))
	ballast := axle.FromSlice(crowded, make([]uint8, 500<<10))
	defer ballast.Close()
	check("does not fit now", crowded, "out of memory", axle.ErrOutOfMemory)

	content[bytes.Index(content, []byte("zzzz"))] = 'y'
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	check("damaged", devicetest.Open(t, "cpu"), "checksum", nil)
}

func TestLoadErrorsNameTheFile(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	good, _ := saved(t, "w.npy", map[string]*axle.Tensor{"": axle.Arange(d, axle.Int32, 3)})
	closed := devicetest.Open(t, "cpu")
	closed.Close()
	for _, c := range []struct {
		d    *axle.Device
		path string
		kind error
	}{
		{d, filepath.Join(t.TempDir(), "absent.npy"), fs.ErrNotExist},
		{d, t.TempDir(), nil},
		{d, os.DevNull, nil},
		{d, "testdata/peer.py", tensorio.ErrFormat},
		{nil, good, nil},
		{closed, good, axle.ErrClosed},
	} {
		_, err := tensorio.Load(c.d, c.path)
		if err == nil || strings.Count(err.Error(), c.path) != 1 || c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v, want kind %v", c.path, err, c.kind)
		}
	}
}

// FuzzRead takes the parsers, which have fuzz targets of their own, on to the device.
func FuzzRead(f *testing.F) {
	d := devicetest.Open(f, "cpu", axle.WithMemoryLimit(64<<20))
	for _, name := range []string{"x.npy", "x.npz", "x.safetensors"} {
		x := axle.FromSlice(d, []int16{1, 2, 3, 4, 5, 6}, 2, 3)
		_, content := saved(f, name, map[string]*axle.Tensor{"x": x})
		x.Close()
		f.Add(content)
		f.Add(bytes.Replace(content, []byte("False"), []byte("True "), 1))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		tensors, _ := tensorio.Read(d, bytes.NewReader(content), int64(len(content)))
		for _, x := range tensors {
			if _, err := axle.Fetch(t.Context(), x); err != nil {
				t.Error(err)
			}
			x.Close()
		}
		if live := d.Stats().BuffersLive; live != 0 {
			t.Fatalf("%d buffers are live", live)
		}
	})
}
