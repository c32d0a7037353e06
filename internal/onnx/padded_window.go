package onnx

import (
	"slices"

	"github.com/axle/axle/internal/ops/composite"
)

// The padding rules of convolutions, pools and resizing. The bucket's padding stands in for the op's own at the far edges,
// so it must hold the same.

func init() {
	for name, inputs := range map[string][2]factor{
		"Conv":                  {{0, noInput}, {input: 1}},
		microsoft + "FusedConv": {{0, noInput}, {input: 1}},
		"ConvInteger":           {{0, 2}, {input: 1}},
		"QLinearConv":           {{0, 2}, {input: 3}},
	} {
		registerPadded(func(c *call) *value { return c.paddedConv(inputs[0], inputs[1].input) }, name)
	}
	registerPadded(paddedConvTranspose, "ConvTranspose")
	registerPadded(func(c *call) *value {
		provided(!c.wants(1))
		extents := c.pooledExtents()
		if c.overhangs() {
			c = c.withArg(0, c.masked(c.arg(0), extreme(c.arg(0).dtype, false)))
		}
		return c.withExtents(c.asUsual(), extents, garbage)
	}, "MaxPool")
	registerPadded(paddedAveragePool, "AveragePool")
	for name, reduction := range map[string]string{"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"} {
		registerPadded(func(c *call) *value { return c.reduced(reduction, upTo(len(c.arg(0).shape))[2:], true) }, name)
	}
	registerPadded(paddedResize, "Resize", "Upsample")
	registerPadded(func(c *call) *value {
		from := extentsOf(c.arg(0))
		provided(len(from) == 4 && !from[1].varies())
		return c.withExtents(c.asUsual(), c.atTrueSizes("shape", func(c *call) []int {
			shape, block := c.arg(0).shape, c.intAttr("blocksize", 0)
			return []int{shape[0], shape[1] / (block * block), shape[2] * block, shape[3] * block}
		}), garbage)
	}, "DepthToSpace")
}

// slid returns the true shape of a window's results, given for each spatial axis where the first window starts and how many
// there are. The start must be the same at every size, and so at the padded one.
func (c *call) slid(found []series) []series {
	extents := extentsOf(c.arg(0))
	provided(!extents[1].varies() && len(found) == 2*(len(extents)-2))
	for i, extent := range extents[2:] {
		provided(!found[2*i].varies() && c.frame.room(extent) == extent[0])
		extents[2+i] = found[2*i+1]
	}
	return extents
}

// overhangs reports whether the node's attributes let a window pass the end of its input.
func (c *call) overhangs() bool {
	pads := c.intsAttr("pads")
	return c.padsSame() || c.flag("ceil_mode") || slices.ContainsFunc(pads[len(pads)/2:], func(n int) bool { return n != 0 })
}

func (c *call) paddedConv(x factor, weights int) *value {
	const addend = 3 // of a FusedConv
	provided(!c.flag("channels_last"))
	extents := c.slid(c.atTrueSizes("path", func(c *call) (list []int) {
		shape, window := c.arg(0).shape, c.arg(weights).shape[2:]
		s := c.slidingOver(shape, window)
		for i, size := range shape[2:] {
			room := size + s.Pad[i] + s.PadEnd[i] - breadth(s, window, i)
			provided(room >= 0)
			list = append(list, s.Pad[i], room/s.Stride[i]+1)
		}
		return list
	}))
	extents[1] = constant(c.arg(weights).shape[0])
	if c.is(microsoft+"FusedConv") && c.has(addend) {
		c.onlyPadded(0, addend)
		fitsIn(extents, c.arg(addend))
	} else {
		c.onlyPadded(0)
	}
	// Another compiler may convolve by a Winograd or Fourier transform, which spreads a NaN beyond the windows that hold it.
	if c.overhangs() || composite.Target(c.device) == nil {
		if c.has(x.zero) {
			c = c.withoutTerms(x)
		} else {
			c = c.withZeroed(0)
		}
	}
	return c.withExtents(c.asUsual(), extents, garbage)
}

