package nn

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// wide is the dtype that a float dtype is computed in.
func wide(dt axle.DType) axle.DType {
	if dt == axle.Float64 {
		return dt
	}
	return axle.Float32
}

// widen casts an argument, which must be a float, to the dtype that it is computed in.
func widen(op *composite.Op, name string, t *axle.Tensor) *axle.Tensor {
	op.Require(t.DType().IsFloat(), axle.ErrDType, "%s is %v; want a float dtype", name, t.DType())
	return t.Cast(wide(t.DType()))
}
