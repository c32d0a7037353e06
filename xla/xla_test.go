package xla_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/xla"
)

// affine offers to overwrite its first argument, as a module that JAX wrote for donation does.
const affine = `func.func @main(%x: tensor<2x2xf32> {tf.aliasing_output = 0 : i32}, %k: tensor<i32>) -> (tensor<2x2xf32>, tensor<i32>) {
	%f = stablehlo.convert %k : (tensor<i32>) -> tensor<f32>
	%b = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
	%y = stablehlo.add %x, %b : tensor<2x2xf32>
	%n = stablehlo.negate %k : tensor<i32>
	return %y, %n : tensor<2x2xf32>, tensor<i32>
}`

// spec follows $AXLE_DEVICE where that names one of XLA's, so that the tests can be run on a GPU.
func spec() string {
	if given := os.Getenv("AXLE_DEVICE"); strings.HasPrefix(given, "xla:") {
		return given
	}
	return "xla:cpu"
}

func open(t *testing.T, name string, opts ...axle.Option) *axle.Device {
	t.Helper()
	return devicetest.Open(t, name, append(opts, axle.WithCacheDir(""))...)
}

func compile(t *testing.T, d *axle.Device, text string) *xla.Executable {
	t.Helper()
	e, err := xla.Compile(d, []byte(text))
	expect.OK(t, err)
	return e
}

func run(t *testing.T, e *xla.Executable, in ...*axle.Tensor) []*axle.Tensor {
	t.Helper()
	out, err := e.Run(t.Context(), in...)
	expect.OK(t, err)
	return out
}

func expectElements[T interface {
	axle.Element
	comparable
}](t *testing.T, x *axle.Tensor, want ...T) {
	t.Helper()
	if got, err := axle.Read[T](x); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func expectError(t *testing.T, err, kind error, says string) {
	t.Helper()
	expect.Error(t, err, kind, says)
	if err != nil && len(err.Error()) > 2000 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func square(d *axle.Device) *axle.Tensor        { return axle.FromSlice(d, []float32{1, 2, 3, 4}, 2, 2) }
func scalar(d *axle.Device, k int) *axle.Tensor { return axle.Full(d, axle.Int32, k) }

func TestRun(t *testing.T) {
	d := open(t, spec())
	e := compile(t, d, affine)
	if got := fmt.Sprint(e.Inputs(), e.Outputs()); got != "[float32[2 2] int32[]] [float32[2 2] int32[]]" {
		t.Errorf("the signature is %s", got)
	}
	scope := axle.NewScope()
	for _, x := range []*axle.Tensor{scope.Track(square(d)), scope.Track(axle.FromSlice(d, []float32{1, 2, 3, 4})).Reshape(2, 2)} {
		out := run(t, e, x, scope.Track(scalar(d, 10)))
		expectElements[float32](t, out[0].Mul(2), 22, 24, 26, 28)
		expectElements[int32](t, out[1], -10)
		expectElements[float32](t, x, 1, 2, 3, 4)

		k := out[1]
		d.ResetStats()
		expectElements[float32](t, run(t, e, x, k)[0], -9, -8, -7, -6)
		if n := d.Stats().Launches; n != 1 {
			t.Errorf("%d launches in a second run on the same tensor", n)
		}
	}
	scope.Close()
	if s := d.Stats(); s.BuffersLive != 0 || s.BytesLive != 0 {
		t.Errorf("after the inputs' scope has closed: %+v", s)
	}
}

func TestEveryDTypeCrossesAModule(t *testing.T) {
	d := open(t, spec())
	var params, types, results []string
	var in []*axle.Tensor
	var body string
	for i, dt := range d.Info().DTypes {
		name := strings.NewReplacer("bool", "i1", "bfloat", "bf", "float", "f", "int", "i").Replace(dt.String())
		for _, n := range []int{0, 5} {
			id, of := fmt.Sprint(i, "_", n), fmt.Sprintf("tensor<%dx%s>", n, name)
			params, types, results = append(params, "%x"+id+": "+of), append(types, of), append(results, "%y"+id)
			body += fmt.Sprintf("%%y%s = stablehlo.reverse %%x%[1]s, dims = [0] : %s\n", id, of)
			in = append(in, axle.FromSlice(d, []int8{1, 0, -1, -2, 1}[:n]).Cast(dt))
		}
	}
	join := func(parts []string) string { return strings.Join(parts, ", ") }
	e := compile(t, d, fmt.Sprintf("func.func @main(%s) -> (%s) {\n%sreturn %s : %[2]s }", join(params), join(types), body, join(results)))
	host := open(t, "cpu")
	for i, y := range run(t, e, in...) {
		want := axle.FromSlice(host, []int8{1, -2, -1, 0, 1}[:in[i].Size()]).Cast(in[i].DType())
		got, err := axle.Fetch(t.Context(), y)
		expect.OK(t, err)
		raw, err := axle.Fetch(t.Context(), want)
		expect.OK(t, err)
		if y.DType() != want.DType() || !bytes.Equal(got[0], raw[0]) {
			t.Errorf("got %v, want %v", y, want)
		}
	}
}

func TestRunErrors(t *testing.T) {
	d := open(t, spec())
	e := compile(t, d, affine)
	x, k, closed := square(d), scalar(d, 1), square(d)
	closed.Close()
	for _, c := range []struct {
		in   []*axle.Tensor
		kind error
		says string
	}{
		{[]*axle.Tensor{x}, axle.ErrShape, "takes 2 inputs"},
		{[]*axle.Tensor{x.Reshape(4), k}, axle.ErrShape, "input 0 is float32[4]; the module wants float32[2 2]"},
		{[]*axle.Tensor{x, x.Sum()}, axle.ErrDType, "input 1 is float32[]"},
		{[]*axle.Tensor{x, nil}, nil, "nil"},
		{[]*axle.Tensor{closed, k}, axle.ErrClosed, "closed"},
		{[]*axle.Tensor{x.Reshape(3), k}, axle.ErrShape, "Reshape"},
		{[]*axle.Tensor{square(open(t, "cpu")), k}, axle.ErrUnsupported, "move it with To"},
		{[]*axle.Tensor{x.Take(axle.FromSlice(d, []int32{0, 2}), 0), k}, axle.ErrIndex, "Take"},
	} {
		_, err := e.Run(t.Context(), c.in...)
		expectError(t, err, c.kind, c.says)
	}
	axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
		_, err := e.Run(t.Context(), in...)
		expectError(t, err, axle.ErrTraced, "xla_test.go")
		return in
	})(x, k)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := e.Run(ctx, x, k)
	expectError(t, err, context.Canceled, "")

	small := open(t, spec(), axle.WithMemoryLimit(30))
	_, err = compile(t, small, affine).Run(t.Context(), square(small), scalar(small, 1))
	expectError(t, err, axle.ErrOutOfMemory, "of 30")
}

