package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/resample"
)

func init() {
	register("Resize", resizeOp)
	register("Upsample", resizeOp)
}

// mostResized bounds a resized axis, whose weights are made on the host.
const mostResized = 1 << 24

// resizing is what happens to one axis.
type resizing struct {
	axis, from, to int
	scale          float64
	start, end     float64 // of the region of interest
}

func (c *call) resizings(x *tensor) (all []resizing) {
	var scales, region []float64
	var sizes []int
	switch {
	case c.hasAttr("scales"):
		scales = c.floatsAttr("scales")
	case c.opset < 11:
		scales = c.floats(1)
	default:
		region, scales, sizes = c.floats(1), c.floats(2), c.ints(3)
	}
	axes := c.axes(c.intsAttr("axes", upTo(x.Rank())...), x.Rank())
	n := len(axes)
	c.require(max(len(scales), len(sizes)) == n && min(len(scales), len(sizes)) == 0, "either scales or sizes must have %d values", n)
	for i, size := range sizes {
		scales = append(scales, float64(size)/float64(x.Dim(axes[i])))
	}
	policy := c.textAttr("keep_aspect_ratio_policy", "stretch")
	for i, axis := range axes {
		r := resizing{axis: axis, from: x.Dim(axis), scale: scales[i], end: 1}
		to := math.Floor(float64(float32(r.scale) * float32(r.from)))
		if len(sizes) > 0 && policy == "stretch" {
			to = float64(sizes[i])
		} else if len(sizes) > 0 {
			r.scale = choice(c, "keep_aspect_ratio_policy", "", map[string]float64{"not_larger": slices.Min(scales), "not_smaller": slices.Max(scales)})
			to = math.Round(r.scale * float64(r.from))
		}
		if len(region) == 2*n {
			r.start, r.end = region[i], region[n+i]
		}
		if r.to = int(to); to != float64(r.from) || to > 0 && (r.scale != 1 || r.start != 0 || r.end != 1) {
			c.require(r.from > 0 && to >= 1 && to <= mostResized, "axis %d cannot go from size %d to %v", axis, r.from, to)
			all = append(all, r)
		}
	}
	return all
}

// choice looks a text attribute up among the values that it may have.
func choice[T any](c *call, name, otherwise string, among map[string]T) T {
	v, ok := among[c.textAttr(name, otherwise)]
	if !ok {
		c.unsupported("%s %q", name, c.textAttr(name, otherwise))
	}
	return v
}

// positions says where in the input each element of the result lies.
func (r resizing) positions(c *call, otherwise string) []float64 {
	last, exact := float64(r.from-1), r.scale*float64(r.from)
	centred := func(x float64) float64 { return (x+0.5)/r.scale - 0.5 }
	unlessSingle := func(at, single float64) float64 {
		if r.to == 1 {
			return single
		}
		return at
	}
	place := choice(c, "coordinate_transformation_mode", otherwise, map[string]func(x float64) float64{
		"half_pixel":           centred,
		"half_pixel_symmetric": func(x float64) float64 { return centred(x) + float64(r.from)/2*(1-float64(r.to)/exact) },
		"pytorch_half_pixel":   func(x float64) float64 { return unlessSingle(centred(x), 0) },
		"tf_half_pixel_for_nn": func(x float64) float64 { return (x + 0.5) / r.scale },
		"asymmetric":           func(x float64) float64 { return x / r.scale },
		"align_corners":        func(x float64) float64 { return unlessSingle(x*last/(exact-1), 0) },
		"tf_crop_and_resize": func(x float64) float64 {
			return unlessSingle(r.start*last+x*(r.end-r.start)*last/(exact-1), (r.start+r.end)*last/2)
		},
	})
	all := make([]float64, r.to)
	for i := range all {
		// In float32, as the scales are, a position that is meant to be whole or half is exactly that.
		all[i] = float64(float32(place(float64(i))))
		c.require(!math.IsNaN(all[i]), "the region of interest is not a number")
	}
	return all
}

func resizeOp(c *call) *tensor {
	x, dt := c.in(0), c.arg(0).dtype
	mode, transformation, rounding := c.textAttr("mode", "nearest"), "half_pixel", "round_prefer_floor"
	for _, r := range c.resizings(x) {
		if c.opset < 11 {
			if transformation, rounding = "asymmetric", "floor"; r.scale < 1 {
				rounding = "ceil"
			}
		}
		positions := r.positions(c, transformation)
		inside := make([]int, r.to)
		for i, p := range positions {
			inside[i] = bit(p >= 0 && p <= float64(r.from-1))
		}
		if mode == "nearest" {
			round := choice(c, "nearest_mode", rounding, map[string]func(float64) float64{
				"floor": math.Floor, "ceil": math.Ceil,
				"round_prefer_floor": func(p float64) float64 { return math.Ceil(p - 0.5) },
				"round_prefer_ceil":  func(p float64) float64 { return math.Floor(p + 0.5) },
			})
			for i, p := range positions {
				positions[i] = round(p)
			}
			x = resample.Pick(x, r.axis, positions, c.own)
		} else {
			if !dt.IsFloat() {
				c.unsupported("interpolating %v", dt)
			}
			filter := choice(c, "mode", "", map[string]resample.Filter{"linear": resample.Linear(), "cubic": resample.Cubic(c.floatAttr("cubic_coeff_a", -0.75))})
			if filter.DropOutside = c.flag("exclude_outside"); c.flag("antialias") && r.scale < 1 {
				filter = filter.Widened(1 / r.scale)
			}
			x = filter.At(widened(x), r.axis, positions, c.own)
		}
		if check(x.Err()); c.textAttr("coordinate_transformation_mode", "") == "tf_crop_and_resize" {
			shape := append([]int{r.to}, slices.Repeat([]int{1}, x.Rank()-r.axis-1)...)
			outside := c.full(axle.Float32, c.floatAttr("extrapolation_value", 0)).Cast(x.DType())
			x = axle.Where(c.fromInts(axle.Bool, inside, shape...), x, outside)
		}
	}
	return x.Cast(dt)
}
