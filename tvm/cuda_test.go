package tvm_test

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tensorio"
	"github.com/axle/axle/tvm"
)

func TestCUDAOnAStandIn(t *testing.T) { tvmtest.OnStandIn(t, "OnAGPU$") }

var gpu = gputest.GPU

func loadFrom(t *testing.T, folder, name string) *tvm.Module {
	m, err := tvm.Load(filepath.Join(folder, name))
	expect.OK(t, err)
	t.Cleanup(func() { m.Close() })
	return m
}

func fetched(a any) []float32 {
	host := expect.Must(a.(*dlpack.Array).To(dlpack.Host, 0))
	defer host.Close()
	return elements(host)
}

// slowly returns a tensor of d with a host array's elements, which are not there until open is called.
func slowly(t *testing.T, d *axle.Device, a *dlpack.Array) (x *axle.Tensor, open func()) {
	producer := gputest.NewStream(t)
	source := expect.Must(a.To(gpu, producer))
	late := expect.Must(dlpack.NewLikeOn(source, producer))
	defer tvm.Close([]any{source, late})
	open = gputest.Gate(t, producer)
	expect.OK(t, late.CopyFrom(source))
	return dlpack.ToTensor(d, late), open
}

func TestCUDAWithoutAGPU(t *testing.T) {
	folder := tvmtest.CUDA(t)
	if _, err := cu.Load(); err == nil {
		t.Skip("there is a GPU")
	}
	refused(t, expect.Failure(tvm.Load(filepath.Join(folder, "add_cuda.so"))), axle.ErrUnavailable, "compiled for CUDA: TVM needs NVIDIA's driver")
	refused(t, expect.Failure(tvm.Alloc(gpu, f32, 1)), axle.ErrUnavailable, "NVIDIA's driver")
	refused(t, expect.Failure(tvm.NewStream(gpu)), axle.ErrUnavailable, "NVIDIA's driver")
	refused(t, tvm.Synchronize(gpu, nil), axle.ErrUnavailable, "NVIDIA's driver")
	refused(t, expect.Failure(tvm.NewVM(loadFrom(t, folder, "network.so"), gpu)), axle.ErrUnavailable, "NVIDIA's driver")
}

func TestUncompiledKernelsOnAGPU(t *testing.T) {
	gputest.Context(t)
	m, err := tvm.Load(filepath.Join(tvmtest.CUDA(t), "add_cuda.so"))
	if err == nil {
		m.Close()
		t.Skip("TVM had a GPU when it built the library")
	}
	refused(t, err, axle.ErrUnsupported, "CUDA C++ source")
}

func TestKernelsOnAGPU(t *testing.T) {
	folder, d := tvmtest.OnGPU(t), devicetest.Open(t, "cuda")
	add, addOnCPU := expect.Must(loadFrom(t, folder, "add_cuda.so").Function("add")), expect.Must(loadFrom(t, folder, "add.so").Function("add"))
	defer tvm.Close([]any{add, addOnCPU})
	values := make([]float32, 1000)
	for i := range values {
		values[i] = float32(i) / 7
	}
	host, y, want := vector(values...), axle.FromSlice(d, values), vector(values...)
	expect.Must(addOnCPU.Call(host, y, want)) // a library for the CPU gets a copy of the tensor
	expect.Same(t, elements(want)[999], 2*values[999])
	ofTensor, again := expect.Must(dlpack.FromTensor(t.Context(), y)), vector(values...)
	expect.Must(addOnCPU.Call(host, ofTensor, again))
	expect.Same(t, elements(again), elements(want))
	refused(t, expect.Failure(addOnCPU.Call(host, host, ofTensor)), dlpack.ErrReadOnly, "wrote to")
	ofTensor.Close()

	warm := expect.Must(tvm.Alloc(gpu, f32, 1000))
	expect.Must(add.Call(y, y, warm))
	for _, s := range []*tvm.Stream{nil, expect.Must(tvm.NewStream(gpu))} {
		sum := expect.Must(dlpack.NewLikeOn(warm, 0))
		d.ResetStats()
		x, open := slowly(t, d, host)
		expect.Must(s.Call(add, x, y, sum))
		expect.Same(t, sum.Stream(), s.Handle())
		z := dlpack.ToTensor(d, sum)
		tvm.Close([]any{x, sum, s})
		expect.Same(t, d.Stats().Uploads+d.Stats().Downloads, 0)
		open()
		expect.Same(t, devicetest.Read[float32](t, z), elements(want))
	}

	refused(t, expect.Failure(add.Call(y, y, y)), dlpack.ErrReadOnly, "last argument")
	refused(t, expect.Failure(add.Call(expect.Must(warm.Slice(0, 1, 9)), y, warm)), axle.ErrUnsupported, "not aligned to 64")
	refused(t, expect.Failure(add.Call(host, y, warm)), nil, "device")
	tail := expect.Must(warm.Slice(0, 16, 1000))
	expect.Must(add.Call(tail, tail, tail))
	expect.Same(t, fetched(warm)[15:17], []float32{2 * values[15], 4 * values[16]})
}

