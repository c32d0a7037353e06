package onnx

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	ir "github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/ints"
)

// The padding rules of the ops that make shapes and move elements.

func init() {
	for name := range reshapers {
		registerPadded(paddedReshape, name)
	}
	registerPadded(func(c *call) *value { return c.args[0] }, "Identity")
	registerPadded(func(c *call) *value {
		from, order := extentsOf(c.arg(0)), c.intsAttr("perm")
		extents := slices.Clone(from)
		slices.Reverse(extents)
		for i, axis := range c.axes(order, len(from)) {
			extents[i] = from[axis]
		}
		return c.withExtents(c.asUsual(), extents, movedFilling(c.arg(0)))
	}, "Transpose")
	registerPadded(func(c *call) *value {
		provided(isTable(c.arg(0)))
		extents := elementsOf(c.arg(0))
		return c.withExtents(c.withArg(0, c.shapeValue(extents)).asUsual(), extents, garbage)
	}, "ConstantOfShape")
	registerPadded(func(c *call) *value {
		x, extents := c.arg(0), c.atTrueSizes("shape", func(c *call) []int { return broadcastShapes(c.arg(0).shape, c.ints(1)) })
		broadcastExtents(extentsOf(x), extents)
		filled := garbage
		if countVarying(extents) == countVarying(extentsOf(x)) {
			filled = movedFilling(x)
		}
		return c.withExtents(c.withArg(1, c.shapeValue(extents)).asUsual(), extents, filled)
	}, "Expand")
	registerPadded(paddedTile, "Tile")
	registerPadded(paddedRange, "Range")
	registerPadded(paddedSlice, "Slice")
	registerPaddedAll(func(c *call) []*value { return c.acrossAxis(c.intAttr("axis", 0), movedFilling(c.arg(0))) }, "Split")
	registerPadded(paddedPad, "Pad")
	registerPadded(func(c *call) *value { return c.concatenated(c.intAttr("axis", 0), c.args...) }, "Concat")
}

func (c *call) shapeValue(extents []series) *value {
	return hostValue(axle.Int64, c.frame.shapeFor(extents), len(extents))
}

// moved is withExtents for a tensor that is made of the inputs' elements.
func (c *call) moved(x *tensor, extents []series, filled filling) *value {
	v := c.result(x)
	v.magnitude = c.magnitudeOf(c.args)
	return c.withExtents(v, extents, filled)
}

// acrossAxis is the rule for an op that works along one axis of input 0, which is not padded, and may change its size.
func (c *call) acrossAxis(axis int, filled filling) []*value {
	c.onlyPadded(0)
	extents := extentsOf(c.arg(0))
	axis = c.axis(axis, len(extents))
	provided(!extents[axis].varies())
	out := c.allAsUsual()
	for i, v := range out {
		own := slices.Delete(slices.Clone(extents), axis, axis+1)
		if len(v.shape) == len(extents) {
			own = slices.Insert(own, axis, constant(v.shape[axis]))
		}
		out[i] = c.withExtents(v, own, filled)
	}
	return out
}

// takeUnchecked is Take for a vector of indices that need no check. One that is out of range gives zeros.
func takeUnchecked(x, indices *tensor, axis int) *tensor {
	return bridge.Apply("Take", []*tensor{x, indices}, func(in []*ir.Node) (*ir.Node, error) {
		count := in[1].Size()
		return in[0].Fold(axis).Gather(in[1].Reshape(1, count, 1)).Reshape(ir.WithDim(in[0].Shape, axis, count)...), nil
	})
}

