package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/resample"
)

func init() {
	register("Resize", resizeOp)
	register("Upsample", resizeOp)
	checkAtLoad(func(c *call) { c.require(c.has(1) || c.has(2) || c.has(3), "it has neither scales nor sizes") }, "Resize")
}

// mostResized bounds a resized axis, whose weights are made on the host.
const mostResized = 1 << 24

// resizedAxis describes how one axis is resized.
type resizedAxis struct {
	axis, from, to int
	scale          float32
	start, end     float32 // of the region of interest
}

func (c *call) resizedAxes(shape []int) (all []resizedAxis) {
	var scales, region []float64
	var sizes []int
	switch {
	case c.hasAttr("scales"):
		scales = c.floatsAttr("scales")
	case c.opset < 11:
		scales = c.floats(1)
	default:
		scales, sizes = c.floats(2), c.ints(3)
		if c.crops() {
			region = c.floats(1)
		}
	}
	axes := c.axes(c.intsAttr("axes", upTo(len(shape))...), len(shape))
	n := len(axes)
	c.require(max(len(scales), len(sizes)) == n && min(len(scales), len(sizes)) == 0, "either scales or sizes must have %d values", n)
	c.require(!c.crops() || len(region) == 2*n, "the region of interest must have %d values", 2*n)
	for i, size := range sizes {
		scales = append(scales, float64(float32(size)/float32(shape[axes[i]])))
	}
	policy := c.textAttr("keep_aspect_ratio_policy", "stretch")
	for i, axis := range axes {
		r := resizedAxis{axis: axis, from: shape[axis], scale: float32(scales[i]), end: 1}
		to := math.Floor(float64(r.scale * float32(r.from)))
		if len(sizes) > 0 && policy == "stretch" {
			to = float64(sizes[i])
		} else if len(sizes) > 0 {
			r.scale = float32(choice(c, "keep_aspect_ratio_policy", "", map[string]float64{"not_larger": slices.Min(scales), "not_smaller": slices.Max(scales)}))
			to = math.Round(float64(r.scale * float32(r.from)))
		}
		if c.crops() {
			r.start, r.end = float32(region[i]), float32(region[n+i])
		}
		if to == float64(r.from) && c.flag("antialias") {
			r.scale = 1 // as in ONNX Runtime
		}
		r.to = int(to)
		if to != float64(r.from) || to > 0 && (r.scale != 1 || r.start != 0 || r.end != 1) {
			c.require(r.from > 0 && to >= 0 && to <= mostResized, "axis %d cannot go from size %d to %v", axis, r.from, to)
			all = append(all, r)
		}
	}
	if !slices.ContainsFunc(all, func(r resizedAxis) bool { return r.to != r.from || c.crops() }) {
		return nil // ONNX Runtime copies an input whose shape the scales leave as it is
	}
	return all
}

func (c *call) crops() bool {
	return c.textAttr("coordinate_transformation_mode", "") == "tf_crop_and_resize"
}

// positions says where in the input each element of the result lies. Each step is rounded to float32, as the scales
// are and as in ONNX Runtime, since a last digit decides which element is nearest. The conversions forbid fusing two.
func (r resizedAxis) positions(c *call, otherwise string) []float64 {
	last, steps := float32(r.from-1), float32(r.to-1)
	centred := func(x float32) float32 { return (x+0.5)/r.scale - 0.5 }
	unlessSingle := func(at, single float32) float32 {
		if r.to == 1 {
			return single
		}
		return at
	}
	place := choice(c, "coordinate_transformation_mode", otherwise, map[string]func(x float32) float32{
		"half_pixel": centred,
		"half_pixel_symmetric": func(x float32) float32 {
			offset := float32(float32(r.from) / 2 * (1 - float32(r.to)/float32(r.scale*float32(r.from))))
			return float32(float64(offset) + (float64(x)+0.5)/float64(r.scale) - 0.5)
		},
		"pytorch_half_pixel":   func(x float32) float32 { return unlessSingle(centred(x), 0) },
		"tf_half_pixel_for_nn": func(x float32) float32 { return (x + 0.5) / r.scale },
		"asymmetric":           func(x float32) float32 { return x / r.scale },
		"align_corners":        func(x float32) float32 { return unlessSingle(x*last/steps, 0) },
		"tf_crop_and_resize": func(x float32) float32 {
			return unlessSingle(float32(r.start*last)+x*(r.end-r.start)*last/steps, (r.start+r.end)*last/2)
		},
	})
	c.reserve(r.to, 48)
	all := make([]float64, r.to)
	for i := range all {
		all[i] = float64(place(float32(i)))
		c.require(!math.IsNaN(all[i]), "the region of interest is not a number")
	}
	return all
}

