package pjrt

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu/pages"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/native"
)

// Upload copies data to a new buffer.
func (d *Device) Upload(dt dtype.T, shape []int, data []byte) (device.Buffer, error) {
	size := int64(len(data))
	if err := d.reserve(1, size, 0); err != nil {
		return nil, err
	}
	b, err := d.upload(stablehlo.Type{DType: dt, Shape: shape}, data)
	if err != nil {
		d.unreserve(1, size)
		return nil, err
	}
	d.counters.Uploads.Add(1)
	d.counters.BytesUploaded.Add(size)
	return &tensor{b}, nil
}

// smallestFilled is the size from which an upload to the host's own memory repays the further calls of fill.
const smallestFilled = 1 << 20

func (d *Device) upload(t stablehlo.Type, data []byte) (*buffer, error) {
	if d.onHost() && len(data) >= smallestFilled && clientCreateUninitializedBuffer.in(d.client.plugin) {
		return d.fill(t, data)
	}
	if len(data) == 0 {
		data = make([]byte, 1) // a null pointer is refused
	}
	a, err := clientBufferFromHostBuffer.call(d.client.plugin, uploadArgs{
		client: d.client.handle, data: &data[0], element: bufferTypes[t.DType], dims: spanOf(t.Shape), device: d.handle,
	})
	if err != nil {
		return nil, err
	}
	err = d.await(context.Background(), a.done)
	runtime.KeepAlive(data)
	if err != nil {
		d.client.destroy(bufferDestroy, a.buffer)
		return nil, err
	}
	return d.adopt(a.buffer, t), nil
}

// fill is upload with a copy of our own. The plugin's takes one core, and a page fault for every small page of a large buffer.
func (d *Device) fill(t stablehlo.Type, data []byte) (*buffer, error) {
	a, err := clientCreateUninitializedBuffer.call(d.client.plugin, blankArgs{
		client: d.client.handle, dims: spanOf(t.Shape), element: bufferTypes[t.DType], device: d.handle,
	})
	if err != nil {
		return nil, err
	}
	b := d.adopt(a.buffer, t)
	if err = d.ready(context.Background(), b); err == nil {
		err = d.withBytes(b, func(memory []byte) error {
			pages.PreferHuge(memory)
			return multicore.CopyInParallel(memory, data)
		})
	}
	if err != nil {
		d.drop(b)
		return nil, err
	}
	return b, nil
}

// withBytes lends use the memory of a buffer that is ready and on the host.
func (d *Device) withBytes(b *buffer, use func([]byte) error) error {
	address, err := d.expose(b)
	if err != nil {
		return err
	}
	defer d.conceal(b)
	return use(unsafe.Slice((*byte)(native.Pointer(address)), b.Bytes()))
}

// Download fills every Dst.
func (d *Device) Download(ctx context.Context, reads []device.Read) error {
	tensors := make([]device.Buffer, len(reads))
	for i, r := range reads {
		tensors[i] = r.Src
	}
	bufs := d.borrow(tensors, 0)
	defer d.drop(bufs...)
	// A copy cannot be called back, so whatever may take long comes before the first.
	err := d.wait(ctx, bufs)
	if err != nil {
		return err
	}
	var events []handle
	for i, r := range reads {
		var event handle
		if event, err = d.startRead(bufs[i], r.Offset, r.Dst); err != nil {
			break
		}
		if event != 0 {
			events = append(events, event)
		}
		d.counters.Downloads.Add(1)
		d.counters.BytesDownloaded.Add(int64(len(r.Dst)))
	}
	for _, event := range events {
		err = errors.Join(err, d.await(context.Background(), event))
	}
	runtime.KeepAlive(reads)
	return err
}

// startRead copies from a buffer that is ready. It returns the event that ends the copy, or zero if it is done.
func (d *Device) startRead(b *buffer, offset int, dst []byte) (handle, error) {
	p := d.client.plugin
	switch {
	case len(dst) == 0:
		return 0, nil
	case d.onHost():
		// The plugin's own copy would go by way of another thread.
		return 0, d.withBytes(b, func(memory []byte) error { return multicore.CopyInParallel(dst, memory[offset:]) })
	case len(dst) == b.Bytes():
		order := graph.AllAxes(len(b.Shape))
		slices.Reverse(order)
		layout := tiledLayout{minorToMajor: spanOf(order)}
		layout.tiled.size = unsafe.Sizeof(header{}) + 5*unsafe.Sizeof(0)
		a, err := bufferToHostBuffer.call(p, downloadArgs{buffer: b.handle, layout: newFrame(p, layout), dst: spanOf(dst)})
		return a.done, err
	case d.dense() && bufferCopyRawToHost.in(p):
		a, err := bufferCopyRawToHost.call(p, rangeArgs{buffer: b.handle, dst: &dst[0], offset: offset, size: len(dst)})
		return a.done, err
	}
	whole := make([]byte, b.Bytes())
	event, err := d.startRead(b, 0, whole)
	if err == nil {
		err = d.await(context.Background(), event)
	}
	copy(dst, whole[offset:])
	return 0, err
}

// CopyFrom copies a buffer of another device of the same client, inside the plugin.
func (d *Device) CopyFrom(from device.Device, b device.Buffer) (device.Buffer, bool, error) {
	// PJRT refuses a copy within one device.
	other, ok := from.(*Device)
	if !ok || other.client != d.client || other.handle == d.handle {
		return nil, false, nil
	}
	src := other.borrow([]device.Buffer{b}, 0)[0]
	defer other.drop(src)
	if src.Bytes() == 0 || src.release != nil { // another library's memory would have to be held until the copy is done
		return nil, false, nil
	}
	if err := d.reserve(1, int64(src.Bytes()), 0); err != nil {
		return nil, true, err
	}
	a, err := bufferCopyToDevice.call(d.client.plugin, copyArgs{buffer: src.handle, device: d.handle})
	if err != nil {
		d.unreserve(1, int64(src.Bytes()))
		return nil, true, err
	}
	if done, err := bufferReadyEvent.call(d.client.plugin, queryArgs{of: a.result}); err == nil {
		d.enqueue(done.result)
	}
	return &tensor{d.adopt(a.result, src.Type)}, true, nil
}
