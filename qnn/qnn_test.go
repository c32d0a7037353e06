package qnn_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/qnn"
)

// must returns a function that ends a test unless err is nil.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func open(t *testing.T, opts ...qnn.Option) *qnn.Runtime {
	t.Helper()
	qnntest.Path(t, "")
	rt := must(qnn.Open(opts...))(t)
	t.Cleanup(func() {
		if err := rt.Close(); err != nil {
			t.Error(err)
		}
	})
	return rt
}

func load(t *testing.T, rt *qnn.Runtime, model string) (*qnn.Context, *qnn.Graph) {
	t.Helper()
	c := must(rt.LoadFile(qnntest.Path(t, model+".bin")))(t)
	return c, must(c.Graph(""))(t)
}

// runSample checks a graph against ONNX Runtime.
func runSample(t *testing.T, d *axle.Device, g *qnn.Graph, model string) {
	t.Helper()
	named := qnntest.Inputs(t, d, model)
	var in []*axle.Tensor
	for _, spec := range g.Info().Inputs {
		in = append(in, named[spec.Name])
	}
	got := map[string]*axle.Tensor{}
	for i, y := range must(g.Run(t.Context(), d, in...))(t) {
		got[g.Info().Outputs[i].Name] = y
	}
	qnntest.Match(t, model, got)
}

// pattern returns inputs that differ with the seed.
func pattern(g *qnn.Graph, seed int) (in [][]byte) {
	for _, spec := range g.Info().Inputs {
		b := make([]byte, spec.Bytes)
		for i := range b {
			b[i] = byte((i + 3) * (2*seed + 7))
		}
		in = append(in, b)
	}
	return in
}

func TestModelsMatchONNXRuntime(t *testing.T) {
	rt := open(t)
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, model := range []string{"mlp", "conv", "several", "wide", "floats"} {
			_, g := load(t, rt, model)
			runSample(t, d, g, model)
		}
	})
}

// The conversions here are plain loops over the ONNX model's own scales, so they share nothing with Run.
func TestRawBytesMatchONNXRuntime(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	_, g := load(t, open(t), "several")
	steps, named := qnntest.Steps(t, "several"), qnntest.Inputs(t, d, "several")
	var in [][]byte
	var integers []*axle.Tensor
	for _, spec := range g.Info().Inputs {
		var b []byte
		for _, x := range devicetest.Read[float32](t, named[spec.Name]) {
			s := steps[spec.Name]
			b = append(b, byte(min(max(math.RoundToEven(float64(x)/s.Scale)+float64(s.ZeroPoint), 0), 255)))
		}
		in, integers = append(in, b), append(integers, axle.FromSlice(d, b, spec.Shape...))
	}
	given := [][]byte{make([]byte, g.Info().Outputs[0].Bytes), nil, make([]byte, g.Info().Outputs[2].Bytes)}
	out := must(g.Execute(t.Context(), in, given))(t)
	if &out[0][0] != &given[0][0] || &out[2][0] != &given[2][0] || given[1] != nil {
		t.Error("the caller's buffers were not used as they were given")
	}
	if fresh := must(g.Execute(t.Context(), in, nil))(t); !reflect.DeepEqual(fresh, out) {
		t.Errorf("allocated outputs are %v, want %v", fresh, out)
	}
	raw, viaRun := map[string]*axle.Tensor{}, map[string]*axle.Tensor{}
	tensors := must(g.Run(t.Context(), d, integers...))(t)
	for i, spec := range g.Info().Outputs {
		var values []float32
		for _, q := range out[i] {
			values = append(values, float32(float64(int64(q)-steps[spec.Name].ZeroPoint)*steps[spec.Name].Scale))
		}
		raw[spec.Name], viaRun[spec.Name] = axle.FromSlice(d, values, spec.Shape...), tensors[i]
	}
	qnntest.Match(t, "several", raw)
	qnntest.Match(t, "several", viaRun)
}

