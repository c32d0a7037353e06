package onnx

import (
	"cmp"
	"math"
	"strings"

	"github.com/axle/axle"
)

// DequantizePacked decodes the block formats of GGUF, but for those that index a large codebook.
func init() {
	register("DequantizePacked", func(c *call) *tensor {
		format, shape := c.ggufFormat(), c.intsAttr("shape")
		blocks := sizeOf(shape) / format.elements
		c.require(c.arg(0).dtype == axle.Uint8 && len(c.arg(0).shape) == 1 && c.arg(0).shape[0] == blocks*format.bytes,
			"the input is %v%v, not the %d bytes that shape %v takes", c.arg(0).dtype, c.arg(0).shape, blocks*format.bytes, shape)
		to := dtypeOf(cmp.Or(c.intAttr("output_dtype", 0), 1))
		if blocks == 0 {
			return c.full(to, 0, shape...)
		}
		return format.decode(ggufBlocks{c, c.in(0).Reshape(blocks, format.bytes)}).Reshape(shape...).Cast(to)
	})
	checkAtLoad(func(c *call) {
		shape, elements := c.intsAttr("shape"), c.ggufFormat().elements
		c.require(len(shape) > 0 && shape[len(shape)-1]%elements == 0, "shape %v does not end in a multiple of %d", shape, elements)
	}, "DequantizePacked")
}

type ggufFormat struct {
	elements, bytes int // in a block
	decode          func(b ggufBlocks) *tensor
}

func (c *call) ggufFormat() ggufFormat {
	return ggufFormats[strings.TrimPrefix(c.textAttr("format", ""), "gguf:")]
}

// ggufBlocks has a row of bytes for each block. Its methods take offsets in that, and return a row for each block.
type ggufBlocks struct {
	c     *call
	bytes *tensor
}

// fields splits n bytes into Int32 fields of some bits. A run of so many bytes gives all its lowest fields, then all the next.
func (b ggufBlocks) fields(at, n, bits, run int) *tensor {
	runs := b.bytes.Slice(1, at, at+n).Cast(axle.Int32).Reshape(-1, n/run, 1, run)
	shifts := b.c.positions(8/bits, 0, 2).Cast(axle.Int32).Mul(bits)
	return runs.ShiftRight(shifts).And(1<<bits-1).Reshape(-1, n*8/bits)
}

func (b ggufBlocks) unsigned(at, n int) *tensor { return b.fields(at, n, 8, n) }

func (b ggufBlocks) signed(at, n int) *tensor { return b.bytes.Slice(1, at, at+n).Bitcast(axle.Int8) }

func (b ggufBlocks) word(at int) *tensor {
	return b.unsigned(at, 1).Or(b.unsigned(at+1, 1).ShiftLeft(8))
}

func (b ggufBlocks) half(at int) *tensor {
	return b.word(at).Cast(axle.Uint16).Bitcast(axle.Float16).Cast(axle.Float32)
}

// times multiplies equal parts of each row of codes by the elements of that row of scales.
func (ggufBlocks) times(scales, codes *tensor) *tensor {
	parts := codes.Cast(axle.Float32).Reshape(codes.Dim(0), scales.Dim(1), -1)
	return parts.Mul(scales.Unsqueeze(2)).Reshape(codes.Shape()...)
}

// affine is times, less an offset for each part.
func (b ggufBlocks) affine(scales, offsets, codes *tensor) *tensor {
	return b.times(scales, codes).Reshape(codes.Dim(0), offsets.Dim(1), -1).Sub(offsets.Unsqueeze(2))
}

// fiveBits has the highest bit of 32 codes in four bytes, and then their low halves.
func (b ggufBlocks) fiveBits(at int) *tensor {
	return b.fields(at+4, 16, 4, 16).Or(b.fields(at, 4, 1, 1).ShiftLeft(4))
}

// sixBitScales is affine with the eight scales and offsets of Q4_K and Q5_K. The last four of each borrow the high bits of the first.
func (b ggufBlocks) sixBitScales(codes *tensor) *tensor {
	lows := b.fields(12, 4, 4, 4)
	eight := func(i int) *tensor {
		first := b.unsigned(4+4*i, 4)
		last := lows.Slice(1, 4*i, 4*i+4).Or(first.ShiftRight(6).ShiftLeft(4))
		return b.times(b.half(2*i), axle.Concat(1, first.And(63), last))
	}
	return b.affine(eight(0), eight(1), codes)
}

// trits reads base-3 digits from n bytes, each a fraction of 256: the first digit of every byte, then the next.
func (b ggufBlocks) trits(at, n, each int) *tensor {
	shifted := b.unsigned(at, n).Unsqueeze(1).Mul(b.c.powers(3, each).Cast(axle.Int32).Unsqueeze(1)).And(255)
	return shifted.Mul(3).ShiftRight(8).Reshape(-1, n*each)
}

