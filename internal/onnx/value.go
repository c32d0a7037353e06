package onnx

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
)

// mostOnHost is the elements of the largest value that is kept on the host, where shapes are computed.
const mostOnHost = 1024

// value is what flows along an edge of the graph: elements on the host, a tensor, or both.
type value struct {
	dtype axle.DType
	shape []int
	data  []byte // nil unless it is known on the host

	items []*value // of a sequence, which has nothing else; nil for a tensor

	// fixed says that it is the same in every run, and that its tensor belongs to the program.
	fixed bool

	// unrounded is the Float32 that a Float16 tensor is cast from, if its readers take that instead.
	unrounded *axle.Tensor
	magnitude magnitude

	words *axle.Tensor // if the value is only a view of these: the codes of a MatMulNBits, as [blockwise.inWords] orders them

	padded *padded // in a padded walk, if it differs between sizes

	upload sync.Once
	tensor *axle.Tensor

	// half is a Float32 value in the 16 bits of [Options.Half]. One that is not fixed has it only if it is widened from that.
	narrow sync.Once
	half   *value
}

func tensorValue(t *axle.Tensor) *value {
	checkUsable(t)
	return &value{dtype: t.DType(), shape: t.Shape(), tensor: t}
}

// hostValue converts numbers to a dtype that is not packed.
func hostValue[T int | int64 | float64](dt axle.DType, elements []T, shape ...int) *value {
	t := dtype.T(dt)
	data := make([]byte, 0, len(elements)*t.Size()+8)
	for _, e := range elements {
		var bits uint64
		switch e := any(e).(type) {
		case int:
			bits = t.FromInt(int64(e))
		case int64:
			bits = t.FromInt(e)
		case float64:
			bits = t.FromFloat(e)
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+t.Size()]
	}
	return &value{dtype: dt, shape: shape, data: data}
}

func bitsAt(data []byte, size, i int) uint64 {
	var word [8]byte
	copy(word[:], data[i*size:][:size])
	return binary.LittleEndian.Uint64(word[:])
}

// decode converts the bytes of a dtype that is not packed.
func decode[T int | float64](dt axle.DType, data []byte) []T {
	t := dtype.T(dt)
	out := make([]T, len(data)/t.Size())
	for i := range out {
		if bits := bitsAt(data, t.Size(), i); t.IsFloat() {
			out[i] = T(t.Float(bits))
		} else {
			out[i] = T(t.Int(bits))
		}
	}
	return out
}

// onDevice makes a tensor of elements on the host. If they are all alike it takes no memory, and fuses as a constant.
func onDevice(d *axle.Device, dt axle.DType, data []byte, shape []int) *axle.Tensor {
	if size := dt.Bits() / 8; size > 0 && len(data) > 0 && bytes.Equal(data[size:], data[:len(data)-size]) {
		return axle.Full(d, dt, number(dt, data), shape...)
	}
	if len(shape) > 0 {
		return axle.FromBytes(d, dt, data, shape...)
	}
	vector := axle.FromBytes(d, dt, data, 1)
	defer vector.Close()
	return vector.Reshape()
}

// number returns the first element of data as a Go number that holds it exactly.
func number(dt axle.DType, data []byte) axle.Operand {
	t := dtype.T(dt)
	switch bits := bitsAt(data, t.Size(), 0); {
	case dt == axle.Bool:
		return bits != 0
	case t.IsFloat():
		return t.Float(bits)
	case t.IsSigned():
		return t.Int(bits)
	default:
		return bits
	}
}