func TestCallbacksOnAGPU(t *testing.T) {
	add := expect.Must(loadFrom(t, tvmtest.OnGPU(t), "add_cuda.so").Function("add"))
	d, s := devicetest.Open(t, "cuda"), expect.Must(tvm.NewStream(gpu))
	copied, sum := expect.Must(dlpack.NewOn(gpu, 0, f32, 2)), expect.Must(dlpack.NewOn(gpu, 0, f32, 2))
	expect.Must(add.Call(copied, copied, sum))
	f := expect.Must(tvm.NewFunction(func(args ...any) (any, error) {
		a := args[0].(*dlpack.Array)
		expect.Same(t, a.Stream(), s.Handle())
		expect.OK(t, copied.CopyFrom(a))
		return add.Call(a, copied, sum)
	}))
	defer tvm.Close([]any{add, s, f, copied, sum})
	x, open := slowly(t, d, vector(1, 2))
	expect.Must(s.Call(f, x))
	open()
	expect.Same(t, fetched(sum), []float32{2, 4})
}

func TestCopiesOnAGPU(t *testing.T) {
	gputest.Context(t)
	tvmtest.Runtime(t)
	checkCopies(t, gpu)
}

func TestNetworkOnAGPU(t *testing.T) {
	folder, d, cpu := tvmtest.OnGPU(t), devicetest.Open(t, "cuda"), devicetest.Open(t, "cpu")
	image := expect.Must(tensorio.Load(cpu, filepath.Join(folder, "network.in.npz")))["image"]
	onCPU, vm := expect.Must(tvm.NewVM(loadFrom(t, folder, "network.so"), dlpack.Host)), expect.Must(tvm.NewVM(loadFrom(t, folder, "network_cuda.so"), gpu))
	defer tvm.Close([]any{onCPU, vm})
	want := expect.Must(onCPU.Call("main", image)).([]any)
	check := func(result any, rows int) {
		defer tvm.Close(result)
		for i, a := range result.([]any) {
			x := dlpack.ToTensor(d, a.(*dlpack.Array))
			inside := expect.Must(dlpack.FromTensor(t.Context(), x))
			expect.Same(t, inside.Address(), a.(*dlpack.Array).Address())
			tvmtest.Near(t, expect.Must(axle.Read[float32](x)), elements(want[i])[:10*rows])
			tvm.Close([]any{x, inside})
		}
	}
	check(expect.Must(vm.Call("main", image.To(d))), 5)

	// The second call takes the temporaries of the first from TVM's pool, so it must wait for that one.
	streams := []*tvm.Stream{nil, expect.Must(tvm.NewStream(gpu)), expect.Must(tvm.NewStream(gpu))}
	ready := expect.Must(dlpack.FromTensor(t.Context(), image.To(d)))
	defer ready.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for i, s := range streams {
		tvm.Close(expect.Must(vm.CallOn(s, "main", ready)))
		x, open := slowly(t, d, expect.Must(dlpack.FromTensor(t.Context(), image)))
		first, second := expect.Must(vm.CallOn(s, "main", x)), expect.Must(vm.CallOn(streams[(i+1)%3], "main", ready))
		x.Close()
		expect.Error(t, second.([]any)[0].(*dlpack.Array).Wait(cancelled), context.Canceled)
		open()
		check(first, 5)
		check(second, 5)
	}

	// So must a call from a callback, and the call after that.
	nested := expect.Must(tvm.NewFunction(func(...any) (any, error) {
		result, err := vm.CallOn(streams[1], "main", ready)
		tvm.Close(result)
		return nil, err
	}))
	defer nested.Close()
	mark := expect.Must(dlpack.NewOn(gpu, streams[1].Handle(), f32, 1))
	defer mark.Close()
	open := gputest.Gate(t, streams[2].Handle())
	before := expect.Must(vm.CallOn(streams[2], "main", ready))
	expect.Must(nested.Call())
	expect.Error(t, mark.Wait(cancelled), context.Canceled)
	open()
	check(before, 5)
	open = gputest.Gate(t, streams[1].Handle())
	expect.Must(nested.Call())
	after := expect.Must(vm.CallOn(streams[2], "main", ready))
	expect.Error(t, after.([]any)[0].(*dlpack.Array).Wait(cancelled), context.Canceled)
	open()
	check(after, 5)

	var wg sync.WaitGroup
	for i := range 30 {
		wg.Go(func() { check(expect.Must(vm.CallOn(streams[i%3], "main", image.Slice(0, 0, i%5+1).To(d))), i%5+1) })
	}
	wg.Wait()
	refused(t, expect.Failure(onCPU.CallOn(streams[1], "main", image)), axle.ErrUnsupported, "the stream is on cuda:0")
}
