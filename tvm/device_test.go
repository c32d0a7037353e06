package tvm_test

import (
	"encoding/binary"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tvm"
)

// notHost returns a device whose memory Go cannot read: the CPU, behind an RPC session within this process.
func notHost(t *testing.T) dlpack.Device {
	tvmtest.Runtime(t)
	session := expect.Must(expect.Must(tvm.Global("rpc.LocalSession")).Call())
	index := expect.Must(expect.Must(tvm.Global("rpc.SessTableIndex")).Call(session)).(int64)
	t.Cleanup(func() { tvm.Close(session) })
	return dlpack.Device{Type: dlpack.DeviceType(128*(index+1)) + dlpack.CPU}
}

func TestCopiesOnDevices(t *testing.T) {
	checkCopies(t, notHost(t))
	checkCopies(t, dlpack.Host)
}

func checkCopies(t *testing.T, on dlpack.Device) {
	for _, stream := range []*tvm.Stream{nil, expect.Must(tvm.NewStream(on))} {
		a, b := expect.Must(tvm.Alloc(on, f32, 2, 2)), expect.Must(tvm.Alloc(on, f32, 2, 2))
		expect.Same(t, a.Device(), on)
		data, back := expect.Must(binary.Append(nil, binary.LittleEndian, []float32{1, 2, 3, 4})), make([]byte, 16)
		expect.OK(t, tvm.CopyFromBytes(a, data, stream))
		expect.OK(t, tvm.Copy(b, a, stream))
		expect.OK(t, tvm.Synchronize(on, stream))
		expect.OK(t, tvm.CopyToBytes(back, b, stream))
		expect.Same(t, back, data)

		host := expect.Must(dlpack.NewLike(a))
		turned := expect.Must(host.Transpose())
		expect.OK(t, tvm.Copy(turned, b, stream))
		expect.Same(t, elements(host), []float32{1, 3, 2, 4})
		expect.OK(t, dlpack.Set[float32](host, 9, 0, 1))
		expect.OK(t, tvm.Copy(a, turned, stream))
		expect.OK(t, tvm.Copy(host, a, stream))
		expect.Same(t, elements(host), []float32{1, 2, 9, 4})

		refused(t, tvm.CopyFromBytes(a, data[:15], stream), axle.ErrShape, "takes 16 bytes")
		refused(t, tvm.CopyToBytes(nil, a, stream), axle.ErrShape, "slice has 0")
		refused(t, tvm.Copy(a, vector(1, 2, 3, 4), stream), axle.ErrShape, "shapes differ")
		refused(t, tvm.Copy(a, expect.Must(dlpack.New(dlpack.TypeOf(axle.Int32), 2, 2)), stream), axle.ErrDType, "types differ")
		refused(t, tvm.Copy(a, nil, stream), nil, "array is nil")
		if on != dlpack.Host {
			refused(t, expect.Failure(dlpack.Get[float32](a, 0, 0)), axle.ErrUnsupported, "not in host memory")
		}
		tvm.Close([]any{a, b, stream})
	}
}

func TestStreams(t *testing.T) {
	add, a := kernel(t, "add.so", "add"), vector(1, 2)
	stream := expect.Must(tvm.NewStream(dlpack.Host))
	expect.Must(stream.Call(add, a, a, a))
	expect.Same(t, elements(a), []float32{2, 4})
	refused(t, tvm.Synchronize(notHost(t), stream), nil, "the stream is on cpu:0")
	stream.Close()
	refused(t, tvm.Synchronize(dlpack.Host, stream), axle.ErrClosed, "stream is closed")
}

func TestWrongAllocations(t *testing.T) {
	tvmtest.Runtime(t)
	refused(t, expect.Failure(tvm.Alloc(dlpack.Host, f32, -1)), axle.ErrShape, "negative")
	refused(t, expect.Failure(tvm.Alloc(dlpack.Host, f32, 1<<40, 1<<40)), axle.ErrShape, "overflows")
	refused(t, expect.Failure(tvm.Alloc(dlpack.Host, f32, 1<<47)), nil, "alloc")
	refused(t, expect.Failure(tvm.Alloc(dlpack.Device{Type: dlpack.Hexagon}, f32, 1)), nil, "hexagon")
	refused(t, expect.Failure(tvm.Alloc(dlpack.Device{Type: 99}, f32, 1)), axle.ErrUnsupported, "no device")
	refused(t, expect.Failure(tvm.NewStream(dlpack.Device{})), axle.ErrUnsupported, "no device")
}