var (
	nonLinear4 = []float64{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	twiceE2M1  = []float64{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

// halvedScales looks up a byte that is the scale of codes in twiceE2M1.
func (b ggufBlocks) halvedScales(n int, scale func(code int) float64) *tensor {
	values := make([]float64, 256)
	for code := range values {
		values[code] = scale(code) / 2
	}
	return b.c.lookUp(values, b.unsigned(0, n))
}

var ggufFormats = map[string]ggufFormat{
	"q1_0": {elements: 128, bytes: 18, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fields(2, 16, 1, 1).Mul(2).Sub(1)) }},
	"q2_0": {elements: 64, bytes: 18, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fields(2, 16, 2, 1).Sub(1)) }},
	"q4_0": {elements: 32, bytes: 18, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fields(2, 16, 4, 16).Sub(8)) }},
	"q4_1": {elements: 32, bytes: 20, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fields(4, 16, 4, 16)).Add(b.half(2)) }},
	"q5_0": {elements: 32, bytes: 22, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fiveBits(2).Sub(16)) }},
	"q5_1": {elements: 32, bytes: 24, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.fiveBits(4)).Add(b.half(2)) }},
	"q8_0": {elements: 32, bytes: 34, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.signed(2, 32)) }},
	"q8_1": {elements: 32, bytes: 36, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.signed(4, 32)) }},
	"q2_k": {elements: 256, bytes: 84, decode: func(b ggufBlocks) *tensor {
		both := b.unsigned(0, 16)
		return b.affine(b.times(b.half(80), both.And(15)), b.times(b.half(82), both.ShiftRight(4)), b.fields(16, 64, 2, 32))
	}},
	"q3_k": {elements: 256, bytes: 110, decode: func(b ggufBlocks) *tensor {
		scales := b.fields(96, 8, 4, 8).Or(b.fields(104, 4, 2, 4).ShiftLeft(4)).Sub(32)
		return b.times(b.times(b.half(108), scales), b.fields(32, 64, 2, 32).Or(b.fields(0, 32, 1, 32).ShiftLeft(2)).Sub(4))
	}},
	"q4_k": {elements: 256, bytes: 144, decode: func(b ggufBlocks) *tensor { return b.sixBitScales(b.fields(16, 128, 4, 32)) }},
	"q5_k": {elements: 256, bytes: 176, decode: func(b ggufBlocks) *tensor {
		return b.sixBitScales(b.fields(48, 128, 4, 32).Or(b.fields(16, 32, 1, 32).ShiftLeft(4)))
	}},
	"q6_k": {elements: 256, bytes: 210, decode: func(b ggufBlocks) *tensor {
		return b.times(b.times(b.half(208), b.signed(192, 16)), b.fields(0, 128, 4, 64).Or(b.fields(128, 64, 2, 32).ShiftLeft(4)).Sub(32))
	}},
	"q8_k": {elements: 256, bytes: 292, decode: func(b ggufBlocks) *tensor {
		return b.times(b.word(0).Or(b.word(2).ShiftLeft(16)).Bitcast(axle.Float32), b.signed(4, 256))
	}},
	"iq4_nl": {elements: 32, bytes: 18, decode: func(b ggufBlocks) *tensor { return b.times(b.half(0), b.c.lookUp(nonLinear4, b.fields(2, 16, 4, 16))) }},
	"iq4_xs": {elements: 256, bytes: 136, decode: func(b ggufBlocks) *tensor {
		scales := b.fields(4, 4, 4, 1).Or(b.fields(2, 2, 2, 1).ShiftLeft(4)).Sub(32)
		return b.times(b.times(b.half(0), scales), b.c.lookUp(nonLinear4, b.fields(8, 128, 4, 16)))
	}},
	"tq1_0": {elements: 256, bytes: 54, decode: func(b ggufBlocks) *tensor {
		return b.times(b.half(52), axle.Concat(1, b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)).Sub(1))
	}},
	"tq2_0": {elements: 256, bytes: 66, decode: func(b ggufBlocks) *tensor { return b.times(b.half(64), b.fields(0, 64, 2, 32).Sub(1)) }},
	"mxfp4": {elements: 32, bytes: 17, decode: func(b ggufBlocks) *tensor {
		scales := b.halvedScales(1, func(exponent int) float64 { return math.Ldexp(1, exponent-127) })
		return b.times(scales, b.c.lookUp(twiceE2M1, b.fields(1, 16, 4, 16)))
	}},
	"nvfp4": {elements: 64, bytes: 36, decode: func(b ggufBlocks) *tensor {
		// The scales are E4M3 without a sign. The NaN stands for zero, and with the top bit set for what its bits spell.
		e4m3 := float8s[17].values()[:127]
		scales := b.halvedScales(4, func(code int) float64 { return append(e4m3, 480*float64(code>>7))[code&127] })
		return b.times(scales, b.c.lookUp(twiceE2M1, b.fields(4, 32, 4, 8)))
	}},
}
