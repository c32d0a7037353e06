package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// A sequence is a list that the host keeps, so one that a loop or a branch makes is made from the host.
func init() {
	for name, f := range map[string]func(c *call) *value{
		"SequenceEmpty":     func(*call) *value { return sequenceOf(nil) },
		"SequenceConstruct": func(c *call) *value { return sequenceOf(c.results(c.all())) },
		"SequenceLength":    func(c *call) *value { return hostValue(axle.Int64, []int{len(c.sequence(0))}) },
		"SequenceAt":        func(c *call) *value { return c.sequence(0)[indexInto(c.scalar(1, 0), len(c.sequence(0)))] },
		"SequenceErase": func(c *call) *value {
			items := c.sequence(0)
			at := indexInto(c.scalar(1, -1), len(items))
			return sequenceOf(slices.Concat(items[:at], items[at+1:]))
		},
		"SequenceInsert": func(c *call) *value {
			items := c.sequence(0)
			at := c.scalar(2, len(items))
			if at != len(items) {
				at = indexInto(at, len(items))
			}
			return sequenceOf(slices.Concat(items[:at], []*value{c.result(c.in(1))}, items[at:]))
		},
		"SplitToSequence": splitToSequenceOp,
		"ConcatFromSequence": func(c *call) *value {
			join := axle.Concat
			if c.flag("new_axis") {
				join = axle.Stack
			}
			return c.result(join(c.intAttr("axis", 0), c.tensors(c.sequence(0))...))
		},
	} {
		registerValue(name, f)
		operators[name].varies = true // the program keeps only tensors
	}
	registerValues("SequenceMap", sequenceMapOp)
	operators["SequenceMap"].varies = true
	checkAtLoad(func(c *call) { c.checkSubgraph("body", len(c.args), len(c.outputs)) }, "SequenceMap")
}

// mostItems bounds a sequence, each of whose tensors takes memory on the host however small it is.
const mostItems = 1 << 16

func sequenceOf(items []*value) *value {
	if len(items) > mostItems {
		fail("a sequence has over %d tensors, which is the limit", mostItems)
	}
	return &value{items: append([]*value{}, items...)}
}

func (c *call) sequence(i int) []*value {
	c.require(c.has(i) && c.args[i].items != nil, "input %d is not a sequence", i)
	return c.args[i].items
}

func splitToSequenceOp(c *call) *value {
	x, sizes := c.in(0), c.ints(1)
	axis := c.axis(c.intAttr("axis", 0), x.Rank())
	if !c.has(1) || len(c.arg(1).shape) == 0 {
		each := c.scalar(1, 1)
		c.require(each > 0, "the size of a part is %d", each)
		for sizes = nil; len(sizes)*each < x.Dim(axis) && len(sizes) <= mostItems; {
			sizes = append(sizes, min(each, x.Dim(axis)-len(sizes)*each))
		}
	}
	c.require(len(sizes) <= mostItems, "a sequence has over %d tensors, which is the limit", mostItems)
	c.reserve(len(sizes), heapForPrimitive)
	parts := c.split(x, axis, sizes)
	for i := 0; i < len(parts) && !c.has(1) && c.intAttr("keepdims", 1) == 0; i++ {
		parts[i] = parts[i].Squeeze(axis)
	}
	return sequenceOf(c.results(parts))
}

func sequenceMapOp(c *call) []*value {
	n, mapped := len(c.sequence(0)), make([][]*value, len(c.outputs))
	for i := range n {
		in := slices.Clone(c.args)
		for j, v := range in {
			if v.items != nil {
				c.require(len(v.items) == n, "the sequences have %d and %d tensors", n, len(v.items))
				in[j] = v.items[i]
			}
		}
		for j, v := range c.enter(c.attr("body").graph, in...) {
			mapped[j] = append(mapped[j], c.result(c.tensor(v)))
		}
	}
	out := make([]*value, len(mapped))
	for j, items := range mapped {
		out[j] = sequenceOf(items)
	}
	return out
}
