package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// These sample an image between its pixels, at places that are inputs.
func init() {
	register("RoiAlign", roiAlignOp)
	register("MaxRoiPool", maxRoiPoolOp)
	checkAtLoad(func(c *call) { c.checkLengths(2, "pooled_shape") }, "MaxRoiPool")
	register("DeformConv", deformConvOp)
}

// between returns the two pixels around each position, along a new last axis, in an axis of size n.
// One that is outside it has no weight.
func (c *call) between(p *tensor, n int) tap {
	at := p.Floor().Unsqueeze(-1).Add(c.positions(2, 0, 1).Cast(p.DType()))
	inside := at.GreaterEqual(0).And(at.Less(n))
	return tap{axle.Where(inside, at, 0).Cast(axle.Int64), axle.Where(inside, oneLess(at.Sub(p.Unsqueeze(-1)).Abs()), 0)}
}

// regionSamples spreads samples over each of the bins between two edges, which are [regions 1 1].
// The taps are [regions bins samples*2], and used says which of those count, since regions differ in that.
func (c *call) regionSamples(from, to *tensor, bins, n int) (t tap, used *tensor) {
	scale := c.floatAttr("spatial_scale", 1)
	from, to = from.Mul(scale), to.Mul(scale)
	length := to.Sub(from)
	if choice(c, "coordinate_transformation_mode", []string{"output_half_pixel", "half_pixel"}[ints.Bit(c.opset >= 16)],
		map[string]bool{"half_pixel": true, "output_half_pixel": false}) {
		from = from.Sub(0.5)
	} else {
		length = length.Maximum(1)
	}
	width, most := length.Div(bins), c.intAttr("sampling_ratio", 0)
	count := c.full(width.DType(), most, width.Shape()...)
	if most <= 0 {
		count = width.Ceil()
		largest := tensorValue(count.Reshape(count.Size()).Pad(0, 0, 1, 1).Max().Cast(axle.Int64))
		most = decode[int](axle.Int64, c.frame.read(largest))[0]
	}
	sample := c.positions(most, 2, 3).Cast(width.DType())
	p := from.Add(c.positions(bins, 1, 3).Cast(width.DType()).Mul(width)).Add(sample.Add(0.5).Mul(width).Div(count.Maximum(1)))
	t = c.between(p.Maximum(0).Minimum(n-1), n)
	t.weight = axle.Where(p.GreaterEqual(-1).And(p.LessEqual(n)).Unsqueeze(-1), t.weight, 0)
	shape := []int{from.Dim(0), bins, 2 * most}
	return tap{t.at.Reshape(shape...), t.weight.Reshape(shape...)}, repeatAxis(sample.Less(count), 2, 3, 2)
}

func roiAlignOp(c *call) *tensor {
	x, regions := widened(c.in(0)), widened(c.in(1))
	c.require(x.Rank() == 4 && regions.Rank() == 2 && regions.Dim(1) == 4, "the image is %v and the regions %v", x.Shape(), regions.Shape())
	edge := func(i int) *tensor { return regions.Slice(1, i, i+1).Unsqueeze(2) }
	rows, usedRows := c.regionSamples(edge(1), edge(3), c.intAttr("output_height", 1), x.Dim(2))
	columns, usedColumns := c.regionSamples(edge(0), edge(2), c.intAttr("output_width", 1), x.Dim(3))

	// From here on the axes are [regions height width rows columns channels].
	down := func(t *tensor) *tensor { return t.Unsqueeze(2).Unsqueeze(4) }
	across := func(t *tensor) *tensor { return t.Unsqueeze(1).Unsqueeze(3) }
	image := c.checkedIndices(c.in(2), 0, x.Dim(0)).Reshape(regions.Dim(0), 1, 1, 1, 1)
	at := image.Mul(x.Dim(2)).Add(down(rows.at)).Mul(x.Dim(3)).Add(across(columns.at))
	pixels := x.Transpose(0, 2, 3, 1).Reshape(x.Dim(0)*x.Dim(2)*x.Dim(3), x.Dim(1))
	terms := pixels.Take(at, 0).Mul(down(rows.weight).Mul(across(columns.weight)).Unsqueeze(-1))
	used := down(usedRows).And(across(usedColumns)).Unsqueeze(-1)
	samples := used.Cast(x.DType()).Sum(3, 4).Div(4)
	y := axle.Where(used, terms, 0).Sum(3, 4).Div(samples)
	if choice(c, "mode", "avg", map[string]bool{"avg": false, "max": true}) {
		y = axle.Where(used, terms, math.Inf(-1)).Max(3, 4) // of the weighted pixels, as ONNX defines it
	}
	return axle.Where(samples.Greater(0), y, 0).Transpose(0, 3, 1, 2).Cast(c.arg(0).dtype)
}

