package onnx

func init() {
	registerAll("TopK", func(c *call) []*tensor {
		x, k := c.in(0), c.scalar(1, c.intAttr("k", -1))
		axis := c.axis(c.intAttr("axis", -1), x.Rank())
		c.require(0 <= k && k <= x.Dim(axis), "k is %d, for an axis of size %d", k, x.Dim(axis))
		if c.intAttr("largest", 1) == 0 {
			at := x.ArgSort(axis).Slice(axis, 0, k)
			return []*tensor{x.TakeAlong(at, axis), at}
		}
		values, at := x.TopK(k, axis)
		return []*tensor{values, at}
	})
}