func resizeOp(c *call) *tensor {
	x, dt := c.in(0), c.arg(0).dtype
	transformation, rounding := "half_pixel", "round_prefer_floor"
	for _, r := range resample.Order(c.resizedAxes(x.Shape()), func(r resizedAxis) bool { return r.to > r.from }) {
		if c.opset < 11 {
			transformation, rounding = "asymmetric", "floor"
			if r.scale < 1 {
				rounding = "ceil"
			}
		}
		positions := r.positions(c, transformation)
		inside := make([]int, r.to)
		for i, p := range positions {
			inside[i] = ints.Bit(p >= 0 && p <= float64(r.from-1))
		}
		if r.to == 0 {
			x = x.Slice(r.axis, 0, 0)
		} else if c.textAttr("mode", "nearest") == "nearest" {
			x = c.pickNearest(x, r.axis, positions, rounding)
		} else {
			x = c.interpolate(x, r, positions)
		}
		checkUsable(x)
		if c.crops() {
			shape := append([]int{r.to}, slices.Repeat([]int{1}, x.Rank()-r.axis-1)...)
			outside := c.full(axle.Float32, c.floatAttr("extrapolation_value", 0)).Cast(x.DType())
			x = axle.Where(c.fromInts(axle.Bool, inside, shape...), x, outside)
		}
	}
	if dt.IsFloat() || !x.DType().IsFloat() {
		return x.Cast(dt)
	}
	// The text does not say how integers are rounded. ONNX Runtime cuts a linear result toward zero, and rounds others.
	// The nudge keeps a result that is whole, but for the errors of its weights, from losing one.
	if c.textAttr("mode", "") == "linear" && !c.flag("antialias") {
		return x.Add(x.Sign().Mul(0x1p-12)).Cast(dt)
	}
	return x.Round().Cast(dt)
}

func (c *call) pickNearest(x *tensor, axis int, positions []float64, rounding string) *tensor {
	const tie = 1e-6 // so near a half is a half, as in ONNX Runtime
	round := choice(c, "nearest_mode", rounding, map[string]func(float64) float64{
		"floor": math.Floor, "ceil": math.Ceil,
		"round_prefer_floor": func(p float64) float64 { return math.Ceil(p - 0.5 - tie) },
		"round_prefer_ceil":  func(p float64) float64 { return math.Floor(p + 0.5 + tie) },
	})
	for i, p := range positions {
		positions[i] = round(p)
	}
	return resample.Pick(x, axis, positions, c.own)
}

func (c *call) interpolate(x *tensor, r resizedAxis, positions []float64) *tensor {
	filter := choice(c, "mode", "", map[string]resample.Filter{"linear": resample.Linear(), "cubic": resample.Cubic(c.floatAttr("cubic_coeff_a", -0.75))})
	filter.DropOutside = c.flag("exclude_outside")
	if c.flag("antialias") && r.scale < 1 {
		filter = filter.Widened(1 / float64(r.scale))
	}
	c.require(filter.Taps() <= mostRead, "each element would be made from %d", filter.Taps())
	c.reserve(r.to*filter.Taps(), 40)
	if x.DType().IsInt() && x.DType().Bits() > 8 {
		x = x.Cast(axle.Float64)
	}
	return filter.At(widened(x), r.axis, positions, c.own)
}