func paddedConvTranspose(c *call) *value {
	c.onlyPadded(0)
	provided(!c.hasAttr("output_shape") && !c.padsSame())
	extents := c.slid(c.atTrueSizes("path", func(c *call) (list []int) {
		shape, window := c.arg(0).shape, c.arg(1).shape[2:]
		s, extra := c.givenSliding(len(window)), c.perAxis("output_padding", len(window), 0)
		for i, size := range shape[2:] {
			list = append(list, s.Pad[i], (size-1)*s.Stride[i]+breadth(s, window, i)+extra[i]-s.Pad[i]-s.PadEnd[i])
		}
		return list
	}))
	out := c.withZeroed(0).asUsual()
	extents[1] = constant(out.shape[1])
	return c.withExtents(out, extents, garbage)
}

// pooledExtents rules out an input that is shorter than the window, which would overhang it whatever the attributes say.
func (c *call) pooledExtents() []series {
	found := c.atTrueSizes("path", func(c *call) (list []int) {
		window := c.intsAttr("kernel_shape")
		given, _, shape := c.poolPath(c.arg(0).shape)
		for i := range window {
			provided(c.arg(0).shape[2+i]+given.Pad[i]+given.PadEnd[i] >= breadth(given, window, i))
			list = append(list, given.Pad[i], shape[2+i])
		}
		return list
	})
	return c.slid(found)
}

// paddedAveragePool divides by the share of each window that is not the bucket's padding, unless the op counts padding too.
func paddedAveragePool(c *call) *value {
	extents := c.pooledExtents()
	if !c.overhangs() {
		return c.withExtents(c.asUsual(), extents, garbage)
	}
	out := c.withZeroed(0).asUsual()
	if c.flag("count_include_pad") {
		provided(!c.flag("ceil_mode") && !c.padsSame())
		return c.withExtents(out, extents, garbage)
	}
	image := slices.Concat(constantsOf([]int{1, 1}), extentsOf(c.arg(0))[2:])
	inside := c.inside(image).Cast(widened(c.in(0)).DType()).BroadcastTo(c.frame.shapeFor(image)...)
	return c.withExtents(c.insteadOf(out, c.wide(out).Div(c.averagePool(inside))), extents, garbage)
}

// paddedResize is for whole factors, where a result's place in the input does not depend on the sizes.
func paddedResize(c *call) *value {
	const sizes = 3
	c.onlyPadded(0)
	transformation := c.textAttr("coordinate_transformation_mode", "half_pixel")
	provided(slices.Contains([]string{"half_pixel", "pytorch_half_pixel", "asymmetric"}, transformation))
	provided(!c.flag("exclude_outside") && !c.flag("antialias") && !c.hasAttr("axes") && c.textAttr("keep_aspect_ratio_policy", "stretch") == "stretch")
	found := c.atTrueSizes("factors", func(c *call) []int {
		shape := slices.Clone(c.arg(0).shape)
		factors := slices.Repeat([]int{1}, len(shape))
		for _, r := range c.resizedAxes(shape) {
			provided(r.to%r.from == 0 && r.scale == float32(r.to/r.from))
			shape[r.axis], factors[r.axis] = r.to, r.to/r.from
		}
		return append(shape, factors...)
	})
	x, from := c.in(0), extentsOf(c.arg(0))
	extents, factors := found[:len(from)], found[len(from):]
	provided(countVarying(factors) == 0)
	// A filter repeats the last true element, and the nearest one is never past it unless halves are rounded up.
	local := c.textAttr("mode", "nearest") == "nearest" && (c.opset < 11 || c.textAttr("nearest_mode", "") == "floor")
	for axis, extent := range from {
		provided(c.frame.room(extents[axis]) == x.Dim(axis)*factors[axis][0])
		if extent.varies() && factors[axis][0] > 1 && !local {
			x = takeUnchecked(x, padSource("edge", c.positions(x.Dim(axis), 0, 1), c.size(extent)), axis)
		}
	}
	if c.has(sizes) && sizeOf(c.arg(sizes).shape) > 0 {
		c = c.withArg(sizes, c.shapeValue(extents))
	}
	return c.withExtents(c.withArg(0, c.moved(x, from, garbage)).asUsual(), extents, garbage)
}
