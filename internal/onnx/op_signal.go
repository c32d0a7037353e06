package onnx

import (
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

func init() {
	register("MelWeightMatrix", melWeightMatrixOp)
	// Each window is a sum of cosines, with these weights.
	for name, weights := range map[string][]float64{
		"HannWindow": {0.5, -0.5}, "HammingWindow": {25.0 / 46, -21.0 / 46}, "BlackmanWindow": {0.42, -0.5, 0.08},
	} {
		register(name, func(c *call) *tensor {
			n, weights := c.scalar(0, 0), weights
			if name == "HammingWindow" && c.opset >= 29 {
				weights = []float64{c.floatAttr("alpha", 0.54), -c.floatAttr("beta", 0.46)}
			}
			angle := c.positions(n, 0, 1).Cast(axle.Float32).Mul(2 * math.Pi / float64(n-1+ints.Bit(c.intAttr("periodic", 1) != 0)))
			sum := c.full(axle.Float32, weights[0], n)
			for i, w := range weights[1:] {
				sum = sum.Add(angle.Mul(i + 1).Cos().Mul(w))
			}
			return sum.Cast(dtypeOf(c.intAttr("output_datatype", 1)))
		})
	}
}

// melWeightMatrixOp gives each band a triangle over the bins of a spectrum, which peaks at 1.
func melWeightMatrixOp(c *call) *tensor {
	bands, length, rate := c.scalar(0, 0), c.scalar(1, 0), c.scalar(2, 0)
	c.require(bands >= 0 && bands <= mostItems && rate > 0, "there are %d bands at a rate of %d", bands, rate)
	mel := func(i int) float64 { return 2595 * math.Log10(1+c.floats(i)[0]/700) }
	low, step := mel(3), (mel(4)-mel(3))/float64(bands+2)
	bins := make([]float64, bands+2)
	for i := range bins {
		hertz := 700 * (math.Pow(10, (low+float64(i)*step)/2595) - 1)
		bins[i] = math.Floor(float64(length+1) * hertz / float64(rate))
	}
	edge := func(i int) *tensor { return c.tensor(hostValue(axle.Float32, bins[i:][:bands], bands)) }
	from, peak, to, bin := edge(0), edge(1), edge(2), c.positions(length/2+1, 0, 2).Cast(axle.Float32)
	slope := axle.Where(bin.Less(peak), bin.Sub(from).Div(peak.Sub(from)), to.Sub(bin).Div(to.Sub(peak)))
	return axle.Where(bin.Equal(peak), 1, slope.Maximum(0)).Cast(dtypeOf(c.intAttr("output_datatype", 1)))
}
