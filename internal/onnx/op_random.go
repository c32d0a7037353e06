package onnx

import (
	"math"
	"math/rand/v2"

	"github.com/axle/axle"
	"github.com/axle/axle/random"
)

func init() {
	normal := func(c *call, key *tensor, dt axle.DType, shape []int) *tensor {
		return random.Normal(key, dt, shape...).Mul(c.floatAttr("scale", 1)).Add(c.floatAttr("mean", 0))
	}
	uniform := func(c *call, key *tensor, dt axle.DType, shape []int) *tensor {
		low := c.floatAttr("low", 0)
		return random.Uniform(key, dt, shape...).Mul(c.floatAttr("high", 1) - low).Add(low)
	}
	for name, draw := range map[string]func(*call, *tensor, axle.DType, []int) *tensor{"RandomNormal": normal, "RandomUniform": uniform} {
		register(name, func(c *call) *tensor { return draw(c, c.key(), c.dtypeAttr(axle.Float32), c.attr("shape").ints) })
		register(name+"Like", func(c *call) *tensor { return draw(c, c.key(), c.dtypeAttr(c.arg(0).dtype), c.arg(0).shape) })
		operators[name].varies, operators[name+"Like"].varies = true, true
	}
	register("Bernoulli", func(c *call) *tensor {
		p := widened(c.in(0))
		return random.Uniform(c.key(), p.DType(), p.Shape()...).Less(p).Cast(c.dtypeAttr(c.arg(0).dtype))
	})
	register("Multinomial", func(c *call) *tensor {
		logs := widened(c.in(0))
		c.require(logs.Rank() == 2 && logs.Dim(1) > 0, "the input is %v, not [batch classes]", logs.Shape())
		draws := random.Uniform(c.key(), logs.DType(), logs.Dim(0), c.intAttr("sample_size", 1), 1)
		below := logs.Softmax(1).CumSum(1).Unsqueeze(1)
		passed := below.LessEqual(draws.Mul(below.Slice(2, logs.Dim(1)-1, logs.Dim(1))))
		return passed.Cast(axle.Int32).Sum(2).Minimum(logs.Dim(1) - 1).Cast(c.dtypeAttr(axle.Int32))
	})
	operators["Bernoulli"].varies, operators["Multinomial"].varies = true, true
}

func (c *call) dtypeAttr(otherwise axle.DType) axle.DType {
	if code := c.intAttr("dtype", 0); code != 0 {
		return dtypeOf(code)
	}
	return otherwise
}

// key is new in every run, which a trace could not be. A node with a seed gives the same series after each load.
func (c *call) key() *tensor {
	if c.frame.traced || c.frame.speculative {
		check(errNeedsValues)
	}
	seed := rand.Uint64()
	if c.hasAttr("seed") {
		seed = rand.NewPCG(math.Float64bits(c.floatAttr("seed", 0)), c.draws.Add(1)).Uint64()
	}
	return c.own(random.Key(c.device, seed))
}
