package onnx

import (
	"slices"

	"github.com/axle/axle"
)

func init() {
	register("AffineGrid", affineGridOp)
	register("GridSample", gridSampleOp)
	register(microsoft+"GridSample", gridSampleOp)
}

func affineGridOp(c *call) *tensor {
	theta, size := widened(c.in(0)), c.ints(1)
	c.require(len(size) > 2, "the size is %v, with no spatial axis", size)
	image := size[2:]
	var coordinates []*tensor
	for axis, n := range slices.Backward(image) {
		at := c.positions(n, axis, len(image)).Cast(theta.DType()).Mul(2)
		if c.flag("align_corners") {
			at = at.Div(max(n-1, 1))
		} else {
			at = at.Add(1).Div(n)
		}
		coordinates = append(coordinates, at.Sub(1).BroadcastTo(image...))
	}
	points := axle.Stack(-1, append(coordinates, c.full(theta.DType(), 1, image...))...).Reshape(sizeOf(image), len(image)+1)
	return axle.Einsum("pk,nck->npc", points, theta).Reshape(slices.Concat(size[:1], image, []int{len(image)})...).Cast(c.arg(0).dtype)
}

// tap is one of the elements that each sample is made from.
type tap struct{ at, weight *tensor }

// gridTaps returns the taps along an axis of size n, for coordinates that run from -1 to 1.
func (c *call) gridTaps(coordinate *tensor, n int) (taps []tap) {
	low, length := -0.5, float64(n)
	if c.flag("align_corners") {
		low, length = 0, float64(n-1)
	}
	clamp := func(p *tensor) *tensor { return p.Maximum(0).Minimum(n - 1) }
	bringIn := choice(c, "padding_mode", "zeros", map[string]func(*tensor) *tensor{
		"zeros":  func(p *tensor) *tensor { return p },
		"border": clamp,
		"reflection": func(p *tensor) *tensor {
			return clamp(p.Sub(low).Mod(max(2*length, 1)).Sub(length).Abs().Neg().Add(length + low))
		},
	})
	add := func(at, weight *tensor) {
		at = bringIn(at)
		taps = append(taps, tap{clamp(at).Cast(axle.Int64), axle.Where(at.Equal(clamp(at)), weight, 0)})
	}
	p := coordinate.Add(1).Mul(length / 2).Add(low)
	switch choice(c, "mode", "linear", map[string]int{"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}) {
	case 1:
		add(bringIn(p).Round(), c.full(p.DType(), 1))
	case 2:
		p = bringIn(p)
		past := p.Sub(p.Floor())
		add(p.Floor(), oneLess(past))
		add(p.Floor().Add(1), past)
	default:
		const a = -0.75
		for offset := -1; offset <= 2; offset++ {
			at := p.Floor().Add(offset)
			if d := at.Sub(p).Abs(); offset == 0 || offset == 1 {
				add(at, d.Mul(a+2).Sub(a+3).Mul(d.Square()).Add(1))
			} else {
				add(at, d.Sub(1).Mul(d.Sub(2).Square()).Mul(a))
			}
		}
	}
	return taps
}

func gridSampleOp(c *call) *tensor {
	x, grid := widened(c.in(0)), widened(c.in(1))
	if dt := c.arg(0).dtype; dt.IsInt() && dt.Bits() > 16 {
		x = c.in(0).Cast(axle.Float64)
	}
	n := x.Rank() - 2
	c.require(n > 0 && grid.Rank() == x.Rank() && grid.Dim(0) == x.Dim(0) && grid.Dim(-1) == n, "a grid of %v does not suit an input of %v", grid.Shape(), x.Shape())
	places := grid.Shape()[1 : 1+n]
	// Both are [batch 1 places taps], with the taps of all the axes so far.
	at, weight := c.full(axle.Int64, 0, 1), c.full(grid.DType(), 1, 1)
	for axis, size := range x.Shape()[2:] {
		var ats, weights []*tensor
		for _, t := range c.gridTaps(grid.Slice(-1, n-1-axis, n-axis).Reshape(x.Dim(0), 1, sizeOf(places), 1), size) {
			ats, weights = append(ats, at.Mul(size).Add(t.at)), append(weights, weight.Mul(t.weight))
		}
		at, weight = axle.Concat(-1, ats...), axle.Concat(-1, weights...)
	}
	picked := x.Reshape(x.Dim(0), x.Dim(1), sizeOf(x.Shape()[2:])).TakeAlong(at.Reshape(x.Dim(0), 1, at.Dim(2)*at.Dim(3)), 2)
	sums := picked.Reshape(x.Dim(0), x.Dim(1), at.Dim(2), at.Dim(3)).Mul(weight.Cast(x.DType())).Sum(3)
	return sums.Reshape(slices.Concat(x.Shape()[:2], places)...).Cast(c.arg(0).dtype)
}
