// Package resample interpolates a tensor along one axis, with weights that are worked out on the host.
package resample

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/ops/composite"
)

// Filter weighs the elements around a position.
type Filter struct {
	Radius float64 // beyond which the weight is zero
	Weight func(distance float64) float64

	DropOutside bool // places past the ends have no weight, instead of repeating the end
}

// Linear is the filter that joins neighbours by a straight line.
func Linear() Filter { return Filter{Radius: 1, Weight: func(d float64) float64 { return 1 - d }} }

// Cubic is Keys' filter, whose slope at distance 1 is a.
func Cubic(a float64) Filter {
	return Filter{Radius: 2, Weight: func(d float64) float64 {
		if d <= 1 {
			return ((a+2)*d-(a+3))*d*d + 1
		}
		return a * (((d-5)*d+8)*d - 4)
	}}
}

// Widened stretches the filter, so that shrinking by that factor does not alias.
func (f Filter) Widened(by float64) Filter {
	return Filter{f.Radius * by, func(d float64) float64 { return f.Weight(d / by) }, f.DropOutside}
}

// Taps is the number of elements that each result is made from.
func (f Filter) Taps() int { return 2 * int(math.Ceil(f.Radius)) }

// Pick takes the elements at whole positions along a non-empty axis, or the nearer end.
// own is given each tensor that is made from no other.
func Pick(x *axle.Tensor, axis int, positions []float64, own func(*axle.Tensor) *axle.Tensor) *axle.Tensor {
	return composite.Pick(x, own(indices(x, axis, positions)), axis)
}

// indices clamps whole positions to an axis of x. Those of 32 bits fill a vector with twice as many.
func indices(x *axle.Tensor, axis int, positions []float64) *axle.Tensor {
	last := float64(x.Dim(axis) - 1)
	clamped := make([]float64, len(positions))
	for i, p := range positions {
		if p > 0 { // and so no NaN
			clamped[i] = min(p, last)
		}
	}
	if last > math.MaxInt32 {
		return vectorOf[int64](x, clamped)
	}
	return vectorOf[int32](x, clamped)
}

func vectorOf[T int32 | int64 | float32](like *axle.Tensor, values []float64) *axle.Tensor {
	converted := make([]T, len(values))
	for i, v := range values {
		converted[i] = T(v)
	}
	return axle.FromSlice(like.Device(), converted)
}

// At interpolates x, which is Float32 or Float64, at the given positions. See [Pick].
func (f Filter) At(x *axle.Tensor, axis int, positions []float64, own func(*axle.Tensor) *axle.Tensor) *axle.Tensor {
	taps, last := f.Taps(), float64(x.Dim(axis)-1)
	places, weights := make([]float64, taps*len(positions)), make([]float64, taps*len(positions))
	for i, p := range positions {
		total := 0.0
		for j := range taps {
			at, place := j*len(positions)+i, math.Floor(p)+float64(j+1-taps/2)
			places[at] = place
			if d := math.Abs(place - p); d < f.Radius && (!f.DropOutside || place >= 0 && place <= last) {
				weights[at] = f.Weight(d)
				total += weights[at]
			}
		}
		for j := 0; j < taps && total != 0; j++ {
			weights[j*len(positions)+i] /= total
		}
	}
	operands := []*axle.Tensor{x, own(indices(x, axis, places)), own(floats(x, weights))}
	return bridge.Apply("Resize", operands, func(in []*graph.Node) (*graph.Node, error) {
		shape := graph.WithDim(in[0].Shape, axis, len(positions))
		r := &graph.Recipe{Name: "resample", Args: []int{axis, taps}, Make: func(in []*graph.Node) []*graph.Node {
			return []*graph.Node{weighTaps(in[0].Fold(axis), in[1], in[2], taps).Reshape(shape...)}
		}}
		return r.Result(0, in[0].DType, shape, slices.Clone(in)...), nil
	})
}

// mostAddedTaps are added elementwise, which fuses with what follows. More are a reduction.
const mostAddedTaps = 4

// weighTaps resamples the middle axis of x. The vectors of places and weights have all the results' first taps, then their second, and so on.
func weighTaps(x, places, weights *graph.Node, taps int) *graph.Node {
	count := places.Size() / taps
	weighed := func(first, end int) *graph.Node {
		part := func(of *graph.Node) *graph.Node { return of.Reshape(1, taps*count, 1).Slice(1, first*count, end*count) }
		picked := x.Gather(part(places)).KnownInRange()
		return picked.Mul(part(weights).BroadcastTo(picked.Shape...))
	}
	if taps > mostAddedTaps {
		return weighed(0, taps).Reshape(x.Shape[0], taps, count*x.Shape[2]).Reduce(graph.Sum, 1)
	}
	sum := weighed(0, 1)
	for j := 1; j < taps; j++ {
		sum = sum.Add(weighed(j, j+1))
	}
	return sum
}

// floats makes a vector with the device and dtype of x, which is Float32 or Float64. The device need not have the latter.
func floats(x *axle.Tensor, values []float64) *axle.Tensor {
	if x.DType() == axle.Float64 {
		return axle.FromSlice(x.Device(), values)
	}
	return vectorOf[float32](x, values)
}

// Order sorts ascending axes into the order in which they are best resampled. Those that shrink go first, so the tensors between
// are small. The last axis needs gathers, and so meets the smallest of them.
func Order[T any](axes []T, grows func(T) bool) []T {
	growing := slices.DeleteFunc(slices.Clone(axes), func(a T) bool { return !grows(a) })
	slices.Reverse(growing)
	return append(slices.DeleteFunc(slices.Clone(axes), grows), growing...)
}
