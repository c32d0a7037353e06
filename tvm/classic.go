package tvm

import (
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// classic is the C API of TVM 0.20 and before.
type classic struct {
	*host
	c struct {
		call, create, getGlobal, setGlobal, removeGlobal, moduleFunction, setReturn, argToReturn uintptr
		lastError, setError, freeObject, freeArray, fromDLPack, typeIndex, typeKey               uintptr
		newStream, freeStream, setStream, synchronize, copy                                      uintptr
	}
	hasBool  bool     // before 0.18 a truth value was an integer
	typeKeys sync.Map // by index; the runtime allocates one each time it is asked
}

func newClassic(h *host) (abi, error) {
	r := &classic{host: h}
	err := h.Resolve(map[string]*uintptr{
		"TVMFuncCall": &r.c.call, "TVMFuncCreateFromCFunc": &r.c.create, "TVMModGetFunction": &r.c.moduleFunction,
		"TVMFuncGetGlobal": &r.c.getGlobal, "TVMFuncRegisterGlobal": &r.c.setGlobal, "TVMFuncRemoveGlobal": &r.c.removeGlobal,
		"TVMCFuncSetReturn": &r.c.setReturn, "TVMCbArgToReturn": &r.c.argToReturn,
		"TVMGetLastError": &r.c.lastError, "TVMAPISetLastError": &r.c.setError,
		"TVMObjectFree": &r.c.freeObject, "TVMArrayFree": &r.c.freeArray, "TVMArrayFromDLPack": &r.c.fromDLPack,
		"TVMObjectGetTypeIndex": &r.c.typeIndex, "TVMObjectTypeIndex2Key": &r.c.typeKey,
		"TVMStreamCreate": &r.c.newStream, "TVMStreamFree": &r.c.freeStream, "TVMSetStream": &r.c.setStream,
		"TVMSynchronize": &r.c.synchronize, "TVMArrayCopyFromTo": &r.c.copy,
	})
	if err != nil {
		return nil, err
	}
	boxBool, err := r.global("runtime.BoxBool")
	r.hasBool = boxBool != 0
	r.free(handleValue(kindFunction, boxBool))
	return r, err
}

var classicNames = builtinNames{
	loadLibrary: "runtime.module.loadfile_so", allocate: "runtime.TVMArrayAllocWithScope",
	tuple: "runtime.Array", tupleSize: "runtime.ArraySize", tupleItem: "runtime.ArrayGetItem", shape: "runtime.ShapeTuple",
}

func (*classic) names() *builtinNames { return &classicNames }

// classicKinds is indexed by TVMArgTypeCode. Code 14 is an object that its sender has finished with.
var classicKinds = []kind{
	kindInt, kindInt, kindFloat, kindPointer, kindNone, kindDataType, kindDevice, kindDLTensor, kindObject,
	kindModule, kindFunction, kindCString, kindByteArray, kindTensor, kindObject, kindBool,
}

const movedObject = 14

func (r *classic) code(k kind) int32 {
	if k == kindBool && !r.hasBool {
		k = kindInt
	}
	return int32(slices.Index(classicKinds, k))
}

func fromClassic(bits uint64, code int32) value {
	if code < 0 || int(code) >= len(classicKinds) {
		return value{kind: kindPointer, bits: bits} // an extension type
	}
	return value{kind: classicKinds[code], bits: bits}
}

// try calls a C function that returns a status.
//
//go:uintptrescapes
func (r *classic) try(function uintptr, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if failed(native.Call(function, args...)) {
		return &Error{Message: native.GoString((*byte)(native.Pointer(native.Call(r.c.lastError))))}
	}
	return nil
}

func (r *classic) call(function uintptr, f *frame) (value, error) {
	f.words, f.codes = f.words[:0], f.codes[:0]
	for _, v := range f.args {
		f.words, f.codes = append(f.words, v.bits), append(f.codes, r.code(v.kind))
	}
	// The result goes after the arguments. A kernel leaves it alone.
	n := len(f.args)
	f.words, f.codes = append(f.words, 0), append(f.codes, r.code(kindNone))
	err := r.try(r.c.call, function, uintptr(unsafe.Pointer(&f.words[0])), uintptr(unsafe.Pointer(&f.codes[0])), uintptr(n),
		uintptr(unsafe.Pointer(&f.words[n])), uintptr(unsafe.Pointer(&f.codes[n])))
	return fromClassic(f.words[n], f.codes[n]), err
}

func (r *classic) free(v value) {
	if v.kind == kindTensor {
		native.Call(r.c.freeArray, v.handle())
	} else if v.kind >= kindObject {
		native.Call(r.c.freeObject, v.handle())
	}
}

func (r *classic) own(borrowed value) (value, error) {
	if borrowed.kind < kindObject {
		return borrowed, nil
	}
	bits, code := borrowed.bits, r.code(borrowed.kind)
	err := r.try(r.c.argToReturn, uintptr(unsafe.Pointer(&bits)), uintptr(unsafe.Pointer(&code)))
	return fromClassic(bits, code), err
}

// global returns a reference of its own, although the header says that the runtime keeps it.
func (r *classic) global(name string) (function uintptr, err error) {
	err = r.try(r.c.getGlobal, uintptr(unsafe.Pointer(native.CString(name))), uintptr(unsafe.Pointer(&function)))
	return function, err
}

func (r *classic) moduleFunction(module uintptr, name string) (function uintptr, err error) {
	err = r.try(r.c.moduleFunction, module, uintptr(unsafe.Pointer(native.CString(name))), 1, uintptr(unsafe.Pointer(&function)))
	return function, err
}

func (r *classic) setGlobal(name string, function uintptr) error {
	return r.try(r.c.setGlobal, uintptr(unsafe.Pointer(native.CString(name))), function, 1)
}

func (r *classic) removeGlobal(name string) error {
	return r.try(r.c.removeGlobal, uintptr(unsafe.Pointer(native.CString(name))))
}

var classicCallback = sync.OnceValue(func() uintptr {
	return native.Callback(func(words, codes, count, result, id uintptr) uintptr {
		r := opened.Load().abi.(*classic)
		args := make([]value, int32(count))
		for i, bits := range unsafe.Slice((*uint64)(native.Pointer(words)), len(args)) {
			code := unsafe.Slice((*int32)(native.Pointer(codes)), len(args))[i]
			if code == movedObject {
				bits = *(*uint64)(native.Pointer(uintptr(bits)))
			}
			args[i] = fromClassic(bits, code)
		}
		err := r.callBack(id, args, func(v value) error {
			code := r.code(v.kind)
			return r.try(r.c.setReturn, result, uintptr(unsafe.Pointer(&v.bits)), uintptr(unsafe.Pointer(&code)), 1)
		})
		if err != nil {
			native.Call(r.c.setError, uintptr(unsafe.Pointer(native.CString(err.Error()))))
			return ^uintptr(0)
		}
		return 0
	})
})

func (r *classic) newFunction(callback uintptr) (function uintptr, err error) {
	err = r.try(r.c.create, classicCallback(), callback, callbackDeleter(), uintptr(unsafe.Pointer(&function)))
	return function, err
}

func (r *classic) newTensor(m *dlpack.ManagedTensor) (tensor uintptr, err error) {
	err = r.try(r.c.fromDLPack, uintptr(unsafe.Pointer(m)), uintptr(unsafe.Pointer(&tensor)))
	return tensor, err
}

func (*classic) tensorAt(handle uintptr) *dlpack.Tensor {
	return (*dlpack.Tensor)(native.Pointer(handle))
}

// This runtime calls a truth value a one-bit integer, and gives every element at least a byte.
var (
	boolType        = dlpack.DataType{Code: dlpack.Bool, Bits: 8, Lanes: 1}
	classicBoolType = dlpack.DataType{Code: dlpack.Uint, Bits: 1, Lanes: 1}
)

func (*classic) wireType(t dlpack.DataType) (dlpack.DataType, error) {
	if t == boolType {
		return classicBoolType, nil
	}
	if int(t.Bits)*int(t.Lanes)%8 != 0 {
		return t, fault.New(fault.ErrUnsupported, "the classic TVM runtime cannot take packed %v", t)
	}
	return t, nil
}

func (r *classic) typeKey(v value) (string, error) {
	var index uint32
	if err := r.try(r.c.typeIndex, v.handle(), uintptr(unsafe.Pointer(&index))); err != nil {
		return "", err
	}
	key, known := r.typeKeys.Load(index)
	if !known {
		var text *byte
		if err := r.try(r.c.typeKey, uintptr(index), uintptr(unsafe.Pointer(&text))); err != nil {
			return "", err
		}
		key, _ = r.typeKeys.LoadOrStore(index, native.GoString(text))
	}
	return key.(string), nil
}

func (r *classic) unbox(v value, from *library) (any, bool, error) {
	key, err := r.typeKey(v)
	if err != nil {
		return nil, true, err
	}
	switch key {
	case "runtime.String":
		text, err := r.builtin("runtime.GetFFIString", v)
		return text, true, err
	case "runtime.ShapeTuple":
		n, err := as[int64](r.builtin("runtime.GetShapeTupleSize", v))
		shape := make(Shape, n)
		for i := 0; i < len(shape) && err == nil; i++ {
			n, err = as[int64](r.builtin("runtime.GetShapeTupleElem", v, i))
			shape[i] = int(n)
		}
		return shape, true, err
	case "Array":
		items, err := r.tupleItems(v, from)
		return items, true, err
	}
	return nil, false, nil
}

func (r *classic) newStream(d dlpack.Device) (stream uintptr, err error) {
	err = r.try(r.c.newStream, uintptr(d.Type), uintptr(d.ID), uintptr(unsafe.Pointer(&stream)))
	return stream, err
}

func (r *classic) freeStream(d dlpack.Device, stream uintptr) error {
	return r.try(r.c.freeStream, uintptr(d.Type), uintptr(d.ID), stream)
}

func (r *classic) setStream(d dlpack.Device, stream uintptr) error {
	return r.try(r.c.setStream, uintptr(d.Type), uintptr(d.ID), stream)
}

func (r *classic) synchronize(d dlpack.Device, stream uintptr) error {
	return r.try(r.c.synchronize, uintptr(d.Type), uintptr(d.ID), stream)
}

func (r *classic) copy(to, from *dlpack.Tensor, d dlpack.Device, stream uintptr) error {
	if err := r.try(r.c.copy, uintptr(unsafe.Pointer(from)), uintptr(unsafe.Pointer(to)), stream); err != nil {
		return err
	}
	return r.synchronize(d, stream)
}