func TestExecuteAllocatesNoTensorMemory(t *testing.T) {
	_, g := load(t, open(t), "conv")
	in := pattern(g, 0)
	out := must(g.Execute(t.Context(), in, nil))(t)
	const runs = 50
	least := uint64(math.MaxUint64) // other goroutines may allocate now and then
	var before, after runtime.MemStats
	for range runs {
		runtime.ReadMemStats(&before)
		must(g.Execute(t.Context(), in, out))(t)
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	if smallest := uint64(len(out[0])); least >= smallest {
		t.Errorf("a call allocates %d bytes, and its smallest tensor has %d", least, smallest)
	}
}

func TestInfoAgreesWithTheONNXModel(t *testing.T) {
	rt := open(t)
	type tensor struct {
		dtype axle.DType
		shape []int
		bytes int
	}
	u8 := func(bytes int, shape ...int) tensor { return tensor{axle.Uint8, shape, bytes} }
	for model, want := range map[string]map[string]tensor{
		"conv":    {"image": u8(576, 1, 3, 16, 12), "features": u8(96, 1, 4, 6, 4)},
		"several": {"a": u8(24, 3, 8), "b": u8(24, 3, 8), "c": u8(8, 8), "difference": u8(24, 3, 8), "product": u8(24, 3, 8), "projection": u8(15, 3, 5)},
		"wide":    {"x": {axle.Uint16, []int{8}, 16}, "y": {axle.Uint16, []int{8}, 16}},
		"floats":  {"x": {axle.Float32, []int{4, 32}, 512}, "y": {axle.Float32, []int{4, 10}, 160}},
	} {
		c, g := load(t, rt, model)
		info, ids, got := c.Info(), map[uint32]bool{}, map[string]tensor{}
		if inspected := must(qnn.Inspect(qnntest.Path(t, model+".bin")))(t); !reflect.DeepEqual(inspected, info) {
			t.Errorf("Inspect gives %+v, want %+v", inspected, info)
		}
		if info.Backend != "htp" || info.BuildID != rt.Info().BuildID || len(info.Graphs) != 1 || !reflect.DeepEqual(info.Graphs[0], g.Info()) {
			t.Errorf("%s: %+v", model, info)
		}
		for _, spec := range slices.Concat(g.Info().Inputs, g.Info().Outputs) {
			got[spec.Name], ids[spec.ID] = tensor{spec.DType, spec.Shape, spec.Bytes}, true
			var q *qnn.Quantization
			if s := qnntest.Steps(t, model)[spec.Name]; !spec.DType.IsFloat() {
				q = &qnn.Quantization{Scales: []float64{s.Scale}, ZeroPoints: []int64{s.ZeroPoint}, Bits: spec.DType.Bits()}
			}
			if !reflect.DeepEqual(spec.Quantization, q) {
				t.Errorf("%s: %s is quantised as %+v, want %+v", model, spec.Name, spec.Quantization, q)
			}
		}
		if !reflect.DeepEqual(got, want) || len(ids) != len(want) {
			t.Errorf("%s has %v with the ids %v, want %v", model, got, ids, want)
		}
		g.Info().Inputs[0].Shape[0] = -7
		if g.Info().Inputs[0].Shape[0] == -7 {
			t.Error("Info shares its slices")
		}
	}
	if chip := must(qnn.Inspect(qnntest.Path(t, "sm8650.bin")))(t).Chip; chip != "SM8650 (Hexagon v75)" {
		t.Errorf("the chip is %q", chip)
	}
}

func TestGraphsByName(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	c := must(open(t).LoadFile(qnntest.Path(t, "pair.bin")))(t)
	var names []string
	for _, info := range c.Info().Graphs {
		names = append(names, info.Name)
		runSample(t, d, must(c.Graph(info.Name))(t), map[string]string{"x": "mlp", "image": "conv"}[info.Inputs[0].Name])
	}
	_, err := c.Graph("")
	expect.Error(t, err, nil, append(names, "2 graphs")...)
	_, err = c.Graph("absent")
	expect.Error(t, err, nil, append(names, `no graph "absent"`)...)
}

func TestLoadKeepsNoReferenceToItsBytes(t *testing.T) {
	data := must(os.ReadFile(qnntest.Path(t, "mlp.bin")))(t)
	c := must(open(t).Load(data))(t)
	copy(data, bytes.Repeat([]byte{0xa5}, len(data)))
	runSample(t, devicetest.Open(t, "cpu"), must(c.Graph(""))(t), "mlp")
}

func TestWrongArgumentsAreNamedAndCounted(t *testing.T) {
	ctx, d := t.Context(), devicetest.Open(t, "cpu")
	_, g := load(t, open(t), "mlp")
	in, x := pattern(g, 0), axle.Full(d, axle.Float32, 0, 4, 32)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	closed := axle.Full(d, axle.Float32, 0, 4, 32)
	closed.Close()
	errorOf := func(_ any, err error) error { return err }

	before := qnn.ReadStats()
	cases := []struct {
		err, kind error
		words     string
	}{
		{errorOf(g.Execute(ctx, nil, nil)), axle.ErrShape, `got 0 inputs; the graph has 1: "x" uint8[4 32]`},
		{errorOf(g.Execute(ctx, [][]byte{in[0][1:]}, nil)), axle.ErrShape, `input "x" has 127 bytes; uint8[4 32] takes 128`},
		{errorOf(g.Execute(ctx, in, [][]byte{nil, nil})), axle.ErrShape, `got 2 outputs; the graph has 1: "y" uint8[4 10]`},
		{errorOf(g.Execute(ctx, in, [][]byte{make([]byte, 41)})), axle.ErrShape, `output "y" has 41 bytes; uint8[4 10] takes 40`},
		{errorOf(g.Execute(cancelled, in, nil)), context.Canceled, "canceled"},
		{errorOf(g.Run(ctx, d, x, x)), axle.ErrShape, "got 2 inputs"},
		{errorOf(g.Run(ctx, d, x.Transpose())), axle.ErrShape, `input "x" is float32[32 4]; the graph takes uint8[4 32]`},
		{errorOf(g.Run(ctx, d, x.Cast(axle.Int8))), axle.ErrDType, `input "x" is int8[4 32]`},
		{errorOf(g.Run(ctx, d, x.Reshape(5))), axle.ErrShape, "Reshape"},
		{errorOf(g.Run(ctx, d, nil)), nil, `input "x"`},
		{errorOf(g.Run(ctx, d, closed)), axle.ErrClosed, "closed"},
	}
	for _, c := range cases {
		expect.Error(t, c.err, c.kind, c.words)
	}
	failed := qnn.ReadStats()
	if failed.Errors != before.Errors+int64(len(cases)) || failed.Executions != before.Executions {
		t.Errorf("the counters went from %+v to %+v", before, failed)
	}
	must(g.Execute(ctx, in, nil))(t)
	if s := qnn.ReadStats(); s.Executions != failed.Executions+1 || s.Errors != failed.Errors || s.LastTime <= 0 || s.TotalTime != failed.TotalTime+s.LastTime {
		t.Errorf("the counters went from %+v to %+v", failed, s)
	}
	expect.Error(t, errorOf(g.Run(ctx, nil, x)), nil, `output "y"`, "device")
}

func TestRunLeavesOnlyItsOutputsAndTheyJoinTheScope(t *testing.T) {
	d, other := devicetest.Open(t, "cpu"), devicetest.Open(t, "cpu:portable")
	rt := open(t)
	_, g := load(t, rt, "mlp")
	scope := axle.NewScope()
	y := must(g.Run(t.Context(), other, scope.Track(qnntest.Inputs(t, d, "mlp")["x"])))(t)[0]
	if err := rt.Close(); err != nil || y.Device() != other {
		t.Fatal(err, y.Device())
	}
	qnntest.Match(t, "mlp", map[string]*axle.Tensor{"y": y})
	scope.Close()
	expect.Error(t, axle.Eval(t.Context(), y), axle.ErrClosed)
	if a, b := d.Stats().BuffersLive, other.Stats().BuffersLive; a != 0 || b != 0 {
		t.Errorf("%d and %d buffers are left", a, b)
	}
}

// A hole between a binary's description and its graphs stands in for gigabytes of weights.
func TestLoadFileMapsAHugeFile(t *testing.T) {
	rt, path := open(t), filepath.Join(t.TempDir(), "huge.bin")
	data := must(os.ReadFile(qnntest.Path(t, "mlp.bin")))(t)
	const offsetField, far = 24, 5 << 30
	near := binary.LittleEndian.Uint64(data[offsetField:])
	binary.LittleEndian.PutUint64(data[offsetField:], far)
	f := must(os.Create(path))(t)
	must(f.Write(data[:near]))(t)
	must(f.WriteAt(data[near:], far))(t)
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c := must(rt.LoadFile(path))(t)
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
		t.Errorf("loading allocated %d bytes", n)
	}
	if bytes.Contains(must(os.ReadFile("/proc/self/maps"))(t), []byte(path)) {
		t.Error("the file is still mapped")
	}
	runSample(t, devicetest.Open(t, "cpu"), must(c.Graph(""))(t), "mlp")
}
