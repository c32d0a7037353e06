package portable

import (
	"github.com/x448/float16"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// convert changes registers between types, and to and from the types that exist only in memory.
func convert(to, from dtype.T, d, x []byte) op {
	switch {
	case from == dtype.Bool:
		return comparison(kernel.Ne, view[bool](d), x, make([]byte, len(x)))
	case from == dtype.Float16:
		return unary(d, x, func(h float16.Float16) float32 { return h.Float32() })
	case to == dtype.Float16:
		return unary(d, x, float16.Fromfloat32)
	case from == dtype.BFloat16:
		return unary(d, x, func(h uint16) uint32 { return uint32(h) << 16 })
	case to == dtype.BFloat16:
		return unary(d, x, dtype.BFloat16Bits)
	}
	switch from {
	case dtype.Int8:
		return convertFrom(to, d, view[int8](x))
	case dtype.Int16:
		return convertFrom(to, d, view[int16](x))
	case dtype.Int32:
		return convertFrom(to, d, view[int32](x))
	case dtype.Int64:
		return convertFrom(to, d, view[int64](x))
	case dtype.Uint8:
		return convertFrom(to, d, view[uint8](x))
	case dtype.Uint16:
		return convertFrom(to, d, view[uint16](x))
	case dtype.Uint32:
		return convertFrom(to, d, view[uint32](x))
	case dtype.Uint64:
		return convertFrom(to, d, view[uint64](x))
	case dtype.Float32:
		return convertFrom(to, d, view[float32](x))
	}
	return convertFrom(to, d, view[float64](x))
}

func convertFrom[F number](to dtype.T, d []byte, x []F) op {
	switch to {
	case dtype.Int8, dtype.Uint8:
		return cast(d, x)
	case dtype.Int16, dtype.Uint16:
		return cast(view[uint16](d), x)
	case dtype.Int32:
		return cast(view[int32](d), x)
	case dtype.Uint32:
		return cast(view[uint32](d), x)
	case dtype.Int64:
		return cast(view[int64](d), x)
	case dtype.Uint64:
		return cast(view[uint64](d), x)
	case dtype.Float32:
		return cast(view[float32](d), x)
	}
	return cast(view[float64](d), x)
}

func cast[T, F number](d []T, x []F) op {
	return func() {
		d, x := d, x[:len(d)]
		for i := range d {
			d[i] = T(x[i])
		}
	}
}

func unary[T, F any](db, xb []byte, f func(F) T) op {
	d, x := view[T](db), view[F](xb)
	return func() {
		for i := range d {
			d[i] = f(x[i])
		}
	}
}
