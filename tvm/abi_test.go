package tvm

import (
	"slices"
	"testing"
	"unsafe"
)

// The figures are those of tvm/ffi/c_api.h on 64-bit machines.
func TestLayoutOfStructures(t *testing.T) {
	got := []uintptr{
		unsafe.Offsetof(value{}.length), unsafe.Offsetof(value{}.bits), unsafe.Sizeof(value{}),
		unsafe.Offsetof(byteArray{}.size), unsafe.Sizeof(byteArray{}), unsafe.Offsetof(shapeCell{}.size),
		unsafe.Offsetof(errorCell{}.message), unsafe.Offsetof(errorCell{}.backtrace), unsafe.Offsetof(typeInfo{}.key),
	}
	if want := []uintptr{4, 8, 16, 8, 16, 8, 16, 32, 8}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
