package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/subset"
)

// The size of these ops' results depends on their inputs' values, so they choose on the host.
func init() {
	register("NonZero", func(c *call) *tensor {
		shape, flags := c.arg(0).shape, c.flags(0)
		found := subset.Count(flags)
		c.reserve(len(shape)*found, 16)
		coordinates := make([]int, len(shape)*found)
		subset.Coordinates(coordinates, flags, shape)
		return c.fromInts(axle.Int64, coordinates, len(shape), found)
	})
	register("Compress", func(c *call) *tensor {
		x, axis := c.alongOrFlat()
		return x.Take(c.fromInts(axle.Int64, c.nonZero(1)), axis)
	})
	registerAll("Unique", func(c *call) []*tensor {
		if c.arg(0).dtype.IsFloat() {
			return unique[float64](c)
		}
		return unique[int](c)
	})
	register("NonMaxSuppression", nonMaxSuppressionOp)
}

// flags says which elements of input i are not zero.
func (c *call) flags(i int) []byte { return c.frame.read(tensorValue(c.in(i).Cast(axle.Bool))) }

// nonZero returns the places of such elements in input i.
func (c *call) nonZero(i int) []int {
	flags := c.flags(i)
	c.reserve(subset.Count(flags), 16)
	return subset.NonZero(flags)
}

// alongOrFlat returns the first input and the node's axis, or with no axis, all its elements as a vector.
func (c *call) alongOrFlat() (*tensor, int) {
	x := c.in(0)
	if !c.hasAttr("axis") {
		return x.Reshape(x.Size()), 0
	}
	return x, c.axis(c.intAttr("axis", 0), x.Rank())
}

func unique[T int | float64](c *call) []*tensor {
	x, axis := c.alongOrFlat()
	n := x.Dim(axis)
	c.require(x.Size() > 0 || n <= mostOnHost, "an empty tensor has an axis of size %d", n)
	c.reserve(x.Size(), 128)
	keys := composite.MoveAxis(x, axis, 0)
	if x.DType() == axle.Uint64 { // so that they are in the same order as Go's int
		keys = keys.Xor(uint64(1) << 63)
	}
	data, poll := decode[T](x.DType(), c.frame.read(tensorValue(keys))), c.poller()
	width := len(data) / max(n, 1)
	row := func(i int) []T { return data[i*width:][:width] }
	found := subset.Distinct(n, row, func(x, y []T) int {
		poll()
		return slices.Compare(x, y)
	})
	if c.intAttr("sorted", 1) == 0 {
		found = found.InOrderOfAppearance()
	}
	first := c.fromInts(axle.Int64, found.First)
	return []*tensor{x.Take(first, axis), first, c.fromInts(axle.Int64, found.Inverse), c.fromInts(axle.Int64, found.Counts)}
}

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}
