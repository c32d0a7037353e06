package dlpack_test

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/expect"
)

// The figures are those of dlpack.h on 64-bit machines.
func TestLayoutOfStructures(t *testing.T) {
	var x dlpack.Tensor
	var m dlpack.ManagedTensor
	var v dlpack.ManagedTensorVersioned
	expect.Same(t, []uintptr{
		unsafe.Offsetof(x.Data), unsafe.Offsetof(x.Device), unsafe.Offsetof(x.NDim), unsafe.Offsetof(x.DType),
		unsafe.Offsetof(x.Shape), unsafe.Offsetof(x.Strides), unsafe.Offsetof(x.ByteOffset), unsafe.Sizeof(x),
	}, []uintptr{0, 8, 16, 20, 24, 32, 40, 48})
	expect.Same(t, []uintptr{
		unsafe.Offsetof(x.Device.ID), unsafe.Sizeof(x.Device), unsafe.Offsetof(x.DType.Bits), unsafe.Offsetof(x.DType.Lanes),
		unsafe.Sizeof(x.DType), unsafe.Offsetof(v.Version.Minor),
	}, []uintptr{4, 8, 1, 2, 4, 4})
	expect.Same(t, []uintptr{unsafe.Offsetof(m.Tensor), unsafe.Offsetof(m.ManagerCtx), unsafe.Offsetof(m.Deleter), unsafe.Sizeof(m)},
		[]uintptr{0, 48, 56, 64})
	expect.Same(t, []uintptr{
		unsafe.Offsetof(v.Version), unsafe.Offsetof(v.ManagerCtx), unsafe.Offsetof(v.Deleter), unsafe.Offsetof(v.Flags),
		unsafe.Offsetof(v.Tensor), unsafe.Sizeof(v),
	}, []uintptr{0, 8, 16, 24, 32, 80})
}

func TestRulesOfTheHeader(t *testing.T) {
	empty := expect.Must(dlpack.New(dlpack.DataType{Code: dlpack.Float, Bits: 32, Lanes: 1}, 3, 0))
	defer empty.Close()
	m := expect.Must(empty.Export())
	expect.Same(t, m.Tensor.Data, 0)

	const float4 = 17
	m.Tensor.DType.Code = float4
	if _, err := dlpack.Import(m); !errors.Is(err, axle.ErrDType) {
		t.Errorf("a 4-bit float of 32 bits: %v", err)
	}
}