// maxRoiPoolOp takes the greatest pixel of each bin, one axis after the other. An empty bin gives zero.
func maxRoiPoolOp(c *call) *tensor {
	x, regions := widened(c.in(0)), widened(c.in(1))
	c.require(x.Rank() == 4 && regions.Rank() == 2 && regions.Dim(1) == 5, "the image is %v and the regions %v", x.Shape(), regions.Shape())
	edge := func(i int) *tensor { // to the nearest pixel, and a half away from zero
		at := regions.Slice(1, i, i+1).Reshape(regions.Dim(0), 1, 1, 1, 1).Mul(c.floatAttr("spatial_scale", 1))
		return at.Abs().Add(0.5).Floor().Mul(at.Sign())
	}
	y := x.Take(regions.Slice(1, 0, 1).Squeeze(1).Cast(axle.Int64), 0)
	for i, bins := range c.intsAttr("pooled_shape") {
		from, to := edge(2-i), edge(4-i)
		width := to.Sub(from).Add(1).Maximum(1).Div(bins)
		bin, pixel := c.positions(bins, 3, 5).Cast(x.DType()), c.positions(x.Dim(2+i), 4, 5).Cast(x.DType()).Sub(from)
		inside := pixel.GreaterEqual(bin.Mul(width).Floor()).And(pixel.Less(bin.Add(1).Mul(width).Ceil()))
		y = axle.Where(inside, y.Transpose(0, 1, 3, 2).Unsqueeze(3), math.Inf(-1)).Max(4)
	}
	return axle.Where(y.Equal(math.Inf(-1)), 0, y).Cast(c.arg(0).dtype)
}

func deformConvOp(c *call) *tensor {
	x, w, offsets := widened(c.in(0)), widened(c.in(1)), widened(c.in(2))
	window, groups, sets := c.windowOf(w), c.intAttr("group", 1), c.intAttr("offset_group", 1)
	n := len(window)
	c.require(x.Rank() == n+2 && offsets.Rank() == n+2, "the input is %v, the weights %v and the offsets %v", x.Shape(), w.Shape(), offsets.Shape())
	s, batch, taps, places := c.givenSliding(n), x.Dim(0), sizeOf(window), offsets.Shape()[2:]
	samples := taps * sizeOf(places)

	// Both are [batch sets 1 samples corners], with the pixels on either side along all the axes so far.
	at, weight := c.full(axle.Int64, 0, 1), c.full(x.DType(), 1, 1)
	offsets = offsets.Reshape(batch, sets, taps, n, sizeOf(places))
	for i := range n {
		grid := c.positions(window[i], i, 2*n).Mul(s.Dilation[i]).Add(c.positions(places[i], n+i, 2*n).Mul(s.Stride[i])).Sub(s.Pad[i])
		grid = grid.BroadcastTo(slices.Concat(window, places)...).Reshape(samples).Cast(x.DType())
		side := c.between(offsets.Slice(3, i, i+1).Reshape(batch, sets, 1, samples).Add(grid), x.Dim(2+i))
		corners := []int{batch, sets, 1, samples, 2 << i}
		at = at.Unsqueeze(-1).Mul(x.Dim(2 + i)).Add(side.at.Unsqueeze(-2)).Reshape(corners...)
		weight = weight.Unsqueeze(-1).Mul(side.weight.Unsqueeze(-2)).Reshape(corners...)
	}
	each := x.Dim(1) / sets
	pixels := x.Reshape(batch, sets, each, sizeOf(x.Shape()[2:])).TakeAlong(at.Reshape(batch, sets, 1, samples<<n), 3)
	sampled := pixels.Reshape(batch, sets, each, samples, 1<<n).Mul(weight).Sum(4)
	if c.has(4) {
		sampled = sampled.Mul(widened(c.in(4)).Reshape(batch, sets, 1, samples))
	}
	y := w.Reshape(groups, w.Dim(0)/groups, w.Dim(1)*taps).MatMul(sampled.Reshape(batch, groups, w.Dim(1)*taps, sizeOf(places)))
	y = y.Reshape(append([]int{batch, w.Dim(0)}, places...)...)
	if c.has(3) {
		y = y.Add(c.along(widened(c.in(3)), y, 1))
	}
	return y.Cast(c.arg(0).dtype)
}
