package onnx

import (
	"slices"

	"github.com/axle/axle"
)

// The padding rules of the ops that compute shapes.

// mostInTable bounds the elements of a table. Arithmetic on more is left to the device.
const mostInTable = mostRank

func init() {
	registerPadded(func(c *call) *value {
		extents := extentsOf(c.arg(0))
		start, count := sliceRange(c.intAttr("start", 0), c.intAttr("end", len(extents)), 1, len(extents))
		return tableOf(axle.Int64, extents[start:][:count], count)
	}, "Shape")
	registerPadded(func(c *call) *value {
		return tableOf(axle.Int64, c.atTrueSizes("size", func(c *call) []int { return []int{sizeOf(c.arg(0).shape)} }))
	}, "Size")
}

// tableOf is an ordinary value on the host if no element varies.
func tableOf(dt axle.DType, elements []series, shape ...int) *value {
	if countVarying(elements) > 0 {
		return &value{dtype: dt, shape: shape, padded: &padded{table: elements}}
	}
	return hostValue(dt, firstSamples(elements), shape...)
}

func firstSamples(elements []series) []int {
	list := make([]int, len(elements))
	for i, s := range elements {
		list[i] = s[0]
	}
	return list
}

// elementsOf takes a table, or integers on the host.
func elementsOf(v *value) []series {
	if isTable(v) {
		return v.padded.table
	}
	return constantsOf(decode[int](v.dtype, v.data))
}

// sizeIn returns input i, which is one integer on the host.
func (c *call) sizeIn(i int) series {
	if !isTable(c.arg(i)) {
		return constant(c.scalar(i, 0))
	}
	provided(sizeOf(c.arg(i).shape) == 1)
	return c.arg(i).padded.table[0]
}

// foldTables does arithmetic on sizes. It returns nil if the node is anything else.
func (c *call) foldTables() *value {
	fold := folders[c.operator.name]
	if _, reshapes := reshapers[c.operator.name]; reshapes {
		fold = func(c *call) *value { return c.operator.run(c)[0] }
	}
	if fold == nil || slices.ContainsFunc(c.args, func(v *value) bool { return v != nil && !isTable(v) && (v.data == nil || !isSize(v.dtype)) }) {
		return nil
	}
	sample := *c
	sample.args = slices.Clone(c.args)
	for i, v := range c.args {
		if isTable(v) {
			sample.args[i] = hostValue(v.dtype, firstSamples(v.padded.table), v.shape...)
		}
	}
	like := fold(&sample)
	if like == nil || !isSize(like.dtype) || sizeOf(like.shape) > mostInTable {
		return nil
	}
	if moved := c.moveElements(fold); moved != nil {
		return moved
	}
	found := c.atTrueSizes("fold", func(c *call) []int {
		v := fold(c)
		provided(v != nil)
		return slices.Concat(v.shape, decode[int](v.dtype, v.data))
	})
	rank := len(like.shape)
	provided(countVarying(found[:rank]) == 0)
	return tableOf(like.dtype, found[rank:], like.shape...)
}

// moveElements folds an op that only picks or joins elements, which needs no formula: it is run on their numbers.
// It returns nil for any other.
func (c *call) moveElements(fold func(c *call) *value) *value {
	data := 1
	if _, reshapes := reshapers[c.operator.name]; c.is("Concat") {
		data = len(c.args)
	} else if !reshapes && !c.is("Gather") && !c.is("Slice") || slices.ContainsFunc(c.args[1:], isTable) {
		return nil
	}
	var all []series
	numbered := *c
	numbered.args = slices.Clone(c.args)
	for i, v := range c.args[:data] {
		first := len(all)
		all = append(all, elementsOf(v)...)
		numbered.args[i] = hostValue(axle.Int64, upTo(len(all))[first:], v.shape...)
	}
	places := fold(&numbered)
	var picked []series
	for _, at := range decode[int](places.dtype, places.data) {
		picked = append(picked, all[at])
	}
	return tableOf(c.arg(0).dtype, picked, places.shape...)
}

// tableOnDevice makes a tensor of a table.
func (f *frame) tableOnDevice(v *value) *tensor {
	elements := make([]*tensor, len(v.padded.table))
	for i, s := range v.padded.table {
		elements[i] = f.onDeviceSize(s)
	}
	return axle.Stack(0, elements...).Cast(v.dtype).Reshape(v.shape...)
}
