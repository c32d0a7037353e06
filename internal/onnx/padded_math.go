package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// The padding rules of elementwise ops, reductions and norms.

func init() {
	registerPaddedAll(func(c *call) []*value { return c.allElementwise(garbage, c.args...) },
		"Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p", "Erf",
		"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
		"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Clip",
		"Not", "And", "Or", "Xor", "BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift",
		"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsInf", "Dropout",
		"Relu", "LeakyRelu", "Elu", "Celu", "Selu", "ThresholdedRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Mish",
		"Softplus", "Softsign", "Shrink", "Gelu", microsoft+"Gelu", microsoft+"BiasGelu", microsoft+"FastGelu", microsoft+"QuickGelu",
		microsoft+"BiasAdd", microsoft+"QLinearAdd", microsoft+"QLinearMul", microsoft+"QLinearSigmoid", microsoft+"QLinearLeakyRelu")
	registerPadded(func(c *call) *value {
		provided(c.opset >= 7)
		return c.elementwise(garbage, c.args...)
	}, "PRelu")
	registerPadded(func(c *call) *value {
		v := c.elementwise(fillingOf(c.arg(0)), c.arg(0))
		if fillingOf(v) == weightless && !v.dtype.IsFloat() || c.float8 != nil && isPadded(v) {
			v.padded.filling = garbage
		}
		return v
	}, "Cast", "CastLike")
	registerPadded(func(c *call) *value {
		v := c.elementwise(garbage, c.arg(0))
		if isPadded(v) {
			v.padded.nanOf = c.arg(0)
		}
		return v
	}, "IsNaN")
	registerPadded(func(c *call) *value {
		if c.guardsNaN() {
			return c.elementwise(fillingOf(c.arg(2)), c.args...)
		}
		return c.elementwise(garbage, c.args...)
	}, "Where")
	registerPadded(func(c *call) *value {
		c.onlyPadded(0)
		provided(c.intAttr("block_size", 0) == 0 && c.arg(0).dtype.Bits() >= 8)
		for i := 1; i < len(c.args); i++ {
			provided(!c.has(i) || sizeOf(c.arg(i).shape) == 1 || len(c.arg(i).shape) == 1 && !c.extent(0, c.intAttr("axis", 1)).varies())
		}
		return c.elementwise(garbage, c.arg(0))
	}, "QuantizeLinear", "DequantizeLinear", microsoft+"QuantizeLinear", microsoft+"DequantizeLinear")
	registerPaddedAll(func(c *call) []*value { // its range holds zero in any case
		out := c.withZeroed(0).allAsUsual()
		out[0] = c.withExtents(out[0], extentsOf(c.arg(0)), garbage)
		return out
	}, "DynamicQuantizeLinear")
	registerPadded(func(c *call) *value { return c.elementwise(garbage, c.arg(0)) }, "Trilu")
	registerPadded(func(c *call) *value { return c.withZeroed(0).elementwise(garbage, c.arg(0)) }, "CumSum")

	registerPadded(paddedReduce, "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2",
		"ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
	registerPadded(paddedArgExtreme, "ArgMax", "ArgMin")
	registerPaddedAll(func(c *call) []*value { return c.acrossAxis(c.intAttr("axis", -1), garbage) }, "TopK", "LpNormalization")
	registerPadded(paddedSoftmax, "Softmax", "LogSoftmax")

	registerPaddedAll(func(c *call) []*value { return c.byRows(c.intAttr("axis", -1)) },
		"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
	registerPaddedAll(func(c *call) []*value { return c.byRows(-1) }, microsoft+"SkipLayerNormalization", microsoft+"SkipSimplifiedLayerNormalization")
	registerPadded(func(c *call) *value {
		c.onlyPadded(0)
		provided(!c.flag("training_mode") && c.intAttr("spatial", 1) == 1 && !c.extent(0, 1).varies())
		return c.elementwise(garbage, c.arg(0))
	}, "BatchNormalization")
	registerPadded(paddedInstanceNorm, "InstanceNormalization")
	registerPaddedAll(paddedEmbedding, microsoft+"EmbedLayerNormalization")
}

// broadcastExtents is broadcasting for true sizes. A padded axis meets only its like, or an axis of size 1.
func broadcastExtents(a, b []series) []series {
	if len(a) < len(b) {
		a, b = b, a
	}
	extents := slices.Clone(a)
	for i, extent := range b {
		own := &extents[len(a)-len(b)+i]
		if *own == constant(1) {
			*own = extent
		}
		provided(*own == extent || extent == constant(1))
	}
	return extents
}

// fitsIn gives up unless v, which may be nil, broadcasts to the given true shape.
func fitsIn(extents []series, v *value) {
	provided(v == nil || slices.Equal(broadcastExtents(extents, extentsOf(v)), extents))
}

// elementwise is the rule for an op whose result has the shape that the operands broadcast to.
func (c *call) elementwise(filled filling, operands ...*value) *value {
	return c.allElementwise(filled, operands...)[0]
}

func (c *call) allElementwise(filled filling, operands ...*value) []*value {
	var extents []series
	for _, v := range operands {
		if v != nil {
			extents = broadcastExtents(extents, extentsOf(v))
		}
	}
	out := c.allAsUsual()
	for i, v := range out {
		out[i] = c.withExtents(v, extents, filled)
	}
	return out
}

// guardsNaN reports whether the call is Where(IsNaN(x), 0, x), which PyTorch's exports put after a softmax.
func (c *call) guardsNaN() bool {
	instead := c.arg(1)
	return isPadded(c.arg(0)) && c.arg(0).padded.nanOf == c.arg(2) && sizeOf(instead.shape) == 1 && instead.data != nil &&
		decode[float64](instead.dtype, instead.data)[0] == 0
}

// byRows is the rule for a norm of the axes from first on, which are not padded. Its other inputs broadcast to input 0.
func (c *call) byRows(first int) []*value {
	from := extentsOf(c.arg(0))
	first = c.axis(first, len(from))
	provided(countVarying(from[first:]) == 0)
	for _, v := range c.args[1:] {
		fitsIn(from, v)
	}
	out := c.allAsUsual()
	for i, v := range out {
		out[i] = c.withExtents(v, slices.Concat(from[:first], constantsOf(v.shape[first:])), garbage)
	}
	return out
}

func paddedReduce(c *call) *value {
	from := extentsOf(c.arg(0))
	axes := c.axes(c.intsFrom("axes", 1), len(from))
	if len(axes) == 0 && !c.flag("noop_with_empty_axes") {
		axes = upTo(len(from))
	}
	return c.reduced(c.operator.name, axes, c.intAttr("keepdims", 1) != 0)
}

// reduced is the rule for an op that does to some axes what the named reduction does.
func (c *call) reduced(name string, axes []int, keep bool) *value {
	x := c.arg(0)
	var extents, gone []series
	for axis, extent := range extentsOf(x) {
		if !slices.Contains(axes, axis) {
			extents = append(extents, extent)
			continue
		}
		if gone = append(gone, extent); keep {
			extents = append(extents, constant(1))
		}
	}
	if countVarying(gone) == 0 {
		return c.withExtents(c.asUsual(), extents, garbage)
	}
	switch name {
	case "ReduceMax", "ReduceMin":
		x = c.masked(x, extreme(x.dtype, name == "ReduceMin"), axes...)
	case "ReduceLogSumExp":
		provided(x.dtype.IsFloat())
		x = c.masked(x, math.Inf(-1), axes...)
	case "ReduceProd":
		x = c.masked(x, 1, axes...)
	default:
		x = c.zeroed(x)
	}
	out := c.withArg(0, x).asUsual()
	if name == "ReduceMean" {
		provided(x.dtype.IsFloat())
		out = c.insteadOf(out, c.trueMean(c.wide(x), extentsOf(x), axes).Reshape(out.shape...))
	}
	return c.withExtents(out, extents, garbage)
}

// trueMean keeps the axes of x, which has zeros in their padding. It divides once, by the true count, so that the mean of
// equal whole numbers is whole: a Floor or a Cast may follow.
func (c *call) trueMean(x *tensor, extents []series, axes []int) *tensor {
	var gone []series
	for _, axis := range axes {
		gone = append(gone, extents[axis])
	}
	count := c.frame.symbols.record("product", gone, func(in []int) []int { return []int{sizeOf(in)} })[0]
	return keeping(x, (*tensor).Sum, axes).Div(c.size(count).Cast(x.DType()))
}

// wide returns v in at least float32, and unrounded if it can.
func (c *call) wide(v *value) *tensor {
	if isHalf(v) {
		v = c.widenedValue(v)
	}
	return widened(c.tensor(v))
}

// insteadOf rounds a wide tensor just as the op's usual result is.
func (c *call) insteadOf(usual *value, wide *tensor) *value {
	out := c.result(wide.Cast(usual.dtype))
	if isUnrounded(usual) {
		out.unrounded = c.frame.scope.Track(wide.To(c.device))
	}
	return out
}

// paddedArgExtreme fills the padding with what can at best tie, and so lose to an earlier place.
func paddedArgExtreme(c *call) *value {
	x := c.arg(0)
	axis := c.axis(c.intAttr("axis", 0), len(x.shape))
	provided(!c.flag("select_last_index") || !c.extent(0, axis).varies())
	return c.reduced(map[string]string{"ArgMax": "ReduceMax", "ArgMin": "ReduceMin"}[c.operator.name], []int{axis}, c.intAttr("keepdims", 1) != 0)
}

func paddedSoftmax(c *call) *value {
	x, extents := c.arg(0), extentsOf(c.arg(0))
	axis, last := c.axis(c.intAttr("axis", []int{1, -1}[ints.Bit(c.opset >= 13)]), len(extents)), len(extents)-1
	provided(c.opset >= 13 || countVarying(extents[axis+1:]) == 0)
	filled := garbage
	if extents[axis].varies() {
		x = c.masked(x, math.Inf(-1), axis)
		if c.is("Softmax") && axis == last {
			filled = weightless
		}
	}
	return c.withExtents(c.withArg(0, x).asUsual(), extents, filled)
}

// paddedInstanceNorm takes the statistics of the true elements.
func paddedInstanceNorm(c *call) *value {
	c.onlyPadded(0)
	extents := extentsOf(c.arg(0))
	provided(len(extents) > 2 && !extents[1].varies())
	if countVarying(extents[2:]) == 0 {
		return c.elementwise(garbage, c.arg(0))
	}
	x, axes := c.wide(c.arg(0)), upTo(len(extents))[2:]
	mean := func(x *tensor) *tensor {
		return c.trueMean(axle.Where(c.inside(extents, axes...), x, 0), extents, axes)
	}
	parameter := func(i int) *tensor {
		provided(slices.Equal(c.arg(i).shape, c.arg(0).shape[1:2]))
		return c.along(c.in(i).Cast(x.DType()), x, 1)
	}
	x = x.Sub(mean(x))
	y := x.Mul(mean(x.Square()).Add(c.epsilon()).Rsqrt().Mul(parameter(1))).Add(parameter(2))
	out := c.insteadOf(c.asUsual(), y)
	out.magnitude = c.magnitudeOf(c.args)
	return c.withExtents(out, extents, garbage)
}

// paddedEmbedding needs a position for all the room, unless the positions are given.
func paddedEmbedding(c *call) []*value {
	const segments, positionTable, mask, positions = 1, 3, 7, 8
	c.onlyPadded(0, segments, mask, positions)
	ids := extentsOf(c.arg(0))
	provided(len(ids) == 2 && (c.has(positions) || c.arg(0).shape[1] <= c.arg(positionTable).shape[0]))
	for _, i := range []int{segments, mask, positions} {
		if c.has(i) {
			fitsIn(ids, c.arg(i))
		}
	}
	provided(!c.has(mask) || slices.Equal(extentsOf(c.arg(mask)), ids))
	out := c.withZeroed(0, segments, mask, positions).allAsUsual()
	for i, v := range out {
		extents := constantsOf(v.shape)
		copy(extents, ids)
		out[i] = c.withExtents(v, extents, garbage)
	}
	return out
}