func TestCompileErrors(t *testing.T) {
	d := open(t, spec())
	identity := func(of, attributes string) string {
		return fmt.Sprintf("func.func @main(%%x: %s) -> (%[1]s %s) { return %%x : %[1]s }", of, attributes)
	}
	for _, c := range []struct {
		text string
		kind error
		says string
	}{
		{"", nil, "empty"},
		{"\x00\x01\x02", nil, "XLA: "},
		{affine[:len(affine)/2], nil, "XLA: "},
		{"ML\xefR\x0d", nil, "Failed to parse using StableHLO v"},
		{strings.Replace(affine, "negate", "invented_tomorrow", 1), nil, "'stablehlo.invented_tomorrow' is unknown"},
		{strings.Replace(affine, "main", strings.Repeat("long", 5000), 1), nil, "`main`"},
		{"func.func private @main(tensor<f32>) -> tensor<f32>", nil, "private"},
		{identity("tensor<?xf32>", ""), axle.ErrUnsupported, "fixed shapes"},
		{identity("tensor<2xcomplex<f32>>", ""), axle.ErrUnsupported, "complex"},
		{identity("tensor<4611686018427387904x4xf32>", ""), axle.ErrShape, "no memory"},
		{identity("tensor<2x3xf32>", `{mhlo.layout_mode = "{0,1}"}`), axle.ErrUnsupported, "row-major"},
	} {
		_, err := xla.Compile(d, []byte(c.text))
		expectError(t, err, c.kind, c.says)
	}
	_, err := xla.Compile(open(t, "cpu"), []byte(affine))
	expectError(t, err, axle.ErrUnsupported, "not an XLA device")
	_, err = xla.Compile(nil, []byte(affine))
	expectError(t, err, nil, "nil")
}

func TestSerialize(t *testing.T) {
	saved, err := compile(t, open(t, spec()), affine).Serialize()
	expect.OK(t, err)
	d := open(t, cmp.Or(map[string]string{"xla:cpu": "xla:cpu:1"}[spec()], spec()))
	e, err := xla.Deserialize(d, saved)
	expect.OK(t, err)
	if n := d.Stats().Compiles; n != 0 {
		t.Errorf("%d compilations", n)
	}
	expectElements[float32](t, run(t, e, square(d), scalar(d, 1))[0], 2, 3, 4, 5)

	flipped := slices.Clone(saved)
	flipped[len(flipped)/2] ^= 1
	for says, data := range map[string][]byte{
		"not a serialised": []byte(affine), "cut short": saved[:len(saved)-1], "damaged": flipped,
		"compile its module again": bytes.Replace(saved, []byte("PJRT 0."), []byte("PJRT 9."), 1),
	} {
		_, err := xla.Deserialize(d, data)
		expectError(t, err, nil, says)
	}
}

