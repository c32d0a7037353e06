package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
)

// Float16 ends at 65,504, and models count on passing that on the way to a result that fits: in a square before its
// mean, or a product before its scale. ONNX Runtime allows it, since its CPU computes float16 nodes in float32 and
// drops the casts between them. So here an operator works on 16-bit floats in float32 and rounds once, and a float16
// result is not rounded at all if every node that reads it would only widen it again. Products still take 16-bit
// operands, which is what makes them fast.

// widening is what an op does with inputs of 16-bit floats.
type widening int

const (
	keepsWidth  widening = iota // it takes them as they are
	passesWidth                 // it is exact, and takes them in float32 only if one is still unrounded
	widens                      // it takes them in float32
	multiplies                  // it takes them as they are, and may give a result in float32
)

var widenings = func() map[string]widening {
	all := make(map[string]widening)
	for how, names := range map[widening][]string{
		passesWidth: {"Abs", "Clip", "Flatten", "Identity", "Max", "Min", "Neg", "Relu", "Reshape", "Squeeze", "Transpose", "Unsqueeze", "Where", "ReduceMax", "ReduceMin"},
		widens: {
			"Add", "Sub", "Mul", "Div", "Sum", "Mean", "Pow", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p", "Erf",
			"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
			"Sigmoid", "Softplus", "Softsign", "LeakyRelu", "PRelu", "Elu", "Celu", "Selu", "HardSigmoid", "HardSwish", "Swish", "Mish", "Gelu",
			"GeGLU", "SwiGLU", "Softmax", "LogSoftmax", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss",
			"ReduceSum", "ReduceProd", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp",
			"CumSum", "CumProd", "LogCumSumExp", "AveragePool", "GlobalAveragePool", "LpPool", "GlobalLpPool", "Col2Im",
			"BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization", "RMSNormalization",
			"SimplifiedLayerNormalization", "LpNormalization", "MeanVarianceNormalization", "LRN",
			microsoft + "Gelu", microsoft + "BiasGelu", microsoft + "FastGelu", microsoft + "QuickGelu", microsoft + "BiasAdd", microsoft + "BiasSplitGelu",
			microsoft + "SkipLayerNormalization", microsoft + "SkipSimplifiedLayerNormalization", microsoft + "GroupNorm", microsoft + "SkipGroupNorm",
		},
		multiplies: {
			"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", microsoft + "FusedMatMul", microsoft + "TransposeMatMul", microsoft + "FusedGemm",
			microsoft + "GemmFastGelu", microsoft + "FusedConv", microsoft + "NhwcConv", microsoft + "NhwcFusedConv",
		},
	} {
		for _, name := range names {
			all[name] = how
		}
	}
	return all
}()

// ownType marks an output whose dtype follows no input's.
const ownType = -1

// typeSources gives, for each output, the input whose dtype it has. Other ops have only the first, like the first input.
var typeSources = map[string][]int{
	"Where":                        {1},
	"RMSNormalization":             {1},
	"SimplifiedLayerNormalization": {1},
	"BatchNormalization":           {0, 3, 3},
	"SoftmaxCrossEntropyLoss":      {0, 0},

	microsoft + "SkipGroupNorm":                    {0, 0},
	microsoft + "SkipLayerNormalization":           {0, ownType, ownType, 0},
	microsoft + "SkipSimplifiedLayerNormalization": {0, ownType, ownType, 0},
}

// ofOneType are the ops whose float inputs must agree, which widening them would hide.
var ofOneType = []string{"Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Where", "Clip", "PRelu", "GeGLU", "SwiGLU"}

// use is the most that any reader asks of a value.
type use int8

const (
	unused       use = iota
	scaled           // it is multiplied or divided by a constant number
	multiplied       // or by anything else
	computedWith     // in float32
	rounded
)

// markRounding gives each output of g's nodes its use.
func markRounding(g *graph, known *constants) {
	uses := make(map[string]use, len(g.nodes))
	for _, p := range g.outputs {
		uses[p.Name] = rounded
	}
	for _, n := range slices.Backward(g.nodes) {
		n.uses = make([]use, len(n.outputs))
		for i, name := range n.outputs {
			n.uses[i] = uses[name]
		}
		for i, name := range n.reads() {
			uses[name] = max(uses[name], n.useOf(i, known))
		}
	}
}

func (n *node) useOf(input int, known *constants) use {
	switch {
	case n.operator == nil:
		return rounded
	case n.is("Shape"), n.is("Size"):
		return unused
	case n.is("Mul"), n.is("Div") && input == 0:
		if other := known.lookUp(n.inputs[1-min(input, 1)]); other != nil && sizeOf(other.shape) == 1 {
			return scaled
		}
		return multiplied
	case widenings[n.operator.name] == widens, n.castsWider():
		return computedWith
	case widenings[n.operator.name] == passesWidth:
		return n.uses[0]
	}
	return rounded
}