// paddedReshape moves nothing if each true element keeps its place. Otherwise it gathers them by their true positions.
func paddedReshape(c *call) *value {
	x, reshaper := c.arg(0), reshapers[c.operator.name]
	from, to := extentsOf(x), c.atTrueSizes("shape", func(c *call) []int {
		shape := reshaper(c, c.arg(0).shape)
		provided(sizeOf(shape) == sizeOf(c.arg(0).shape) && sizeOf(shape) > 0)
		return shape
	})
	shape, source, target := c.frame.shapeFor(to), joinFixed(from), joinFixed(to)
	onePrefix := len(source) == 3 && len(target) == 3 && source[0] == target[0] && sizeOf(shape) == sizeOf(x.shape)
	if onePrefix || slices.Equal(source, target) {
		if c.is("Reshape") {
			c = c.withArg(1, c.shapeValue(to))
		}
		filled := movedFilling(x)
		if fillingOf(x) == weightless && from[len(from)-1] == to[len(to)-1] {
			filled = weightless
		}
		return c.withExtents(c.asUsual(), to, filled)
	}
	// The elements before the first padded axis and after the last move together.
	share := func(a, b *series) int {
		common := ints.GCD(a[0], b[0])
		*a, *b = constant(a[0]/common), constant(b[0]/common)
		return common
	}
	outer, inner := share(&source[0], &target[0]), share(&source[len(source)-1], &target[len(target)-1])
	rooms := c.frame.shapeFor(target)
	position, place, stride := c.full(axle.Int64, 0, rooms...), c.full(axle.Int64, 0), 1
	for axis, extent := range target {
		position = position.Mul(c.size(extent)).Add(c.positions(rooms[axis], axis, len(rooms)))
	}
	for _, extent := range slices.Backward(source) {
		place, position = place.Add(position.Mod(c.size(extent)).Mul(stride)), position.Div(c.size(extent))
		stride *= c.frame.room(extent)
	}
	gather := func(t *tensor) *tensor { return takeUnchecked(t.Reshape(outer, -1, inner), place, 1).Reshape(shape...) }
	out := c.moved(gather(c.in(0)), to, garbage)
	if isUnrounded(x) { // it may be past the range of Float16
		out.unrounded = c.frame.scope.Track(gather(c.wide(x)).To(c.device))
	}
	return out
}

// joinFixed makes one axis of those before, between and after the padded ones.
func joinFixed(extents []series) []series {
	joined := []series{constant(1)}
	for _, extent := range extents {
		if last := len(joined) - 1; extent.varies() {
			joined = append(joined, extent, constant(1))
		} else {
			joined[last] = constant(joined[last][0] * extent[0])
		}
	}
	return joined
}

// paddedTile repeats no padded axis, and makes one only of an axis of size 1.
func paddedTile(c *call) *value {
	provided(c.known(1) || isTable(c.arg(1)))
	extents, repeats, filled := extentsOf(c.arg(0)), elementsOf(c.arg(1)), movedFilling(c.arg(0))
	for axis, times := range repeats {
		switch {
		case extents[axis].varies():
			provided(times == constant(1))
		case times.varies():
			provided(extents[axis] == constant(1))
			extents[axis], filled = times, garbage
		default:
			extents[axis] = constant(extents[axis][0] * times[0])
		}
	}
	return c.withExtents(c.withArg(1, c.shapeValue(repeats)).asUsual(), extents, filled)
}

func paddedRange(c *call) *value {
	dt := c.arg(0).dtype
	provided(dt == axle.Int64 || dt == axle.Int32)
	count := c.atTrueSizes("length", func(c *call) []int { return []int{c.rangeLength()} })[0]
	counting := c.positions(c.frame.room(count), 0, 1).Mul(c.size(c.sizeIn(2))).Add(c.size(c.sizeIn(0)))
	return c.moved(counting.Cast(dt), []series{count}, garbage)
}

func paddedSlice(c *call) *value {
	x, extents, filled := c.in(0), extentsOf(c.arg(0)), movedFilling(c.arg(0))
	found := c.atTrueSizes("strides", func(c *call) (list []int) {
		for _, s := range c.strides() {
			list = append(list, s.axis, s.start, s.step, s.count)
		}
		return list
	})
	for s := range slices.Chunk(found, 4) {
		provided(!s[0].varies() && !s[2].varies())
		axis, start, step, count := s[0][0], s[1], s[2][0], s[3]
		room := c.frame.room(count)
		switch {
		case step == 1 && count == extents[axis]:
			continue
		case !start.varies() && (!count.varies() || step > 1 && start[0]+(room-1)*step < x.Dim(axis)):
			x = strided(x, stride{axis: axis, start: start[0], step: step, count: room})
		case !start.varies() && step == 1:
			x = padConstant(x, axis, -start[0], start[0]+room-x.Dim(axis), c.zero(x.DType()))
		default:
			x = takeUnchecked(x, c.positions(room, 0, 1).Mul(step).Add(c.size(start)), axis)
		}
		if count.varies() {
			filled = garbage
		}
		extents[axis] = count
	}
	return c.moved(x, extents, filled)
}

