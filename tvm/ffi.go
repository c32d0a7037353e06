package tvm

import (
	"runtime"
	"structs"
	"sync"
	"unsafe"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/native"
)

// ffi is the current runtime.
type ffi struct {
	*host

	// registry guards the table of global functions, which this runtime leaves to its caller to lock.
	registry sync.RWMutex

	c struct {
		call, create, getGlobal, setGlobal, decRef, toOwned, moveError, raise, fromDLPack, typeInfo uintptr
	}
}

// headerBytes is the size of TVMFFIObject. What an object holds comes right after it.
const headerBytes = 24

func cell[T any](object uintptr) *T { return (*T)(native.Pointer(object + headerBytes)) }

// errorCell is the start of TVMFFIErrorCell.
type errorCell struct {
	_ structs.HostLayout

	kind, message, backtrace byteArray
}

// shapeCell is TVMFFIShapeCell.
type shapeCell struct {
	_ structs.HostLayout

	data *int64
	size uintptr
}

// typeInfo is the start of TVMFFITypeInfo.
type typeInfo struct {
	_ structs.HostLayout

	_   [2]int32
	key byteArray
}

func newFFI(h *host) (abi, error) {
	r := &ffi{host: h}
	return r, h.Resolve(map[string]*uintptr{
		"TVMFFIFunctionCall": &r.c.call, "TVMFFIFunctionCreate": &r.c.create,
		"TVMFFIFunctionGetGlobal": &r.c.getGlobal, "TVMFFIFunctionSetGlobal": &r.c.setGlobal,
		"TVMFFIObjectDecRef": &r.c.decRef, "TVMFFIAnyViewToOwnedAny": &r.c.toOwned,
		"TVMFFIErrorMoveFromRaised": &r.c.moveError, "TVMFFIErrorSetRaisedFromCStr": &r.c.raise,
		"TVMFFITensorFromDLPack": &r.c.fromDLPack, "TVMFFIGetTypeInfo": &r.c.typeInfo,
	})
}

var ffiNames = builtinNames{
	loadLibrary: "ffi.Module.load_from_file.so", allocate: "runtime.TVMTensorAllocWithScope",
	tuple: "ffi.Array", tupleSize: "ffi.ArraySize", tupleItem: "ffi.ArrayGetItem", shape: "ffi.Shape",
}

func (*ffi) names() *builtinNames { return &ffiNames }

// try calls a C function that returns a status.
//
//go:uintptrescapes
func (r *ffi) try(function uintptr, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if failed(native.Call(function, args...)) {
		return r.lastError()
	}
	return nil
}

func (r *ffi) lastError() error {
	var raised uintptr
	native.Call(r.c.moveError, uintptr(unsafe.Pointer(&raised)))
	if raised == 0 {
		return &Error{Message: "the call failed and left no message"}
	}
	defer native.Call(r.c.decRef, raised)
	e := cell[errorCell](raised)
	return &Error{Kind: e.kind.String(), Message: e.message.String(), Backtrace: e.backtrace.String()}
}

func (r *ffi) call(function uintptr, f *frame) (value, error) {
	f.result = value{}
	f.native = [5]uintptr{
		r.c.call, function, uintptr(unsafe.Pointer(unsafe.SliceData(f.args))), uintptr(len(f.args)), uintptr(unsafe.Pointer(&f.result)),
	}
	if native.Status(&f.native) != 0 {
		return value{}, r.lastError()
	}
	return f.result, nil
}

func (r *ffi) free(v value) {
	if v.kind >= kindObject {
		native.Call(r.c.decRef, v.handle())
	}
}

func (r *ffi) own(borrowed value) (owned value, err error) {
	err = r.try(r.c.toOwned, uintptr(unsafe.Pointer(&borrowed)), uintptr(unsafe.Pointer(&owned)))
	return owned, err
}

func (r *ffi) global(name string) (function uintptr, err error) {
	r.registry.RLock()
	defer r.registry.RUnlock()
	err = r.try(r.c.getGlobal, uintptr(unsafe.Pointer(bytesOf(name))), uintptr(unsafe.Pointer(&function)))
	return function, err
}

