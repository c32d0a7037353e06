package onnx

import (
	"math"
	"math/bits"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

// Pack takes codes as the digits of groups, lowest first, and lays the groups' bits end to end in words.
func init() {
	register("Pack", func(c *call) *tensor {
		to, p := dtypeOf(c.intAttr("output_type", 2)), c.packing()
		return c.alongLast(func(codes *tensor) *tensor {
			groups := c.undigits(codes.Cast(axle.Int64), p.radix, p.digits)
			return c.undigits(c.digits(groups, 2, p.width), 2, to.Bits()).Cast(to)
		})
	})
	register("Unpack", func(c *call) *tensor {
		count, wordBits, p := c.scalar(1, 0), c.arg(0).dtype.Bits(), c.packing()
		c.require(0 <= count && count <= mostElements, "the count is %d", count)
		width := ints.CeilDiv(count, p.digits) * p.width
		return c.alongLast(func(words *tensor) *tensor {
			c.require(words.Dim(-1) == ints.CeilDiv(width, wordBits), "%d words do not hold %d codes", words.Dim(-1), count)
			groups := c.undigits(c.digits(words.Cast(axle.Int64), 2, wordBits).Slice(-1, 0, width), 2, p.width)
			return c.digits(groups, p.radix, p.digits).Slice(-1, 0, count).Cast(axle.Uint8)
		})
	})
	checkAtLoad(func(c *call) { c.packing() }, "Pack", "Unpack")
}

// packing says that a group has so many digits of a radix, and takes width bits.
type packing struct{ radix, digits, width int }

func (c *call) packing() packing {
	grouped := c.hasAttr("radix")
	c.require(c.hasAttr("group_size") == grouped && c.hasAttr("bits") != grouped, "it must have either bits, or radix and group_size")
	p := packing{radix: c.intAttr("radix", 1<<c.intAttr("bits", 0)), digits: c.intAttr("group_size", 1)}
	values := 1
	for range p.digits {
		c.require(p.radix <= 256 && values <= math.MaxInt64/p.radix, "radix %d and group_size %d are too large", p.radix, p.digits)
		values *= p.radix
	}
	p.width = bits.Len(uint(values - 1))
	return p
}

// alongLast applies f, which works on the last axis, to the node's axis of its first input.
func (c *call) alongLast(f func(x *tensor) *tensor) *tensor {
	x := c.in(0)
	axis, last := c.axis(c.intAttr("axis", -1), x.Rank()), x.Rank()-1
	y := f(composite.MoveAxis(x, axis, last))
	checkUsable(y)
	return composite.MoveAxis(y, last, axis)
}

func (c *call) powers(radix, n int) *tensor {
	all := []int{1}
	for len(all) < n {
		all = append(all, all[len(all)-1]*radix)
	}
	return c.fromInts(axle.Int64, all)
}

// digits replaces each number along the last axis by its n lowest digits.
func (c *call) digits(x *tensor, radix, n int) *tensor {
	checkUsable(x)
	shape := x.Shape()
	shape[len(shape)-1] *= n
	if radix == 2 {
		return x.Unsqueeze(-1).ShiftRight(c.positions(n, 0, 1)).And(1).Reshape(shape...)
	}
	return x.Unsqueeze(-1).Div(c.powers(radix, n)).Mod(radix).Reshape(shape...)
}

// undigits undoes digits. Zeros fill the last number.
func (c *call) undigits(x *tensor, radix, n int) *tensor {
	checkUsable(x)
	shape := x.Shape()
	count := ints.CeilDiv(x.Dim(-1), n)
	shape[len(shape)-1] = count
	return x.Pad(-1, 0, count*n-x.Dim(-1), 0).Reshape(append(shape, n)...).Mul(c.powers(radix, n)).Sum(-1)
}
