package dlpack

import (
	"unsafe"

	"github.com/axle/axle/internal/native"
)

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
