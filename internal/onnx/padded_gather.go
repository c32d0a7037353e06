package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// The padding rules of the ops that take indices. An index in the padding must neither fail a check nor write anything.

func init() {
	registerPadded(func(c *call) *value {
		from := extentsOf(c.arg(0))
		axis := c.axis(c.intAttr("axis", 0), len(from))
		return c.withExtents(c.withIndices(axis).asUsual(), slices.Concat(from[:axis], extentsOf(c.arg(1)), from[axis+1:]), garbage)
	}, "Gather")
	registerPadded(func(c *call) *value {
		c.onlyPadded(1)
		from := extentsOf(c.arg(0))
		axis := c.axis(c.intAttr("gather_axis", 0), len(from))
		out := c.asUsual()
		extents := extentsOf(out)
		copy(extents[axis:], extentsOf(c.arg(1)))
		return c.withExtents(out, extents, garbage)
	}, microsoft+"GatherBlockQuantized")
	registerPadded(func(c *call) *value {
		from, extents := extentsOf(c.arg(0)), extentsOf(c.arg(1))
		axis := c.axis(c.intAttr("axis", 0), len(from))
		for a := range from {
			provided(a == axis || !c.frame.less(from[a], extents[a]))
		}
		return c.withExtents(c.withIndices(axis).asUsual(), extents, garbage)
	}, "GatherElements")
	registerPadded(func(c *call) *value {
		provided(c.intAttr("batch_dims", 0) == 0)
		tuples, extents := c.paddedTuples()
		return c.withExtents(c.withArg(1, c.result(tuples)).asUsual(), extents, garbage)
	}, "GatherND")
	registerPadded(func(c *call) *value {
		tuples, extents := c.paddedTuples()
		provided(slices.Equal(extents, extentsOf(c.arg(2))))
		rows, at, _ := c.rowsAt(c.in(0), tuples, 0)
		// Each tuple in the padding gets a spare row of its own, since updates that share one are made in turn.
		count, spare := rows.Dim(0), at.Size()
		at = axle.Where(c.inside(extents[:at.Rank()]), at, c.positions(spare, 0, 1).Add(count).Reshape(at.Shape()...))
		rows = c.scatterRows(rows.Pad(0, 0, spare, c.zero(rows.DType())), at, c.in(2))
		return c.moved(rows.Slice(0, 0, count).Reshape(c.arg(0).shape...), extentsOf(c.arg(0)), garbage)
	}, "ScatterND")
}

// withIndices returns the call with input 1 made fit for an axis of the padded input 0.
func (c *call) withIndices(axis int) *call {
	at, extent := c.arg(1), c.extent(0, axis)
	switch {
	case !extent.varies():
		return c.withZeroed(1)
	case at.data != nil || isTable(at):
		elements := elementsOf(at)
		provided(len(elements) <= mostInTable)
		found := c.frame.symbols.record("indices", append([]series{extent}, elements...), func(in []int) (list []int) {
			for _, i := range in[1:] {
				list = append(list, indexInto(i, in[0]))
			}
			return list
		})
		return c.withArg(1, tableOf(axle.Int64, found, at.shape...))
	}
	return c.withArg(1, c.result(c.indexWithin(c.tensor(c.zeroed(at)), extent)))
}

// indexWithin counts indices from the front of an axis of the given true size. One that is out of range stays so, but
// its error would have the padded size. So the indices may not depend on the caller's data.
func (c *call) indexWithin(at *tensor, extent series) *tensor {
	at = at.Cast(axle.Int64)
	if !extent.varies() {
		return at
	}
	inputs, ok := c.frame.inputsBehind(at)
	provided(ok && inputs == nil)
	size, room := c.size(extent), c.frame.room(extent)
	at = axle.Where(at.Less(0), at.Add(size), at)
	return axle.Where(at.GreaterEqual(0).And(at.Less(size)), at, room)
}

// paddedTuples returns the indices of GatherND or ScatterND for the padded data, and the true shape of what they select.
func (c *call) paddedTuples() (tuples *tensor, selected []series) {
	from, given := extentsOf(c.arg(0)), extentsOf(c.arg(1))
	last := len(given) - 1
	provided(!given[last].varies())
	all := c.tensor(c.zeroed(c.arg(1)))
	parts := make([]*tensor, all.Dim(last))
	for axis := range parts {
		parts[axis] = c.indexWithin(all.Slice(last, axis, axis+1), from[axis])
	}
	return axle.Concat(last, parts...), slices.Concat(given[:last], from[len(parts):])
}
