package axle

import (
	"unsafe"

	"github.com/x448/float16"

	"github.com/axle/axle/internal/dtype"
)

// DType is the type of a tensor's elements. The zero value is invalid.
type DType uint8

// The dtypes. Those of 2 and 4 bits are packed, low bits first, and are for storage, transfer and Cast.
const (
	Bool     = DType(dtype.Bool)
	Int2     = DType(dtype.Int2)
	Int4     = DType(dtype.Int4)
	Int8     = DType(dtype.Int8)
	Int16    = DType(dtype.Int16)
	Int32    = DType(dtype.Int32)
	Int64    = DType(dtype.Int64)
	Uint2    = DType(dtype.Uint2)
	Uint4    = DType(dtype.Uint4)
	Uint8    = DType(dtype.Uint8)
	Uint16   = DType(dtype.Uint16)
	Uint32   = DType(dtype.Uint32)
	Uint64   = DType(dtype.Uint64)
	Float16  = DType(dtype.Float16)
	BFloat16 = DType(dtype.BFloat16)
	Float32  = DType(dtype.Float32)
	Float64  = DType(dtype.Float64)
)

// String returns the name that NumPy uses, such as "float32".
func (dt DType) String() string { return dtype.T(dt).String() }

// MarshalText gives the name, so that JSON shows a [DeviceInfo] or a model's inputs legibly. The zero DType has an empty one.
func (dt DType) MarshalText() ([]byte, error) {
	if dt == 0 {
		return nil, nil
	}
	return []byte(dt.String()), checkDType(dt)
}

// UnmarshalText undoes MarshalText. An unknown name is ErrDType.
func (dt *DType) UnmarshalText(name []byte) error {
	named := dtype.Named(string(name))
	if !named.Valid() && len(name) > 0 {
		return describe("UnmarshalText", "", dtypeError("no dtype is named %q", name))
	}
	*dt = DType(named)
	return nil
}

// Bits is the stored width of an element. A Bool takes 8.
func (dt DType) Bits() int { return dtype.T(dt).Bits() }

// IsFloat reports whether dt is a floating-point type.
func (dt DType) IsFloat() bool { return dtype.T(dt).IsFloat() }

// IsInt reports whether dt is a signed or unsigned integer type.
func (dt DType) IsInt() bool { return dtype.T(dt).IsInt() }

// IsSigned reports whether dt is a signed integer type.
func (dt DType) IsSigned() bool { return dtype.T(dt).IsSigned() }

// F16 is an element of a Float16 tensor. float16.Fromfloat32 makes one, or Cast a Float32 tensor.
type F16 = float16.Float16

// BF16 is an element of a BFloat16 tensor: the upper half of a float32's bits.
type BF16 uint16

// NewBF16 rounds f to the nearest BF16.
func NewBF16(f float32) BF16 { return BF16(dtype.BFloat16Bits(f)) }

// Float32 returns b's exact value.
func (b BF16) Float32() float32 { return float32(dtype.BFloat16.Float(uint64(b))) }

// String formats the number in decimal.
func (b BF16) String() string { return dtype.BFloat16.Format(uint64(b)) }

// Element is a Go type that matches a dtype.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | F16 | BF16 | float32 | float64
}

// DTypeOf returns the dtype that matches a Go type.
func DTypeOf[T Element]() DType { return DType(dtypeOf[T]()) }

func dtypeOf[T Element]() dtype.T {
	switch any((*T)(nil)).(type) {
	case *bool:
		return dtype.Bool
	case *int8:
		return dtype.Int8
	case *int16:
		return dtype.Int16
	case *int32:
		return dtype.Int32
	case *int64:
		return dtype.Int64
	case *uint8:
		return dtype.Uint8
	case *uint16:
		return dtype.Uint16
	case *uint32:
		return dtype.Uint32
	case *uint64:
		return dtype.Uint64
	case *F16:
		return dtype.Float16
	case *BF16:
		return dtype.BFloat16
	case *float32:
		return dtype.Float32
	}
	return dtype.Float64
}

// bytesOf views elements as their bytes, which on every supported platform are little-endian.
func bytesOf[T Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(data[0])))
}
