package tvm_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/tvm"
)

func TestKernelsEqualPython(t *testing.T) {
	for _, name := range []string{"add", "matmul"} {
		in, out := reference(t, name)
		result := expect.Must(dlpack.New(f32, out["out0"].Shape()...))
		expect.Must(kernel(t, "kernels.so", name).Call(in["arg0"], in["arg1"], result))
		expect.Same(t, elements(result), devicetest.Read[float32](t, out["out0"]))
	}
}

func TestBoolAndEmptyArrays(t *testing.T) {
	signs := expect.Must(dlpack.New(dlpack.TypeOf(axle.Bool), 4))
	if _, err := kernel(t, "positive.so", "positive").Call(vector(1, -1, 0, 2), signs); err != nil {
		t.Fatal(err)
	}
	expect.Same(t, expect.Must(dlpack.Values[bool](signs)), []bool{true, false, false, true})
	none := expect.Must(dlpack.Wrap[float32](nil, dlpack.Layout{Shape: []int{0}}))
	expect.OK(t, expect.Failure(kernel(t, "add.so", "add").Call(vector(), none, vector())))
}

func TestMisalignedAndStridedArraysAreCopied(t *testing.T) {
	add := kernel(t, "add.so", "add")
	all := vector(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	odd, even := expect.Must(all.Slice(0, 1, 4)), expect.Must(all.View(f32, dlpack.Layout{Shape: []int{3}, Strides: []int{2}, Offset: 16}))
	expect.Must(add.Call(odd, even, even))
	expect.Same(t, elements(all), []float32{0, 1, 2, 3, 5, 5, 8, 7, 11, 9})

	// The copy of an input must not be put back over an output.
	expect.Must(add.Call(odd, odd, expect.Must(all.Slice(0, 0, 3))))
	expect.Same(t, elements(all)[:4], []float32{2, 4, 6, 3})
}

func TestATensorIsNeverWritten(t *testing.T) {
	x := axle.FromSlice(devicetest.Open(t, "cpu"), []float32{1, 2})
	refused(t, expect.Failure(kernel(t, "add.so", "add").Call(x, x, x)), dlpack.ErrReadOnly, "wrote to float32[2]")
	expect.Same(t, devicetest.Read[float32](t, x), []float32{1, 2})
}

func TestWrongCalls(t *testing.T) {
	add, a, closed := kernel(t, "add.so", "add"), vector(1, 2), vector(1, 2)
	closed.Close()
	call := func(args ...any) error { return expect.Failure(add.Call(args...)) }
	refused(t, call(a, a), nil, "Expected 3 arguments", "num_args should be 3")
	refused(t, call(), nil, "Expected 3 arguments", "num_args should be 3")
	refused(t, call(a, expect.Must(dlpack.New(dlpack.TypeOf(axle.Int32), 2)), a), nil, "b.dtype")
	refused(t, call(a, vector(1, 2, 3), a), nil, "b.shape[0]")
	refused(t, call(a, expect.Must(dlpack.New(f32, 2, 1)), a), nil, "b.ndim")
	refused(t, call(a, 1.5, a), nil, "argument #1", "arg[1]")
	refused(t, call(a, nil, a), nil, "argument 1", "argument #1", "non-NULL")
	refused(t, call(a, (*dlpack.Array)(nil), a), nil, "argument 1: the array is nil")
	refused(t, call(a, (*axle.Tensor)(nil), a), nil, "argument 1")
	refused(t, call(a, (*tvm.Module)(nil), a), nil, "argument 1: the module is nil")
	refused(t, call(a, closed, a), axle.ErrClosed, "argument 1")
	refused(t, call(a, []float32{1, 2}, a), axle.ErrUnsupported, "Go []float32")
	refused(t, call(uint64(1<<63)), axle.ErrUnsupported, "too large")
	refused(t, call("a\x00b"), nil, "zero byte")
	refused(t, call(a), nil, "tvm.Call at kernel_test.go:")
	if _, own := errors.AsType[*tvm.Error](call(a)); !own {
		t.Error("TVM's error is no *tvm.Error")
	}
	endless := []any{nil}
	endless[0] = endless
	refused(t, call(endless), nil, "nested")
	expect.Same(t, elements(a), []float32{1, 2})

	add.Close()
	refused(t, call(a, a, a), axle.ErrClosed, "function is closed")
	refused(t, expect.Failure((*tvm.Function)(nil).Call()), nil, "function is nil")
	refused(t, expect.Failure(new(tvm.Module).Function("add")), nil, "module is nil")
}

// Even goroutines get a result. Odd ones get an error of their own, by way of a kernel, Go and TVM again.
func TestConcurrentCallsGetTheirOwnOutcome(t *testing.T) {
	fixture(t, "")
	expect.OK(t, tvm.Register("test.hook", func(args ...any) (any, error) {
		return nil, fmt.Errorf("hook of <%v>", elements(args[0])[0])
	}))
	adds, hook := []*tvm.Function{kernel(t, "add.so", "add"), kernel(t, "kernels.so", "add")}, kernel(t, "kernels.so", "hook")
	size := expect.Must(tvm.Global("vm.builtin.tuple_getitem"))
	var group sync.WaitGroup
	for id := range 100 {
		group.Go(func() {
			for round := range 20 {
				x, add := float32(id*100+round), adds[round%2]
				a, sum := vector(x, 1, 2, 3), vector(0, 0, 0, 0)
				switch {
				case id%2 == 0:
					_, err := add.Call(a, a, sum)
					expect.Same(t, []any{err, elements(sum)}, []any{nil, []float32{2 * x, 2, 4, 6}})
				case round == 0:
					refused(t, expect.Failure(hook.Call(a, sum)), nil, fmt.Sprintf("hook of <%v>", x))
				case round == 1:
					refused(t, expect.Failure(size.Call([]any{a}, 1000+id)), nil, fmt.Sprint(1000+id))
				default:
					args, which := []any{a, a, sum}, (id/2+round)%3
					args[which] = expect.Must(dlpack.New(f32, 2, 2))
					refused(t, expect.Failure(add.Call(args...)), nil, strings.Split("a.ndim b.ndim c.ndim", " ")[which], "compute.ndim")
				}
			}
		})
	}
	group.Wait()
}

func TestConcurrentCloseDuringCalls(t *testing.T) {
	for range 30 {
		matmul := kernel(t, "kernels.so", "matmul")
		a, b := expect.Must(tvm.Alloc(dlpack.Host, f32, 24, 40)), expect.Must(dlpack.New(f32, 40, 16))
		var group sync.WaitGroup
		for i := range 6 {
			group.Go(func() {
				if i == 3 {
					tvm.Close([]any{matmul, a, b})
				} else if _, err := matmul.Call(a, b, expect.Must(dlpack.New(f32, 24, 16))); err != nil {
					refused(t, err, axle.ErrClosed, "closed")
				}
			})
		}
		group.Wait()
	}
}

var nowhere *int

func TestNilDereferenceStillPanics(t *testing.T) {
	a := vector(1)
	expect.Must(kernel(t, "kernels.so", "add").Call(a, a, a))
	defer func() {
		if p := recover(); !strings.Contains(fmt.Sprint(p), "nil pointer dereference") {
			t.Errorf("recovered %v", p)
		}
	}()
	t.Log(*nowhere)
}
