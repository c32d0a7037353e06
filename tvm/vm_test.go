package tvm_test

import (
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/tvm"
)

func network(t *testing.T) *tvm.VM {
	m := expect.Must(tvm.Load(fixture(t, "network.so")))
	defer m.Close()
	return expect.Must(tvm.NewVM(m, dlpack.Host))
}

func TestConcurrentNetworkEqualsPython(t *testing.T) {
	in, out := reference(t, "network")
	vm := network(t)
	defer vm.Close()
	var group sync.WaitGroup
	for i := range 40 {
		group.Go(func() {
			got := expect.Must(vm.Call("main", in["image"].Slice(0, 0, i%5+1))).([]any)
			defer tvm.Close(got)
			expect.Same(t, elements(got[0]), devicetest.Read[float32](t, out["out0"])[:10*(i%5+1)])
			expect.Same(t, elements(got[1]), devicetest.Read[float32](t, out["out1"])[:10*(i%5+1)])
		})
	}
	group.Wait()
}

func TestVMMistakes(t *testing.T) {
	vm := network(t)
	expect.Same(t, expect.Must(vm.Params("scale")), []string{"x", "y"})
	refused(t, expect.Failure(vm.Call("absent")), tvm.ErrNotFound, `"absent"`)
	refused(t, expect.Failure(vm.Call("relu")), tvm.ErrNotFound, `"relu"`)
	refused(t, expect.Failure(vm.Call("main")), nil, "expects 1 arguments")
	refused(t, expect.Failure(vm.Call("main", nil)), nil, "expect a Tensor", "argument 0: the value is nil")
	refused(t, expect.Failure(vm.Call("main", 3)), nil, "expect a Tensor", "int")
	refused(t, expect.Failure(vm.Call("main", expect.Must(dlpack.New(f32, 1, 3, 12, 11)))), nil, "shape[3]")
	refused(t, expect.Failure(vm.Call("main", expect.Must(dlpack.New(dlpack.TypeOf(axle.Float64), 1, 3, 12, 12)))), nil, "dtype float32")

	result := expect.Must(vm.Call("main", expect.Must(dlpack.New(f32, 1, 3, 12, 12)))).([]any)
	vm.Close()
	expect.Same(t, elements(result[0])[9], 0.1)
	refused(t, expect.Failure(vm.Call("main")), axle.ErrClosed, "VM is closed")
	refused(t, expect.Failure(tvm.NewVM(expect.Must(tvm.Load(fixture(t, "add.so"))), dlpack.Host)), tvm.ErrNotRelax, "not a Relax")
	refused(t, expect.Failure(tvm.NewVM(nil, dlpack.Host)), nil, "module is nil")
}
