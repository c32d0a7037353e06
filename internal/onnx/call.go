package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// call is one node with its inputs. Tensors that an operator derives from those close when it returns.
type call struct {
	*node
	device *axle.Device
	frame  *frame
	args   []*value // nil where one is left out
	scope  *axle.Scope

	narrowed bool // by [Options.Half]
}

// require ends the call with an error unless ok.
func (c *call) require(ok bool, format string, args ...any) {
	if !ok {
		fail(format, args...)
	}
}

// unsupported ends the call with ErrUnsupported, for a valid use of the op that it does not handle.
func (c *call) unsupported(format string, args ...any) {
	unsupported(format+" is not supported", args...)
}

// has reports whether input i is given.
func (c *call) has(i int) bool { return i < len(c.args) && c.args[i] != nil }

// argOrNil is for a key.
func (c *call) argOrNil(i int) *value {
	if !c.has(i) {
		return nil
	}
	return c.args[i]
}

// known reports whether the elements of input i are on the host.
func (c *call) known(i int) bool { return c.has(i) && c.args[i].data != nil }

// wants reports whether output i is used.
func (c *call) wants(i int) bool { return i < len(c.outputs) && c.outputs[i] != "" }

// arg returns input i without putting it on the device, for its dtype and shape.
func (c *call) arg(i int) *value {
	c.require(c.has(i), "input %d is missing", i)
	c.require(c.args[i].items == nil, "input %d is a sequence, not a tensor", i)
	return c.args[i]
}

// in returns input i.
func (c *call) in(i int) *axle.Tensor { return c.tensor(c.arg(i)) }

// optional returns input i, or nil if it is not given.
func (c *call) optional(i int) *axle.Tensor {
	if !c.has(i) {
		return nil
	}
	return c.in(i)
}

// all returns every input, of which there is at least one.
func (c *call) all() []*axle.Tensor {
	ts := []*axle.Tensor{c.in(0)}
	for i := 1; i < len(c.args); i++ {
		ts = append(ts, c.in(i))
	}
	return ts
}

func (c *call) tensor(v *value) *axle.Tensor { return c.own(c.frame.tensor(v).To(c.device)) }

// own makes a tensor that is derived from no input close with the call.
func (c *call) own(t *axle.Tensor) *axle.Tensor { return c.scope.Track(t) }

// ints returns the elements of input i, or nil if it is not given. If they depend on the values of the model's
// inputs, the model runs without Jit: so use it for sizes and axes, not for data.
func (c *call) ints(i int) []int { return elements[int](c, i) }

// floats is ints for real numbers.
func (c *call) floats(i int) []float64 { return elements[float64](c, i) }

// scalar is ints for an input of one element.
func (c *call) scalar(i, otherwise int) int {
	if !c.has(i) {
		return otherwise
	}
	v := c.ints(i)
	c.require(len(v) == 1, "input %d has %d elements, not one", i, len(v))
	return v[0]
}

func elements[T int | float64](c *call, i int) []T {
	if !c.has(i) {
		return nil
	}
	v := c.arg(i)
	c.require(sizeOf(v.shape) <= mostRead, "input %d is %v, and the limit is %d elements", i, v.shape, mostRead)
	if v.data != nil && v.dtype.Bits() >= 8 {
		return decode[T](v.dtype, v.data)
	}
	provided(!isPadded(v))
	c.reserve(sizeOf(v.shape), 64) // an operator may make several lists of the same length
	return decode[T](v.dtype, c.frame.read(v))
}

// fromInts returns a tensor of integers converted to dt. With no shape it is a vector.
func (c *call) fromInts(dt axle.DType, elements []int, shape ...int) *axle.Tensor {
	if len(shape) == 0 {
		shape = []int{len(elements)}
	}
	return c.tensor(hostValue(dt, elements, shape...))
}

func (c *call) full(dt axle.DType, v axle.Operand, shape ...int) *axle.Tensor {
	return c.own(axle.Full(c.device, dt, v, shape...))
}

// positions returns 0, 1, ... n-1 as Int64, along the given axis of a tensor whose other sizes are 1.
func (c *call) positions(n, axis, rank int) *axle.Tensor {
	shape := slices.Repeat([]int{1}, rank)
	shape[axis] = n
	return c.own(axle.Arange(c.device, axle.Int64, n)).Reshape(shape...)
}

// axis counts an axis from the front.
func (c *call) axis(axis, rank int) int {
	c.require(-rank <= axis && axis < rank, "axis %d is out of range for rank %d", axis, rank)
	return (axis + rank) % rank
}

