package onnx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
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

func TestARunsErrorNamesTheNode(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := load(t, d, scaling(weight("w", 2, raw(2, 3))))
	_, err := apply(t.Context(), d, m, 1, 2, 3)
	wantError(t, err, `Mul "y"`, "float32[3]")
	if !errors.Is(err, axle.ErrShape) {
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
		m.Close()
		if d.Stats().BuffersLive != 0 {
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
	return modelOf(input("x"), step("Loop", "_ _ x", "y", loopBody(step(op, inputs, "t", more...))), output("y"))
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

func TestAnInputWithADefaultMayBeGiven(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	// The second model runs without Jit. In both, what is folded from the defaults must not outlive their replacement.
	for _, last := range []proto{step("Identity", "p", "y"), step("Compress", "p x", "y")} {
		m := load(t, d, modelOf(input("x"), input("j"), typed("k", 1, 1), weight("j", 1, raw(10)), weight("k", 1, raw(2)),
			step("Sub", "j k", "d"), step("Mul", "x d", "p"), last, output("y")))
		expect.Same(t, len(m.Inputs()), 1)
		for range 2 {
			for given, want := range map[string]float32{"": 8, "j": 1, "k": 7, "jk": 0} {
				in := map[string]*axle.Tensor{"x": axle.FromSlice(d, []float32{1})}
				for _, name := range given {
					in[string(name)] = axle.FromSlice(d, []float32{3})
				}
				expect.Same(t, devicetest.Read[float32](t, expect.Must(m.Run(t.Context(), in))["y"]), []float32{want})
			}
		}
		x := axle.FromSlice(d, []float32{1, 2})
		expect.Error(t, expect.Failure(m.Run(t.Context(), map[string]*axle.Tensor{"x": x, "k": x})), axle.ErrShape, `input "k"`)
		wantError(t, expect.Failure(m.Run(t.Context(), map[string]*axle.Tensor{"x": x, "z": x})), `no input "z"`, "x, j, k")
	}
}