func (r *ffi) moduleFunction(module uintptr, name string) (uintptr, error) {
	found, err := r.builtin("ffi.ModuleGetFunction", handleValue(kindModule, module), name, true)
	if found == nil || err != nil {
		return 0, err
	}
	f, err := as[*Function](found, nil)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	owned, err := r.own(f.value)
	return owned.handle(), err
}

func (r *ffi) setGlobal(name string, function uintptr) error {
	r.registry.Lock()
	defer r.registry.Unlock()
	return r.try(r.c.setGlobal, uintptr(unsafe.Pointer(bytesOf(name))), function, 1)
}

func (r *ffi) removeGlobal(name string) error {
	remove, err := r.builtinHandle("ffi.FunctionRemoveGlobal")
	if err != nil {
		return err
	}
	r.registry.Lock()
	defer r.registry.Unlock()
	_, err = r.invoke(callee{handle: remove}, []any{name})
	return err
}

var ffiCallback = sync.OnceValue(func() uintptr {
	return native.Callback(func(id, args, count, result uintptr) uintptr {
		r := opened.Load().abi.(*ffi)
		err := r.callBack(id, unsafe.Slice((*value)(native.Pointer(args)), int32(count)), func(v value) (err error) {
			*(*value)(native.Pointer(result)), err = r.own(v)
			return err
		})
		if err != nil {
			native.Call(r.c.raise, uintptr(unsafe.Pointer(native.CString("RuntimeError"))), uintptr(unsafe.Pointer(native.CString(err.Error()))))
			return ^uintptr(0)
		}
		return 0
	})
})

func (r *ffi) newFunction(callback uintptr) (function uintptr, err error) {
	err = r.try(r.c.create, callback, ffiCallback(), callbackDeleter(), uintptr(unsafe.Pointer(&function)))
	return function, err
}

func (r *ffi) newTensor(m *dlpack.ManagedTensor) (tensor uintptr, err error) {
	err = r.try(r.c.fromDLPack, uintptr(unsafe.Pointer(m)), 0, 0, uintptr(unsafe.Pointer(&tensor)))
	return tensor, err
}

func (*ffi) tensorAt(handle uintptr) *dlpack.Tensor { return cell[dlpack.Tensor](handle) }

func (*ffi) wireType(t dlpack.DataType) (dlpack.DataType, error) { return t, nil }

func (r *ffi) typeKey(v value) (string, error) {
	return (*typeInfo)(native.Pointer(native.Call(r.c.typeInfo, uintptr(v.kind)))).key.String(), nil
}

func (r *ffi) unbox(v value, from *library) (any, bool, error) {
	switch v.kind {
	case kindStr:
		return cell[byteArray](v.handle()).String(), true, nil
	case kindBytes:
		return []byte(cell[byteArray](v.handle()).String()), true, nil
	case kindShape:
		c := cell[shapeCell](v.handle())
		shape := make(Shape, c.size)
		for i, n := range unsafe.Slice(c.data, c.size) {
			shape[i] = int(n)
		}
		return shape, true, nil
	case kindArray:
		items, err := r.tupleItems(v, from)
		return items, true, err
	}
	return nil, false, nil
}

func (r *ffi) newStream(d dlpack.Device) (uintptr, error) {
	stream, err := as[int64](r.builtin("runtime.Device_StreamCreate", d))
	return uintptr(stream), err
}

func (r *ffi) onStream(name string, d dlpack.Device, stream uintptr) error {
	_, err := r.builtin(name, d, int64(stream))
	return err
}

func (r *ffi) freeStream(d dlpack.Device, stream uintptr) error {
	return r.onStream("runtime.Device_StreamFree", d, stream)
}

func (r *ffi) setStream(d dlpack.Device, stream uintptr) error {
	return r.onStream("runtime.Device_SetStream", d, stream)
}

func (r *ffi) synchronize(d dlpack.Device, stream uintptr) error {
	return r.onStream("runtime.Device_StreamSync", d, stream)
}

// copy waits for the stream first, since this runtime can copy only on the default one.
func (r *ffi) copy(to, from *dlpack.Tensor, d dlpack.Device, stream uintptr) error {
	if stream != 0 {
		if err := r.synchronize(d, stream); err != nil {
			return err
		}
	}
	if _, err := r.builtin("runtime.TVMTensorCopyFromTo", from, to); err != nil {
		return err
	}
	return r.synchronize(d, 0)
}
