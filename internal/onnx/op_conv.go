package onnx

import (
	"slices"
	"strings"

	"github.com/axle/axle"
	ir "github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/nn"
)

func init() {
	register("Conv", convOp)
	register("ConvInteger", func(c *call) *tensor {
		return c.convolveBytes(c.centred(c.in(0), 2, 1), c.in(1), func(w *tensor) *tensor { return c.centred(w, 3, 0) }, nil)
	})
	register("ConvTranspose", convTransposeOp)
	register("Col2Im", col2ImOp)
	registerAll("CausalConvWithState", causalConvOp)
}

// checkWindow fails unless the node's attributes agree on the number of spatial axes. It applies to any op with strides.
func checkWindow(c *call) {
	n := len(c.intsAttr("pads")) / 2
	for _, name := range []string{"kernel_shape", "strides", "dilations", "output_padding"} {
		n = max(n, len(c.intsAttr(name)))
	}
	c.checkLengths(n, "kernel_shape", "strides", "dilations", "output_padding")
	c.checkLengths(2*n, "pads")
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
	if c.textAttr("auto_pad", "") == "VALID" {
		clear(pads)
	}
	s := nn.Sliding{Stride: c.perAxis("strides", n, 1), Dilation: c.perAxis("dilations", n, 1), Pad: pads[:n], PadEnd: pads[n:]}
	c.require(n > 0, "there is no spatial axis")
	return s
}

// padsSame reports whether auto_pad asks for padding that is worked out from the sizes.
func (c *call) padsSame() bool { return strings.HasPrefix(c.textAttr("auto_pad", ""), "SAME") }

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
	checkUsable(x)
	return c.slidingOver(x.Shape(), window)
}

func (c *call) slidingOver(shape, window []int) nn.Sliding {
	c.require(len(shape) == len(window)+2, "a window of %v does not suit an input of %v", window, shape)
	s := c.givenSliding(len(window))
	for i := 0; i < len(window) && c.padsSame(); i++ {
		size := shape[2+i]
		s.Pad[i], s.PadEnd[i] = c.sharePadding(max(0, (size-1)/s.Stride[i]*s.Stride[i]+breadth(s, window, i)-size))
	}
	return s
}

func (c *call) windowOf(w *tensor) []int {
	checkUsable(w)
	c.require(w.Rank() > 2, "the weights are %v, with no spatial axis", w.Shape())
	window := w.Shape()[2:]
	c.require(slices.Equal(c.intsAttr("kernel_shape", window...), window), "kernel_shape is %v, and the weights are %v", c.intsAttr("kernel_shape"), w.Shape())
	return window
}

func (c *call) convolve(x, w, b *tensor) *tensor {
	return nn.Conv(x, w, b, c.intAttr("group", 1), c.sliding(x, c.windowOf(w)))
}

// convolveBytes takes a centred input, and the codes of weights with the function that centres them.
// Where the device multiplies words of bytes, channels of zeros fill each pixel's last word.
func (c *call) convolveBytes(x, codes *tensor, centre func(*tensor) *tensor, b *tensor) *tensor {
	c.windowOf(codes)
	if in := codes.Dim(1); c.intAttr("group", 1) == 1 && x.Rank() > 1 && x.Dim(1) == in && multipliesBytes(c.device) {
		extra := ints.RoundUp(in, ir.WordBytes) - in
		x, codes = x.Pad(1, 0, extra, 0), codes.Pad(1, 0, extra, 0)
	}
	return c.convolve(x, centre(codes), b)
}

// convolveFloats adds the given inputs that the node has. The first is the bias, and any other has the result's shape.
func (c *call) convolveFloats(x, w *tensor, addends ...int) *tensor {
	factors := c.factors([]*tensor{x, w}, false, addends...)
	return c.withBias(addends[0], factors[0], func(b *tensor) *tensor { return c.convolve(factors[0], factors[1], b) })
}

// withBias gives input i, if there is one, to a convolution of x. A narrowed one's is added afterwards, in float32.
func (c *call) withBias(i int, x *tensor, convolve func(b *tensor) *tensor) *tensor {
	if !c.narrowed || !c.has(i) {
		return convolve(likeProduct(c.optional(i), x))
	}
	return c.plusChannels(convolve(nil), i)
}

// plusChannels adds input i, if there is one, to each channel of y.
func (c *call) plusChannels(y *tensor, i int) *tensor {
	if !c.has(i) {
		return y
	}
	checkUsable(y)
	c.require(slices.Equal(c.arg(i).shape, y.Shape()[1:2]), "the bias is %v, for %d channels", c.arg(i).shape, y.Dim(1))
	return widened(y).Add(c.along(c.in(i), y, 1))
}

func convTransposeOp(c *call) *tensor {
	x, window := c.in(0), c.windowOf(c.in(1))
	n := len(window)
	s, extra, wanted := c.givenSliding(n), c.perAxis("output_padding", n, 0), c.intsAttr("output_shape")
	c.require(x.Rank() == n+2 && (wanted == nil || len(wanted) == n || len(wanted) == n+2),
		"the input is %v and output_shape %v, for %d spatial axes", x.Shape(), wanted, n)
	for i := range n {
		whole := (x.Dim(2+i)-1)*s.Stride[i] + breadth(s, window, i) + extra[i]
		switch {
		case wanted != nil:
			// A result longer than the whole grows at its end.
			spare := whole - wanted[len(wanted)-n+i]
			s.Pad[i], s.PadEnd[i] = c.sharePadding(max(spare, 0))
			s.PadEnd[i] += min(spare, 0)
		case c.padsSame():
			s.Pad[i], s.PadEnd[i] = c.sharePadding(max(whole-x.Dim(2+i)*s.Stride[i], 0))
		}
		s.PadEnd[i] -= extra[i]
	}
	factors := c.factors([]*tensor{x, c.in(1)}, false, 2)
	return c.withBias(2, factors[0], func(b *tensor) *tensor { return nn.ConvTranspose(factors[0], factors[1], b, c.intAttr("group", 1), s) })
}

func causalConvOp(c *call) []*tensor {
	x, w, dilation := c.in(0), c.in(1), c.intAttr("dilation", 1)
	c.require(x.Rank() == 3 && w.Rank() == 3 && w.Dim(2) > 0 && w.Dim(2)-1 <= mostElements/dilation,
		"the input is %v and the weights %v, with a dilation of %d", x.Shape(), w.Shape(), dilation)
	length, history := x.Dim(2), (w.Dim(2)-1)*dilation
	all := x.Pad(2, history, 0, 0)
	if c.has(3) {
		c.require(c.in(3).Dim(2) == history, "the state is %v, and the window needs %d samples", c.in(3).Shape(), history)
		all = axle.Concat(2, c.in(3), x)
	}
	y := widened(x)
	if x.Size() > 0 {
		y = nn.Conv(widened(all), widened(w), likeProduct(c.optional(2), y), x.Dim(1), nn.Sliding{Dilation: []int{min(dilation, max(history, 1))}})
	}
	if c.textAttr("activation", "none") != "none" {
		y = c.as("Swish", nil, y)[0]
	}
	return []*tensor{y.Cast(x.DType()), all.Slice(2, length, length+history)}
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
	checkUsable(x)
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
