package onnx_test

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
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/expect"
	"github.com/axle/axle/internal/need"
	"github.com/axle/axle/model"
)

func load(t *testing.T, d *axle.Device, data proto) *model.Model {
	t.Helper()
	m, err := model.Load(d, write(t, data, t.TempDir(), "m.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func apply(ctx context.Context, d *axle.Device, m *model.Model, x ...float32) ([]float32, error) {
	scope := axle.NewScope()
	defer scope.Close()
	out, err := m.Run(ctx, map[string]*axle.Tensor{"x": scope.Track(axle.FromSlice(d, x))})
	if err == nil {
		err = axle.Eval(ctx, out["y"])
	}
	if err != nil {
		return nil, err
	}
	return axle.Read[float32](out["y"])
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	expect.Error(t, err, nil, words...)
}

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90387606\n"

func TestBadFilesAreExplained(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	good := scaling(weight("w", 2, raw(2, 3)))
	nested := step("Neg", "x", "y")
	for range 40 {
		nested = step("If", "x", "y", graphAttribute("then_branch", nested))
	}
	for want, data := range map[string]proto{
		"cut short":               good[:len(good)/2],
		"Git LFS pointer":         []byte(lfsPointer),
		"takes 4398046511104":     scaling(weight("w", 1<<40, raw(1))),
		"over 2^40 elements":      scaling(weight("w", 1<<50)),
		"graphs are nested over":  modelOf(nested),
		"calls are nested over":   append(modelOf(step("local.F", "", "")), function("F", nodeFields("local.F", "", ""))...),
		"does not say which":      scaling(weight("w", 2, external())),
		`external data is "-1"`:   scaling(weight("w", 2, external("location", "w", "offset", "-1"))),
		"tensors of float8e4m3fn": modelOf(sub(5, integer(2, 17))),
	} {
		_, err := model.Load(d, write(t, data, t.TempDir(), "m.onnx"))
		wantError(t, err, want, "m.onnx")
	}
	if live := d.Stats().BuffersLive; live != 0 {
		t.Errorf("%d buffers are left", live)
	}
}

func TestEveryUnsupportedOpIsListedAndInspectStillWorks(t *testing.T) {
	path := write(t, modelOf(input("x"), weight("w", 1000, external("location", "absent")), step("Levitate", "x", "a"), step("Neg", "a", "b"),
		step("If", "b", "y", graphAttribute("then_branch", step("local.Vanish", "x", "c"))), output("y")), t.TempDir(), "m.onnx")
	_, err := model.Load(devicetest.Open(t, "cpu"), path)
	if wantError(t, err, "Levitate (ai.onnx, opset 18)", "Vanish (local, opset 1)"); !errors.Is(err, axle.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
	info, err := model.Inspect(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"ONNX", "float32", "1000 elements in 4000 bytes", "If 1, Levitate 1, Neg 1, local.Vanish 1", "Vanish (local"} {
		if got := fmt.Sprint(info); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q", got, want)
		}
	}
}

func TestExternalDataStaysInTheModelsFolder(t *testing.T) {
	d, root := devicetest.Open(t, "cpu"), t.TempDir()
	link := func(target string, path ...string) string {
		name := write(t, nil, path...)
		if err := os.Remove(name); err != nil {
			t.Fatal(err)
		}
		need.Symlink(t, target, name)
		return name
	}
	using := func(location string, more ...string) proto {
		return scaling(weight("w", 2, external(append(more, "location", location)...)))
	}
	data := littleEndian([]float32{1, 2, 3})
	outside := write(t, data, root, "outside")
	write(t, data, root, "m", "data", "w")
	write(t, []byte(lfsPointer), root, "m", "pointer")
	link(outside, root, "m", "escape")
	link(root, root, "m", "up")

	write(t, data, root, "hub", "blobs", "1")
	write(t, using("w", "offset", "4"), root, "hub", "blobs", "2")
	link("../../../blobs/1", root, "hub", "snapshots", "main", "onnx", "w")
	cached := link("../../../blobs/2", root, "hub", "snapshots", "main", "onnx", "model.onnx")
	for _, path := range []string{cached, write(t, using("data/w", "offset", "4", "length", "8"), root, "m", "m.onnx")} {
		m, err := model.Load(d, path)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := apply(t.Context(), d, m, 10, 100); !slices.Equal(got, []float32{20, 300}) {
			t.Errorf("%s: got %v, %v", path, got, err)
		}
	}

	for _, c := range []struct {
		model proto
		want  string
	}{
		{using("../outside"), "outside the model's folder"}, {using(outside), "outside the model's folder"},
		{using("escape"), "outside the model's folder"}, {using("up/outside"), "outside the model's folder"},
		{using("data"), "it is a directory"}, {using("absent"), `"absent"`}, {using("pointer"), "Git LFS pointer"},
		{using("data/w", "offset", "8"), "cut short"}, {using("data/w", "length", "12"), "takes 8 bytes"},
	} {
		_, err := model.Load(d, write(t, c.model, root, "m", "m.onnx"))
		wantError(t, err, c.want)
	}
	t.Chdir(filepath.Dir(cached))
	if _, err := model.Load(d, "model.onnx"); err != nil {
		t.Errorf("by a relative path: %v", err)
	}
}

func TestARunsErrorNamesTheNode(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := load(t, d, scaling(weight("w", 2, raw(2, 3))))
	_, err := apply(t.Context(), d, m, 1, 2, 3)
	if wantError(t, err, `Mul "y"`, "float32[3]"); !errors.Is(err, axle.ErrShape) {
		t.Errorf("%v is not ErrShape", err)
	}
	if got, err := apply(t.Context(), d, m, 1, 2); !slices.Equal(got, []float32{2, 6}) {
		t.Errorf("afterwards: got %v, %v", got, err)
	}
}

func TestGradGoesThroughAModel(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := load(t, d, modelOf(input("x"), weight("w", 2, raw(2, 3)), step("Mul", "x w", "a"), step("Mul", "a x", "y"), output("y")))
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		out, _ := m.Run(t.Context(), map[string]*axle.Tensor{"x": in[0]})
		return out["y"].Sum()
	}, axle.FromSlice(d, []float32{5, 7}))
	if got := devicetest.Read[float32](t, grads[0]); !slices.Equal(got, []float32{20, 42}) {
		t.Errorf("got %v", got)
	}
}

