package onnx

type attributes = map[string]*attribute

func whole(n int) *attribute        { return &attribute{ints: []int{n}} }
func fraction(x float64) *attribute { return &attribute{floats: []float64{x}} }

// as applies another operator, in its newest version. An attribute or an input that is nil is left out.
// That operator must keep nothing in its node, as [call.once] does.
func (c *call) as(op string, given attributes, in ...*tensor) []*tensor {
	inner := *c
	inner.node, inner.args = &node{op: op, opset: newestOpset, attributes: given}, make([]*value, len(in))
	for i, x := range in {
		if x != nil {
			inner.args[i] = tensorValue(x)
		}
	}
	return c.tensors(operators[op].run(&inner))
}
