package tvm

import (
	"structs"
	"unsafe"

	"github.com/axle/axle/dlpack"
)

// abi is what differs between the generations of runtime. TVM keeps its last error for each OS thread,
// so a method that can fail stays on one thread until it has fetched it.
type abi interface {
	// call returns a value that the caller owns. It is called on a locked thread, and the result
	// is decoded before the next call there, since the classic runtime keeps its text in the thread.
	call(function uintptr, f *frame) (value, error)

	free(v value)
	own(borrowed value) (value, error)

	// A function that does not exist is zero, with no error.
	global(name string) (uintptr, error)
	moduleFunction(module uintptr, name string) (uintptr, error)
	setGlobal(name string, function uintptr) error
	removeGlobal(name string) error
	newFunction(callback uintptr) (uintptr, error)

	// newTensor takes m over, unless it fails.
	newTensor(m *dlpack.ManagedTensor) (uintptr, error)
	tensorAt(handle uintptr) *dlpack.Tensor
	wireType(dlpack.DataType) (dlpack.DataType, error)

	// typeKey names the type of an object, and unbox gives the Go value of one that has such a thing.
	typeKey(v value) (string, error)
	unbox(v value, from *library) (result any, ok bool, err error)

	names() *builtinNames
	streams
}

// streams are a device's queues. Zero is the default one.
type streams interface {
	newStream(d dlpack.Device) (uintptr, error)
	freeStream(d dlpack.Device, stream uintptr) error
	setStream(d dlpack.Device, stream uintptr) error
	synchronize(d dlpack.Device, stream uintptr) error

	// copy follows the work on the stream, and returns when it is done.
	copy(to, from *dlpack.Tensor, d dlpack.Device, stream uintptr) error
}

// builtinNames are global functions that both generations have, under different names.
type builtinNames struct {
	loadLibrary, tuple, tupleSize, tupleItem, shape, allocate string
}

// value is tvm-ffi's TVMFFIAny. The classic runtime's values are translated to and from it.
type value struct {
	_ structs.HostLayout

	kind   kind
	length uint32 // of a small string
	bits   uint64
}

// kind is tvm-ffi's type index.
type kind int32

const (
	kindNone       kind = 0
	kindInt        kind = 1
	kindBool       kind = 2
	kindFloat      kind = 3
	kindPointer    kind = 4
	kindDataType   kind = 5
	kindDevice     kind = 6
	kindDLTensor   kind = 7
	kindCString    kind = 8
	kindByteArray  kind = 9
	kindSmallStr   kind = 11
	kindSmallBytes kind = 12
	kindObject     kind = 64 // this and all that follow are counted references
	kindStr        kind = 65
	kindBytes      kind = 66
	kindFunction   kind = 68
	kindShape      kind = 69
	kindTensor     kind = 70
	kindArray      kind = 71
	kindModule     kind = 73
)

func handleValue(k kind, handle uintptr) value { return value{kind: k, bits: uint64(handle)} }

func (v value) handle() uintptr { return uintptr(v.bits) }

// byteArray is TVMFFIByteArray, and the classic TVMByteArray.
type byteArray struct {
	_ structs.HostLayout

	data *byte
	size uintptr
}

func bytesOf(s string) *byteArray {
	return &byteArray{data: unsafe.StringData(s), size: uintptr(len(s))}
}

func (b *byteArray) String() string { return string(unsafe.Slice(b.data, b.size)) }

func deviceBits(d dlpack.Device) uint64 { return uint64(uint32(d.Type)) | uint64(uint32(d.ID))<<32 }

func dataTypeBits(t dlpack.DataType) uint64 {
	return uint64(t.Code) | uint64(t.Bits)<<8 | uint64(t.Lanes)<<16
}

// failed reads the int that a C function returned.
func failed(status uintptr) bool { return int32(status) != 0 }