// paddedPad adds to a padded axis after its true end.
func paddedPad(c *call) *value {
	c.onlyPadded(0)
	s, mode := c.frame.symbols, c.textAttr("mode", "constant")
	x, extents, pads := c.in(0), extentsOf(c.arg(0)), c.intsFrom("pads", 1)
	for i, axis := range c.paddedAxes(pads, x.Rank()) {
		before, after, extent := pads[i], pads[i+len(pads)/2], extents[axis]
		extents[axis] = s.sum(extent, constant(before+after))
		if !extent.varies() || before == 0 && after == 0 {
			x = c.padAxis(x, axis, before, after)
			continue
		}
		provided(before >= 0 && after >= 0)
		at, size := c.positions(c.frame.room(extents[axis]), axis, x.Rank()).Sub(before), c.size(extent)
		if mode == "constant" {
			x = padConstant(x, axis, before, at.Size()-before-x.Dim(axis), c.padValue())
			x = axle.Where(at.Less(size), x, c.padValue())
		} else {
			x = takeUnchecked(x, padSource(mode, at, size), axis)
		}
	}
	return c.moved(x, extents, garbage)
}

// concatenated writes each part after the true end of those before it. For a cache that is an Update, which works in place.
func (c *call) concatenated(axis int, parts ...*value) *value {
	parts = slices.DeleteFunc(slices.Clone(parts), func(v *value) bool { return sizeOf(v.shape) == 0 })
	provided(len(parts) > 0)
	s, extents := c.frame.symbols, extentsOf(parts[0])
	axis = c.axis(axis, len(extents))
	ends, filled := []series{constant(0)}, zeros
	for i, part := range parts {
		own := extentsOf(part)
		ends = append(ends, s.sum(ends[i], own[axis]))
		own[axis] = extents[axis]
		provided(slices.Equal(own, extents) && part.dtype == parts[0].dtype)
		filled = min(filled, movedFilling(part))
	}
	extents[axis] = ends[len(parts)]
	if countVarying(ends) == 0 {
		return c.moved(axle.Concat(axis, c.tensors(parts)...), extents, filled)
	}
	room, x := c.frame.room(extents[axis]), c.tensor(parts[0])
	for i, part := range parts[1:] {
		if countVarying(ends[:i+2]) == 0 { // two padded parts may add up to a fixed size, and still need a write
			x = axle.Concat(axis, x, c.tensor(part))
			continue
		}
		x = padConstant(x, axis, 0, room-x.Dim(axis), c.zero(x.DType()))
		start := c.size(ends[i+1])
		if extentsOf(part)[axis].varies() {
			from := c.positions(room, axis, x.Rank()).Sub(start)
			x = axle.Where(from.Less(0), x, takeUnchecked(c.tensor(part), from, axis))
		} else {
			x = c.writtenAt(x, axis, start, c.tensor(part))
		}
	}
	return c.moved(padConstant(x, axis, 0, room-x.Dim(axis), c.zero(x.DType())), extents, filled)
}

// writtenAt returns x with a window along an axis, which fits there from an Int64 scalar on.
func (c *call) writtenAt(x *tensor, axis int, start, window *tensor) *tensor {
	// Under Map an Update rewrites the whole cache, but a scatter still touches only the new token.
	scatters := c.frame.symbols.bucket.mapped && window.Dim(axis) == 1
	return bridge.Apply("Concat", []*tensor{x, start, window}, func(in []*ir.Node) (*ir.Node, error) {
		whole, at, fresh := in[0].Fold(axis), in[1], in[2].Fold(axis)
		if scatters {
			return whole.Scatter(ir.Update, at.Reshape(1, 1, 1), fresh).Reshape(in[0].Shape...), nil
		}
		return whole.Update(at, fresh).KnownInRange().Reshape(in[0].Shape...), nil
	})
}
