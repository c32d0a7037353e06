package onnx

import (
	"runtime"

	"golang.org/x/sys/cpu"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// At their highest levels, ONNX Runtime's optimisers lay images out for its kernels: with the channels last (NHWC),
// or in blocks of channels (NCHWc). These ops go back to the standard layout and forth again, which are only views.
func init() {
	register(microsoft+"NhwcConv", func(c *call) *tensor {
		w := c.in(1) // whose channels are last too
		c.require(w.Rank() > 2, "the weights are %v, with no spatial axis", w.Shape())
		return c.inLayout(true, c.in(0), func(x *tensor) *tensor { return c.convolveFloats(x, composite.MoveAxis(w, w.Rank()-1, 1), 2) })
	})
	register(microsoft+"NhwcFusedConv", func(c *call) *tensor {
		return c.finishConv(c.inLayout(true, c.in(0), func(x *tensor) *tensor { return c.convolveFloats(x, c.in(1), 2, 3) }))
	})
	register(microsoft+"NhwcMaxPool", func(c *call) *tensor { return c.inLayout(true, c.in(0), c.maxPool) })

	register(nchwc+"ReorderInput", func(c *call) *tensor {
		x := c.in(0)
		if c.flag("channels_last") {
			x = x.Transpose(0, 3, 1, 2)
		}
		block := c.frame.program.channelBlock
		return c.blocked(x.Pad(1, 0, (block-x.Dim(1)%block)%block, 0))
	})
	register(nchwc+"ReorderOutput", func(c *call) *tensor {
		y := c.unblocked(c.in(0)).Slice(1, 0, c.intAttr("channels", 0))
		if c.flag("channels_last") {
			return y.Transpose(0, 2, 3, 1)
		}
		return y
	})
	register(nchwc+"Conv", blockedConvOp)
	for name, f := range map[string]func(c *call, x *tensor) *tensor{
		"MaxPool":           (*call).maxPool,
		"AveragePool":       (*call).averagePool,
		"GlobalMaxPool":     func(c *call, x *tensor) *tensor { return c.overImage(x, (*tensor).Max) },
		"GlobalAveragePool": func(c *call, x *tensor) *tensor { return c.overImage(x, (*tensor).Mean) },
		"Upsample":          (*call).upsample,
	} {
		register(nchwc+name, func(c *call) *tensor { return c.blocked(f(c, c.unblocked(c.in(0)))) })
	}
}

// inLayout applies f, which takes the channels first, to an image that may have them last.
func (c *call) inLayout(channelsLast bool, x *tensor, f func(x *tensor) *tensor) *tensor {
	if !channelsLast {
		return f(x)
	}
	checkUsable(x)
	c.require(x.Rank() > 2, "the input is %v, with no spatial axis", x.Shape())
	y := f(composite.MoveAxis(x, x.Rank()-1, 1))
	checkUsable(y)
	return composite.MoveAxis(y, 1, y.Rank()-1)
}

// A file in NCHWc does not say how many channels make a block. That is the width of the vectors of the CPU that
// optimised it, on which alone ONNX Runtime runs it right.

// ownChannelBlock is the block that ONNX Runtime would use on this CPU.
func ownChannelBlock() int {
	if runtime.GOARCH == "amd64" && !cpu.X86.HasAVX512F {
		return 8
	}
	return 16
}

// shownBlock returns the only block that a convolution's weights allow, or zero.
func (n *node) shownBlock(known *constants) int {
	if !n.is(nchwc + "Conv") {
		return 0
	}
	switch w := known.lookUp(n.inputs[1]); {
	case w == nil || len(w.shape) != 4:
	case w.shape[0]%16 != 0, w.shape[1] > 16 && w.shape[1]%16 != 0:
		return 8
	case w.shape[1] > 8 && w.shape[1] < 16: // fewer than a block are not padded
		return 16
	}
	return 0
}

// blocked reorders an image as [batch channels/block height width block]. It keeps the shape that it had.
func (c *call) blocked(x *tensor) *tensor {
	batch, blocks, block, pixels := c.blockSizes(x)
	return x.Reshape(batch, blocks, block, pixels).Transpose(0, 1, 3, 2).Reshape(x.Shape()...)
}

func (c *call) unblocked(x *tensor) *tensor {
	batch, blocks, block, pixels := c.blockSizes(x)
	return x.Reshape(batch, blocks, pixels, block).Transpose(0, 1, 3, 2).Reshape(x.Shape()...)
}

func (c *call) blockSizes(x *tensor) (batch, blocks, block, pixels int) {
	checkUsable(x)
	block = c.frame.program.channelBlock
	c.require(x.Rank() == 4 && x.Dim(1)%block == 0, "%v is not an image in blocks of %d channels", x.Shape(), block)
	return x.Dim(0), x.Dim(1) / block, block, x.Dim(2) * x.Dim(3)
}

// blockedConvOp has weights whose output channels are in blocks. So are their input channels, if those fill one.
// If they do not, and there is one group, the input is a plain image.
func blockedConvOp(c *call) *tensor {
	x, shape, block := c.in(0), c.arg(1).shape, c.frame.program.channelBlock
	c.require(len(shape) == 4, "the weights are %v", shape)
	within := 1
	if shape[1] >= block {
		within = block
	}
	if within > 1 || c.intAttr("group", 1) > 1 {
		x = c.unblocked(x)
	}
	w := c.in(1).Reshape(shape[0]/block, shape[1]/within, shape[2]*shape[3], within, block).Transpose(0, 4, 1, 3, 2).Reshape(shape...)
	y := c.convolve(x, w, c.optional(2))
	if c.has(3) {
		y = y.Add(c.unblocked(c.in(3)))
	}
	return c.blocked(c.activated(y, c.activationParameters()))
}

func (c *call) upsample(x *tensor) *tensor {
	given := attributes{
		"mode": c.given("mode"), "nearest_mode": word("floor"),
		"coordinate_transformation_mode": word(c.textAttr("coordinate_transformation_mode", "asymmetric")),
	}
	scales := c.intsAttr("scales")
	return c.asOnValues("Resize", given, tensorValue(x), nil, hostValue(axle.Float32, scales, len(scales)))[0]
}
