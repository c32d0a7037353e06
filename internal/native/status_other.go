//go:build nonative || nolinkname || go1.27 || !amd64 || !(linux || darwin)

package native

// Status calls call[0], a C function of four integers or pointers that returns an int, on the rest of call.
// The caller keeps alive, and on the heap, whatever the arguments point to.
func Status(call *[5]uintptr) int32 { return int32(Call(call[0], call[1:]...)) }

// Unary is Status for a function of one argument that returns an integer or a pointer. It overwrites call.
func Unary(call *[2]uintptr) uintptr { return Call(call[0], call[1:]...) }
