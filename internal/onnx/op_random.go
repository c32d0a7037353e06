package onnx

import (
	"math"
	"math/rand/v2"

	"github.com/axle/axle"
	"github.com/axle/axle/random"
)

func init() {
	register("RandomNormal", func(c *call) *tensor { return c.normal(axle.Float32, c.attr("shape").ints) })
	register("RandomNormalLike", func(c *call) *tensor { return c.normal(c.arg(0).dtype, c.arg(0).shape) })
	operators["RandomNormal"].varies, operators["RandomNormalLike"].varies = true, true
}

// normal draws anew in every run, which a trace could not. A node with a seed gives the same series after each load.
func (c *call) normal(dt axle.DType, shape []int) *tensor {
	if c.frame.inBody {
		c.unsupported("a random number in a branch or a loop")
	}
	if c.frame.traced {
		check(errNeedsValues)
	}
	if c.hasAttr("dtype") {
		dt = dtypeOf(c.intAttr("dtype", 0))
	}
	seed := rand.Uint64()
	if c.hasAttr("seed") {
		seed = rand.NewPCG(math.Float64bits(c.floatAttr("seed", 0)), c.draws.Add(1)).Uint64()
	}
	return random.Normal(c.own(random.Key(c.device, seed)), dt, shape...).Mul(c.floatAttr("scale", 1)).Add(c.floatAttr("mean", 0))
}
