package nn

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// InitConv returns the parameters of a [Conv] layer: He's uniform weights, [out in window...], which suit Relu,
// and a zero bias. With several groups, in is the input channels of one.
func InitConv(key *axle.Tensor, dt axle.DType, in, out int, window ...int) (w, b *axle.Tensor) {
	op := composite.Begin("nn.InitConv", &key)
	op.Require(len(window) > 0, axle.ErrShape, "there is no window; give its size along each spatial axis")
	return initial(op, key, dt, append([]int{out, in}, window...), in*product(window), out)
}

// Conv correlates x, [batch in spatial...], with w, [out in/groups window...], and adds b, which is [out] or nil.
// The result is [batch out places...]. There may be any number of spatial axes, and padding is zeros.
// Each of the groups, usually 1, joins its share of the input channels to its share of the output.
func Conv(x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	return composite.Formula("nn.Conv", []any{groups, s}, func(in []*axle.Tensor) *axle.Tensor {
		return convolve(in[0], in[1], in[2], groups, s)
	}, x, w, b)
}

func convolve(x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.Conv", &x, &w)
	if !op.Require(w.Rank() > 2 && groups > 0 && w.Dim(0)%groups == 0 && x.Dim(1)%groups == 0 && x.Dim(1)/groups == w.Dim(1), axle.ErrShape,
		"x is %v and w is %v, in %d groups; want [batch in spatial...] and [out in/groups window...]", x.Shape(), w.Shape(), groups) ||
		!s.complete(op, x, w.Shape()[2:]) {
		return op.End(nil)
	}
	op.Require(w.DType() == x.DType(), axle.ErrDType, "w is %v, and x is %v", w.DType(), x.DType())
	if extra := s.missingChannels(x, w, groups); extra > 0 {
		x, w = x.Pad(1, 0, extra, 0), w.Pad(1, 0, extra, 0)
	}
	out, in, window := w.Dim(0), w.Dim(1), w.Shape()[2:]
	y := s.windows(x, window, 0)
	if composite.Unusable(y) != nil {
		return op.End(y)
	}
	places := y.Shape()[:1+len(window)]
	y = correlate(op, y, w.Reshape(groups, out/groups, in, product(window)), in == 1 && out == groups).Reshape(append(places, out)...)
	if b != nil {
		y = y.Add(perFeature(op, "b", b, y))
	}
	return op.End(composite.MoveAxis(y, len(places), 1))
}

// missingChannels is the number of zeros that would make each pixel whole vectors, where the device copies overlapping
// windows only in those. An image's three colours are the usual case. It is 0 if the zeros would outnumber the results.
func (s *Sliding) missingChannels(x, w *axle.Tensor, groups int) int {
	vector, step := composite.CopiedVector(x), 1.0
	for _, stride := range s.Stride {
		step *= float64(stride)
	}
	extra := (vector - w.Dim(1)%vector) % vector
	if groups > 1 || float64(product(w.Shape()[2:])) <= step || float64(extra)*step > float64(w.Dim(0)) {
		return 0
	}
	return extra
}

// correlate multiplies windows, [batch places... window... channels], by w, [groups columns in taps], and returns
// [batch·places groups columns]. That is im2col, but the windows are only a view. Its views are the ones that
// package graph recognises, to make the gradient for the input a convolution too.
func correlate(op *composite.Op, windows, w *axle.Tensor, depthwise bool) *axle.Tensor {
	if composite.Unusable(windows) != nil {
		return windows
	}
	if composite.Unusable(w) != nil {
		return w
	}
	rows, groups, columns, in, taps := product(windows.Shape()[:windows.Rank()/2]), w.Dim(0), w.Dim(1), w.Dim(2), w.Dim(3)
	if depthwise { // a product for each channel would be too narrow
		y, w := windows.Reshape(rows, taps, 1, groups), w.Reshape(groups, columns, taps).Transpose(2, 1, 0)
		if y.DType().IsFloat() {
			y, w = widen(op, "x", y), widen(op, "w", w)
		}
		return y.Mul(w).Sum(1).Cast(windows.DType()).Transpose(0, 2, 1)
	}
	y := windows.Reshape(rows, taps, groups, in).Transpose(2, 0, 1, 3).Reshape(groups, rows, taps*in)
	return y.MatMul(w.Transpose(0, 3, 2, 1).Reshape(groups, taps*in, columns)).Transpose(1, 0, 2)
}
