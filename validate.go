package axle

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// The limits of a shape. They keep every count of elements or bytes, and the sum of two, within an int.
const (
	maxRank     = 32
	maxElements = 1 << 56
)

func checkShape(shape []int) error {
	if len(shape) > maxRank {
		return shapeError("rank %d is above the limit of %d", len(shape), maxRank)
	}
	size := 1
	for _, d := range shape {
		if d < 0 {
			return shapeError("shape %v has a negative size", slices.Clone(shape))
		}
		if d > maxElements/size {
			return shapeError("shape %v overflows: it has more than 2^56 elements", slices.Clone(shape))
		}
		size *= max(d, 1)
	}
	return nil
}

func normalAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, shapeError("axis %d is out of range for rank %d", axis, rank)
	}
	return (axis + rank) % rank, nil
}

// normalAxes checks axes and counts them from the front, in the order given.
func normalAxes(axes []int, rank int) ([]int, error) {
	out := make([]int, 0, len(axes))
	for _, given := range axes {
		axis, err := normalAxis(given, rank)
		if err != nil {
			return nil, err
		}
		if slices.Contains(out, axis) {
			return nil, shapeError("axis %d is given twice", given)
		}
		out = append(out, axis)
	}
	return out, nil
}

func broadcastShape(shapes ...[]int) ([]int, error) {
	out := shapes[0]
	for _, shape := range shapes[1:] {
		if slices.Equal(shape, out) {
			continue
		}
		joint, ok := ints.Broadcast(out, shape)
		if !ok {
			return nil, shapeError("shapes %v and %v do not broadcast", out, shape)
		}
		out = joint
	}
	return out, checkShape(out)
}

// family is the dtypes that an op takes.
type family struct {
	name string
	has  func(dtype.T) bool
}

var (
	anyType  = family{"", func(dtype.T) bool { return true }}
	numbers  = family{"a number", func(dt dtype.T) bool { return dt != dtype.Bool }}
	floats   = family{"a float", dtype.T.IsFloat}
	integers = family{"an integer", dtype.T.IsInt}
	logical  = family{"a bool or an integer", func(dt dtype.T) bool { return !dt.IsFloat() }}
)

func (f family) check(dt dtype.T) error {
	switch {
	case dt.IsPacked():
		return dtypeError("%v is only for storage; Cast it to a wider dtype first", dt)
	case !f.has(dt):
		return dtypeError("%v is not %s; Cast it first", dt, f.name)
	}
	return nil
}

func checkDType(dt DType) error {
	if !dtype.T(dt).Valid() {
		return dtypeError("%v is not a dtype", dt)
	}
	return nil
}

func sameDType(x, y *node) error {
	if x.DType != y.DType {
		return dtypeError("dtypes %v and %v differ; Cast one of them", x.DType, y.DType)
	}
	return nil
}
