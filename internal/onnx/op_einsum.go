package onnx

import "github.com/axle/axle"

func init() {
	register("Einsum", func(c *call) *tensor { return axle.Einsum(c.textAttr("equation", ""), c.all()...) })
}
