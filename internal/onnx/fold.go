package onnx

import (
	"cmp"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// folders do the arithmetic on shapes, on the host. One returns nil to leave a case to the operator.
// Whatever is not folded here is still right, but costs a kernel and a wait when a size is read from it.
var folders = map[string]func(c *call) *value{
	"Add": foldPairs(0, func(a, b int) int { return a + b }),
	"Sub": foldPairs(0, func(a, b int) int { return a - b }),
	"Mul": foldPairs(0, func(a, b int) int { return a * b }),
	"Div": foldPairs(0, func(a, b int) int {
		if b == 0 {
			return 0
		}
		return a / b
	}),
	"Max":            foldPairs(0, func(a, b int) int { return max(a, b) }),
	"Min":            foldPairs(0, func(a, b int) int { return min(a, b) }),
	"And":            foldPairs(0, func(a, b int) int { return a & b }),
	"Or":             foldPairs(0, func(a, b int) int { return a | b }),
	"Equal":          foldPairs(axle.Bool, func(a, b int) int { return ints.Bit(a == b) }),
	"Less":           foldPairs(axle.Bool, func(a, b int) int { return ints.Bit(a < b) }),
	"Greater":        foldPairs(axle.Bool, func(a, b int) int { return ints.Bit(a > b) }),
	"LessOrEqual":    foldPairs(axle.Bool, func(a, b int) int { return ints.Bit(a <= b) }),
	"GreaterOrEqual": foldPairs(axle.Bool, func(a, b int) int { return ints.Bit(a >= b) }),
	"Mod": func(c *call) *value {
		if c.flag("fmod") || slices.Contains(c.ints(1), 0) {
			return nil
		}
		return foldPairs(0, func(a, b int) int { return (a%b + b) % b })(c)
	},
	"Neg": func(c *call) *value { return c.foldElements(c.arg(0).dtype, func(e []int) int { return -e[0] }) },
	"Not": func(c *call) *value {
		return c.foldElements(axle.Bool, func(e []int) int { return ints.Bit(e[0] == 0) })
	},
	"Where": func(c *call) *value {
		if c.arg(0).dtype != axle.Bool || c.arg(1).dtype != c.arg(2).dtype {
			return nil
		}
		return c.foldElements(c.arg(1).dtype, func(e []int) int { return e[1+ints.Bit(e[0] == 0)] })
	},
	"Cast": func(c *call) *value {
		to := dtypeOf(c.intAttr("to", 0))
		switch {
		case to.Bits() < 8:
			return nil
		case to == axle.Bool:
			return c.foldElements(to, func(e []int) int { return ints.Bit(e[0] != 0) })
		}
		return c.foldElements(to, func(e []int) int { return e[0] })
	},
	"Gather": foldGather,
	"Slice":  foldSlice,
	"Concat": foldConcat,
}

// foldable reports whether every input is a few integers on the host.
func (c *call) foldable() bool {
	return !slices.ContainsFunc(c.args, func(v *value) bool { return v != nil && (v.data == nil || !isSize(v.dtype)) })
}

// isSize reports whether shapes are computed in a dtype.
func isSize(dt axle.DType) bool { return dt == axle.Int64 || dt == axle.Int32 || dt == axle.Bool }

// foldPairs gives results of the operands' dtype if dt is zero.
func foldPairs(dt axle.DType, f func(a, b int) int) func(c *call) *value {
	return func(c *call) *value {
		if len(c.args) != 2 || c.arg(0).dtype != c.arg(1).dtype {
			return nil
		}
		return c.foldElements(cmp.Or(dt, c.arg(0).dtype), func(e []int) int { return f(e[0], e[1]) })
	}
}

// foldElements gives f an element of each input. It broadcasts only inputs of one element.
func (c *call) foldElements(dt axle.DType, f func(elements []int) int) *value {
	var shape []int
	in := make([][]int, len(c.args))
	for i := range in {
		shape, in[i] = broadcastShapes(shape, c.arg(i).shape), c.ints(i)
	}
	size := sizeOf(shape)
	if slices.ContainsFunc(in, func(e []int) bool { return len(e) != 1 && len(e) != size }) {
		return nil
	}
	out, elements := make([]int, size), make([]int, len(in))
	for at := range out {
		for i, e := range in {
			elements[i] = e[at%len(e)]
		}
		out[at] = f(elements)
	}
	return hostValue(dt, out, shape...)
}

// picked returns some of the elements of a value on the host.
func (v *value) picked(places, shape []int) *value {
	size := v.dtype.Bits() / 8
	data := make([]byte, 0, size*len(places))
	for _, at := range places {
		data = append(data, v.data[at*size:][:size]...)
	}
	return &value{dtype: v.dtype, shape: shape, data: data}
}

func foldGather(c *call) *value {
	x, indices := c.arg(0), c.arg(1)
	if len(x.shape) != 1 {
		return nil
	}
	c.axis(c.intAttr("axis", 0), 1)
	places := c.ints(1)
	for i, at := range places {
		places[i] = indexInto(at, x.shape[0])
	}
	return x.picked(places, indices.shape)
}

func foldSlice(c *call) *value {
	strides := c.strides()
	if len(c.arg(0).shape) != 1 || len(strides) != 1 {
		return nil
	}
	places := make([]int, strides[0].count)
	for i := range places {
		places[i] = strides[0].start + i*strides[0].step
	}
	return c.arg(0).picked(places, []int{len(places)})
}

func foldConcat(c *call) *value {
	var all []int
	for i := range c.args {
		if v := c.arg(i); len(v.shape) != 1 || v.dtype != c.arg(0).dtype || len(all) > mostOnHost {
			return nil
		}
		all = append(all, c.ints(i)...)
	}
	c.axis(c.intAttr("axis", 0), 1)
	return hostValue(c.arg(0).dtype, all, len(all))
}