// axes is axis for several, which must differ.
func (c *call) axes(axes []int, rank int) []int {
	c.require(len(axes) <= mostRank, "there are %d axes", len(axes))
	out := make([]int, len(axes))
	for i, a := range axes {
		out[i] = c.axis(a, rank)
		c.require(!slices.Contains(out[:i], out[i]), "axis %d is given twice", a)
	}
	return out
}

// given returns an attribute, or nil if the node does not have it. All reading of attributes goes through it.
func (c *call) given(name string) *attribute {
	if c.frame != nil && c.frame.program.options.watch != nil {
		c.frame.program.options.watch(c, name)
	}
	return c.attributes[name]
}

func (c *call) hasAttr(name string) bool { return c.given(name) != nil }

func (c *call) attr(name string) *attribute {
	c.require(c.hasAttr(name), "attribute %s is missing", name)
	return c.attributes[name]
}

// intsAttr returns a copy of a list, or otherwise if the node has no such attribute.
func (c *call) intsAttr(name string, otherwise ...int) []int {
	if !c.hasAttr(name) {
		return otherwise
	}
	return append([]int{}, c.attr(name).ints...)
}

func (c *call) floatsAttr(name string, otherwise ...float64) []float64 {
	if !c.hasAttr(name) {
		return otherwise
	}
	return slices.Clone(c.attr(name).floats)
}

func (c *call) textsAttr(name string, otherwise ...string) []string {
	if !c.hasAttr(name) {
		return otherwise
	}
	return slices.Clone(c.attr(name).texts)
}

func (c *call) intAttr(name string, otherwise int) int {
	return only(name, c.intsAttr(name, otherwise))
}

func (c *call) floatAttr(name string, otherwise float64) float64 {
	return only(name, c.floatsAttr(name, otherwise))
}

func (c *call) textAttr(name, otherwise string) string {
	return only(name, c.textsAttr(name, otherwise))
}

// flag is an integer attribute that is 0 unless given.
func (c *call) flag(name string) bool { return c.intAttr(name, 0) != 0 }

func only[T any](name string, list []T) T {
	if len(list) != 1 {
		fail("attribute %s is not one %T", name, *new(T))
	}
	return list[0]
}

// checkLengths fails unless those of the named lists of integers that the node has are of length n.
func (c *call) checkLengths(n int, names ...string) {
	for _, name := range names {
		if c.hasAttr(name) {
			c.require(len(c.attr(name).ints) == n, "attribute %s has %d values, not %d", name, len(c.attr(name).ints), n)
		}
	}
}

// checkTogether fails if the node has some of the given inputs, but not all.
func (c *call) checkTogether(inputs ...int) {
	for _, i := range inputs {
		c.require(c.has(i) == c.has(inputs[0]), "inputs %v must be given together", inputs)
	}
}

// intsFrom returns what is an attribute in old opsets and input i in later ones, or nil if it is neither.
func (c *call) intsFrom(name string, i int) []int {
	if c.hasAttr(name) {
		return c.intsAttr(name)
	}
	return c.ints(i)
}

// results makes values of tensors, with handles that outlast the call.
func (c *call) results(ts []*axle.Tensor) []*value {
	out := make([]*value, len(ts))
	for i, t := range ts {
		if t != nil {
			out[i] = tensorValue(c.frame.scope.Track(c.own(t).To(c.device)))
		}
	}
	c.frame.payFor(ts...)
	nameChecks(c.label(), ts)
	return out
}

func (c *call) result(t *axle.Tensor) *value { return c.results([]*axle.Tensor{t})[0] }

// once returns what f derives from the given inputs. If they are all weights, every signature shares it.
// A node can have one such tensor.
func (c *call) once(inputs []int, f func() *axle.Tensor) *axle.Tensor {
	if slices.ContainsFunc(inputs, func(i int) bool { return c.has(i) && !c.args[i].fixed }) {
		return f()
	}
	return c.tensor(c.frame.share(&c.derived, func() []*value { return []*value{c.result(f())} })[0])
}

// reuse returns what f makes, which the key must determine, and shares it with the graph's later nodes. The compiler would merge
// their work in any case, but each index check would still have its own flag.
func (c *call) reuse(key any, f func() *tensor) *tensor {
	if c.frame.reused[key] == nil {
		c.frame.reused[key] = c.frame.scope.Track(f().To(c.device))
	}
	return c.own(c.frame.reused[key].To(c.device))
}

// choice looks a text attribute up among the values that it may have.
func choice[T any](c *call, name, otherwise string, among map[string]T) T {
	v, ok := among[c.textAttr(name, otherwise)]
	c.require(ok, "%s cannot be %q here", name, c.textAttr(name, otherwise))
	return v
}
