package model

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/xla"
)

const scalePath = "testdata/scale.mlir"

type tensors = map[string]*axle.Tensor

func open(t *testing.T, spec string) *axle.Device {
	t.Helper()
	t.Setenv("AXLE_CACHE", "off")
	return devicetest.Open(t, spec)
}

func expectError(t *testing.T, err, kind error, says ...string) {
	t.Helper()
	expect.Error(t, err, kind, says...)
	if err != nil && !strings.HasPrefix(err.Error(), "axle: ") {
		t.Errorf("%q does not begin as axle's errors do", err)
	}
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.bin")
	expect.OK(t, os.WriteFile(path, data, 0o600))
	return path
}

func scaleInputs(rows, scales *axle.Device) tensors {
	return tensors{"arg0": axle.FromSlice(rows, []float32{1, 2, 3, 4, 5, 6}, 2, 3), "arg1": axle.FromSlice(scales, []float32{10, -1})}
}

func expectScaled(t *testing.T, out tensors, d *axle.Device) {
	t.Helper()
	got, err := axle.Read[float32](axle.Concat(0, out["out0"].Reshape(6), out["out1"].Reshape(1)))
	if err != nil || !slices.Equal(got, []float32{10, 20, 30, -4, -5, -6, 45}) || out["out0"].Device() != d {
		t.Errorf("got %v on %v, %v", got, out["out0"].Device(), err)
	}
}

func TestTensorsOnAnyDevice(t *testing.T) {
	host, first, second := open(t, "cpu"), open(t, "xla:cpu"), open(t, "xla:cpu:1")
	for d, engine := range map[*axle.Device]string{host: "xla:cpu", second: "xla:cpu:1"} {
		m, err := Load(d, scalePath)
		expect.OK(t, err)
		if got := m.Info().Engine; got != engine {
			t.Errorf("loaded on %v, the engine is %s", d, got)
		}
		m.Inputs()[0].Shape[0] = 99 // a copy
		in := scaleInputs(host, first)
		scope := axle.NewScope()
		scope.Track(in["arg0"])
		scope.Track(in["arg1"])
		out, err := m.Run(t.Context(), in)
		expect.OK(t, err)
		expect.OK(t, errors.Join(m.Close(), m.Close(), in["arg0"].Err()))
		expectScaled(t, out, d)
		_, err = m.Run(t.Context(), in)
		expectError(t, err, axle.ErrClosed, "scale.mlir")

		scope.Close()
		if live := host.Stats().BuffersLive + first.Stats().BuffersLive + second.Stats().BuffersLive; live != 0 {
			t.Errorf("%d buffers outlive the inputs' scope", live)
		}
	}
}

func TestInputsAreChecked(t *testing.T) {
	d := open(t, "xla:cpu")
	m, err := Load(d, scalePath)
	expect.OK(t, err)
	defer m.Close()
	x, scale := scaleInputs(d, d)["arg0"], scaleInputs(d, d)["arg1"]
	for _, c := range []struct {
		in   tensors
		kind error
		says []string
	}{
		{nil, nil, []string{`"arg0" is missing; the model wants float32[2 3]`, `"arg1" is missing`}},
		{tensors{"arg0": x, "arg1": scale, "bias": x}, nil, []string{`no input "bias"; it takes arg0, arg1`}},
		{tensors{"arg0": x.Transpose(1, 0), "arg1": scale}, axle.ErrShape, []string{`"arg0" is float32[3 2]; the model wants float32[2 3]`}},
		{tensors{"arg0": x, "arg1": scale.Cast(axle.Float64)}, axle.ErrDType, []string{`"arg1" is float64[2]; the model wants float32[2]`}},
		{tensors{"arg0": nil, "arg1": x.Sum(5)}, axle.ErrShape, []string{`"arg0" is nil`, `"arg1": axle: Sum`}},
	} {
		_, err := m.Run(t.Context(), c.in)
		expectError(t, err, c.kind, c.says...)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = m.Run(ctx, scaleInputs(d, d))
	expectError(t, err, context.Canceled)
	if n := d.Stats().Launches; n != 0 {
		t.Errorf("%d launches", n)
	}
}

func TestOpenSpecs(t *testing.T) {
	x := axle.Full(open(t, "cpu"), axle.Float32, 0, 5, 3)
	for _, c := range []struct {
		spec Spec
		want error
	}{
		{Spec{}, nil},
		{Spec{DType: axle.Float32, Shape: []int{-1, 3}}, nil},
		{Spec{DType: axle.Uint8, Quantization: &Quantization{}}, nil},
		{Spec{DType: axle.Uint8}, axle.ErrDType},
		{Spec{Shape: []int{}}, axle.ErrShape},
		{Spec{Shape: []int{-1, 4}}, axle.ErrShape},
	} {
		if err := c.spec.check(x); !errors.Is(err, c.want) {
			t.Errorf("%v: got %v, want %v", c.spec, err, c.want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	d := open(t, "cpu")
	for path, kind := range map[string]error{
		"absent.mlir":                      fs.ErrNotExist,
		t.TempDir():                        nil,
		os.DevNull:                         nil,
		writeFile(t, nil):                  ErrFormat,
		writeFile(t, []byte("a recipe\n")): ErrFormat,
	} {
		_, err := Load(d, path)
		expectError(t, err, kind, path)
		_, err = Inspect(path)
		expectError(t, err, kind, path)
	}
	_, err := Load(d, scalePath, Entry("other"))
	expectError(t, err, nil, `no entry "other"`)
	_, err = Load(nil, scalePath)
	expectError(t, err, nil, "nil")

	t.Setenv("AXLE_PJRT_PLUGIN", filepath.Join(t.TempDir(), "gone.so"))
	_, err = Load(d, scalePath)
	expectError(t, err, axle.ErrUnavailable, "xla:cpu is unavailable")
	d.Close()
	_, err = Load(d, scalePath)
	expectError(t, err, axle.ErrClosed)
}

func TestSavedExecutableIsNative(t *testing.T) {
	text, err := os.ReadFile(scalePath)
	expect.OK(t, err)
	e, err := xla.Compile(open(t, "xla:cpu"), text)
	expect.OK(t, err)
	saved, err := e.Serialize()
	expect.OK(t, err)
	path, d := writeFile(t, saved), open(t, "cpu")

	_, err = Load(d, path)
	expectError(t, err, ErrNative, "AllowNative")
	_, err = Inspect(path)
	expectError(t, err, ErrNative)
	if info, err := Inspect(path, AllowNative()); err != nil || len(info.Inputs) != 2 || info.Format != "XLA executable" {
		t.Errorf("got %+v, %v", info, err)
	}
	m, err := Load(d, path, AllowNative())
	expect.OK(t, err)
	defer m.Close()
	out, err := m.Run(t.Context(), scaleInputs(d, d))
	expect.OK(t, err)
	expectScaled(t, out, d)
}

func TestConcurrentRunsAndClose(t *testing.T) {
	open(t, "xla:cpu")
	d := open(t, "cpu")
	m, err := Load(d, scalePath)
	expect.OK(t, err)
	in := scaleInputs(d, d)
	var wg sync.WaitGroup
	for g := range 100 {
		wg.Go(func() {
			out, err := m.Run(t.Context(), in)
			if g == 50 {
				err = errors.Join(err, m.Close())
			}
			if err == nil {
				expectScaled(t, out, d)
			} else if !errors.Is(err, axle.ErrClosed) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}
