package onnx

import "github.com/axle/axle"

func init() {
	register("Add", func(c *call) *axle.Tensor { return c.in(0).Add(c.in(1)) })
}
