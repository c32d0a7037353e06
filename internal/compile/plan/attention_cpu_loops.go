package plan

import "github.com/axle/axle/internal/compile/kernel"

// each counts from zero.
func (c *cpuAttention) each(end kernel.Value, step int, body func(i kernel.Value)) {
	c.b.For(c.fixed(0), end, c.fixed(step), body)
}

// eachRow gives body each row's place in a strip, in the block and among all rows. Those past the end repeat the last.
func (c *cpuAttention) eachRow(strip kernel.Value, body func(i, row kernel.Value, at *index)) {
	last := c.size(c.rows - 1)
	c.each(c.fixed(c.height), 1, func(i kernel.Value) {
		row := c.add(strip, i)
		body(i, row, c.variable(c.b.Op(kernel.Min, c.add(c.at.top, row), last), c.rows, false))
	})
}

// eachKey covers a tile with the lanes, and gives body the first one's place in it.
func (c *cpuAttention) eachKey(from, keys kernel.Value, body func(first kernel.Value, key *index, guard kernel.Value)) {
	whole := c.b.Op(kernel.And, keys, c.fixed(-c.lanes))
	c.each(whole, c.lanes, func(first kernel.Value) {
		body(first, c.variable(c.add(c.add(from, first), c.lane()), c.keys, false), kernel.None)
	})
	c.b.If(c.less(whole, keys), func() {
		i := c.add(whole, c.lane())
		body(whole, c.variable(c.add(from, i), c.keys, true), c.less(i, keys))
	})
}

// keyAt is key first+i, or the group's last.
func (c *cpuAttention) keyAt(first kernel.Value, i int) *index {
	return c.variable(c.b.Op(kernel.Min, c.add(first, c.fixed(i)), c.sub(c.at.to, c.fixed(1))), c.keys, false)
}

// along covers the padded length of n features or values with the lanes.
func (c *cpuAttention) along(n, padded int, body func(first kernel.Value, at *index, guard kernel.Value)) {
	c.each(c.fixed(padded), c.lanes, func(first kernel.Value) {
		at, guard := c.columnsFrom(first, n, roundUp(padded, c.lanes))
		body(first, at, guard)
	})
}

func (c *cpuAttention) columnsFrom(first kernel.Value, n, padded int) (*index, kernel.Value) {
	v := c.add(first, c.lane())
	if n == padded {
		return c.variable(v, n, false), kernel.None
	}
	return c.variable(v, n, true), c.less(v, c.fixed(n))
}

func (c *cpuAttention) offset(row kernel.Value, pitch int, column kernel.Value) kernel.Value {
	return c.add(c.mul(row, c.fixed(pitch)), column)
}

func (c *cpuAttention) ownVector(row kernel.Value) kernel.Value { return c.mul(row, c.fixed(c.lanes)) }

func (c *cpuAttention) getVector(m kernel.MemID, at kernel.Value) kernel.Value {
	return c.b.Load(m, c.add(at, c.lane()), kernel.None)
}

func (c *cpuAttention) setVector(m kernel.MemID, at, x kernel.Value) {
	c.b.Store(m, c.add(at, c.lane()), kernel.None, x)
}
