package tvm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/faulttest"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/internal/testing/workload"
	"github.com/axle/axle/tvm"
)

// alone reports whether the test has a process to itself, as it needs to count what is left. If not, it runs it in one.
func alone(t *testing.T) bool {
	role, _ := faulttest.Role()
	if role == "" {
		workload.Prepare(t, "tvm")
		faulttest.Pass(t, faulttest.Child(t, "alone", ""))
	}
	return role != ""
}

func TestEveryCallFailsUnderMixedWork(t *testing.T) {
	if !alone(t) {
		return
	}
	open := workload.Prepare(t, "tvm")
	var faults workload.Faults
	tvm.Sabotage(t, faults.Strike)
	t.Log(faults.Sweep(t, open, axle.ErrOutOfMemory))
	if tvm.Libraries() > 0 || tvm.Callbacks() > 0 {
		t.Errorf("%d libraries and %d callbacks are left", tvm.Libraries(), tvm.Callbacks())
	}
}

func TestCancellingLeavesACallBehind(t *testing.T) {
	if !alone(t) {
		return
	}
	e, random := expect.Must(workload.Prepare(t, "tvm").Start()), rand.New(rand.NewPCG(1, 2))
	ctx, cancel := context.WithCancel(t.Context())
	held := make(chan struct{})
	var armed atomic.Bool
	tvm.Sabotage(t, func(name string) bool {
		if name == "entry point call" && armed.Swap(false) {
			cancel()
			<-held
		}
		return false
	})
	expect.OK(t, e.Jobs[0].Run(ctx, random)) // so that the next call is the model's
	armed.Store(true)
	if err := e.Jobs[0].Run(ctx, random); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(held)
	expect.OK(t, errors.Join(e.RunAll(t.Context(), random), e.Close(), workload.NoArrays()))
}

func TestAHugeArrayIsOutOfMemory(t *testing.T) {
	tvmtest.Runtime(t)
	refused(t, expect.Failure(tvm.Alloc(dlpack.Host, f32, 1<<24, 1<<24)), axle.ErrOutOfMemory, "")
}

func TestAViewOfATensorStaysReadOnly(t *testing.T) {
	module := expect.Must(tvm.Load(fixture(t, "network.so")))
	defer module.Close()
	vm := expect.Must(tvm.NewVM(module, dlpack.Host))
	defer vm.Close()
	d := devicetest.Open(t, "cpu")
	x := axle.Arange(d, axle.Int32, 6).Reshape(2, 3)
	// The function returns a product, and a tuple of x itself.
	results := []any{expect.Must(vm.Call("scale", x, axle.Full(d, axle.Int32, 2))), expect.Must(tvm.Keep(x))}
	defer tvm.Close(results)
	product, same := results[0].([]any)[0], results[0].([]any)[1].([]any)[0]
	expect.OK(t, dlpack.Set(product.(*dlpack.Array), int32(7), 0, 0))
	for _, view := range []any{same, results[1]} {
		refused(t, dlpack.Set(view.(*dlpack.Array), int32(7), 0, 0), dlpack.ErrReadOnly, "read-only")
	}
}

func TestConcurrentUseOfTheRegistry(t *testing.T) {
	tvmtest.Runtime(t)
	var wg sync.WaitGroup
	for user := range 8 {
		wg.Go(func() {
			for i := range 500 {
				name := fmt.Sprint("test.", user, ".", i)
				registered := tvm.Register(name, func(...any) (any, error) { return nil, nil })
				defer func() { _ = tvm.Register(name, nil) }()
				f, err := tvm.Global(name)
				if err := errors.Join(registered, err, f.Close()); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}
