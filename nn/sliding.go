package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// Sliding says how a window moves over the spatial axes of [batch channels spatial...].
// Each field has a value for each of those axes, or one for all, or none.
type Sliding struct {
	_ struct{}

	Stride   []int // between windows; 1 by default
	Dilation []int // between the elements of a window; 1 by default
	Pad      []int // added before the first element, or if negative, removed; 0 by default
	PadEnd   []int // the same after the last; by default equal to Pad
}

// complete gives each field a value for each axis of a window over x. It reports whether all is well.
func (s *Sliding) complete(op *composite.Op, x *axle.Tensor, window []int) bool {
	n := len(window)
	op.Require(n > 0 && x.Rank() == n+2, axle.ErrShape, "x is %v and the window %v; want [batch channels spatial...] and [spatial...]", x.Shape(), window)
	each := func(name string, values, otherwise []int) []int {
		if len(values) == 0 {
			values = otherwise
		}
		if len(values) == 1 {
			return slices.Repeat(values, n)
		}
		op.Require(len(values) == n, axle.ErrShape, "%s is %v, for %d spatial axes", name, values, n)
		return values
	}
	s.Stride, s.Dilation = each("Stride", s.Stride, []int{1}), each("Dilation", s.Dilation, []int{1})
	s.Pad = each("Pad", s.Pad, []int{0})
	s.PadEnd = each("PadEnd", s.PadEnd, s.Pad)
	const most = 1 << 30 // keeps products of two from overflowing
	op.Require(!slices.ContainsFunc(slices.Concat(s.Pad, s.PadEnd), func(v int) bool { return v < -most || v > most }), axle.ErrShape,
		"the padding %v and %v is beyond 2^30", s.Pad, s.PadEnd)
	return op.Require(!slices.ContainsFunc(slices.Concat(window, s.Stride, s.Dilation), func(v int) bool { return v < 1 || v > most }), axle.ErrShape,
		"the window %v, Stride %v and Dilation %v must all be from 1 to 2^30", window, s.Stride, s.Dilation)
}

// windows views x as [batch places... window... channels]. With the channels last, neighbouring
// elements are neighbours in memory whatever the stride.
func (s *Sliding) windows(x *axle.Tensor, window []int, fill axle.Operand) *axle.Tensor {
	x = composite.MoveAxis(x, 1, x.Rank()-1)
	for i := range window {
		x = padOrCrop(x, 1+i, s.Pad[i], s.PadEnd[i], fill)
	}
	places, within := []int{0}, []int(nil)
	for i, size := range window {
		x = x.Windows(1+2*i, size, s.Stride[i], s.Dilation[i])
		places, within = append(places, 1+2*i), append(within, 2+2*i)
	}
	return x.Transpose(slices.Concat(places, within, []int{1 + 2*len(window)})...)
}

func padOrCrop(x *axle.Tensor, axis, before, after int, fill axle.Operand) *axle.Tensor {
	x = x.Pad(axis, max(before, 0), max(after, 0), fill)
	return x.Slice(axis, max(-before, 0), max(x.Dim(axis)+min(after, 0), 0))
}

// span returns from, from+1, ..., to-1.
func span(from, to int) (axes []int) {
	for a := from; a < to; a++ {
		axes = append(axes, a)
	}
	return axes
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}
