package tvm

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// decode gives the Go form of a value, which it takes over. from is the library whose code made it, if any.
func (h *host) decode(v value, from *library) (any, error) {
	switch v.kind {
	case kindNone:
		return nil, nil
	case kindInt:
		return int64(v.bits), nil
	case kindBool:
		return uint8(v.bits) != 0, nil
	case kindFloat:
		return math.Float64frombits(v.bits), nil
	case kindPointer:
		return Pointer(v.bits), nil
	case kindDataType:
		return h.goType(dlpack.DataType{Code: dlpack.TypeCode(v.bits), Bits: uint8(v.bits >> 8), Lanes: uint16(v.bits >> 16)}), nil
	case kindDevice:
		return dlpack.Device{Type: dlpack.DeviceType(v.bits), ID: int32(v.bits >> 32)}, nil
	case kindCString:
		return native.GoString((*byte)(native.Pointer(v.handle()))), nil
	case kindByteArray:
		return []byte((*byteArray)(native.Pointer(v.handle())).String()), nil
	case kindSmallStr:
		return string(binary.LittleEndian.AppendUint64(nil, v.bits)[:v.length]), nil
	case kindSmallBytes:
		return binary.LittleEndian.AppendUint64(nil, v.bits)[:v.length], nil
	case kindDLTensor:
		return h.decodeTensor((*dlpack.Tensor)(native.Pointer(v.handle())), nil)
	case kindTensor:
		if from != nil && from.Bundle {
			from = nil // the runtime frees a model's tensors, and they must not keep its weights alive
		}
		from.retain()
		return h.decodeTensor(h.tensorAt(v.handle()), func() {
			h.free(v)
			from.release()
		})
	case kindFunction:
		return h.newFunctionOf(v.handle(), "", from), nil
	case kindModule:
		m := new(Module)
		return adopt(h, m, &m.reference, v, from), nil
	}
	if v.kind < kindObject {
		return nil, fault.New(fault.ErrUnsupported, "TVM gave a value of type index %d, which has no Go form", v.kind)
	}
	if result, ok, err := h.unbox(v, from); ok {
		h.free(v)
		return result, err
	}
	key, err := h.typeKey(v)
	if err != nil {
		h.free(v)
		return nil, err
	}
	o := &Object{typeKey: key}
	return adopt(h, o, &o.reference, v, from), nil
}

// decodeBorrowed is decode for a value that stays its owner's.
func (h *host) decodeBorrowed(v value, from *library) (_ any, err error) {
	if v.kind != kindDLTensor {
		if v, err = h.own(v); err != nil {
			return nil, err
		}
	}
	return h.decode(v, from)
}

// tupleItems decodes the items of a tuple that the caller holds.
func (h *host) tupleItems(tuple value, from *library) ([]any, error) {
	n, err := as[int64](h.builtin(h.names().tupleSize, tuple))
	if err != nil {
		return nil, err
	}
	item, err := h.builtinHandle(h.names().tupleItem)
	if err != nil {
		return nil, err
	}
	items := make([]any, n)
	for i := range items {
		if items[i], err = h.invoke(callee{handle: item, from: from}, []any{tuple, i}); err != nil {
			Close(items)
			return nil, fmt.Errorf("item %d of a tuple: %w", i, err)
		}
	}
	return items, nil
}
