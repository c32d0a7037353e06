package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// A padded walk traces a model once for a bucket of sizes. A free axis has room for the bucket's greatest size, and the
// true sizes are an argument of the trace. This is dynamic padding, as XLA does for bounded shapes:
//
//	a value on the host that depends on a free size   is a table of symbols (sizes.go)
//	an axis whose size is a symbol                    is padded, and the op's rule keeps the padding out of the result
//
// Wherever a rule is missing or does not hold, the walk gives up, and each size gets its own trace.

// padded is what differs between the sizes of a bucket in a value. It has either a table or extents.
type padded struct {
	table   []series // the elements
	extents []series // the true size of each axis
	filling filling
	nanOf   *value // what it is the IsNaN of
}

// filling is what is known of the elements in a value's padding.
type filling int8

const (
	garbage    filling = iota
	weightless         // each true line along the last axis ends in zeros, unless it is all NaN, as after a softmax
	zeros
)

func isPadded(v *value) bool { return v != nil && v.padded != nil }
func isTable(v *value) bool  { return isPadded(v) && v.padded.table != nil }

// extentsOf returns the true size of each axis, in a new list.
func extentsOf(v *value) []series {
	if isPadded(v) && !isTable(v) {
		return slices.Clone(v.padded.extents)
	}
	return constantsOf(v.shape)
}

// extent is the true size of an axis of input i.
func (c *call) extent(i, axis int) series {
	extents := extentsOf(c.arg(i))
	return extents[c.axis(axis, len(extents))]
}

// fillingOf is zeros for a value that has no padding.
func fillingOf(v *value) filling {
	if !isPadded(v) || isTable(v) {
		return zeros
	}
	return v.padded.filling
}

// movedFilling is that of v with its axes rearranged.
func movedFilling(v *value) filling {
	if fillingOf(v) == zeros {
		return zeros
	}
	return garbage
}

// paddingRules run the ops that read a padded value, by qualified name.
var paddingRules = make(map[string]func(c *call) []*value)

func registerPadded(rule func(c *call) *value, names ...string) {
	registerPaddedAll(func(c *call) []*value { return []*value{rule(c)} }, names...)
}

func registerPaddedAll(rule func(c *call) []*value, names ...string) {
	for _, name := range names {
		paddingRules[name] = rule
	}
}

// needsPaddingRule reports whether a node reads something padded. A branch that the host has chosen is just more nodes.
func (f *frame) needsPaddingRule(n *node, args []*value) bool {
	if n.is("If") && args[0] != nil && catch(func() { f.read(args[0]) }) == nil {
		return false
	}
	return slices.ContainsFunc(n.reads(), func(name string) bool { return name != "" && isPadded(f.lookUp(name)) })
}

// applyPadded is apply for a node that reads something padded.
func (f *frame) applyPadded(n *node, args []*value) []*value {
	c := &call{node: n, device: f.program.device, frame: f, args: args, scope: axle.NewScope()}
	defer c.scope.Close()
	if folded := c.foldTables(); folded != nil {
		return []*value{folded}
	}
	rule := paddingRules[n.operator.name]
	provided(rule != nil)
	return rule(c)
}

// asUsual runs the operator on its inputs with their padding, and returns its first result.
func (c *call) asUsual() *value { return c.allAsUsual()[0] }

func (c *call) allAsUsual() []*value { return slices.Clone(c.frame.apply(c.node, c.args)) }

// withArg returns the call with another input i.
func (c *call) withArg(i int, v *value) *call {
	other := *c
	other.args = append(slices.Clone(c.args), make([]*value, max(i+1-len(c.args), 0))...)
	other.args[i] = v
	return &other
}

// withZeroed returns the call with zeros in the padding of those of the given inputs that it has.
func (c *call) withZeroed(inputs ...int) *call {
	for _, i := range inputs {
		if c.has(i) {
			c = c.withArg(i, c.zeroed(c.arg(i)))
		}
	}
	return c
}

// onlyPadded gives up if any input but the given ones is a padded tensor.
func (c *call) onlyPadded(inputs ...int) {
	for i, v := range c.args {
		provided(!isPadded(v) || isTable(v) || slices.Contains(inputs, i))
	}
}

// withExtents makes the result of an op padded.
func (c *call) withExtents(v *value, extents []series, filled filling) *value {
	provided(slices.Equal(v.shape, c.frame.shapeFor(extents)))
	if countVarying(extents) == 0 {
		return v
	}
	return &value{
		dtype: v.dtype, shape: v.shape, tensor: c.frame.tensor(v), unrounded: v.unrounded, magnitude: v.magnitude, half: v.half,
		padded: &padded{extents: extents, filling: filled},
	}
}

// size returns a size as an Int64 scalar.
func (c *call) size(s series) *tensor { return c.own(c.frame.onDeviceSize(s).To(c.device)) }

// inside returns a Bool that is false in the padding of the given axes, or of all, and broadcasts to the padded shape.
func (c *call) inside(extents []series, axes ...int) *tensor {
	var mask *tensor
	for axis, extent := range extents {
		if !extent.varies() || axes != nil && !slices.Contains(axes, axis) {
			continue
		}
		own := c.insideAxis(axisMask{extent, axis, len(extents)})
		if mask != nil {
			own = own.And(mask)
		}
		mask = own
	}
	if mask == nil {
		return c.full(axle.Bool, true)
	}
	return mask
}

// axisMask names the mask of one padded axis in a tensor of some rank.
type axisMask struct {
	extent     series
	axis, rank int
}

// insideAxis makes each mask once, since every layer wants the same few.
func (c *call) insideAxis(m axisMask) *tensor {
	masks := c.frame.symbols.masks
	if masks[m] == nil {
		masks[m] = c.frame.scope.Track(c.positions(c.frame.room(m.extent), m.axis, m.rank).Less(c.size(m.extent)).To(c.device))
	}
	return c.own(masks[m].To(c.device))
}

// masked returns v with fill in the padding of the given axes, or of all.
func (c *call) masked(v *value, fill axle.Operand, axes ...int) *value {
	if !isPadded(v) || isTable(v) {
		return v
	}
	extents := extentsOf(v)
	inside := c.inside(extents, axes...)
	var out *value
	if _, isTensor := fill.(*tensor); v.half != nil && !isTensor {
		out = c.widenedFrom(c.result(axle.Where(inside, c.tensor(v.half), fill)))
	} else {
		out = c.result(axle.Where(inside, c.tensor(v), fill))
	}
	out.magnitude = v.magnitude
	if v.unrounded != nil {
		if t, isTensor := fill.(*tensor); isTensor {
			fill = t.Cast(axle.Float32)
		}
		out.unrounded = c.frame.scope.Track(axle.Where(inside, v.unrounded, fill))
	}
	return c.withExtents(out, extents, garbage)
}

func zeroOf(dt axle.DType) axle.Operand {
	if dt == axle.Bool {
		return false
	}
	return 0
}

// zeroed returns v with zeros in its padding.
func (c *call) zeroed(v *value) *value {
	if fillingOf(v) == zeros {
		return v
	}
	v = c.masked(v, zeroOf(v.dtype))
	v.padded.filling = zeros
	return v
}
