package onnx

import (
	"math"

	"github.com/axle/axle"
)

// These sample an image between its pixels, at places that are inputs.
func init() {
	register("RoiAlign", roiAlignOp)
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
	if choice(c, "coordinate_transformation_mode", []string{"output_half_pixel", "half_pixel"}[bit(c.opset >= 16)],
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
	image := c.checkedIndices(c.in(2), x.Dim(0)).Reshape(regions.Dim(0), 1, 1, 1, 1)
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

func deformConvOp(c *call) *tensor {
	x, w, offsets := widened(c.in(0)), widened(c.in(1)), widened(c.in(2))
	if x.Rank() != 4 {
		c.unsupported("an input of %d axes", x.Rank())
	}
	window, groups, sets := c.windowOf(w), c.intAttr("group", 1), c.intAttr("offset_group", 1)
	c.require(len(window) == 2 && offsets.Rank() == 4 && groups > 0 && sets > 0, "the weights are %v and the offsets %v", w.Shape(), offsets.Shape())
	s, batch, taps, places := c.givenSliding(2), x.Dim(0), sizeOf(window), offsets.Shape()[2:]

	// The axes are [batch sets window... places...], and then the two pixels on either side.
	offsets = offsets.Reshape(batch, sets, window[0], window[1], 2, places[0], places[1])
	var sides [2]tap
	for i := range sides {
		grid := c.positions(window[i], 2+i, 6).Mul(s.Dilation[i]).Add(c.positions(places[i], 4+i, 6).Mul(s.Stride[i])).Sub(s.Pad[i])
		sides[i] = c.between(offsets.Slice(4, i, i+1).Squeeze(4).Add(grid.Cast(x.DType())), x.Dim(2+i))
	}
	n := taps * sizeOf(places)
	at := sides[0].at.Unsqueeze(-1).Mul(x.Dim(3)).Add(sides[1].at.Unsqueeze(-2)).Reshape(batch, sets, 1, 4*n)
	weight := sides[0].weight.Unsqueeze(-1).Mul(sides[1].weight.Unsqueeze(-2)).Reshape(batch, sets, 1, n, 4)
	each := x.Dim(1) / sets
	samples := x.Reshape(batch, sets, each, x.Dim(2)*x.Dim(3)).TakeAlong(at, 3).Reshape(batch, sets, each, n, 4).Mul(weight).Sum(4)
	if c.has(4) {
		samples = samples.Mul(widened(c.in(4)).Reshape(batch, sets, 1, n))
	}
	y := w.Reshape(groups, w.Dim(0)/groups, w.Dim(1)*taps).MatMul(samples.Reshape(batch, groups, w.Dim(1)*taps, sizeOf(places)))
	if y = y.Reshape(batch, w.Dim(0), places[0], places[1]); c.has(3) {
		y = y.Add(c.along(widened(c.in(3)), y, 1))
	}
	return y.Cast(c.arg(0).dtype)
}
