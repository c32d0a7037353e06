package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/composite"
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
	op := composite.Begin("nn.Conv", &x, &w)
	if !op.Require(w.Rank() > 2 && groups > 0 && w.Dim(0)%groups == 0 && x.Dim(1)%groups == 0 && x.Dim(1)/groups == w.Dim(1), axle.ErrShape,
		"x is %v and w is %v, in %d groups; want [batch in spatial...] and [out in/groups window...]", x.Shape(), w.Shape(), groups) ||
		!s.complete(op, x, w.Shape()[2:]) {
		return op.End(nil)
	}
	return op.End(convolve(op, x, w, b, groups, s))
}

// convolve's views are the ones that package graph recognises, to make the gradient for x a convolution too.
func convolve(op *composite.Op, x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	op.Require(w.DType() == x.DType(), axle.ErrDType, "w is %v, and x is %v", w.DType(), x.DType())
	out, in, window := w.Dim(0), w.Dim(1), w.Shape()[2:]
	y := s.windows(x, window, 0)
	if y.Err() != nil {
		return y
	}
	places := y.Shape()[:1+len(window)]
	rows, taps := product(places), product(window)
	w = w.Reshape(groups, out/groups, in, taps)
	if in == 1 && out == groups { // a product for each channel would have a single column
		y, w = y.Reshape(rows, taps, out), w.Reshape(out, taps).Transpose()
		if x.DType().IsFloat() {
			y, w = widen(op, "x", y), widen(op, "w", w)
		}
		y = y.Mul(w).Sum(1).Cast(x.DType())
	} else {
		y = y.Reshape(rows, taps, groups, in).Transpose(2, 0, 1, 3).Reshape(groups, rows, taps*in)
		y = y.MatMul(w.Transpose(0, 3, 2, 1).Reshape(groups, taps*in, out/groups)).Transpose(1, 0, 2)
	}
	y = y.Reshape(append(places, out)...)
	if b != nil {
		y = y.Add(perFeature(op, "b", b, y))
	}
	return moveAxis(y, len(places), 1)
}

// ConvTranspose spreads each element of x, [batch in places...], over a window of the result: it is the transpose
// of [Conv] with the same w, here [in out/groups window...]. So Pad and PadEnd shorten the result.
// For PyTorch's output_padding, take that much off PadEnd.
func ConvTranspose(x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.ConvTranspose", &x, &w)
	if !op.Require(w.Rank() > 2 && groups > 0 && w.Dim(0)%groups == 0 && x.Dim(1) == w.Dim(0), axle.ErrShape,
		"x is %v and w is %v, in %d groups; want [batch in places...] and [in out/groups window...]", x.Shape(), w.Shape(), groups) ||
		!s.complete(op, x, w.Shape()[2:]) {
		return op.End(nil)
	}
	in, out, window := w.Dim(0)/groups, w.Dim(1), w.Shape()[2:]
	full := Sliding{Stride: slices.Repeat([]int{1}, len(window)), Dilation: s.Dilation}
	x = moveAxis(x, 1, x.Rank()-1) // so that the zeros go between whole sets of channels, which a product can skip
	for i, size := range window {
		shape, gap, reach := x.Shape(), s.Stride[i]-1, (size-1)*s.Dilation[i]
		shape[1+i] *= s.Stride[i]
		if x = x.Unsqueeze(2+i).Pad(2+i, 0, gap, 0).Reshape(shape...); x.Err() != nil {
			return op.End(x)
		}
		full.Pad, full.PadEnd = append(full.Pad, reach-s.Pad[i]), append(full.PadEnd, reach-s.PadEnd[i]-gap)
	}
	w = w.Reshape(groups, in, out, product(window)).Stride(3, -1).Transpose(0, 2, 1, 3)
	if w = w.Reshape(append([]int{groups * out, in}, window...)...); w.Err() != nil {
		return op.End(w)
	}
	return op.End(convolve(op, moveAxis(x, x.Rank()-1, 1), w, b, groups, full))
}
