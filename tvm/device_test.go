package tvm_test

import (
	"encoding/binary"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/tvmtest"
	"github.com/axle/axle/tvm"
)

// notHost returns a device whose memory Go cannot read: the CPU, behind an RPC session within this process.
func notHost(t *testing.T) dlpack.Device {
	tvmtest.Runtime(t)
	session := must(must(tvm.Global("rpc.LocalSession")).Call())
	index := must(must(tvm.Global("rpc.SessTableIndex")).Call(session)).(int64)
	t.Cleanup(func() { tvm.Close(session) })
	return dlpack.Device{Type: dlpack.DeviceType(128*(index+1)) + dlpack.CPU}
}

func TestCopiesOnDevices(t *testing.T) {
	for _, on := range []dlpack.Device{dlpack.Host, notHost(t)} {
		for _, stream := range []*tvm.Stream{nil, must(tvm.NewStream(on))} {
			a, b := must(tvm.Alloc(on, f32, 2, 2)), must(tvm.Alloc(on, f32, 2, 2))
			same(t, a.Device(), on)
			data, back := must(binary.Append(nil, binary.LittleEndian, []float32{1, 2, 3, 4})), make([]byte, 16)
			check(t, tvm.CopyFromBytes(a, data, stream))
			check(t, tvm.Copy(b, a, stream))
			check(t, tvm.Synchronize(on, stream))
			check(t, tvm.CopyToBytes(back, b, stream))
			same(t, back, data)

			host := must(dlpack.NewLike(a))
			turned := must(host.Transpose())
			check(t, tvm.Copy(turned, b, stream))
			same(t, elements(host), []float32{1, 3, 2, 4})
			check(t, dlpack.Set[float32](host, 9, 0, 1))
			check(t, tvm.Copy(a, turned, stream))
			check(t, tvm.Copy(host, a, stream))
			same(t, elements(host), []float32{1, 2, 9, 4})

			refused(t, tvm.CopyFromBytes(a, data[:15], stream), axle.ErrShape, "takes 16 bytes")
			refused(t, tvm.CopyToBytes(nil, a, stream), axle.ErrShape, "slice has 0")
			refused(t, tvm.Copy(a, vector(1, 2, 3, 4), stream), axle.ErrShape, "shapes differ")
			refused(t, tvm.Copy(a, must(dlpack.New(dlpack.TypeOf(axle.Int32), 2, 2)), stream), axle.ErrDType, "types differ")
			refused(t, tvm.Copy(a, nil, stream), nil, "array is nil")
			if on != dlpack.Host {
				refused(t, failure(dlpack.Get[float32](a, 0, 0)), axle.ErrUnsupported, "not in host memory")
			}
			tvm.Close([]any{a, b, stream})
		}
	}
}

func TestStreams(t *testing.T) {
	add, a := kernel(t, "add.so", "add"), vector(1, 2)
	stream := must(tvm.NewStream(dlpack.Host))
	must(stream.Call(add, a, a, a))
	same(t, elements(a), []float32{2, 4})
	refused(t, tvm.Synchronize(notHost(t), stream), nil, "the stream is on cpu:0")
	stream.Close()
	refused(t, tvm.Synchronize(dlpack.Host, stream), axle.ErrClosed, "stream is closed")
}

func TestWrongAllocations(t *testing.T) {
	tvmtest.Runtime(t)
	refused(t, failure(tvm.Alloc(dlpack.Host, f32, -1)), axle.ErrShape, "negative")
	refused(t, failure(tvm.Alloc(dlpack.Host, f32, 1<<40, 1<<40)), axle.ErrShape, "overflows")
	refused(t, failure(tvm.Alloc(dlpack.Host, f32, 1<<47)), nil, "alloc")
	refused(t, failure(tvm.Alloc(dlpack.Device{Type: dlpack.Hexagon}, f32, 1)), nil, "hexagon")
	refused(t, failure(tvm.Alloc(dlpack.Device{Type: 99}, f32, 1)), axle.ErrUnsupported, "no device")
	refused(t, failure(tvm.NewStream(dlpack.Device{})), axle.ErrUnsupported, "no device")
}
