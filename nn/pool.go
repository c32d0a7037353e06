package nn

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// MaxPool returns the largest element in each window over x, [batch channels spatial...]. Padding never wins.
// The stride is 1 unless s says otherwise. Equal largest elements share the gradient.
func MaxPool(x *axle.Tensor, window []int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.MaxPool", &x)
	if !s.complete(op, x, window) {
		return op.End(nil)
	}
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
	op := composite.Begin("nn.AvgPool", &x)
	y := widen(op, "x", x)
	if !s.complete(op, x, window) {
		return op.End(nil)
	}
	n := len(window)
	sums := func(x *axle.Tensor) *axle.Tensor { return s.windows(x, window, 0).Sum(span(1+n, 1+2*n)...) }
	ones := op.Own(axle.Full(x.Device(), y.DType(), 1, append([]int{1, 1}, x.Shape()[2:]...)...))
	return op.End(composite.MoveAxis(sums(y).Div(sums(ones)).Cast(x.DType()), 1+n, 1))
}
