package tvm

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// encode gives TVM's form of a Go value, which stays valid until the frame is recycled.
func (f *frame) encode(x any) (value, error) { return f.encodeArgument(x, false) }

// encodeArgument is encode for a value that the callee may be about to write to.
func (f *frame) encodeArgument(x any, output bool) (value, error) {
	switch x := x.(type) {
	case *dlpack.Array:
		return f.encodeArray(x, output)
	case *axle.Tensor:
		return f.encodeTensor(x, output)
	case nil:
		return value{}, nil
	case value:
		return x, nil
	case bool:
		if x {
			return value{kind: kindBool, bits: 1}, nil
		}
		return value{kind: kindBool}, nil
	case string:
		if err := checkText(x); err != nil {
			return value{}, fmt.Errorf("%w; pass it as []byte", err)
		}
		return point(f, kindCString, native.CString(x)), nil
	case []byte:
		return point(f, kindByteArray, &byteArray{data: &append(x[:len(x):len(x)], 0)[0], size: uintptr(len(x))}), nil
	case *dlpack.Tensor:
		if x == nil {
			return value{}, errNil("tensor")
		}
		return point(f, kindDLTensor, x), nil
	case Pointer:
		return handleValue(kindPointer, uintptr(x)), nil
	case dlpack.Device:
		return value{kind: kindDevice, bits: deviceBits(x)}, nil
	case dlpack.DataType:
		wire, err := f.wireType(x)
		return value{kind: kindDataType, bits: dataTypeBits(wire)}, err
	case Shape:
		sizes := make([]any, len(x))
		for i, n := range x {
			sizes[i] = n
		}
		return f.construct(f.names().shape, sizes)
	case []any:
		return f.construct(f.names().tuple, x)
	case *Module:
		return f.encodeReference(x.ref(), "module")
	case *Function:
		return f.encodeReference(x.ref(), "function")
	case *Object:
		return f.encodeReference(x.ref(), "object")
	case func(...any) (any, error):
		return f.encode(Func(x))
	case Func:
		function, err := f.wrap(x)
		if err != nil {
			return value{}, err
		}
		f.kept = append(f.kept, function)
		return function.value, nil
	}
	return encodeNumber(x)
}

func encodeNumber(x any) (value, error) {
	switch x := x.(type) {
	case axle.F16:
		return encodeNumber(x.Float32())
	case axle.BF16:
		return encodeNumber(x.Float32())
	case axle.DType:
		return value{}, fault.New(fault.ErrUnsupported, "pass dlpack.TypeOf(%v), not the dtype itself", x)
	}
	switch v := reflect.ValueOf(x); {
	case v.CanInt():
		return value{kind: kindInt, bits: uint64(v.Int())}, nil
	case v.CanUint() && v.Uint() > math.MaxInt64:
		return value{}, fault.New(fault.ErrUnsupported, "%d is too large for TVM's 64-bit integer", x)
	case v.CanUint():
		return value{kind: kindInt, bits: v.Uint()}, nil
	case v.CanFloat():
		return value{kind: kindFloat, bits: math.Float64bits(v.Float())}, nil
	}
	return value{}, fault.New(fault.ErrUnsupported, "TVM has no type for a Go %T", x)
}

// checkText refuses what C would cut short.
func checkText(s string) error {
	if strings.Contains(s, "\x00") {
		return errors.New("the string has a zero byte")
	}
	return nil
}

func point[T any](f *frame, k kind, p *T) value {
	f.kept = append(f.kept, p)
	return handleValue(k, uintptr(unsafe.Pointer(p)))
}

func (f *frame) encodeReference(r *reference, what string) (value, error) {
	if _, err := r.hold(what); err != nil {
		return value{}, err
	}
	f.held = append(f.held, r.lease)
	if f.from == nil {
		f.from = r.from // what a global function makes of a library's object may need that library
	}
	return r.value, nil
}

// deepest bounds the nesting of tuples, so that one that holds itself is an error.
const deepest = 100

// construct has TVM make a container of items.
func (f *frame) construct(constructor string, items []any) (value, error) {
	if f.depth++; f.depth > deepest {
		return value{}, fmt.Errorf("tuples are nested more than %d deep", deepest)
	}
	defer func() { f.depth-- }()
	inner := f.newFrame()
	defer inner.recycle()
	for _, item := range items {
		v, err := f.encode(item)
		if err != nil {
			return value{}, err
		}
		inner.args = append(inner.args, v)
	}
	handle, err := f.builtinHandle(constructor)
	if err != nil {
		return value{}, err
	}
	var made value
	f.workers.do(nil, func() { made, err = f.call(handle, inner) })
	if err != nil {
		return value{}, err
	}
	o := new(Object)
	f.kept = append(f.kept, adopt(f.host, o, &o.reference, made, nil))
	return made, nil
}
