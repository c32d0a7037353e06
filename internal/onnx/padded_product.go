package onnx

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// The padding rules of matmuls. A padded sum needs zeros on both sides, since garbage may be infinite.

// factor says which inputs are a product's operand and its zero point.
type factor struct{ input, zero int }

const noInput = 1 << 10 // the number of one that no node has

func init() {
	for name, factors := range map[string][2]factor{
		"MatMul":                            {{0, noInput}, {1, noInput}},
		"Gemm":                              {{0, noInput}, {1, noInput}},
		microsoft + "FusedMatMul":           {{0, noInput}, {1, noInput}},
		microsoft + "FusedGemm":             {{0, noInput}, {1, noInput}},
		"MatMulInteger":                     {{0, 2}, {1, 3}},
		"QLinearMatMul":                     {{0, 2}, {3, 5}},
		microsoft + "QGemm":                 {{0, 2}, {3, 5}},
		microsoft + "MatMulIntegerToFloat":  {{0, 4}, {1, 5}},
		microsoft + "DynamicQuantizeMatMul": {{0, noInput}, {1, 3}},
	} {
		registerPadded(func(c *call) *value { return c.paddedProduct(factors[0], factors[1]) }, name)
	}
	registerPadded(func(c *call) *value {
		c.onlyPadded(0)
		extents := extentsOf(c.arg(0))
		last := len(extents) - 1
		provided(!extents[last].varies())
		out := c.asUsual()
		extents[last] = constant(out.shape[last])
		return c.skippingRows(c.withExtents(out, extents, garbage))
	}, microsoft+"MatMulNBits", microsoft+"MatMulBnb4")
}

func (c *call) paddedProduct(left, right factor) *value {
	a, b := extentsOf(c.arg(left.input)), extentsOf(c.arg(right.input))
	i, j := len(a)-2, len(b)-2
	provided(i >= 0 && j >= 0 && !c.flag("transBatchA") && !c.flag("transBatchB"))
	alongA, alongB := i+1, j // the axes of the sum
	if c.flag("transA") {
		alongA = i
	}
	if c.flag("transB") {
		alongB = j + 1
	}
	provided(a[alongA] == b[alongB])
	extents := append(broadcastExtents(a[:i], b[:j]), a[2*i+1-alongA], b[2*j+1-alongB])
	for input, v := range c.args {
		switch {
		case v == nil || input == left.input || input == right.input || sizeOf(v.shape) == 1:
		case left.zero == noInput && right.zero == noInput: // an addend
			fitsIn(extents, v)
		default: // a parameter of the columns
			ofRows := input == left.zero || c.is("QLinearMatMul") && input != right.input+1 && input != right.zero
			provided(!isPadded(v) && len(v.shape) == 1 && !ofRows && countVarying(b) == 0)
		}
	}
	if c.is(microsoft + "DynamicQuantizeMatMul") {
		c = c.withZeroed(0)
	}
	switch {
	case !a[alongA].varies():
	case fillingOf(c.arg(left.input)) == weightless && alongA == i+1 && right.zero == noInput:
		// Nothing comes between a softmax and its values. Their mask lets attention's kernel stop at the true length.
		c = c.withArg(right.input, c.masked(c.arg(right.input), 0, alongB))
	default:
		c = c.withoutTerms(left, alongA).withoutTerms(right, alongB)
	}
	out := c.withExtents(c.asUsual(), extents, garbage)
	if countVarying(b) == 0 {
		return c.skippingRows(out)
	}
	return out
}

// withoutTerms returns the call with nothing to add up in the padding of the given axes of an operand, or of all.
func (c *call) withoutTerms(f factor, axes ...int) *call {
	v := c.arg(f.input)
	switch {
	case c.has(f.zero):
		provided(sizeOf(c.arg(f.zero).shape) == 1)
		v = c.masked(v, c.in(f.zero).Reshape(), axes...)
	case fillingOf(v) != zeros:
		v = c.masked(v, 0, axes...)
	}
	return c.withArg(f.input, v)
}

// skippingRows masks the rows of a product. A CPU's matmul then computes only the true ones.
func (c *call) skippingRows(v *value) *value {
	if target := composite.Target(c.device); target == nil || target.GPU || v.dtype == axle.Float16 {
		return v
	}
	return c.zeroed(v)
}
