package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

func init() {
	register("DFT", dftOp)
	register("STFT", stftOp)
}

const (
	longestDirectTransform = 512     // a longer one is split in two, if its length has a factor
	longestTransform       = 1 << 24 // its roots of unity are made on the host
)

// signal is a complex tensor, whose last axis is to be transformed. im is nil if it is real.
type signal struct{ re, im *tensor }

// signalOf takes x, whose last axis is a real number or a complex one.
func (c *call) signalOf(x *tensor) signal {
	checkUsable(x)
	c.require(x.Rank() >= 2 && (x.Dim(-1) == 1 || x.Dim(-1) == 2), "the input is %v, and its last size must be 1 or 2", x.Shape())
	s := signal{re: widened(x).Slice(-1, 0, 1).Squeeze(-1)}
	if x.Dim(-1) == 2 {
		s.im = widened(x).Slice(-1, 1, 2).Squeeze(-1)
	}
	return s
}

func (s signal) each(f func(*tensor) *tensor) signal {
	s.re = f(s.re)
	if s.im != nil {
		s.im = f(s.im)
	}
	checkUsable(s.re)
	return s
}

// times multiplies by a complex w, with the given product of real tensors.
func (s signal) times(w signal, product func(x, y *tensor) *tensor) signal {
	re, im := product(s.re, w.re), product(s.re, w.im)
	if s.im != nil {
		re, im = re.Sub(product(s.im, w.im)), im.Add(product(s.im, w.re))
	}
	return signal{re, im}
}

// roots returns the matrix of exp(sign 2πi row column / n). Looking them up keeps the angles exact.
func (c *call) roots(dt axle.DType, rows, columns, n int, sign float64) signal {
	c.reserve(n, 32)
	cos, sin := make([]float64, n), make([]float64, n)
	poll := c.poller()
	for i := range n {
		poll()
		sin[i], cos[i] = math.Sincos(sign * 2 * math.Pi * float64(i) / float64(n))
		if 4*i%n == 0 {
			sin[i], cos[i] = math.Round(sin[i]), math.Round(cos[i])
		}
	}
	at := c.positions(rows, 0, 2).Mul(c.positions(columns, 1, 2)).Mod(n)
	return signal{c.tensor(hostValue(dt, cos, n)).Take(at, 0), c.tensor(hostValue(dt, sin, n)).Take(at, 0)}
}

// transform returns the first bins of the unscaled Fourier transform, by Cooley and Tukey's splitting.
func (c *call) transform(s signal, bins int, sign float64) signal {
	shape, dt := s.re.Shape(), s.re.DType()
	batch, n := shape[:len(shape)-1:len(shape)-1], shape[len(shape)-1]
	c.require(n > 0 && n <= longestTransform, "the transform's length is %d", n)
	a := int(math.Sqrt(float64(n)))
	for n%a != 0 {
		a--
	}
	if n <= longestDirectTransform || a == 1 {
		return s.times(c.roots(dt, n, bins, n, sign), (*tensor).MatMul)
	}
	b, swap := n/a, func(x *tensor) *tensor { return x.Transpose(0, 2, 1) }
	s = c.transform(s.each(func(x *tensor) *tensor { return swap(x.Reshape(sizeOf(batch), a, b)) }), a, sign)
	s = s.times(c.roots(dt, b, a, n, sign), func(x, y *tensor) *tensor { return x.Mul(y) })
	s = c.transform(s.each(swap), b, sign)
	return s.each(func(x *tensor) *tensor { return swap(x).Reshape(shape...).Slice(-1, 0, bins) })
}

func dftOp(c *call) *tensor {
	x, axis := c.in(0), c.intAttr("axis", 1)
	if c.opset >= 20 {
		axis = c.scalar(2, -2)
	}
	axis, last := c.axis(axis, x.Rank()), x.Rank()-2
	c.require(axis <= last, "the last axis cannot be transformed")
	s := c.signalOf(x).each(func(x *tensor) *tensor { return composite.MoveAxis(x, axis, last) })
	inverse, half := c.flag("inverse"), c.flag("onesided")
	n := x.Dim(axis)
	if inverse && half {
		n = 2 * (n - 1)
	}
	n = c.scalar(1, n)
	fit := func(length int) {
		s = s.each(func(x *tensor) *tensor { return padConstant(x, last, 0, length-x.Dim(last), 0) })
	}
	switch {
	case !inverse:
		fit(n)
		s = c.transform(s, []int{n, n/2 + 1}[ints.Bit(half)], -1)
	case half:
		// The bins that are left out mirror the others, so in the real part they double them.
		fit(n/2 + 1)
		fit(n)
		bin := c.positions(n, 0, 1)
		s = s.each(func(x *tensor) *tensor { return axle.Where(bin.Mul(2).Mod(n).Equal(0), x, x.Mul(2)) })
		return composite.MoveAxis(c.transform(s, n, 1).re.Div(n), last, axis).Unsqueeze(-1).Cast(x.DType())
	default:
		fit(n)
		s = c.transform(s, n, 1).each(func(x *tensor) *tensor { return x.Div(n) })
	}
	return composite.MoveAxis(axle.Stack(-1, s.re, s.im), last, axis).Cast(x.DType())
}

func stftOp(c *call) *tensor {
	x, window := c.in(0), c.optional(2)
	if x.Rank() == 2 { // as PyTorch exports it
		x = x.Unsqueeze(-1)
	}
	c.require(x.Rank() == 3, "the signal is %v, not [batch length 1 or 2]", x.Shape())
	n := x.Dim(1)
	if window != nil {
		n = window.Size()
	}
	n = c.scalar(3, n)
	frames := c.signalOf(x).each(func(x *tensor) *tensor {
		x = x.Windows(1, n, c.scalar(1, 0), 1)
		if window != nil {
			c.require(slices.Equal(window.Shape(), []int{n}), "the window is %v, for frames of %d", window.Shape(), n)
			x = x.Mul(window.Cast(x.DType()))
		}
		return x
	})
	s := c.transform(frames, []int{n, n/2 + 1}[ints.Bit(c.intAttr("onesided", 1) != 0)], -1)
	return axle.Stack(-1, s.re, s.im).Cast(x.DType())
}
