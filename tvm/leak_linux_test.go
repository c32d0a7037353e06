package tvm_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/tvm"
)

func mapped(path string) bool {
	return strings.Contains(string(expect.Must(os.ReadFile("/proc/self/maps"))), path)
}

func TestALibraryGoesWithItsLastFunction(t *testing.T) {
	path := written(t, "add.so", expect.Must(os.ReadFile(fixture(t, "add.so"))))
	m := expect.Must(tvm.Load(path))
	f := expect.Must(m.Function("add"))
	m.Close()
	expect.Same(t, mapped(path), true)
	f.Close()
	expect.Same(t, mapped(path), false)

	expect.Must(expect.Must(tvm.Load(path)).Function("add"))
	eventually(t, "the library", func() bool { return !mapped(path) })
}

func threads() int { return len(expect.Must(os.ReadDir("/proc/self/task"))) }

// The network holds 256 KiB of weights, so leaking it would take 50 MiB; malloc's arenas settle within about 3.
// The matmul starts a thread pool.
func TestLoadsDoNotLeak(t *testing.T) {
	model := written(t, "network.so", expect.Must(os.ReadFile(fixture(t, "network.so"))))
	kernels := written(t, "kernels.so", expect.Must(os.ReadFile(fixture(t, "kernels.so"))))
	before := 0
	devicetest.StaysFlat(t, 200, 10<<20, func(i int) {
		if i == 0 {
			before = threads()
		}
		a, b := expect.Must(tvm.Load(model)), expect.Must(tvm.Load(kernels))
		vm, matmul := expect.Must(tvm.NewVM(a, dlpack.Host)), expect.Must(b.Function("matmul"))
		image := expect.Must(dlpack.New(f32, 8, 3, 12, 12))
		args := []any{expect.Must(dlpack.New(f32, 24, 40)), expect.Must(dlpack.New(f32, 40, 16)), expect.Must(tvm.Alloc(dlpack.Host, f32, 24, 16))}
		tvm.Close([]any{expect.Must(vm.Call("main", image)), expect.Must(matmul.Call(args...)), args, image, a, b, vm, matmul})
	})
	t.Logf("threads went from %d to %d", before, threads())
	if threads() > before+3 || mapped(model) || mapped(kernels) { // Go may start a few of its own
		t.Error("threads or libraries are left over")
	}
}

// The allowance is about 100 bytes a round, less than the string, the tuple or the tensor that a round makes.
func TestCallsDoNotLeak(t *testing.T) {
	echo, add := echoes(t)[1], kernel(t, "add.so", "add")
	text := strings.Repeat("x", 100)
	devicetest.StaysFlat(t, 10_000, 1<<20, func(i int) {
		a := vector(1, 2)
		tvm.Close(expect.Must(echo.Call([]any{a, text, tvm.Shape{1}, add})))
		if i%100 == 0 { // TVM takes most of a millisecond over a backtrace
			refused(t, expect.Failure(add.Call(a)), nil, "add")
		}
		a.Close()
	})
}

// Each thread that runs a parallel loop gets a pool of its own, so those of callers must not.
func TestCallersThreadsGetNoPools(t *testing.T) {
	matmul := kernel(t, "kernels.so", "matmul")
	args := []any{expect.Must(dlpack.New(f32, 24, 40)), expect.Must(dlpack.New(f32, 40, 16)), expect.Must(dlpack.New(f32, 24, 16))}
	expect.Must(matmul.Call(args...))
	expect.Same[any](t, expect.Must(expect.Must(tvm.Global("runtime.NumThreads")).Call()), int64(min(2, runtime.NumCPU())))
	const callers = 20
	before, called, finish := threads(), make(chan error), make(chan struct{})
	defer close(finish)
	for range callers {
		go func() {
			runtime.LockOSThread()
			called <- expect.Failure(matmul.Call(args...))
			<-finish
		}()
		expect.OK(t, <-called)
	}
	if grown := threads() - before; grown > callers+callers/2 {
		t.Errorf("%d callers added %d threads", callers, grown)
	}
}
