package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func init() {
	registerAll("MaxPool", maxPoolOp)
	register("AveragePool", func(c *call) *tensor {
		x := c.in(0)
		window, given, s := c.pooling(x)
		for i := 0; i < len(window) && c.flag("count_include_pad"); i++ {
			x = x.Pad(2+i, given.Pad[i], given.PadEnd[i], 0)
			s.Pad[i], s.PadEnd[i] = 0, s.PadEnd[i]-given.PadEnd[i]
		}
		return nn.AvgPool(x, window, s)
	})
	register("LpPool", func(c *call) *tensor {
		window, _, s := c.pooling(c.in(0))
		return c.lpNorm(c.in(0), func(powers *tensor) *tensor { return windows(powers, window, s, 0).Sum(-1) })
	})
	register("GlobalAveragePool", func(c *call) *tensor { return c.overImage(c.in(0), (*tensor).Mean) })
	register("GlobalMaxPool", func(c *call) *tensor { return c.overImage(c.in(0), (*tensor).Max) })
	register("GlobalLpPool", func(c *call) *tensor {
		return c.lpNorm(c.in(0), func(powers *tensor) *tensor { return c.overImage(powers, (*tensor).Sum) })
	})
	register("MaxUnpool", maxUnpoolOp)
}

// pooling reads a pool's window and path, and that path with the further padding that ceil_mode implies.
func (c *call) pooling(x *tensor) (window []int, given, whole nn.Sliding) {
	window = c.intsAttr("kernel_shape")
	given, whole = c.sliding(x, window), c.sliding(x, window)
	if !c.flag("ceil_mode") || c.textAttr("auto_pad", "") == "VALID" {
		return window, given, whole
	}
	for i, stride := range given.Stride {
		end := given.Pad[i] + x.Dim(2+i)
		room := end + given.PadEnd[i] - breadth(given, window, i)
		if last := (room + stride - 1) / stride * stride; last < end { // no window starts in the padding
			whole.PadEnd[i] += last - room
		}
	}
	return window, given, whole
}

func (c *call) lpNorm(x *tensor, sum func(powers *tensor) *tensor) *tensor {
	p := c.intAttr("p", 2)
	c.require(p > 0, "p is %d", p)
	return sum(widened(x).Abs().Pow(p)).Pow(1 / float64(p)).Cast(x.DType())
}

// overImage reduces the spatial axes, which keep size 1.
func (c *call) overImage(x *tensor, f func(x *tensor, axes ...int) *tensor) *tensor {
	c.require(x.Rank() > 2, "the input is %v, with no spatial axis", x.Shape())
	return keeping(x, f, upTo(x.Rank())[2:])
}

func maxPoolOp(c *call) []*tensor {
	x := c.in(0)
	window, _, s := c.pooling(x)
	y := nn.MaxPool(x, window, s)
	if !c.wants(1) {
		return []*tensor{y}
	}
	numbered := c.positions(x.Size(), 0, 1).Reshape(x.Shape()...)
	if c.flag("storage_order") {
		reversed := upTo(x.Rank())
		slices.Reverse(reversed[2:])
		numbered = numbered.Reshape(x.Transpose(reversed...).Shape()...).Transpose(reversed...)
	}
	at, all := windows(numbered, window, s, -1), windows(x, window, s, 0)
	wins := all.Equal(y.Unsqueeze(-1)).Or(all.NotEqual(all)).And(at.GreaterEqual(0))
	return []*tensor{y, at.TakeAlong(wins.Cast(axle.Int32).ArgMax(-1).Unsqueeze(-1), -1).Squeeze(-1)}
}

func maxUnpoolOp(c *call) *tensor {
	x, window := c.in(0), c.intsAttr("kernel_shape")
	s, shape := c.sliding(x, window), x.Shape()
	for i, size := range window {
		shape[2+i] = (shape[2+i]-1)*s.Stride[i] + size - s.Pad[i] - s.PadEnd[i]
	}
	if c.has(2) && !slices.Equal(c.ints(2), shape) {
		c.unsupported("another output_shape, under which runtimes read the indices differently,")
	}
	at := c.in(1).Reshape(x.Size())
	return c.scatterRows(c.full(x.DType(), 0, sizeOf(shape), 1), at, x.Reshape(x.Size(), 1)).Reshape(shape...)
}