func (n *node) castsWider() bool {
	if !n.is("Cast") {
		return false
	}
	to := dtypes[n.attributes["to"].ints[0]]
	return to == axle.Float32 || to == axle.Float64
}

func isHalf(v *value) bool { return v != nil && dtype.T(v.dtype).IsHalf() }

func isUnrounded(v *value) bool { return v != nil && v.unrounded != nil }

// onHalves runs an operator, some of whose inputs are 16-bit floats.
func (c *call) onHalves() []*value {
	name, given := c.operator.name, c.args
	how := widenings[name]
	if c.castsWider() && isUnrounded(given[0]) {
		c.args = []*value{c.widenedValue(given[0])}
	}
	if how == keepsWidth || how == passesWidth && !slices.ContainsFunc(given, isUnrounded) {
		return c.operator.run(c)
	}
	if how != multiplies {
		first := given[slices.IndexFunc(given, isHalf)]
		c.args = slices.Clone(given)
		for i, v := range given {
			if v != nil && v.dtype.IsFloat() && v.dtype != first.dtype && slices.Contains(ofOneType, name) {
				fail("%w: the inputs are %v and %v", axle.ErrDType, first.dtype, v.dtype)
			}
			if isHalf(v) {
				c.args[i] = c.widenedValue(v)
			}
		}
	}
	out, sources := c.operator.run(c), typeSources[name]
	if sources == nil {
		sources = []int{0}
	}
	for i, source := range sources[:min(len(sources), len(out), len(c.uses))] {
		if wide := out[i]; source != ownType && wide != nil && wide.dtype == axle.Float32 && isHalf(given[source]) {
			out[i] = c.result(c.tensor(wide).Cast(given[source].dtype))
			if out[i].dtype == axle.Float16 && c.uses[i] < rounded {
				out[i].unrounded = c.frame.scope.Track(c.tensor(wide))
			}
		}
	}
	return out
}

// widenedValue returns a value of 16-bit floats as Float32, for the length of the call.
func (c *call) widenedValue(v *value) *value {
	switch {
	case v.unrounded != nil:
		return tensorValue(c.own(v.unrounded.To(c.device)))
	case v.data != nil:
		return hostValue(axle.Float32, decode[float64](v.dtype, v.data), v.shape...)
	}
	return tensorValue(c.tensor(v).Cast(axle.Float32))
}

// mostSlight is the largest addend that is taken not to bring an overflowed product back. It is two steps of float16 there.
const mostSlight = 64

// areSlight reports whether no element of a vector of float16, such as a bias, is beyond mostSlight.
func areSlight(data []byte) bool {
	for i := range len(data) / 2 {
		if x := dtype.Float16.Float(bitsAt(data, 2, i)); !(-mostSlight <= x && x <= mostSlight) {
			return false
		}
	}
	return true
}

// factors widens the operands of a product if it must not be rounded to float16: because the operator scales it,
// or adds to it one of the given inputs that could be large, or because the next nodes scale it.
// A product of float16 operands has a float16 result, and is faster.
func (c *call) factors(operands []*tensor, scales bool, addends ...int) []*tensor {
	if slices.ContainsFunc(operands, func(x *tensor) bool { return x.DType() != axle.Float16 }) || c.narrowed {
		return operands
	}
	weighted := slices.ContainsFunc(c.args[:min(2, len(c.args))], func(v *value) bool { return v != nil && v.fixed })
	if len(c.uses) > 0 && (c.uses[0] == scaled || c.uses[0] == multiplied && !weighted) {
		scales = true
	}
	if !scales && !slices.ContainsFunc(addends, func(i int) bool { return c.has(i) && !c.args[i].slight }) {
		return operands
	}
	wide := make([]*tensor, len(operands))
	for i, x := range operands {
		wide[i] = x.Cast(axle.Float32)
	}
	return wide
}

// likeProduct casts a 16-bit addend, which may be nil, to float32 if the product is that.
func likeProduct(addend, product *tensor) *tensor {
	if addend != nil && dtype.T(addend.DType()).IsHalf() && product.DType() == axle.Float32 {
		return addend.Cast(axle.Float32)
	}
	return addend
}

// widened casts anything but a Float64 to Float32.
func widened(x *tensor) *tensor {
	if x.DType() == axle.Float64 {
		return x
	}
	return x.Cast(axle.Float32)
}

// inFloats computes f in at least float32, and rounds once.
func inFloats(x *tensor, f func(x *tensor) *tensor) *tensor {
	wide := axle.Float32
	if x.DType().Bits() == 64 || x.DType().IsInt() {
		wide = axle.Float64
	}
	return f(x.Cast(wide)).Cast(x.DType())
}

// atPrecision widens x, to Float64 if the attribute asks for that. A lower precision that it asks for is only a minimum.
func (c *call) atPrecision(x *tensor, attribute string) *tensor {
	if dtypes[c.intAttr(attribute, 0)] == axle.Float64 {
		return x.Cast(axle.Float64)
	}
	return widened(x)
}
