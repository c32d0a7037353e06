//go:build !nonative

package dlpack_test

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
	"github.com/axle/axle/internal/testing/need"
)

const torchElements = 4096

// The kernels that the tests run behind a gate are loaded here.
const torchPrelude = `
import torch
N = %d
side = torch.cuda.Stream()
counting = torch.arange(N, dtype=torch.float32, device="cuda")
for stream in (torch.cuda.default_stream(), side):
    with torch.cuda.stream(stream):
        torch.cuda.synchronize()
        [torch.zeros(N, device="cuda").add_(counting) for _ in range(4)]
torch.cuda.synchronize()

def take_on_gpu(managed):
    class Source:
        def __dlpack_device__(self):
            return (2, 0)
        def __dlpack__(self, **_):
            return api.PyCapsule_New(ctypes.c_void_p(managed), NAMES[True][0], None)
    return torch.from_dlpack(Source())
`

// withTorch runs f for each device on the GPU, with Python's variable "stream" as each of two streams.
func withTorch(t *testing.T, f func(t *testing.T, d *axle.Device, s dlpack.Stream)) {
	gputest.Context(t)
	need.Python(t, "torch")
	startPython(t)
	native.Guard(func() { py(t, torchPrelude, torchElements) })
	for _, spec := range []string{"cuda", "xla:cuda"} {
		t.Run(spec, func(t *testing.T) {
			d := devicetest.Open(t, spec)
			for _, stream := range []string{"side", "torch.cuda.default_stream()"} {
				warmUp(t, d, torchElements)
				py(t, "stream = %s", stream)
				f(t, d, dlpack.Stream(number(t, "stream.cuda_stream or 1")))
			}
		})
	}
}

func TestPyTorchToAxle(t *testing.T) {
	withTorch(t, func(t *testing.T, d *axle.Device, s dlpack.Stream) {
		py(t, "made = torch.zeros(N, device='cuda'); torch.cuda.synchronize()")
		open := gputest.Gate(t, s)
		py(t, "with torch.cuda.stream(stream):\n made.add_(counting)\n managed = give(made, True, stream=%d)", s)
		m := (*dlpack.ManagedTensorVersioned)(native.Pointer(number(t, "managed")))
		deletes, a := spy(&m.Deleter), expect.Must(dlpack.ImportOn(m, s))
		x := dlpack.ToTensor(d, a)
		y := gputest.Compute(x)
		same, started := start(t, x, s), start(t, y, s)
		expect.Same(t, same.Address(), number(t, "made.data_ptr()"))
		py(t, "del made; assert not stream.query()")
		expect.OK(t, errors.Join(a.Close(), x.Close(), same.Close(), started.Close()))
		expect.Same(t, deletes.Load(), 0)
		noTransfers(t, d)

		open()
		expect.Same(t, devicetest.Read[float32](t, y), counting(torchElements))
		gputest.Eventually(t, "the deleter has run", func() bool { return deletes.Load() > 0 })
		expect.Same(t, deletes.Load(), 1)

		turned := expect.Must(dlpack.Import((*dlpack.ManagedTensorVersioned)(native.Pointer(number(t, "give(counting[:6].view(2, 3).T, True, stream=1)")))))
		defer turned.Close()
		expect.Same(t, devicetest.Read[float32](t, dlpack.ToTensor(d, turned)), []float32{0, 3, 1, 4, 2, 5})
	})
}

func TestAxleToPyTorch(t *testing.T) {
	withTorch(t, func(t *testing.T, d *axle.Device, s dlpack.Stream) {
		// The device is slow because its input is.
		producer := gputest.NewStream(t)
		source, input := onGPU(counting(torchElements), producer), expect.Must(dlpack.NewOn(gpu, producer, f32, torchElements))
		py(t, "total = torch.zeros(N, device='cuda'); torch.cuda.synchronize()")
		open := gputest.Gate(t, producer)
		expect.OK(t, input.CopyFrom(source))
		x := dlpack.ToTensor(d, input)
		y := gputest.Compute(x)
		a := start(t, y, s)
		m := expect.Must(a.Export())
		deletes := spy(&m.Deleter)
		expect.OK(t, errors.Join(source.Close(), input.Close(), x.Close(), y.Close(), a.Close()))

		py(t, "with torch.cuda.stream(stream):\n got = [take_on_gpu(%d)]\n total.add_(got[0])", uintptr(unsafe.Pointer(m)))
		expect.Same(t, number(t, "got[0].data_ptr()"), a.Address())
		expect.Same(t, deletes.Load(), 0)
		py(t, "clear_on_a_thread(got); assert not stream.query()")
		expect.Same(t, deletes.Load(), 1)
		noTransfers(t, d)

		open()
		py(t, "stream.synchronize(); assert total.tolist() == list(range(N))")
	})
}
