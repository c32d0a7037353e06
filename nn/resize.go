package nn

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/ops/resample"
)

// Interpolation is how [Resize] finds a value between elements.
type Interpolation int

// These are PyTorch's "nearest-exact", "bilinear" and "bicubic", for any number of axes.
const (
	ResizeNearest Interpolation = iota
	ResizeLinear
	ResizeCubic
)

// Resize gives the last axes of x the given sizes. It takes each element as a cell with its value at the centre,
// as align_corners=False does, and does not smooth before shrinking.
func Resize(x *axle.Tensor, how Interpolation, sizes ...int) *axle.Tensor {
	op := composite.Begin("nn.Resize", &x)
	first, y := x.Rank()-len(sizes), x
	if how != ResizeNearest {
		y = widen(op, "x", x)
	}
	op.Require(how >= ResizeNearest && how <= ResizeCubic, nil, "%d is not an Interpolation", how)
	const longest = 1 << 24 // the weights are made on the host
	if !op.Require(first >= 0 && !slices.ContainsFunc(slices.Concat(x.Shape()[first:], sizes), func(n int) bool { return n < 1 || n > longest }),
		axle.ErrShape, "x is %v and the sizes %v; want no more sizes than axes, and each from 1 to 2^24", x.Shape(), sizes) {
		return op.End(nil)
	}
	for _, axis := range resample.Order(span(first, x.Rank()), func(axis int) bool { return sizes[axis-first] > x.Dim(axis) }) {
		size := sizes[axis-first]
		positions := make([]float64, size)
		for j := range positions {
			centre := (float64(j) + 0.5) * float64(x.Dim(axis)) / float64(size)
			if positions[j] = centre - 0.5; how == ResizeNearest {
				positions[j] = math.Floor(centre)
			}
		}
		switch {
		case size == x.Dim(axis):
		case how == ResizeNearest:
			y = resample.Pick(y, axis, positions, op.Own)
		case how == ResizeLinear:
			y = resample.Linear().At(y, axis, positions, op.Own)
		default:
			y = resample.Cubic(-0.75).At(y, axis, positions, op.Own)
		}
		if composite.Unusable(y) != nil {
			return op.End(y)
		}
	}
	return op.End(y.Cast(x.DType()))
}
