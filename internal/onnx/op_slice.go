package onnx

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

func init() {
	register("Slice", func(c *call) *tensor {
		x := c.in(0)
		for _, s := range c.strides() {
			x = strided(x, s)
		}
		return x
	})
	registerAll("Split", splitOp)
	checkAtLoad(func(c *call) {
		c.require(c.intAttr("num_outputs", len(c.outputs)) == len(c.outputs), "num_outputs is %d, for %d outputs", c.intAttr("num_outputs", 0), len(c.outputs))
		c.require(!c.hasAttr("num_outputs") || !c.has(1), "it has both num_outputs and sizes")
		c.checkLengths(len(c.outputs), "split")
	}, "Split")
	checkAtLoad(func(c *call) { c.checkLengths(len(c.intsAttr("starts")), "ends", "axes") }, "Slice")
	checkAtLoad(func(c *call) {
		c.require(c.intAttr("time_axis", 0) != c.intAttr("batch_axis", 1), "time_axis and batch_axis are the same")
	}, "ReverseSequence")
	register("Pad", padOp)
	register("CenterCropPad", func(c *call) *tensor {
		x, sizes := c.in(0), c.ints(1)
		for i, axis := range c.axesOrFirst(c.intsAttr("axes"), len(sizes), x.Rank()) {
			more := sizes[i] - x.Dim(axis)
			x = padConstant(x, axis, more/2, more-more/2, c.zero(x.DType()))
		}
		return x
	})
	register("ReverseSequence", func(c *call) *tensor {
		x := c.in(0)
		time, batch := c.axis(c.intAttr("time_axis", 0), x.Rank()), c.axis(c.intAttr("batch_axis", 1), x.Rank())
		step, length := c.positions(x.Dim(time), time, x.Rank()), c.along(c.in(1), x, batch)
		return x.TakeAlong(axle.Where(step.Less(length), length.Sub(step).Sub(1), step), time)
	})
}

// stride is what a slice keeps of one axis.
type stride struct{ axis, start, step, count int }

// sliceRange clamps the bounds of a slice to an axis of size n.
func sliceRange(start, end, step, n int) (first, count int) {
	if start < 0 {
		start += n
	}
	if end < 0 {
		end += n
	} else if step < 0 && (end == math.MaxInt64 || end == math.MaxInt32) {
		end = -1 // to ONNX Runtime, and so to exporters, these mean "to the end" in either direction
	}
	if step > 0 {
		start, end, step = min(max(start, 0), n), min(max(end, 0), n), min(step, n+1)
		return start, max(end-start+step-1, 0) / step
	}
	start, end, step = min(max(start, 0), n-1), min(max(end, -1), n-1), max(step, -n-1)
	return start, max(start-end-step-1, 0) / -step
}

// axesOrFirst checks n axes, which are the first n if none are given.
func (c *call) axesOrFirst(axes []int, n, rank int) []int {
	if axes == nil {
		axes = upTo(n)
	}
	c.require(len(axes) == n, "there are %d axes, not %d", len(axes), n)
	return c.axes(axes, rank)
}

func (c *call) strides() (out []stride) {
	shape, starts, ends, steps := c.arg(0).shape, c.intsFrom("starts", 1), c.intsFrom("ends", 2), c.ints(4)
	c.require(len(ends) == len(starts) && (steps == nil || len(steps) == len(starts)), "the starts, ends and steps differ in number")
	for i, axis := range c.axesOrFirst(c.intsFrom("axes", 3), len(starts), len(shape)) {
		s := stride{axis: axis, step: 1}
		if steps != nil {
			s.step = steps[i]
		}
		c.require(s.step != 0, "a step is zero")
		s.start, s.count = sliceRange(starts[i], ends[i], s.step, shape[axis])
		out = append(out, s)
	}
	return out
}

func strided(x *tensor, s stride) *tensor {
	if s.count <= 1 {
		return x.Slice(s.axis, s.start, s.start+s.count)
	}
	last := s.start + (s.count-1)*s.step
	return x.Slice(s.axis, min(s.start, last), max(s.start, last)+1).Stride(s.axis, s.step)
}

func splitOp(c *call) []*tensor {
	x := c.in(0)
	axis, sizes := c.axis(c.intAttr("axis", 0), x.Rank()), c.intsFrom("split", 1)
	if n, parts := x.Dim(axis), c.intAttr("num_outputs", len(c.outputs)); len(sizes) == 0 {
		each := ints.CeilDiv(n, parts)
		for i := range parts {
			sizes = append(sizes, min(each, max(n-i*each, 0)))
		}
	}
	c.require(len(sizes) == len(c.outputs), "there are %d sizes for %d outputs", len(sizes), len(c.outputs))
	return c.split(x, axis, sizes)
}

func (c *call) split(x *tensor, axis int, sizes []int) (parts []*tensor) {
	n, start := x.Dim(axis), 0
	for _, size := range sizes {
		if size < 0 || size > n-start {
			break
		}
		parts, start = append(parts, x.Slice(axis, start, start+size)), start+size
	}
	c.require(start == n && len(parts) == len(sizes), "sizes %v do not add up to %d", sizes, n)
	return parts
}

// padConstant crops where a width is negative.
func padConstant(x *tensor, axis, before, after int, fill axle.Operand) *tensor {
	x = x.Pad(axis, max(before, 0), max(after, 0), fill)
	return x.Slice(axis, max(-before, 0), max(x.Dim(axis)+min(after, 0), 0))
}

func padOp(c *call) *tensor {
	x, pads := c.in(0), c.intsFrom("pads", 1)
	for i, axis := range c.paddedAxes(pads, x.Rank()) {
		x = c.padAxis(x, axis, pads[i], pads[i+len(pads)/2])
	}
	return x
}

// paddedAxes returns those that a Pad's widths are for.
func (c *call) paddedAxes(pads []int, rank int) []int {
	c.require(c.has(3) && len(pads)%2 == 0 || len(pads) == 2*rank, "there are %d widths for rank %d", len(pads), rank)
	return c.axesOrFirst(c.ints(3), len(pads)/2, rank)
}

func (c *call) padValue() *tensor {
	if c.has(2) && sizeOf(c.arg(2).shape) > 0 {
		return c.in(2).Reshape()
	}
	return c.full(axle.Float32, c.floatAttr("value", 0)).Cast(c.arg(0).dtype)
}

func (c *call) padAxis(x *tensor, axis, before, after int) *tensor {
	mode := c.textAttr("mode", "constant")
	if mode == "constant" {
		return padConstant(x, axis, before, after, c.padValue())
	}
	x = padConstant(x, axis, min(before, 0), min(after, 0), c.padValue())
	if before, after = max(before, 0), max(after, 0); before+after == 0 {
		return x
	}
	n := x.Dim(axis)
	return x.Take(padSource(mode, c.positions(before+n+after, 0, 1).Sub(before), c.full(axle.Int64, n)), axis)
}

// padSource says which element a Pad repeats at each position in or around an axis, whose size is a scalar.
func padSource(mode string, at, size *tensor) *tensor {
	last := size.Sub(1)
	switch mode {
	case "edge":
		return at.Maximum(0).Minimum(last)
	case "wrap":
		return at.Mod(size)
	}
	return at.Add(last).Mod(last.Mul(2).Maximum(1)).Sub(last).Abs()
}
