package dlpack

import (
	"sync"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/native"
)

func allocateOnGPU(on Device, s Stream, dt DataType, shape []int, zeros bool) (*Array, error) {
	g, err := measure(dt, Layout{Shape: shape})
	if err != nil {
		return nil, err
	}
	stream, err := s.handle()
	if err != nil {
		return nil, err
	}
	b := &buffer{device: on}
	gpu, err := b.gpu()
	if err != nil {
		return nil, err
	}
	if g.size > 0 {
		address, err := gpu.Alloc(g.high, stream)
		if err != nil {
			return nil, err
		}
		b.start, b.free = address, func() { gpu.Free(address) }
	}
	b.streams.note(stream)
	a, err := adopt("allocate", b, dt, g.Layout)
	if err == nil && zeros && g.size > 0 {
		err = gpu.Zero(b.start, g.high, stream)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// copyWithGPU copies between held arrays that match and are not empty, of which one or both are on a GPU.
// The driver moves only whole, contiguous bytes between host and GPU, so other copies go by way of a row-major array.
func copyWithGPU(dst, src *Array, s Stream) error {
	to, from := &dst.geometry, &src.geometry
	switch {
	case !dst.onGPU() && !from.contiguous:
		return copyThrough(src.Device(), s, dst, src, s)
	case !dst.onGPU() && (!to.contiguous || !to.wholeBytes()):
		return copyThroughBytes(dst, src, s)
	case !dst.onGPU():
		return download(bytesOf(dst), src, s)
	case src.onGPU() && src.Device() != dst.Device():
		return copyThrough(Host, src.Stream(), dst, src, s)
	case !to.wholeBytes():
		return mergeOnHost(dst, src, s)
	case src.onGPU():
		return copyWithinGPU(dst, src, s)
	case !from.contiguous:
		return copyThrough(Host, s, dst, src, s)
	case !to.contiguous:
		return copyThrough(dst.Device(), s, dst, src, s)
	}
	return upload(dst, bytesOf(src), s)
}

// bytesOf views a held host array that is contiguous and not empty.
func bytesOf(a *Array) []byte {
	return unsafe.Slice((*byte)(native.Pointer(a.Address())), a.ByteSize())
}

func download(data []byte, src *Array, s Stream) error {
	gpu, stream, err := src.share.moveTo(s)
	if err != nil {
		return err
	}
	return gpu.Download(data, src.Address(), stream)
}

func upload(dst *Array, data []byte, s Stream) error {
	gpu, stream, err := dst.share.moveTo(s)
	if err != nil {
		return err
	}
	return gpu.Upload(dst.Address(), data, stream)
}

// copyThrough copies src to a new array on some device on one stream, and that to dst on another.
func copyThrough(on Device, first Stream, dst, src *Array, then Stream) error {
	between, err := src.copyTo(on, first)
	if err != nil {
		return err
	}
	defer between.Close()
	return dst.copyOn(between, then)
}

// hostBytes returns a host array with all the bytes of a contiguous one on a GPU, even those past its last packed element.
func hostBytes(src *Array, s Stream) (*Array, error) {
	a, err := allocate(src.DType(), src.geometry.Shape)
	if err != nil {
		return nil, err
	}
	if err := download(bytesOf(a), src, s); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func copyThroughBytes(dst, src *Array, s Stream) error {
	between, err := hostBytes(src, s)
	if err != nil {
		return err
	}
	defer between.Close()
	return dst.copyOn(between, s)
}

// mergeOnHost is for packed elements that end within a byte of a GPU, the rest of which may belong to a neighbouring view.
func mergeOnHost(dst, src *Array, s Stream) error {
	merged, err := hostBytes(dst, s)
	if err != nil {
		return err
	}
	defer merged.Close()
	if err := merged.copyOn(src, s); err != nil {
		return err
	}
	return upload(dst, bytesOf(merged), s)
}

func copyWithinGPU(dst, src *Array, s Stream) error {
	if dst.geometry.overlaps(&src.geometry, int(src.Address()-dst.Address())) {
		return copyThrough(dst.Device(), s, dst, src, s)
	}
	if _, _, err := src.share.moveTo(s); err != nil {
		return err
	}
	gpu, stream, err := dst.share.moveTo(s)
	if err != nil {
		return err
	}
	axes, width := loops(&dst.geometry, &src.geometry)
	return gpu.Copy(dst.Address(), src.Address(), width, axes, stream)
}

// mirror is a host copy of a tensor's memory on a GPU, through which Go reads its elements. A tensor never changes,
// so the copy is made once, when it is first needed.
type mirror struct {
	mu    sync.Mutex
	bytes *Array
}

// fetch returns the address of the copy of b, which has a user and is not empty.
func (m *mirror) fetch(b *buffer) (uintptr, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes == nil {
		g, _ := measure(TypeOf(axle.Uint8), Layout{Shape: []int{b.size}}) // so many bytes exist
		whole := newArray(b, b.start, g)
		defer whole.Close()
		bytes, err := hostBytes(whole, whole.Stream())
		if err != nil {
			return 0, err
		}
		m.bytes = bytes
	}
	return m.bytes.Address(), nil
}

func (m *mirror) close() { m.bytes.Close() }
