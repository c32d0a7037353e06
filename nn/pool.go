package nn

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

// MaxPool returns the largest element in each window over x, [batch channels spatial...]. Padding never wins.
// The stride is 1 unless s says otherwise. Equal largest elements share the gradient.
func MaxPool(x *axle.Tensor, window []int, s Sliding) *axle.Tensor {
	return composite.Formula("nn.MaxPool", []any{window, s}, func(in []*axle.Tensor) *axle.Tensor { return poolMaxima(in[0], window, s) }, x)
}

func poolMaxima(x *axle.Tensor, window []int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.MaxPool", &x)
	if !s.complete(op, x, window) {
		return op.End(nil)
	}
	window = s.withinImage(x, window)
	var lowest axle.Operand = 0
	if dt := x.DType(); dt.IsFloat() {
		lowest = math.Inf(-1)
	} else if dt.IsSigned() {
		lowest = int64(-1) << (dt.Bits() - 1)
	}
	n := len(window)
	return op.End(composite.MoveAxis(s.windows(x, window, lowest).Max(span(1+n, 1+2*n)...), 1+n, 1))
}

// AvgPool returns the mean of each window over x, [batch channels spatial...]. The stride is 1 unless s says
// otherwise. Padding does not count toward the mean; to count it as zeros, Pad x first.
func AvgPool(x *axle.Tensor, window []int, s Sliding) *axle.Tensor {
	return composite.Formula("nn.AvgPool", []any{window, s}, func(in []*axle.Tensor) *axle.Tensor { return poolMeans(in[0], window, s) }, x)
}

func poolMeans(x *axle.Tensor, window []int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.AvgPool", &x)
	y := widen(op, "x", x)
	if !s.complete(op, x, window) {
		return op.End(nil)
	}
	window = s.withinImage(x, window)
	n := len(window)
	sums := func(x *axle.Tensor) *axle.Tensor { return s.windows(x, window, 0).Sum(span(1+n, 1+2*n)...) }
	ones := op.Own(axle.Full(x.Device(), y.DType(), 1, append([]int{1, 1}, x.Shape()[2:]...)...))
	return op.End(composite.MoveAxis(sums(y).Div(sums(ones)).Cast(x.DType()), 1+n, 1))
}

// withinImage returns a window without the last taps of an axis on which it has one place, if they are all padding.
// It shortens that padding to match. Models pool a whole image with a window far larger than any that they will get.
func (s *Sliding) withinImage(x *axle.Tensor, window []int) []int {
	window, s.PadEnd = slices.Clone(window), slices.Clone(s.PadEnd)
	for i, taps := range window {
		end := s.Pad[i] + x.Dim(2+i)
		room := end + s.PadEnd[i] - (taps-1)*s.Dilation[i] - 1
		if spare := taps - ints.CeilDiv(max(end, 1), s.Dilation[i]); spare > 0 && 0 <= room && room < s.Stride[i] {
			window[i] -= spare
			s.PadEnd[i] -= spare * s.Dilation[i]
		}
	}
	return window
}
