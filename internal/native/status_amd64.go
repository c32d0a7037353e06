//go:build !nonative && !nolinkname && !go1.27 && (linux || darwin)

package native

import "unsafe"

// Status calls call[0], a C function of four integers or pointers that returns an int, on the rest of call.
// It takes half the time of Call, for the few functions where that shows. The caller keeps alive,
// and on the heap, whatever the arguments point to.
func Status(call *[5]uintptr) int32 { return cgocall(spreadAddress, unsafe.Pointer(call)) }

// Unary is Status for a function of one argument that returns an integer or a pointer. It overwrites call.
func Unary(call *[2]uintptr) uintptr {
	cgocall(replaceAddress, unsafe.Pointer(call))
	return call[0]
}

// The runtime keeps cgocall available to other packages, but promises nothing. The build constraint therefore names
// the first Go release that is untested. Raise it here, in status_amd64.s and in status_other.go together.
//
//go:linkname cgocall runtime.cgocall
func cgocall(fn uintptr, arg unsafe.Pointer) int32

var spreadAddress, replaceAddress uintptr // set in assembly
