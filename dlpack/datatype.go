package dlpack

import (
	"fmt"
	"structs"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
)

// TypeCode is C's DLDataTypeCode. Values without a name here, such as the 8-bit floats, pass through unchanged.
type TypeCode uint8

// The kinds of element.
const (
	Int TypeCode = iota
	Uint
	Float
	OpaqueHandle
	BFloat
	Complex
	Bool
)

// DataType is C's DLDataType. An element is a vector of Lanes numbers of Bits each.
type DataType struct {
	_ structs.HostLayout

	Code  TypeCode
	Bits  uint8
	Lanes uint16
}

// TypeOf returns the one-lane type that matches dt, or the zero DataType if dt is invalid.
func TypeOf(dt axle.DType) DataType {
	t := DataType{Lanes: 1}
	switch {
	case !dtype.T(dt).Valid():
		return DataType{}
	case dt == axle.Bool:
		t.Code = Bool
	case dt == axle.BFloat16:
		t.Code = BFloat
	case dt.IsFloat():
		t.Code = Float
	case !dt.IsSigned():
		t.Code = Uint
	}
	t.Bits = uint8(dt.Bits())
	return t
}

var dtypes = func() (table [Bool + 1][65]axle.DType) {
	for _, dt := range dtype.All() {
		t := TypeOf(axle.DType(dt))
		table[t.Code][t.Bits] = axle.DType(dt)
	}
	return table
}()

// DType returns axle's type for one lane, or zero if it has none.
func (t DataType) DType() axle.DType {
	if int(t.Code) >= len(dtypes) || int(t.Bits) >= len(dtypes[0]) {
		return 0
	}
	return dtypes[t.Code][t.Bits]
}

// String returns a name such as "float32" or "int8x4".
func (t DataType) String() string {
	name := fmt.Sprintf("code%d_%d", t.Code, t.Bits)
	if dt := t.DType(); dt != 0 {
		name = dt.String()
	} else if t.Code <= Bool {
		name = fmt.Sprint([]string{"int", "uint", "float", "handle", "bfloat", "complex", "bool"}[t.Code], t.Bits)
	}
	if t.Lanes != 1 {
		name += fmt.Sprint("x", t.Lanes)
	}
	return name
}

func (t DataType) bits() int { return int(t.Bits) * int(t.Lanes) }

// packed reports whether elements share bytes, and so have no address of their own.
func (t DataType) packed() bool { return t.bits()%8 != 0 }

// bytes is the room for n elements in a row.
func (t DataType) bytes(n int) int { return (n*t.bits() + 7) / 8 }

func typeFor[T axle.Element]() DataType { return TypeOf(axle.DTypeOf[T]()) }
