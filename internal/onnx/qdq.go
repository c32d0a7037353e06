package onnx

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/ops/composite"
)

// A statically quantised model puts a DequantizeLinear before both operands of each float product. That asks for a
// product of the bytes, scaled afterwards, and gets it on a device that multiplies bytes faster than floats.

// mostByteProducts is how many products of two differences of bytes an Int32 can always hold the sum of.
const mostByteProducts = (1<<31 - 1) / (255 * 255)

func linkDequantisers(g *graph) {
	makers := make(map[string]*node)
	for _, n := range g.nodes {
		switch {
		case (n.is("DequantizeLinear") || n.is(microsoft+"DequantizeLinear")) && n.float8 == nil && len(n.outputs) == 1:
			makers[n.outputs[0]] = n
		case n.is("Conv") || n.is("MatMul") || n.is("Gemm"):
			if x, w := makers[n.inputs[0]], makers[n.inputs[1]]; x != nil && w != nil {
				n.dequantisers = [2]*node{x, w}
			}
		}
	}
}

// multipliesBytes reports whether the device has dot products.
func multipliesBytes(d *axle.Device) bool {
	target := composite.Target(d)
	return target != nil && target.Dots != hardware.NoDots
}

// bytesOperand is an operand as a DequantizeLinear gets it.
type bytesOperand struct {
	*call     // of that node
	axis  int // along which the parameters vary, if they do
}

// centred is its codes less their zero point, as Int32. The codes are given, since they may have been padded.
func (o bytesOperand) centred(codes *tensor) *tensor { return o.call.centred(codes, 2, o.axis) }

// bytesOperands returns the operands of a product, if it is to multiply their bytes. The left one then has a single scale,
// and the right one is a weight with one for each position along the given axis, at most.
func (c *call) bytesOperands(axis int) (x, w bytesOperand, ok bool) {
	if c.dequantisers[0] == nil || !isFloat32(c.arg(0)) || !c.arg(1).fixed || c.narrowed || !multipliesBytes(c.device) {
		return x, w, false
	}
	operand := func(i int) (o bytesOperand, ok bool) {
		from := *c
		from.node, from.args = c.dequantisers[i], nil
		ok = from.intAttr("block_size", 0) == 0
		for j, name := range from.inputs {
			var v *value
			if name != "" {
				v = c.frame.lookUp(name)
			}
			from.args = append(from.args, v)
			if v != nil && j > 0 && sizeOf(v.shape) != 1 {
				rank := len(from.args[0].shape)
				ok = ok && i == 1 && len(v.shape) == 1 && from.axis(from.intAttr("axis", 1), rank) == axis
			}
		}
		codes := from.arg(0)
		if ok = ok && codes.dtype.Bits() == 8 && isFloat32(from.arg(1)); ok && fillingOf(c.arg(i)) == zeros && isPadded(codes) {
			from = *from.withoutTerms(factor{input: 0, zero: 2})
		}
		return bytesOperand{&from, axis}, ok
	}
	x, okX := operand(0)
	w, okW := operand(1)
	shape := c.arg(1).shape
	return x, w, okX && okW && 0 <= axis && axis < len(shape) && sizeOf(shape) <= mostByteProducts*shape[axis]
}

// rescaled gives the sums of a product of bytes their scale, which is that of the weights' channels along an axis.
func (c *call) rescaled(sums *tensor, x, w bytesOperand, axis int) *tensor {
	return sums.Cast(axle.Float32).Mul(c.along(x.in(1).Reshape().Mul(w.in(1)), sums, axis))
}

func matMulOp(c *call) *tensor {
	if x, w, ok := c.bytesOperands(1); ok && len(c.arg(1).shape) == 2 {
		return c.rescaled(x.centred(x.in(0)).MatMul(w.centred(w.in(0))), x, w, -1)
	}
	return c.product(c.in(0), c.in(1), 1)
}

func convOp(c *call) *tensor {
	x, w, ok := c.bytesOperands(0)
	if !ok {
		return c.convolveFloats(c.in(0), c.in(1), 2)
	}
	y := c.rescaled(c.convolveBytes(x.centred(x.in(0)), w.in(0), w.centred, nil), x, w, 1)
	return c.plusChannels(y, 2)
}
