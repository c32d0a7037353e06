package onnx

import "github.com/axle/axle"

func init() {
	register("NegativeLogLikelihoodLoss", func(c *call) *tensor { return c.loss(widened(c.in(0))) })
	registerAll("SoftmaxCrossEntropyLoss", func(c *call) []*tensor {
		logs := logSoftmax(widened(c.in(0)), 1)
		return []*tensor{c.loss(logs), logs.Cast(c.arg(0).dtype)}
	})
}

// loss weighs and reduces the negated log-probabilities of the labels.
func (c *call) loss(logs *tensor) *tensor {
	labels := c.in(1).Cast(axle.Int64)
	counted := c.full(axle.Bool, true).BroadcastTo(labels.Shape()...)
	if c.hasAttr("ignore_index") {
		counted = labels.NotEqual(c.intAttr("ignore_index", 0))
	}
	labels = axle.Where(counted, labels, 0)
	weights := counted.Cast(logs.DType())
	if c.has(2) {
		weights = weights.Mul(widened(c.in(2)).Take(labels, 0))
	}
	each := axle.Where(counted, logs.TakeAlong(labels.Unsqueeze(1), 1).Squeeze(1).Neg().Mul(weights), 0)
	return choice(c, "reduction", "mean", map[string]*tensor{"none": each, "sum": each.Sum(), "mean": each.Sum().Div(weights.Sum())}).Cast(c.arg(0).dtype)
}
