package pjrt

import (
	"unsafe"

	"github.com/axle/axle/internal/dtype"
)

// The structures of pjrt_c_api.h at version 0.81, each without the header that starts it.
const headerMinor = 81

// handle points to an object that the plugin owns.
type handle uintptr

// span is a pointer followed by a length, as the API passes strings and arrays.
type span[T any] struct {
	data *T
	size int
}

func spanOf[T any](s []T) span[T] { return span[T]{unsafe.SliceData(s), len(s)} }
func textOf(s string) span[byte]  { return span[byte]{unsafe.StringData(s), len(s)} }
func (s span[T]) slice() []T      { return unsafe.Slice(s.data, s.size) }

type header struct {
	size      uintptr
	extension *extension
}

type extension struct {
	_    uintptr
	kind int32
	next *extension
}

// The kinds of extension.
const (
	gpuCustomCalls = 0 // it marks XLA's GPU plugins
	streams        = 3
)

// streamExtension is PJRT_Stream_Extension. The arguments of its functions start with a size, and have no header.
type streamExtension struct {
	extension
	getStream, waitOnStream uintptr
}

type getStreamArgs struct {
	size   uintptr
	device handle
	stream uintptr
}

type waitOnStreamArgs struct {
	size, stream uintptr
	buffer       handle
}

// table is PJRT_Api, up to its first function.
type table struct {
	header
	_            header
	major, minor int32
}

type namedValue struct {
	header
	name  span[byte]
	kind  int32
	value uint64 // a union
	size  int
}

// The kinds of namedValue.
const (
	stringValue = iota
	intValue
	intListValue
	floatValue
	boolValue
)

var bufferTypes = map[dtype.T]int32{
	dtype.Bool: 1, dtype.Int8: 2, dtype.Int16: 3, dtype.Int32: 4, dtype.Int64: 5,
	dtype.Uint8: 6, dtype.Uint16: 7, dtype.Uint32: 8, dtype.Uint64: 9,
	dtype.Float16: 10, dtype.Float32: 11, dtype.Float64: 12, dtype.BFloat16: 13,
}

// The status codes that map to a kind of error.
const (
	resourceExhausted = 8
	unimplemented     = 12
)

type (
	handleArgs struct{ of handle }
	queryArgs  struct{ of, result handle }
	textArgs   struct {
		of   handle
		text span[byte]
	}
	codeArgs struct {
		of   handle
		code int32
	}
	readyArgs struct {
		of    handle
		ready bool
	}
	attributesArgs struct{ attributes span[namedValue] }
	createArgs     struct {
		options span[namedValue]
		_       [4]uintptr // key-value callbacks, for clients on several hosts
		client  handle
		_       [2]uintptr
	}
	devicesArgs struct {
		client  handle
		devices span[handle]
	}
	deviceMemoryArgs struct {
		device   handle
		_        [7]int64
		limit    int64
		hasLimit bool
		_        [12]int64
	}

	programArgs struct{ code, format span[byte] }
	compileArgs struct {
		client  handle
		program *frame[programArgs]
		options span[byte]
		loaded  handle
	}
	optimizedArgs struct {
		executable handle
		program    *frame[programArgs]
	}
	compiledMemoryArgs struct {
		executable handle
		_          [4]int64
		temporary  int64
		_          [6]int64
	}
	serializeArgs struct {
		executable handle
		data       span[byte]
		owner      handle
		deleter    uintptr
	}
	deserializeArgs struct {
		client handle
		data   span[byte]
		loaded handle
		_      span[byte]
	}
	executeOptions struct {
		_    [5]uintptr
		keep span[int64] // the arguments that may not be donated
		_    [5]uintptr
	}
	executeArgs struct {
		loaded                handle
		options               *frame[executeOptions]
		arguments             **handle
		devices, numArguments int
		outputs               **handle
		done                  *handle
		device                handle
	}

	uploadArgs struct {
		client  handle
		data    *byte
		element int32
		dims    span[int]
		_       span[int] // strides: none is row-major
		_       int32     // zero: data is read only during the call
		device  handle
		_       [2]uintptr
		done    handle
		buffer  handle
	}
	blankArgs struct {
		client  handle
		dims    span[int]
		element int32
		_       uintptr // layout: none is row-major
		device  handle
		_       uintptr // memory: none is the device's own
		buffer  handle
	}
	tiledLayout struct {
		tiled        header
		minorToMajor span[int]
		_            [3]uintptr
		_            int32 // zero: the union holds a tiled layout
	}
	downloadArgs struct {
		buffer handle
		layout *frame[tiledLayout]
		dst    span[byte]
		done   handle
	}
	rangeArgs struct {
		buffer       handle
		dst          *byte
		offset, size int
		done         handle
	}
	copyArgs struct{ buffer, device, result handle }
	viewArgs struct {
		client  handle
		address uintptr
		dims    span[int]
		element int32
		_       uintptr // layout: none is row-major
		device  handle
		deleted uintptr // a callback
		_       uintptr
		stream  uintptr
		buffer  handle
		memory  handle
	}
	listArgs struct {
		of   handle
		list span[int]
	}
	layoutArgs struct {
		buffer       handle
		_            [2]header
		minorToMajor span[int]
		_            [2]uintptr
		tiles        int
		strided      int32 // unless it is zero, the fields above are of another member of a union
	}
)

// frame is a structure as the plugin sees it.
type frame[Args any] struct {
	header
	args Args
	_    [16]uintptr
}

// fill sets the size too. A plugin refuses a structure smaller than the one it was built with, and reads
// zero in a later field as its default, so a newer plugin is offered the zeros after args as well.
func (f *frame[Args]) fill(p *plugin, args Args) *frame[Args] {
	f.size, f.args = unsafe.Sizeof(f.header)+unsafe.Sizeof(args), args
	if p.minor > headerMinor {
		f.size = unsafe.Sizeof(*f)
	}
	return f
}

func newFrame[Args any](p *plugin, args Args) *frame[Args] { return new(frame[Args]).fill(p, args) }
