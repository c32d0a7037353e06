// Package resample interpolates a tensor along one axis, with weights that are worked out on the host.
package resample

import (
	"math"
	"slices"

	"github.com/axle/axle"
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
	places := make([]int64, len(positions))
	for i, p := range positions {
		places[i] = int64(min(max(p, 0), float64(x.Dim(axis)-1)))
	}
	return x.Take(own(axle.FromSlice(x.Device(), places)), axis)
}

// At interpolates x, which is Float32 or Float64, at the given positions. See [Pick].
func (f Filter) At(x *axle.Tensor, axis int, positions []float64, own func(*axle.Tensor) *axle.Tensor) *axle.Tensor {
	taps, last := f.Taps(), float64(x.Dim(axis)-1)
	places, weights := make([]float64, taps*len(positions)), make([]float64, taps*len(positions))
	for i, p := range positions {
		total := 0.0
		for j := range taps {
			at, place := i*taps+j, math.Floor(p)+float64(j+1-taps/2)
			places[at] = place
			if d := math.Abs(place - p); d < f.Radius && (!f.DropOutside || place >= 0 && place <= last) {
				weights[at] = f.Weight(d)
				total += weights[at]
			}
		}
		for j := 0; j < taps && total != 0; j++ {
			weights[i*taps+j] /= total
		}
	}
	shape, grid := x.Shape(), []int{len(positions), taps}
	picked := Pick(x, axis, places, own).Reshape(slices.Concat(shape[:axis], grid, shape[axis+1:])...)
	factors := own(floats(x, weights)).Reshape(append(grid, slices.Repeat([]int{1}, len(shape)-axis-1)...)...)
	return picked.Mul(factors).Sum(axis + 1)
}

// floats makes a vector with the device and dtype of x, which is Float32 or Float64. The device need not have the latter.
func floats(x *axle.Tensor, values []float64) *axle.Tensor {
	if x.DType() == axle.Float64 {
		return axle.FromSlice(x.Device(), values)
	}
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return axle.FromSlice(x.Device(), narrow)
}
