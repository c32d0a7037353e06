package onnx

import (
	"cmp"
	"slices"
)

func whole(n int) *attribute        { return &attribute{ints: []int{n}} }
func fraction(x float64) *attribute { return &attribute{floats: []float64{x}} }
func word(s string) *attribute      { return &attribute{texts: []string{s}} }

// as applies another operator, in its newest version. An attribute or an input that is nil is left out.
// That operator must keep nothing in its node, as [call.once] does.
func (c *call) as(op string, given attributes, in ...*tensor) []*tensor {
	args := make([]*value, len(in))
	for i, x := range in {
		if x != nil {
			args[i] = tensorValue(x)
		}
	}
	return c.asOnValues(op, given, args...)
}

// asOnValues is as for inputs of which some must be on the host.
func (c *call) asOnValues(op string, given attributes, args ...*value) []*tensor {
	inner := *c
	inner.node, inner.args = &node{name: cmp.Or(c.name, cmp.Or(c.outputs...)), op: c.op, opset: newestOpset, operator: operators[op], attributes: given}, args
	results := operators[op].run(&inner)
	out := c.tensors(results)
	for _, v := range results {
		if v.data == nil && !slices.Contains(inner.args, v) {
			v.tensor.Close()
		}
	}
	return out
}
