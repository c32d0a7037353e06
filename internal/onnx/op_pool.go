package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/nn"
)

func init() {
	registerAll("MaxPool", maxPoolOp)
	register("AveragePool", func(c *call) *tensor { return c.averagePool(c.in(0)) })
	register("LpPool", func(c *call) *tensor {
		return c.pool(c.in(0), func(window []int, _, s nn.Sliding) *tensor {
			return c.lpNorm(c.in(0), func(powers *tensor) *tensor { return windows(powers, window, s, 0).Sum(-1) })
		})
	})
	register("GlobalAveragePool", func(c *call) *tensor { return c.overImage(c.in(0), (*tensor).Mean) })
	register("GlobalMaxPool", func(c *call) *tensor { return c.overImage(c.in(0), (*tensor).Max) })
	register("GlobalLpPool", func(c *call) *tensor {
		return c.lpNorm(c.in(0), func(powers *tensor) *tensor { return c.overImage(powers, (*tensor).Sum) })
	})
	register("MaxUnpool", maxUnpoolOp)
}

// pool gives f a pool's window, and the two paths of poolPath.
func (c *call) pool(x *tensor, f func(window []int, given, whole nn.Sliding) *tensor) *tensor {
	checkUsable(x)
	given, whole, shape := c.poolPath(x.Shape())
	if slices.Contains(shape[2:], 0) {
		return c.full(x.DType(), 0, shape...)
	}
	return f(c.intsAttr("kernel_shape"), given, whole)
}

// poolPath returns a pool's path, that path with the padding that makes its last window fit, and the result's shape. That window
// overhangs under ceil_mode, and also, as ONNX Runtime has it, if it is the first and overhangs by less than a stride.
func (c *call) poolPath(from []int) (given, whole nn.Sliding, shape []int) {
	window, shape := c.intsAttr("kernel_shape"), slices.Clone(from)
	given, whole = c.slidingOver(from, window), c.slidingOver(from, window)
	for i, stride := range given.Stride {
		end := given.Pad[i] + from[2+i]
		room := end + given.PadEnd[i] - breadth(given, window, i)
		steps := room / stride
		if c.flag("ceil_mode") && c.textAttr("auto_pad", "") != "VALID" {
			if steps += ints.Bit(room > steps*stride); steps*stride >= end { // no window starts in the padding
				steps--
			}
		}
		c.require(steps >= -1, "a window of %v does not fit an input of %v", window, from)
		whole.PadEnd[i] += steps*stride - room
		if whole.PadEnd[i] < given.PadEnd[i] && steps == room/stride {
			whole.PadEnd[i] = given.PadEnd[i]
		}
		shape[2+i] = steps + 1
	}
	return given, whole, shape
}

func (c *call) averagePool(x *tensor) *tensor {
	return c.pool(x, func(window []int, given, s nn.Sliding) *tensor {
		for i := 0; i < len(window) && c.flag("count_include_pad"); i++ {
			x = x.Pad(2+i, given.Pad[i], given.PadEnd[i], 0)
			s.Pad[i], s.PadEnd[i] = 0, s.PadEnd[i]-given.PadEnd[i]
		}
		return nn.AvgPool(x, window, s)
	})
}

func (c *call) maxPool(x *tensor) *tensor {
	return c.pool(x, func(window []int, _, s nn.Sliding) *tensor { return nn.MaxPool(x, window, s) })
}

func (c *call) lpNorm(x *tensor, sum func(powers *tensor) *tensor) *tensor {
	p := c.intAttr("p", 2)
	return sum(widened(x).Abs().Pow(p)).Pow(1 / float64(p)).Cast(x.DType())
}

// overImage reduces the spatial axes, which keep size 1.
func (c *call) overImage(x *tensor, f func(x *tensor, axes ...int) *tensor) *tensor {
	c.require(x.Rank() > 2, "the input is %v, with no spatial axis", x.Shape())
	return keeping(x, f, upTo(x.Rank())[2:])
}

func maxPoolOp(c *call) []*tensor {
	x := c.in(0)
	y := c.maxPool(x)
	if !c.wants(1) {
		return []*tensor{y}
	}
	numbered := c.positions(x.Size(), 0, 1).Reshape(x.Shape()...)
	if c.flag("storage_order") {
		reversed := upTo(x.Rank())
		slices.Reverse(reversed[2:])
		numbered = numbered.Reshape(x.Transpose(reversed...).Shape()...).Transpose(reversed...)
	}
	return []*tensor{y, c.pool(numbered, func(window []int, _, s nn.Sliding) *tensor {
		at, all := windows(numbered, window, s, -1), windows(x, window, s, 0)
		wins := all.Equal(y.Unsqueeze(-1)).Or(all.NotEqual(all)).And(at.GreaterEqual(0))
		return at.TakeAlong(wins.Cast(axle.Int32).ArgMax(-1).Unsqueeze(-1), -1).Squeeze(-1)
	})}
}

func maxUnpoolOp(c *call) *tensor {
	x, window := c.in(0), c.intsAttr("kernel_shape")
	s, shape := c.sliding(x, window), x.Shape()
	for i, size := range window {
		shape[2+i] = (shape[2+i]-1)*s.Stride[i] + size - s.Pad[i] - s.PadEnd[i]
	}
	if c.has(2) {
		shape = c.ints(2)
	}
	at := c.in(1).Reshape(x.Size())
	return c.scatterRows(c.full(x.DType(), 0, sizeOf(shape), 1), at, x.Reshape(x.Size(), 1)).Reshape(shape...)
}
