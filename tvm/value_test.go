package tvm_test

import (
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tvm"
)

// echoes return their argument: one is TVM's, and one goes through TVM to Go and back.
func echoes(t *testing.T) []*tvm.Function {
	tvmtest.Runtime(t)
	return []*tvm.Function{
		expect.Must(tvm.Global("vm.builtin.copy")),
		expect.Must(tvm.NewFunction(func(args ...any) (any, error) { return args[0], nil })),
	}
}

func TestPlainValuesComeBack(t *testing.T) {
	long := strings.Repeat("größe ", 50)
	for _, echo := range echoes(t) {
		for _, x := range []any{
			nil, true, false, int64(math.MinInt64), 2.5, math.Inf(-1), "", "short", long, []byte{}, []byte{1, 0, 2}, []byte(long + "\x00."),
			tvm.Pointer(0x1234), dlpack.Device{Type: dlpack.CUDA, ID: 3}, tvm.Shape{}, tvm.Shape{2, 1 << 40},
			[]any{}, []any{"a", long, tvm.Shape{3}, []any{int64(7), 0.5}},
		} {
			expect.Same(t, expect.Must(echo.Call(x)), x)
		}
		for x, want := range map[any]any{7: int64(7), uint8(200): int64(200), int16(-2): int64(-2), float32(0.25): 0.25, axle.NewBF16(3): 3.0} {
			expect.Same(t, expect.Must(echo.Call(x)), want)
		}
		if got := expect.Must(echo.Call(f32)); got != f32 && (got != "float32" || !tvmtest.Runtime(t).Classic) {
			t.Errorf("float32 came back as %#v", got)
		}
	}
}

func TestHandlesComeBack(t *testing.T) {
	for _, echo := range echoes(t) {
		a, m := vector(1, 2), expect.Must(tvm.Load(fixture(t, "add.so")))
		back := expect.Must(echo.Call([]any{a, m, expect.Must(m.Function("add"))})).([]any)
		expect.OK(t, errors.Join(a.Close(), m.Close()))
		b := back[0].(*dlpack.Array)
		expect.Same(t, b.Address(), a.Address())
		expect.Must(expect.Must(back[1].(*tvm.Module).Function("add")).Call(b, b, b))
		expect.Must(back[2].(*tvm.Function).Call(b, b, b))
		expect.Same(t, elements(b), []float32{4, 8})
		tvm.Close(back)
		refused(t, expect.Failure(b.Clone()), axle.ErrClosed, "closed")

		double := expect.Must(echo.Call(func(args ...any) (any, error) { return 2 * args[0].(int64), nil })).(*tvm.Function)
		expect.Same[any](t, expect.Must(double.Call(21)), int64(42))

		cache := expect.Must(expect.Must(tvm.Global("vm.builtin.attention_kv_cache_create")).Call(vector(5, 6), tvm.Shape{8}, 2))
		again := expect.Must(echo.Call(cache)).(*tvm.Object)
		tvm.Close(cache)
		expect.Same(t, again.String(), "relax.vm.AttentionKVCacheLegacy")
		expect.Same(t, elements(expect.Must(expect.Must(tvm.Global("vm.builtin.attention_kv_cache_view")).Call(again, tvm.Shape{2}))), []float32{5, 6})
	}
}

func TestAKernelCallsGo(t *testing.T) {
	fixture(t, "")
	var borrowed *dlpack.Array
	add, hook := kernel(t, "kernels.so", "add"), kernel(t, "kernels.so", "hook")
	expect.OK(t, tvm.Register("test.hook", func(args ...any) (any, error) {
		borrowed = args[0].(*dlpack.Array)
		return add.Call(args[0], args[0], args[1])
	}))
	out := vector(0, 0, 0, 0)
	expect.Must(hook.Call(vector(1, 2, 3, 4), out))
	expect.Same(t, elements(out), []float32{2, 4, 6, 8})
	refused(t, expect.Failure(borrowed.Clone()), axle.ErrClosed, "closed")
	expect.OK(t, tvm.Register("test.hook", nil))
	refused(t, expect.Failure(tvm.Global("test.hook")), tvm.ErrNotFound, `no function "test.hook"`)
}

func TestCallbackFailures(t *testing.T) {
	tvmtest.Runtime(t)
	for text, f := range map[string]tvm.Func{
		"disk is full":            func(...any) (any, error) { return nil, errors.New("disk is full") },
		"nil pointer dereference": func(...any) (any, error) { return *nowhere, nil },
		"Go struct {}":            func(...any) (any, error) { return struct{}{}, nil },
	} {
		refused(t, expect.Failure(expect.Must(tvm.NewFunction(f)).Call()), nil, text)
	}
	refused(t, expect.Failure(tvm.NewFunction(nil)), nil, "function is nil")
}

func TestKeep(t *testing.T) {
	tvmtest.Runtime(t)
	var kept any
	f := expect.Must(tvm.NewFunction(func(args ...any) (_ any, err error) {
		kept, err = tvm.Keep(args)
		return nil, err
	}))
	expect.Must(f.Call(vector(3), func(...any) (any, error) { return "later", nil }))
	expect.Same(t, elements(kept.([]any)[0]), []float32{3})
	expect.Same[any](t, expect.Must(kept.([]any)[1].(*tvm.Function).Call()), "later")
}

// More callbacks than workers each call TVM again, several deep.
func TestConcurrentNestedCallbacks(t *testing.T) {
	tvmtest.Runtime(t)
	var depth *tvm.Function
	depth = expect.Must(tvm.NewFunction(func(args ...any) (any, error) {
		if runtime.Gosched(); args[0] == int64(0) {
			return "bottom", nil
		}
		return depth.Call(args[0].(int64) - 1)
	}))
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() { expect.Same[any](t, expect.Must(depth.Call(20)), "bottom") })
	}
	group.Wait()
	depth.Close()
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if runtime.GC(); time.Since(start) > 20*time.Second {
			t.Fatalf("%s was not freed", what)
		}
	}
}

func TestTheCollectorFreesArraysAndCallbacks(t *testing.T) {
	echo, data, state := echoes(t)[0], make([]float32, 1<<14), new([100]int)
	array, closure := weak.Make(&data[0]), weak.Make(state)
	expect.Must(echo.Call([]any{expect.Must(dlpack.Wrap(data, dlpack.Layout{Shape: []int{len(data)}})), func(...any) (any, error) { return state[0], nil }}))
	eventually(t, "the array", func() bool { return array.Value() == nil })
	eventually(t, "the callback", func() bool { return closure.Value() == nil })
}
