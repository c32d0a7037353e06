package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tensorio"
	"github.com/axle/axle/tvm"
)

func TestTVMOnTheClassicRuntime(t *testing.T) { tvmtest.Classic(t, "^TestTVMConcurrently$") }

// tvmFolder holds libraries, and what TVM's Python API makes of some inputs.
type tvmFolder string

func (f tvmFolder) path(name string) string { return filepath.Join(string(f), name) }

func (f tvmFolder) load(t *testing.T, d *axle.Device, name string, opts ...Option) *Model {
	t.Helper()
	m, err := Load(d, f.path(name), append(opts, AllowNative())...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

// agrees runs a model from many goroutines.
func (f tvmFolder) agrees(t *testing.T, d *axle.Device, m *Model, name string) {
	in, err := tensorio.Load(d, f.path(name+".in.npz"))
	want, wantErr := tensorio.Load(d, f.path(name+".out.npz"))
	if err := errors.Join(err, wantErr); err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			got, err := m.Run(t.Context(), in)
			if err != nil || len(got) != len(want) {
				t.Errorf("%d outputs: %v", len(got), err)
			}
			for key, x := range got {
				if x.Device() != d || !slices.Equal(x.Shape(), want[key].Shape()) ||
					!slices.Equal(devicetest.Read[float32](t, x), devicetest.Read[float32](t, want[key])) {
					t.Errorf("%s is %v, want %v", key, x, want[key])
				}
			}
		})
	}
	group.Wait()
}

func float32Output(shape ...int) Option {
	return KernelOutputs(Spec{DType: axle.Float32, Shape: shape})
}

func TestTVMConcurrently(t *testing.T) {
	classic := tvmtest.Runtime(t).Classic
	f := tvmFolder(tvmtest.Compile(t, classic, t.TempDir(), "kernels", "network"))
	d := devicetest.Open(t, "cpu")

	t.Run("equals Python", func(t *testing.T) {
		for _, spec := range []string{"cpu", "vulkan"} {
			t.Run(spec, func(t *testing.T) {
				d := devicetest.Open(t, spec)
				f.agrees(t, d, f.load(t, d, "network.so"), "network")
				f.agrees(t, d, f.load(t, d, "add.so", float32Output(1000)), "add")
				f.agrees(t, d, f.load(t, d, "kernels.so", Entry("matmul"), float32Output(24, 16)), "matmul")
			})
		}
	})

	t.Run("nested results join the scope and outlast the model", func(t *testing.T) {
		m, scope := f.load(t, d, "network.so", Entry("scale")), axle.NewScope()
		out, err := m.Run(context.Background(), map[string]*axle.Tensor{
			"x": scope.Track(axle.Arange(d, axle.Int32, 6)).Reshape(2, 3), "y": axle.Full(d, axle.Int32, 10),
		})
		if err := errors.Join(err, m.Close()); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(devicetest.Read[int32](t, out["out0"]), devicetest.Read[int32](t, out["out1"])); got != "[0 10 20 30 40 50] [0 1 2 3 4 5]" {
			t.Error(got)
		}
		scope.Close()
		devicetest.Refused(t, out["out1"], axle.ErrClosed)
	})

	t.Run("inspect", func(t *testing.T) {
		kernel := "[arg0 float32[24 40] arg1 float32[40 16] arg2 float32[24 16]]"
		if classic {
			kernel = "[arg0 tensor arg1 tensor arg2 tensor]"
		}
		for _, c := range [][3]string{
			{"network.so", "", "[image float32[-1 3 12 12]]"}, {"network.so", "scale", "[x int32[2 3] y int32[]]"},
			{"kernels.so", "matmul", kernel}, {"kernels.so", "", "[]"},
		} {
			info, err := Inspect(f.path(c[0]), Entry(c[1]))
			var got []any
			for _, s := range info.Inputs {
				got = append(got, s.Name, s)
			}
			if err != nil || fmt.Sprint(got) != c[2] || info.Format != "TVM library" {
				t.Errorf("%v: %v, %v", c, got, err)
			}
		}
	})

	t.Run("mistakes", func(t *testing.T) {
		load := func(name string, opts ...Option) error {
			_, err := Load(d, f.path(name), append(opts, AllowNative())...)
			return err
		}
		run := func(m *Model, name string, x *axle.Tensor) error {
			_, err := m.Run(t.Context(), map[string]*axle.Tensor{name: x})
			return err
		}
		whole, err := os.ReadFile(f.path("add.so"))
		if err := errors.Join(err, os.WriteFile(f.path("cut.so"), whole[:5000], 0o600)); err != nil {
			t.Fatal(err)
		}
		_, forbidden := Load(d, f.path("add.so"))
		for i, c := range []struct {
			err, kind error
			text      string
		}{
			{forbidden, ErrNative, "--allow-native"},
			{load("cut.so"), nil, "truncated"},
			{load("add.so"), nil, "--output-type"},
			{load("add.so", float32Output(-1)), nil, "every size"},
			{load("add.so", float32Output(), float32Output(), float32Output(), float32Output()), nil, "only 3 parameters"},
			{load("kernels.so"), tvm.ErrNotFound, "add, hook, matmul"},
			{load("network.so", Entry("relu")), tvm.ErrNotFound, "main, scale"},
			{load("network.so", float32Output(1)), nil, "only for a bare kernel"},
			{run(f.load(t, d, "network.so"), "image", axle.Full(d, axle.Float32, 0, 3, 12, 12)), axle.ErrShape, "wants float32[-1 3 12 12]"},
			{run(f.load(t, d, "positive.so", float32Output(4)), "arg0", axle.Full(d, axle.Float32, 0, 4)), nil, "dtype"},
		} {
			if c.err == nil || c.kind != nil && !errors.Is(c.err, c.kind) || !strings.Contains(c.err.Error(), c.text) {
				t.Errorf("case %d: got %v, want %v with %q", i, c.err, c.kind, c.text)
			}
		}
	})

	t.Run("cancelling abandons the wait", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		resume, finished := make(chan struct{}), make(chan struct{})
		err := tvm.Register("test.hook", func(...any) (any, error) {
			defer close(finished)
			cancel()
			<-resume
			return nil, nil
		})
		m := f.load(t, d, "kernels.so", Entry("hook"), float32Output(4))
		_, runErr := m.Run(ctx, map[string]*axle.Tensor{"arg0": axle.Full(d, axle.Float32, 0, 4)})
		if err := errors.Join(err, m.Close()); err != nil || !errors.Is(runErr, context.Canceled) {
			t.Fatal(err, runErr)
		}
		close(resume)
		<-finished
	})
}
