package native

import "unsafe"

// Pointer converts an address outside the Go heap, such as one that Call returned.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// CString returns a terminated copy of s in Go memory.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the terminated string at p, which may be nil.
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