func TestResultsOutlastTheModelAndItsFile(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	path := write(t, scaling(weight("w", 2000, raw(slices.Repeat([]float32{2, 3}, 1000)...))), t.TempDir(), "m.onnx")
	m, err := model.Load(d, path)
	if err != nil {
		t.Fatal(err)
	}
	write(t, nil, path)
	out, err := m.Run(t.Context(), map[string]*axle.Tensor{"x": axle.Full(d, axle.Float32, 2)})
	if err := errors.Join(err, m.Close()); err != nil {
		t.Fatal(err)
	}
	if got, err := axle.Item[float32](out["y"].Sum()); got != 10000 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestConcurrentRunsShareWeights(t *testing.T) {
	const n = 1 << 16
	// Compress, with a condition that depends on x, makes the second model run without Jit.
	for _, last := range []proto{step("Identity", "p", "y"), step("Compress", "p x", "y")} {
		d := devicetest.Open(t, "cpu")
		m := load(t, d, modelOf(input("x"), weight("w", n, raw(slices.Repeat([]float32{1, 3}, n/2)...)),
			step("Neg", "w", "v"), step("ReduceMean", "v", "s"), step("Mul", "x s", "p"), last, output("y")))
		var wg sync.WaitGroup
		for i := range 16 {
			wg.Go(func() {
				size := i%4 + 1
				got, err := apply(t.Context(), d, m, slices.Repeat([]float32{float32(i + 1)}, size)...)
				if want := slices.Repeat([]float32{float32(-2 * (i + 1))}, size); !slices.Equal(got, want) {
					t.Errorf("got %v, %v; want %v", got, err, want)
				}
			})
		}
		wg.Wait()
		if peak := d.Stats().BytesPeak; peak > 3*4*n {
			t.Errorf("%d bytes were in use, for weights of %d", peak, 4*n)
		}
		if m.Close(); d.Stats().BuffersLive != 0 {
			t.Errorf("%d buffers are left", d.Stats().BuffersLive)
		}
	}
}

func TestATableThatIsAnotherWeightTransposedTakesNoMemory(t *testing.T) {
	const rows, columns = 700, 100
	table, transposed := make([]float32, rows*columns), make([]float32, rows*columns)
	for i := range table {
		table[i], transposed[i%columns*rows+i/columns] = float32(i%13), float32(i%13)
	}
	for _, copies := range []int64{1, 2} {
		table[len(table)-1] += float32(copies - 1)
		d := devicetest.Open(t, "cpu")
		m := load(t, d, modelOf(input("x"), weight("table", columns, integer(1, rows), raw(table...)), weight("w", rows, integer(1, columns), raw(transposed...)),
			step("Cast", "x", "at", sub(5, text(1, "to"), integer(3, 7))), step("Gather", "table at", "e"), step("MatMul", "e w", "y"), output("y")))
		want := make([]float32, rows)
		for i, w := range transposed {
			want[i%rows] += table[(rows-1)*columns+i/rows] * w
		}
		expect.Same(t, expect.Must(apply(t.Context(), d, m, -1)), want)
		expect.Same(t, d.Stats().BytesUploaded/(4*rows*columns), copies)
		m.Close()
		expect.Same(t, d.Stats().BuffersLive, 0)
	}
}

func TestAWalkWithoutJitComputesNothingTwice(t *testing.T) {
	const sums = 100
	launches := func(last ...proto) int64 {
		graph := []proto{input("x"), step("Identity", "x", "t0")}
		for i := range sums {
			from, to := fmt.Sprint("t", i), fmt.Sprint("t", i+1)
			graph = append(graph, step("MatMul", from+" x", to+".dot"), step("Sub", from+" "+to+".dot", to))
		}
		d := devicetest.Open(t, "cpu")
		expect.Must(apply(t.Context(), d, load(t, d, modelOf(slices.Concat(graph, last, []proto{output("y")})...)), 0.5, 0.25))
		return d.Stats().Launches
	}
	end := fmt.Sprint("t", sums)
	traced := launches(step("Neg", end, "y"))
	if walked := launches(step("NonZero", end, "places"), step("Neg", end, "y")); walked > traced+traced/20 {
		t.Errorf("%d launches, against %d under Jit", walked, traced)
	}
}

func TestRandomNumbersDifferBetweenRunsAndFollowTheSeed(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	data := modelOf(input("x"), step("RandomNormalLike", "x", "y", number("seed", 1), number("mean", 10), number("scale", 2)), output("y"))
	draw := func(m *model.Model) []float32 {
		y, err := apply(t.Context(), d, m, make([]float32, 10000)...)
		if err != nil {
			t.Fatal(err)
		}
		return y
	}
	m := load(t, d, data)
	first := draw(m)
	if slices.Equal(first, draw(m)) || !slices.Equal(first, draw(load(t, d, data))) {
		t.Error("a second run must differ, and a second load must not")
	}
	var mean, variance float32
	for _, y := range first {
		mean, variance = mean+y/10000, variance+(y-10)*(y-10)/10000
	}
	if mean < 9.9 || mean > 10.1 || variance < 3.7 || variance > 4.3 {
		t.Errorf("mean %v, variance %v", mean, variance)
	}
}

func TestUniformAndBernoulliDraws(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, c := range []struct {
		node            proto
		low, high, mean float32
	}{
		{step("RandomUniformLike", "x", "y", number("seed", 1), number("low", 2), number("high", 3)), 2, 3, 2.5},
		{step("Bernoulli", "x", "y", number("seed", 1)), 0, 1, 0.25},
	} {
		y, err := apply(t.Context(), d, load(t, d, modelOf(input("x"), c.node, output("y"))), slices.Repeat([]float32{0.25}, 10000)...)
		expect.OK(t, err)
		var mean float32
		for _, v := range y {
			mean += v / 10000
		}
		if low, high := slices.Min(y), slices.Max(y); low < c.low || high > c.high || high-low < 0.99 || mean < c.mean-0.02 || mean > c.mean+0.02 {
			t.Errorf("from %v to %v, with mean %v; want %v", low, high, mean, c.mean)
		}
	}
}

func TestAnAttributeOfZeroMayBeLeftOut(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	kind := func(name string, code int) proto { return sub(5, text(1, name), integer(20, code)) }
	m := load(t, d, modelOf(input("x"), step("LeakyRelu", "x", "a", kind("alpha", 1)), step("Concat", "a x", "y", kind("axis", 2)), output("y")))
	if got, err := apply(t.Context(), d, m, -1, 2); !slices.Equal(got, []float32{0, 2, -1, 2}) {
		t.Errorf("got %v, %v", got, err)
	}
}

// endless is a loop with no count and no condition, whose body applies op to the carried value.
func endless(op, inputs string, more ...proto) proto {
	body := graphAttribute("body", sub(11, text(1, "i")), sub(11, text(1, "c")), input("s"), step(op, inputs, "t", more...), output("c"), output("t"))
	return modelOf(input("x"), step("Loop", "x", "y", text(1, ""), text(1, ""), body), output("y"))
}

func TestCancellingStopsAnEndlessLoop(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, data := range []proto{endless("Neg", "s"), endless("Compress", "s s")} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if _, err := apply(ctx, d, load(t, d, data), 1, 2); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		cancel()
	}
}
