//go:build !nonative && (linux || darwin || windows) && (amd64 || arm64)

package native

import "github.com/ebitengine/purego"

// Enabled reports whether this build can load shared libraries.
const Enabled = true

// Call calls the C function at fn with integer and pointer arguments, and returns its integer result, of which
// only the bits of the C type mean anything. A Go pointer must be converted in the argument list itself, as
// uintptr(unsafe.Pointer(p)): that keeps it, and all that it points to, alive and in place during the call.
//
// On macOS for arm64, arguments after the eighth must be 64 bits wide.
//
//go:uintptrescapes
func Call(fn uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(fn, args...)
	return result
}

// Bind makes the func variable that target points to call the C function at fn.
// It is slower than Call, and is for functions that take or return floats or structures.
func Bind(target any, fn uintptr) { purego.RegisterFunc(target, fn) }

// Callback returns a C function pointer that calls f, from any thread. A process can make only about two
// thousand and never frees one, so make one for each kind of callback and tell its uses apart by an argument.
// For Windows, f takes integers and pointers and returns one uintptr.
func Callback(f any) uintptr { return purego.NewCallback(f) }
