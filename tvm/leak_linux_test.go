package tvm_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/tvm"
)

func mapped(path string) bool {
	return strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), path)
}

func TestALibraryGoesWithItsLastFunction(t *testing.T) {
	path := written(t, "add.so", must(os.ReadFile(fixture(t, "add.so"))))
	m := must(tvm.Load(path))
	f := must(m.Function("add"))
	m.Close()
	same(t, mapped(path), true)
	f.Close()
	same(t, mapped(path), false)

	must(must(tvm.Load(path)).Function("add"))
	eventually(t, "the library", func() bool { return !mapped(path) })
}

func threads() int { return len(must(os.ReadDir("/proc/self/task"))) }

// The network holds 256 KiB of weights, so leaking it would take 50 MiB; malloc's arenas settle within about 3.
// The matmul starts a thread pool.
func TestLoadsDoNotLeak(t *testing.T) {
	model := written(t, "network.so", must(os.ReadFile(fixture(t, "network.so"))))
	kernels := written(t, "kernels.so", must(os.ReadFile(fixture(t, "kernels.so"))))
	before := 0
	devicetest.StaysFlat(t, 200, 10<<20, func(i int) {
		if i == 0 {
			before = threads()
		}
		a, b := must(tvm.Load(model)), must(tvm.Load(kernels))
		vm, matmul := must(tvm.NewVM(a, dlpack.Host)), must(b.Function("matmul"))
		image := must(dlpack.New(f32, 8, 3, 12, 12))
		args := []any{must(dlpack.New(f32, 24, 40)), must(dlpack.New(f32, 40, 16)), must(tvm.Alloc(dlpack.Host, f32, 24, 16))}
		tvm.Close([]any{must(vm.Call("main", image)), must(matmul.Call(args...)), args, image, a, b, vm, matmul})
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
		tvm.Close(must(echo.Call([]any{a, text, tvm.Shape{1}, add})))
		if i%100 == 0 { // TVM takes most of a millisecond over a backtrace
			refused(t, failure(add.Call(a)), nil, "add")
		}
		a.Close()
	})
}

// Each thread that runs a parallel loop gets a pool of its own, so those of callers must not.
func TestCallersThreadsGetNoPools(t *testing.T) {
	matmul := kernel(t, "kernels.so", "matmul")
	args := []any{must(dlpack.New(f32, 24, 40)), must(dlpack.New(f32, 40, 16)), must(dlpack.New(f32, 24, 16))}
	must(matmul.Call(args...))
	same[any](t, must(must(tvm.Global("runtime.NumThreads")).Call()), int64(3))
	const callers = 20
	before, called, finish := threads(), make(chan error), make(chan struct{})
	defer close(finish)
	for range callers {
		go func() {
			runtime.LockOSThread()
			called <- failure(matmul.Call(args...))
			<-finish
		}()
		check(t, <-called)
	}
	if grown := threads() - before; grown > 2*callers {
		t.Errorf("%d callers added %d threads", callers, grown)
	}
}
