package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// folders do the arithmetic on shapes, on the host. One returns nil to leave a case to the operator.
// Whatever is not folded here is still right, but costs a kernel and a wait when a size is read from it.
var folders = map[string]func(c *call) *value{}

// foldable reports whether every input is a few integers on the host.
func (c *call) foldable() bool {
	return !slices.ContainsFunc(c.args, func(v *value) bool {
		return v != nil && (v.data == nil || v.dtype != axle.Int64 && v.dtype != axle.Int32 && v.dtype != axle.Bool)
	})
}
