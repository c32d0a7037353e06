package tvm

import (
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// infallible are the entry points that return no status, or that only free or report.
var infallible = []string{"decRef", "moveError", "raise", "typeInfo", "freeObject", "freeArray", "lastError", "setError"}

// Sabotage stands between axle and every other entry point of the open runtime until the test ends.
// If strike says so, a call raises the error that a failed allocation gives, with the name that strike was given.
func Sabotage(t *testing.T, strike func(name string) bool) {
	var table reflect.Value
	var raise func(message *byte)
	switch r := opened.Load().abi.(type) {
	case *ffi:
		table = reflect.ValueOf(&r.c).Elem()
		raise = func(message *byte) {
			native.Call(r.c.raise, uintptr(unsafe.Pointer(native.CString("InternalError"))), uintptr(unsafe.Pointer(message)))
		}
	case *classic:
		table = reflect.ValueOf(&r.c).Elem()
		raise = func(message *byte) { native.Call(r.c.setError, uintptr(unsafe.Pointer(message))) }
	}
	for field, entry := range table.Fields() {
		if slices.Contains(infallible, field.Name) {
			continue
		}
		address, name := (*uintptr)(unsafe.Pointer(entry.UnsafeAddr())), "entry point "+field.Name
		function := *address
		t.Cleanup(func() { *address = function })
		*address = native.Callback(func(a, b, c, d, e, f uintptr) uintptr {
			if strike(name) {
				raise(native.CString("std::bad_alloc in " + name))
				return ^uintptr(0)
			}
			return native.Call(function, a, b, c, d, e, f)
		})
	}
}

// Callbacks counts the Go functions that TVM holds.
func Callbacks() (n int) {
	for range callbacks.Range {
		n++
	}
	return n
}

// Libraries counts the files that are loaded.
func Libraries() int {
	libraries.Lock()
	defer libraries.Unlock()
	return len(libraries.open)
}
