package qnnapi

import (
	"math"
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// TensorInfo describes an input or an output.
type TensorInfo struct {
	Name  string
	ID    uint32
	DType dtype.T // zero if axle has none like it
	Shape []int
	Bytes int

	Quantization *Quantization
	Opaque       bool  // quantised in a way that Quantization cannot express
	Problem      error // why the graph cannot be executed

	descriptor tensor
	pairs      any // what descriptor's union points to, which the collector cannot see
}

// Quantization maps an integer q to (q - ZeroPoints[i]) * Scales[i], where i is its position along Axis if there are several.
type Quantization struct {
	Scales     []float64
	ZeroPoints []int64
	Axis, Bits int
}

// QNN writes a type's family in the high byte, and its bits as decimal digits in the low one.
var dataTypes = map[uint32]dtype.T{
	0x008: dtype.Int8, 0x016: dtype.Int16, 0x032: dtype.Int32, 0x064: dtype.Int64,
	0x108: dtype.Uint8, 0x116: dtype.Uint16, 0x132: dtype.Uint32, 0x164: dtype.Uint64,
	0x216: dtype.Float16, 0x232: dtype.Float32, 0x264: dtype.Float64,
	0x304: dtype.Int4, 0x308: dtype.Int8, 0x316: dtype.Int16, 0x332: dtype.Int32,
	0x404: dtype.Uint4, 0x408: dtype.Uint8, 0x416: dtype.Uint16, 0x432: dtype.Uint32,
	0x508: dtype.Bool,
}

func isFixedPoint(dataType uint32) bool { return dataType>>8 == 3 || dataType>>8 == 4 }

func readTensors(raw []tensor) ([]TensorInfo, error) {
	infos := []TensorInfo{} // a damaged binary can claim any number
	for i := range raw {
		if v := raw[i].version; v != 1 && v != 2 {
			return nil, unknownVersion("a tensor", v)
		}
		infos = append(infos, readTensor(&raw[i]))
	}
	return infos, nil
}

func readTensor(raw *tensor) TensorInfo {
	t := TensorInfo{Name: native.GoString(raw.name), ID: raw.id, DType: dataTypes[raw.dataType], Shape: []int{}}
	dimensions := slices.Clone(view(raw.dimensions, raw.rank))
	t.descriptor = tensor{
		version: raw.version, id: raw.id, name: native.CString(t.Name), kind: raw.kind, format: raw.format, dataType: raw.dataType,
		quantization: quantizeParams{definition: undefined, encoding: undefined},
		rank:         uint32(len(dimensions)), dimensions: unsafe.SliceData(dimensions), memoryType: rawMemory,
	}
	size := 1.0 // exact as far as it is used, and it cannot wrap
	for _, d := range dimensions {
		t.Shape, size = append(t.Shape, int(d)), size*float64(d)
	}
	unsupported := func(format string, args ...any) { t.Problem = fault.New(fault.ErrUnsupported, format, args...) }
	if t.DType == 0 {
		unsupported("axle has no dtype for QNN's data type %#x", raw.dataType)
		return t
	}
	size = math.Ceil(size * float64(t.DType.Bits()) / 8)
	if !(size <= min(math.MaxUint32, math.MaxInt)) {
		unsupported("its %g bytes are more than a QNN buffer holds", size)
		return t
	}
	t.Bytes = int(size)
	switch {
	case raw.format != denseFormat:
		unsupported("its data format %d is not dense", raw.format)
	case raw.version >= 2 && slices.ContainsFunc(view(raw.dynamic, raw.rank), func(b uint8) bool { return b != 0 }):
		unsupported("it has dynamic dimensions; compile the model for fixed ones")
	}
	if isFixedPoint(raw.dataType) {
		t.readQuantization(&raw.quantization)
		t.Opaque = t.Quantization == nil
	}
	return t
}

// readQuantization fills in t.Quantization and the descriptor's, if the encoding is per tensor or per axis.
func (t *TensorInfo) readQuantization(raw *quantizeParams) {
	if raw.definition != defined {
		return
	}
	own := *raw
	union := unsafe.Pointer(&own.union)
	q := &Quantization{Bits: t.DType.Bits()}
	var pairs []scaleOffset
	switch raw.encoding {
	case encodingScaleOffset:
		pairs = []scaleOffset{*(*scaleOffset)(union)}
	case encodingBitsScaleOffset:
		e := (*bitsScaleOffset)(union)
		q.Bits, pairs = int(e.bits), []scaleOffset{e.scaleOffset}
	case encodingAxisScaleOffset:
		e := (*axisScaleOffset)(union)
		q.Axis, pairs = int(e.axis), slices.Clone(view(e.pairs, e.count))
		e.pairs, t.pairs = unsafe.SliceData(pairs), pairs
	case encodingBitsAxisScaleOffset:
		e := (*bitsAxisScaleOffset)(union)
		q.Bits, q.Axis = int(e.bits), int(e.axis)
		scales := slices.Clone(view(e.scales, e.count))
		offsets := make([]int32, len(scales))
		copy(offsets, view(e.offsets, e.count))
		for i, scale := range scales {
			pairs = append(pairs, scaleOffset{scale, offsets[i]})
		}
		e.scales, e.offsets, t.pairs = unsafe.SliceData(scales), unsafe.SliceData(offsets), []any{scales, offsets}
	default:
		return
	}
	t.descriptor.quantization = own
	if q.Axis < 0 {
		q.Axis += len(t.Shape)
	}
	fits := len(pairs) == 1 || q.Axis >= 0 && q.Axis < len(t.Shape) && len(pairs) == t.Shape[q.Axis]
	if !fits || len(pairs) == 0 || q.Bits < 1 || q.Bits > t.DType.Bits() {
		return
	}
	for _, p := range pairs {
		if !(p.scale > 0) {
			return
		}
		// QNN adds its offset where others subtract a zero point.
		q.Scales, q.ZeroPoints = append(q.Scales, float64(p.scale)), append(q.ZeroPoints, -int64(p.offset))
	}
	t.Quantization = q
}