func TestClose(t *testing.T) {
	d := open(t, spec())
	e, other := compile(t, d, affine), compile(t, d, affine)
	x, k := square(d), scalar(d, 1)
	out := run(t, e, x, k)
	expect.OK(t, errors.Join(e.Close(), e.Close()))
	expectElements[float32](t, out[0], 2, 3, 4, 5)
	_, err := e.Run(t.Context(), x, k)
	expectError(t, err, axle.ErrClosed, "executable is closed")
	_, err = e.Serialize()
	expectError(t, err, axle.ErrClosed, "executable is closed")

	run(t, other, x, k)
	expect.OK(t, d.Close())
	_, err = other.Run(t.Context(), x, k)
	expectError(t, err, axle.ErrClosed, "device is closed")
	_, err = xla.Compile(d, []byte(affine))
	expectError(t, err, axle.ErrClosed, "device is closed")
	expect.OK(t, other.Close())
}

func TestConcurrentRunsAndClose(t *testing.T) {
	for _, closes := range []string{"nothing", "executable", "device"} {
		d := open(t, spec())
		e, x := compile(t, d, affine), square(d)
		var wg sync.WaitGroup
		for g := range 100 {
			wg.Go(func() {
				for i := range 10 {
					if g == 50 && i == 5 {
						map[string]func() error{"nothing": x.Err, "executable": e.Close, "device": d.Close}[closes]() //nolint:errcheck // all give nil
					}
					var got []float32
					k := 10*g + i
					out, err := e.Run(t.Context(), x, axle.FromSlice(d, []int32{int32(k)}).Reshape())
					if err == nil {
						got, err = axle.Read[float32](out[0])
					}
					if closes != "nothing" && errors.Is(err, axle.ErrClosed) {
						return
					}
					if err != nil || got[3] != float32(k+4) {
						t.Errorf("closing %s, run %d gave %v, %v", closes, k, got, err)
					}
				}
			})
		}
		wg.Wait()
	}
}

func TestNilDereferenceStillPanics(t *testing.T) {
	d := open(t, spec())
	expectElements[int32](t, run(t, compile(t, d, affine), square(d), scalar(d, 1))[1], -1)
	defer func() {
		if _, ok := recover().(runtime.Error); !ok {
			t.Error("no run-time error")
		}
	}()
	var missing map[string]*int
	t.Log(*missing[t.Name()])
}

func TestCopyBetweenDevices(t *testing.T) {
	first, second, host := open(t, "xla:cpu"), open(t, "xla:cpu:1"), open(t, "cpu")
	nibbles := axle.FromBytes(first, axle.Int4, []byte{0x8f, 0x07}, 3).To(second)
	expectElements[int8](t, nibbles.Cast(axle.Int8), -1, -8, 7)
	moved := square(first).Mul(2).To(second)
	expectElements[float32](t, moved.Add(1).To(host), 3, 5, 7, 9)
	if a, b := first.Stats(), second.Stats(); a.Downloads != 0 || b.Uploads != 0 {
		t.Errorf("the copies went through Go: %+v, %+v", a, b)
	}
}

func TestExport(t *testing.T) {
	host, d := open(t, "cpu"), open(t, spec())
	table := axle.FromSlice(host, []float64{0.5, -1, 2}).Mul(2)
	mask := axle.FromSlice(host, []bool{true, false})
	steps := axle.FromBytes(host, axle.Uint4, []byte{0x53}, 2)
	f := func(in ...*axle.Tensor) []*axle.Tensor {
		value, grads := axle.Grad(func(x ...*axle.Tensor) *axle.Tensor { return x[0].Mul(table.Take(in[1], 0)).Sin().Sum() }, in[0])
		return []*axle.Tensor{value, axle.Where(mask, grads[0], steps.Cast(axle.Float64)), in[1]}
	}
	x, indices := axle.FromSlice(host, []float64{0.25, 3}), axle.FromSlice(host, []int64{2, 1})
	text, err := xla.Export(f, x, indices)
	expect.OK(t, err)
	out := run(t, compile(t, d, string(text)), x.To(d), indices.To(d))
	got, err := axle.Read[float64](axle.Concat(0, out[0].Reshape(1), out[1]))
	expect.OK(t, err)
	want := []float64{math.Sin(1) + math.Sin(-6), 4 * math.Cos(1), 5}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-14 }) {
		t.Errorf("got %v, want %v", got, want)
	}
	expectElements[int64](t, out[2], 2, 1)

	_, err = xla.Export(f, x, x)
	expectError(t, err, axle.ErrDType, "Take")
	_, err = xla.Export(func(in ...*axle.Tensor) []*axle.Tensor { return in }, steps)
	expectError(t, err, axle.ErrUnsupported, "narrower than a byte")
	_, err = xla.Export(f)
	expectError(t, err, nil, "at least one input")
}
