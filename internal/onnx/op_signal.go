package onnx

import (
	"math"

	"github.com/axle/axle"
)

func init() {
	// Each window is a sum of cosines, with these weights.
	for name, weights := range map[string][]float64{
		"HannWindow": {0.5, -0.5}, "HammingWindow": {25.0 / 46, -21.0 / 46}, "BlackmanWindow": {0.42, -0.5, 0.08},
	} {
		register(name, func(c *call) *tensor {
			n, weights := c.scalar(0, 0), weights
			if name == "HammingWindow" && c.opset >= 29 {
				weights = []float64{c.floatAttr("alpha", 0.54), -c.floatAttr("beta", 0.46)}
			}
			angle := c.positions(n, 0, 1).Cast(axle.Float32).Mul(2 * math.Pi / float64(n-1+bit(c.intAttr("periodic", 1) != 0)))
			sum := c.full(axle.Float32, weights[0], n)
			for i, w := range weights[1:] {
				sum = sum.Add(angle.Mul(i + 1).Cos().Mul(w))
			}
			return sum.Cast(dtypeOf(c.intAttr("output_datatype", 1)))
		})
	}
}
