package axle

import (
	"math"
	"reflect"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// Operand is a *Tensor, or a Go bool, integer or float. A Go number takes the dtype of the tensor
// beside it; one that an integer dtype cannot hold, such as a fraction, is ErrDType.
type Operand = any

// numberOf reads a Go number, as a reflect.Value that is a bool, an integer or a float.
func numberOf(v Operand) (reflect.Value, error) {
	switch half := v.(type) {
	case F16:
		v = half.Float32()
	case BF16:
		v = half.Float32()
	}
	r := reflect.ValueOf(v)
	if r.Kind() != reflect.Bool && !r.CanInt() && !r.CanUint() && !r.CanFloat() {
		return r, dtypeError("an operand is a *Tensor or a Go number, not %T", v)
	}
	return r, nil
}

// elementOf returns a Go number as the bits of an element.
func elementOf(v Operand, dt dtype.T) (uint64, error) {
	r, err := numberOf(v)
	var bits uint64
	fits := true
	switch {
	case err != nil:
		return 0, err
	case r.Kind() == reflect.Bool:
		if r.Bool() {
			bits = dt.FromInt(1)
		}
	case r.CanInt():
		bits = dt.FromInt(r.Int())
		fits = dt.Int(bits) == r.Int() && (r.Int() >= 0 || dt.IsSigned())
	case r.CanUint() && dt.IsFloat():
		bits = dt.FromFloat(float64(r.Uint()))
	case r.CanUint():
		bits, fits = r.Uint(), r.Uint() <= dt.Highest()
	default:
		f, lowest := r.Float(), dt.Float(dt.Lowest())
		bits = dt.FromFloat(f)
		fits = dt.Float(bits) == f && f >= lowest && f < lowest+math.Ldexp(1, dt.Bits())
	}
	if !fits && !dt.IsFloat() {
		return 0, dtypeError("%v is not a value of %v; Cast the tensor first", v, dt)
	}
	return bits, nil
}

// tensorsAmong appends the operands that are tensors.
func tensorsAmong(ts []*Tensor, operands ...Operand) []*Tensor {
	for _, v := range operands {
		if t, ok := v.(*Tensor); ok {
			ts = append(ts, t)
		}
	}
	return ts
}

// resolve returns the operand v, in like's dtype, as a node. If it is a tensor, that is given.
// A Go number gets like's shape.
func resolve(v Operand, given, like *node) (*node, error) {
	if _, ok := v.(*Tensor); ok {
		return given, sameDType(like, given)
	}
	bits, err := elementOf(v, like.DType)
	return graph.Splat(like.DType, bits, like.Shape), err
}

// broadcastAll repeats the nodes to one shape, in place.
func broadcastAll(nodes ...**node) error {
	shapes := make([][]int, 0, 3)
	for _, n := range nodes {
		shapes = append(shapes, (*n).Shape)
	}
	shape, err := broadcastShape(shapes...)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		*n = (*n).BroadcastTo(shape...)
	}
	return nil
}
