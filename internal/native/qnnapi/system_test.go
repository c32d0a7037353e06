package qnnapi

import (
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// The installed SDK describes every binary with one version of each structure, so these tests lay out the others.

func listOf[T any](items ...T) list[T] { return list[T]{uint32(len(items)), unsafe.SliceData(items)} }

// encoded puts value in the union, and keeps what it points to alive until the test ends.
func encoded[T any](t *testing.T, encoding uint32, value T) quantizeParams {
	q := quantizeParams{definition: defined, encoding: encoding}
	kept := &value
	t.Cleanup(func() { runtime.KeepAlive(kept) })
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&q.union)), unsafe.Sizeof(q.union)), unsafe.Slice((*byte)(unsafe.Pointer(kept)), unsafe.Sizeof(value)))
	return q
}

func rawTensor(version, dataType uint32, dimensions ...uint32) tensor {
	return tensor{version: version, id: 7, name: native.CString("t"), dataType: dataType, rank: uint32(len(dimensions)), dimensions: unsafe.SliceData(dimensions)}
}

func TestEveryVersionOfTheStructures(t *testing.T) {
	for b := range uint32(5) {
		for g := range uint32(5) {
			for v := range uint32(4) {
				x, y := rawTensor(v, 0x232, 2, 3), rawTensor(v, 0x508)
				if v == 1 {
					x.dynamic = &[]uint8{1, 1}[0] // past the end of version 1, so it means nothing
				}
				graphs := listOf(
					graphInfo{version: g, name: native.CString("first")},
					graphInfo{version: g, name: native.CString("second"), inputs: listOf(y, x), outputs: listOf(y)})
				head := binaryInfo{version: b, backendID: htpID, buildID: native.CString("v2.1"), core: version{2, 3, 4}, socVersion: native.CString("soc")}
				raw, model, architecture := &(&binaryInfoV1{binaryInfo: head, graphs: graphs}).binaryInfo, 0, 0
				if b >= 3 {
					model, architecture = 57, 75
					raw = &(&binaryInfoV3{binaryInfo: head, graphs: graphs, metadataSize: 8, metadata: &htpMetadata{1, 75}, socModel: 57}).binaryInfo
				}
				info, err := readBinary(raw)
				if known := b >= 1 && b <= 3 && g >= 1 && g <= 3 && v >= 1 && v <= 2; !known {
					if !errors.Is(err, fault.ErrUnsupported) {
						t.Errorf("versions %d, %d and %d: %v", b, g, v, err)
					}
					continue
				}
				if err != nil || len(info.Graphs) != 2 || len(info.Graphs[1].Inputs) != 2 || len(info.Graphs[1].Outputs) != 1 {
					t.Fatalf("versions %d, %d and %d: %+v, %v", b, g, v, info, err)
				}
				second := info.Graphs[1]
				in, out := second.Inputs[1], second.Outputs[0]
				got := []any{info.Backend, info.BuildID, info.APIVersion, info.SoCVersion, info.SoCModel, info.Architecture, second.Name,
					in.Name, in.ID, in.DType, in.Shape, in.Bytes, in.Problem, in.descriptor.version, out.DType, out.Shape, out.Bytes}
				want := []any{"htp", "v2.1", "2.3.4", "soc", model, architecture, "second",
					"t", uint32(7), dtype.Float32, []int{2, 3}, 24, nil, v, dtype.Bool, []int{}, 1}
				if !reflect.DeepEqual(got, want) {
					t.Errorf("versions %d, %d and %d: %v, want %v", b, g, v, got, want)
				}
			}
		}
	}
}

func TestEveryEncoding(t *testing.T) {
	pairs, scales, offsets := []scaleOffset{{0.5, -1}, {0.25, 2}, {2, 0}}, []float32{4, 8}, []int32{-5, 6}
	for i, c := range []struct {
		raw  quantizeParams
		want *Quantization
	}{
		{encoded(t, encodingScaleOffset, pairs[0]), &Quantization{[]float64{0.5}, []int64{1}, 0, 8}},
		{encoded(t, encodingBitsScaleOffset, bitsScaleOffset{4, pairs[1]}), &Quantization{[]float64{0.25}, []int64{-2}, 0, 4}},
		{encoded(t, encodingAxisScaleOffset, axisScaleOffset{-1, 3, &pairs[0]}), &Quantization{[]float64{0.5, 0.25, 2}, []int64{1, -2, 0}, 1, 8}},
		{encoded(t, encodingBitsAxisScaleOffset, bitsAxisScaleOffset{6, 0, 2, &scales[0], &offsets[0]}), &Quantization{[]float64{4, 8}, []int64{5, -6}, 0, 6}},
		{encoded(t, encodingBitsAxisScaleOffset, bitsAxisScaleOffset{6, 0, 2, &scales[0], nil}), &Quantization{[]float64{4, 8}, []int64{0, 0}, 0, 6}},
		{encoded(t, encodingAxisScaleOffset, axisScaleOffset{0, 3, &pairs[0]}), nil},
		{encoded(t, encodingAxisScaleOffset, axisScaleOffset{2, 3, &pairs[0]}), nil},
		{encoded(t, encodingBitsScaleOffset, bitsScaleOffset{9, pairs[1]}), nil},
		{encoded(t, encodingScaleOffset, scaleOffset{}), nil},
		{encoded(t, 4, pairs[0]), nil}, // in blocks
		{quantizeParams{definition: undefined}, nil},
	} {
		raw := rawTensor(2, 0x308, 2, 3)
		raw.quantization = c.raw
		got := readTensor(&raw)
		if !reflect.DeepEqual(got.Quantization, c.want) || got.Opaque != (c.want == nil) || got.Problem != nil {
			t.Errorf("case %d: %+v, want %+v", i, got, c.want)
		}
		if again := readTensor(&got.descriptor); !reflect.DeepEqual(again.Quantization, c.want) {
			t.Errorf("case %d: QNN would be given %+v", i, again.Quantization)
		}
	}
}

func TestTensorsThatCannotBeExecuted(t *testing.T) {
	sparse, dynamic := rawTensor(2, 0x232, 2), rawTensor(2, 0x232, 2, 2)
	sparse.format, dynamic.dynamic = 1, &[]uint8{0, 1}[0]
	for words, raw := range map[string]tensor{
		"not dense": sparse, "dynamic dimensions": dynamic, "data type 0x608": rawTensor(1, 0x608, 2),
		"more than a QNN buffer": rawTensor(1, 0x232, 1<<31, 1<<31, 4),
	} {
		_, err := new(Context).Retrieve(&GraphInfo{Outputs: []TensorInfo{readTensor(&raw)}})
		if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	if packed := rawTensor(1, 0x404, 5); readTensor(&packed).Bytes != 3 {
		t.Error("five 4-bit elements do not take 3 bytes")
	}
}
