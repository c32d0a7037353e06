package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func init() {
	register("Conv", func(c *call) *tensor { return c.convolve(c.in(0), c.in(1), c.optional(2)) })
	register("ConvInteger", func(c *call) *tensor { return c.convolveIntegers(0, 2, 1, 3, nil) })
	register("QLinearConv", func(c *call) *tensor {
		sums := c.convolveIntegers(0, 2, 3, 5, c.optional(8)).Cast(axle.Float32)
		scale := func(i int) *tensor { return c.along(c.in(i), sums, 1) }
		return quantise(sums.Mul(scale(1).Mul(scale(4)).Div(scale(6))), c.along(c.in(7), sums, 1), c.arg(7).dtype)
	})
	register("ConvTranspose", convTransposeOp)
	register("Col2Im", col2ImOp)
}

// perAxis is an attribute of n integers.
func (c *call) perAxis(name string, n, otherwise int) []int {
	values := c.intsAttr(name, slices.Repeat([]int{otherwise}, n)...)
	c.require(len(values) == n, "attribute %s has %d values, not %d", name, len(values), n)
	return values
}

// givenSliding reads a window's path over n axes, leaving auto_pad aside.
func (c *call) givenSliding(n int) nn.Sliding {
	pads := c.perAxis("pads", 2*n, 0)
	s := nn.Sliding{Stride: c.perAxis("strides", n, 1), Dilation: c.perAxis("dilations", n, 1), Pad: pads[:n], PadEnd: pads[n:]}
	c.require(n > 0 && min(slices.Min(s.Stride), slices.Min(s.Dilation)) > 0, "there must be a spatial axis, and positive strides and dilations")
	return s
}

// padsSame reports whether auto_pad asks for padding that is worked out from the sizes.
func (c *call) padsSame() bool {
	mode := c.textAttr("auto_pad", "NOTSET")
	c.require(slices.Contains([]string{"", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}, mode), "auto_pad is %q", mode)
	return mode == "SAME_UPPER" || mode == "SAME_LOWER"
}

// sharePadding splits a total between the two ends of an axis.
func (c *call) sharePadding(total int) (before, after int) {
	if c.textAttr("auto_pad", "") == "SAME_UPPER" {
		return total >> 1, total - total>>1
	}
	return total - total>>1, total >> 1
}

// breadth is how many elements a window stretches over along axis i.
func breadth(s nn.Sliding, window []int, i int) int { return (window[i]-1)*s.Dilation[i] + 1 }

// sliding reads a window's path over x.
func (c *call) sliding(x *tensor, window []int) nn.Sliding {
	check(x.Err())
	c.require(x.Rank() == len(window)+2, "a window of %v does not suit an input of %v", window, x.Shape())
	s := c.givenSliding(len(window))
	for i := 0; i < len(window) && c.padsSame(); i++ {
		size := x.Dim(2 + i)
		s.Pad[i], s.PadEnd[i] = c.sharePadding(max(0, (size-1)/s.Stride[i]*s.Stride[i]+breadth(s, window, i)-size))
	}
	return s
}

func (c *call) windowOf(w *tensor) []int {
	check(w.Err())
	c.require(w.Rank() > 2, "the weights are %v, with no spatial axis", w.Shape())
	return w.Shape()[2:]
}

func (c *call) convolve(x, w, b *tensor) *tensor {
	return nn.Conv(x, w, b, c.intAttr("group", 1), c.sliding(x, c.windowOf(w)))
}

// convolveIntegers takes the numbers of four inputs.
func (c *call) convolveIntegers(x, xZero, w, wZero int, bias *tensor) *tensor {
	return c.convolve(c.centred(c.in(x), xZero, 1), c.centred(c.in(w), wZero, 0), bias)
}

func convTransposeOp(c *call) *tensor {
	x, window := c.in(0), c.windowOf(c.in(1))
	n := len(window)
	s, extra, wanted := c.givenSliding(n), c.perAxis("output_padding", n, 0), c.intsAttr("output_shape")
	for i := range n {
		whole := (x.Dim(2+i)-1)*s.Stride[i] + breadth(s, window, i) + extra[i]
		switch {
		case wanted != nil:
			// A result longer than the whole grows at its end.
			spare := whole - wanted[len(wanted)-n+i]
			s.Pad[i], s.PadEnd[i] = c.sharePadding(max(spare, 0))
			s.PadEnd[i] += min(spare, 0)
		case c.padsSame():
			spare := whole - x.Dim(2+i)*s.Stride[i]
			if spare < 0 {
				c.unsupported("auto_pad with a stride longer than the window")
			}
			s.Pad[i], s.PadEnd[i] = c.sharePadding(spare)
		}
		s.PadEnd[i] -= extra[i]
	}
	return nn.ConvTranspose(x, c.in(1), c.optional(2), c.intAttr("group", 1), s)
}

// windows views x as [batch channels places... elements of a window].
func windows(x *tensor, window []int, s nn.Sliding, fill axle.Operand) *tensor {
	places, within := []int{0, 1}, []int(nil)
	for i, size := range window {
		axis := 2 + 2*i
		x = padConstant(x, axis, s.Pad[i], s.PadEnd[i], fill).Windows(axis, size, s.Stride[i], s.Dilation[i])
		places, within = append(places, axis), append(within, axis+1)
	}
	x = x.Transpose(slices.Concat(places, within)...)
	check(x.Err())
	return x.Reshape(append(x.Shape()[:len(places)], sizeOf(window))...)
}

func col2ImOp(c *call) *tensor {
	x, image, window := c.in(0), c.ints(1), c.ints(2)
	pixels := sizeOf(image)
	numbered := c.positions(pixels, 0, 1).Reshape(append([]int{1, 1}, image...)...)
	// What falls on the padding goes to a spare last element.
	at := windows(numbered, window, c.sliding(numbered, window), pixels).Reshape(-1, sizeOf(window)).Transpose()
	c.require(x.Rank() == 3 && x.Dim(2) == at.Dim(1), "the input is %v, for %d blocks", x.Shape(), at.Dim(1))
	x = x.Reshape(x.Dim(0), -1, at.Dim(0), at.Dim(1))
	sums := c.full(x.DType(), 0, x.Dim(0), x.Dim(1), pixels+1).ScatterAdd(at, x, 2)
	return sums.Slice(2, 0, pixels).Reshape(append([]int{x.Dim(0), x.Dim(1)}, image...)...)
}
