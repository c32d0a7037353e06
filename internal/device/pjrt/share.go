package pjrt

import (
	"context"
	"errors"
	"unsafe"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// The exported methods here implement device.Sharer.

// sharing is what a plugin says of a device's memory.
type sharing struct {
	place device.Place

	// intake is a stream of the plugin's, on which it can be told that a buffer is ready. Without one it is zero.
	intake uintptr
}

func (d *Device) findSharing() sharing {
	if d.onHost() {
		return sharing{place: device.OnHost}
	}
	p := d.client.plugin
	id, err := deviceLocalHardwareID.call(p, codeArgs{of: d.handle})
	if err != nil || id.code < 0 || d.client.platform != "cuda" {
		return sharing{place: device.Nowhere}
	}
	s := sharing{place: device.Place(id.code)}
	args := &getStreamArgs{size: unsafe.Sizeof(getStreamArgs{}), device: d.handle}
	if p.streams != nil && p.callExtension(p.streams.getStream, unsafe.Pointer(args)) == nil {
		s.intake = args.stream
	}
	return s
}

func (p *plugin) callExtension(function uintptr, args unsafe.Pointer) error {
	if status := native.Call(function, uintptr(args)); status != 0 {
		return p.takeError(handle(status))
	}
	return nil
}

// Place is where the buffers are.
func (d *Device) Place() device.Place { return d.shared.place }

// Stream is the one on which the plugin learns that foreign memory is ready.
func (d *Device) Stream() uintptr { return d.shared.intake }

// Lend gives another library the address of a buffer.
func (d *Device) Lend(ctx context.Context, t device.Buffer, stream uintptr) (l device.Loan, ok bool, err error) {
	b := d.borrow([]device.Buffer{t}, 0)[0]
	defer d.drop(b)
	if err := d.readyOn(ctx, b, stream); err != nil {
		return device.Loan{}, false, err
	}
	if l.Address, err = d.expose(b); err != nil {
		return device.Loan{}, false, unlessUnsupported(err)
	}
	d.client.retain()
	d.memory.Lock()
	b.loans++
	d.memory.Unlock()
	l.Stream, l.Return = stream, func() {
		d.conceal(b)
		d.countDown(b, &b.loans)
		d.client.release()
	}
	return l, true, nil
}

func unlessUnsupported(err error) error {
	if errors.Is(err, fault.ErrUnsupported) {
		return nil
	}
	return err
}

// readyOn makes a stream wait for the work that fills b. Where the plugin cannot do that, the caller waits.
func (d *Device) readyOn(ctx context.Context, b *buffer, stream uintptr) error {
	p := d.client.plugin
	if d.onHost() || p.streams == nil || b.ready.Load() {
		return d.ready(ctx, b)
	}
	const legacyDefault = 1 // as DLPack names it, and as JAX passes it on
	args := &waitOnStreamArgs{size: unsafe.Sizeof(waitOnStreamArgs{}), stream: max(stream, legacyDefault), buffer: b.handle}
	if p.callExtension(p.streams.waitOnStream, unsafe.Pointer(args)) != nil {
		return d.ready(ctx, b) // which also reports a failure of that work
	}
	return nil
}

// findIdleCallback returns a view's callback, which some plugins call unchecked. See holdForeign for why it does nothing.
// A harmless function of the C library is far cheaper to call than one in Go.
func findIdleCallback(lib *native.Library) uintptr {
	if harmless := lib.Symbol("labs"); harmless != 0 {
		return harmless
	}
	return native.Callback(func(_, _ uintptr) uintptr { return 0 })
}

// Borrow makes a buffer that views another library's memory.
func (d *Device) Borrow(dt dtype.T, shape []int, l device.Loan) (device.Buffer, bool, error) {
	t := stablehlo.Type{DType: dt, Shape: shape}
	if t.Bytes() == 0 || l.Address%device.SharedAlignment != 0 {
		return nil, false, nil
	}
	if err := d.reserve(1, int64(t.Bytes()), 0); err != nil {
		return nil, false, err
	}
	view, err := d.view(t, l)
	if err != nil {
		d.unreserve(1, int64(t.Bytes()))
		return nil, false, unlessUnsupported(err)
	}
	b := d.adopt(view, t)
	b.release = l.Return
	return &tensor{b}, true, nil
}

func (d *Device) view(t stablehlo.Type, l device.Loan) (handle, error) {
	p := d.client.plugin
	memory, err := deviceDefaultMemory.call(p, queryArgs{of: d.handle})
	if err != nil {
		return 0, err
	}
	create := func(stream uintptr) (handle, error) {
		a, err := clientCreateViewOfDeviceBuffer.call(p, viewArgs{
			client: d.client.handle, address: l.Address, dims: spanOf(t.Shape), element: bufferTypes[t.DType],
			device: d.handle, memory: memory.result, deleted: p.idleCallback, stream: stream,
		})
		return a.buffer, err
	}
	if d.onHost() {
		return create(0)
	}
	gpu, err := interop.Open(int(d.shared.place))
	if err != nil {
		return 0, err
	}
	if intake := d.shared.intake; intake != 0 {
		if err := gpu.Order(l.Stream, intake); err != nil {
			return 0, err
		}
		if view, err := create(intake); !errors.Is(err, fault.ErrUnsupported) {
			return view, err
		}
	}
	if err := gpu.Wait(context.Background(), l.Stream); err != nil {
		return 0, err
	}
	return create(0)
}

// holdForeign keeps those of a run's arguments that are another library's until the run is done. If there are any, it
// reports so and takes over the event. XLA's GPU plugin lets go of a buffer once its last use is queued, which is safe
// only for memory that goes back to its own allocator.
func (d *Device) holdForeign(args []*buffer, done handle) bool {
	var foreign []*buffer
	for _, b := range args {
		if b.release != nil {
			foreign = append(foreign, b)
		}
	}
	if foreign == nil {
		return false
	}
	d.hold(foreign...)
	d.background.Go(func() {
		d.settle(done)
		d.drop(foreign...)
	})
	return true
}
