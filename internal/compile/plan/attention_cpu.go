package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// cpuAttention is an attention kernel being written for a CPU. A group takes a block of rows. It copies each tile
// of the keys and values once, and then takes a strip of rows at a time through both products and the softmax,
// so that scores never leave the first cache. A few rows read the keys and values where they lie.
type cpuAttention struct {
	*attending
	*emitter
	at attendingSite

	lanes, height int // of a vector, and of a strip
	inPlace       bool
	deep, wide    int // features and values, in whole vectors and whole register tiles
	across        int // vectors of values in a register tile

	// For each row of the block: its query, its sums of values, and a vector each for its peak and its total.
	queries, sumsOf, peaksOf, totalsOf kernel.MemID

	keyTile, valueTile kernel.MemID // [panels deep panel] and [keys wide]
	weights, fades     kernel.MemID // of a strip: [height keys], and what each row's earlier sums count for
}

const (
	cpuKeyTile     = 128
	panelVectors   = 2   // of keys in a register tile
	mostBlockRows  = 192 // a multiple of every strip's height
	leastBlockRows = 48  // that repay copying the keys
	shortestCut    = 512 // keys in a piece that is cut only to make more groups
)

func (a *attending) launchCPU() {
	t := a.planner.target
	c := &cpuAttention{attending: a, lanes: t.VectorBytes / a.sumType.Size(), height: 6, across: panelVectors}
	switch {
	case t.VectorBytes == 0:
		c.lanes = min(max(ceilPow2(a.columns), interpreterSpan), cpuKeyTile/panelVectors)
	case a.decodes():
		c.inPlace, c.height = true, ceilDiv(a.rows, ceilDiv(a.rows, fewRows))
		c.across = (t.Registers - 2) / (c.height + 1)
		if c.height == 1 {
			c.across = t.Registers / 2
		}
	case t.Registers >= 32:
		c.height = 12
	}
	if a.rows == 1 {
		c.height = 1
	}
	vectors := ceilDiv(a.columns, c.lanes)
	c.across = ceilDiv(vectors, ceilDiv(vectors, c.across))
	c.deep, c.wide = roundUp(a.features, c.lanes), roundUp(a.columns, c.across*c.lanes)

	blocks := max(ceilDiv(a.rows, mostBlockRows), min(a.rows/leastBlockRows, ceilDiv(groupsToAim, a.batch)))
	block := roundUp(ceilDiv(a.rows, blocks), c.height)
	a.cut(min(a.keys/shortestCut, groupsToAim/(a.batch*blocks)), cpuKeyTile)

	c.emitter = a.planner.newEmitter(a.stage.group, "attention", c.lanes)
	var groups int
	c.at, groups = a.site(c.emitter, block)
	c.emit(c.b.Op(kernel.Min, c.size(block), c.sub(c.size(a.rows), c.at.top)))
	c.finish(groups, a.flops())
}

// emit writes the kernel for a block of so many rows.
func (c *cpuAttention) emit(count kernel.Value) {
	b, capacity := c.b, mostBlockRows
	if c.inPlace || c.height == 1 {
		capacity = mostDecodingRows + c.height
	}
	array := func(n int) kernel.MemID { return b.Declare(kernel.Mem{Space: kernel.Shared, Type: c.sumType, Len: n}) }
	c.queries, c.sumsOf, c.peaksOf, c.totalsOf = array(capacity*c.deep), array(capacity*c.wide), array(capacity*c.lanes), array(capacity*c.lanes)
	c.weights, c.fades = array(c.height*cpuKeyTile), array(c.height*c.lanes)
	if !c.inPlace {
		c.keyTile, c.valueTile = array(cpuKeyTile*c.deep), array(cpuKeyTile*c.wide)
	}

	zero := c.literal(c.sumType, 0)
	c.each(count, c.height, func(strip kernel.Value) {
		c.eachRow(strip, func(_, row kernel.Value, at *index) {
			c.along(c.features, c.deep, func(first kernel.Value, feature *index, guard kernel.Value) {
				c.setVector(c.queries, c.offset(row, c.deep, first), c.orZero(guard, c.query(c.emitter, c.at.batch, at, feature, guard)))
			})
			c.each(c.fixed(c.wide), c.lanes, func(first kernel.Value) { c.setVector(c.sumsOf, c.offset(row, c.wide, first), zero) })
			c.setVector(c.peaksOf, c.ownVector(row), c.lowest(c.emitter))
			c.setVector(c.totalsOf, c.ownVector(row), zero)
		})
	})
	b.For(c.at.from, c.at.to, c.fixed(cpuKeyTile), func(from kernel.Value) {
		c.takeTile(count, from, b.Op(kernel.Min, c.sub(c.at.to, from), c.fixed(cpuKeyTile)))
	})
	c.each(count, 1, func(row kernel.Value) {
		total := c.shuffleJoin(graph.Sum, c.getVector(c.totalsOf, c.ownVector(row)), 1, c.lanes)
		peak, at := b.First(c.getVector(c.peaksOf, c.ownVector(row))), c.variable(c.add(c.at.top, row), c.rows, false)
		total = b.First(total)
		c.along(c.columns, c.columns, func(first kernel.Value, column *index, guard kernel.Value) {
			sums := [][]kernel.Value{{c.getVector(c.sumsOf, c.offset(row, c.wide, first))}}
			c.put(c.emitter, c.at, at, kernel.None, []run{{[]*index{column}, guard}}, sums, peak, total)
		})
	})
}

// takeTile adds the given number of keys to the sums of as many rows as count.
func (c *cpuAttention) takeTile(count, from, keys kernel.Value) {
	b := c.b
	take := func(strip kernel.Value) {
		if c.inPlace {
			c.dotsInPlace(strip, from, keys)
		} else {
			c.stripDots(strip, keys)
		}
		c.softmax(strip, from, keys)
		b.Barrier()
		c.addValues(strip, from, keys)
		b.Barrier()
	}
	if c.inPlace {
		defer c.prefetching(2 * cpuAhead)()
		c.each(count, c.height, take)
		return
	}
	spoilt := c.copyValues(from, keys)
	if c.seen == nil {
		c.copyKeys(from, keys)
		c.each(count, c.height, take)
		return
	}
	copied := b.Var(b.Bits(dtype.Bool, 0))
	c.each(count, c.height, func(strip kernel.Value) {
		b.If(b.Op(kernel.Or, spoilt, c.sees(strip, from, keys)), func() {
			b.If(b.Op(kernel.Not, b.Get(copied)), func() { c.copyKeys(from, keys) })
			b.Set(copied, b.Bits(dtype.Bool, 1))
			take(strip)
		})
	})
}

// sees reports whether any row of a strip may see any key of a tile.
func (c *cpuAttention) sees(strip, from, keys kernel.Value) kernel.Value {
	b := c.b
	found := b.Var(b.Bits(dtype.Bool, 0))
	c.eachRow(strip, func(_, _ kernel.Value, row *index) {
		some := b.Var(b.Get(found))
		c.eachKey(from, keys, func(_ kernel.Value, key *index, guard kernel.Value) {
			b.Set(some, b.Op(kernel.Or, b.Get(some), c.both(guard, c.seenAt(c.emitter, c.at.batch, row, key, guard))))
		})
		b.Set(found, c.inAnyLane(b.Get(some)))
		b.Break(b.Get(found))
	})
	return b.Get(found)
}

func (c *cpuAttention) inAnyLane(x kernel.Value) kernel.Value {
	return c.acrossLanes(c.shuffleJoin(graph.Max, x, 1, c.lanes), c.b.First)
}

// copyValues fills the tile of values, and reports whether any is not finite.
func (c *cpuAttention) copyValues(from, keys kernel.Value) kernel.Value {
	b := c.b
	spoilt := b.Var(b.Bits(dtype.Bool, 0))
	c.each(keys, 1, func(i kernel.Value) {
		key := c.variable(c.add(from, i), c.keys, false)
		c.along(c.columns, c.wide, func(first kernel.Value, column *index, guard kernel.Value) {
			x := c.orZero(guard, c.valueAt(c.emitter, c.at.batch, key, column, guard))
			c.setVector(c.valueTile, c.offset(i, c.wide, first), x)
			b.Set(spoilt, b.Op(kernel.Or, b.Get(spoilt), c.notFinite(x)))
		})
	})
	return c.inAnyLane(b.Get(spoilt))
}

// copyKeys fills the tile of keys, turned so that the lanes take adjacent ones. Those past the end repeat the last.
func (c *cpuAttention) copyKeys(from, keys kernel.Value) {
	b, panel := c.b, panelVectors*c.lanes
	c.each(keys, panel, func(left kernel.Value) {
		c.each(c.fixed(panel), c.lanes, func(offset kernel.Value) {
			first, corner := c.add(from, c.add(left, offset)), c.offset(left, c.deep, offset)
			if c.planner.target.VectorBytes == 0 { // an interpreter gathers as fast as it shuffles
				key := c.keyAt(c.add(first, c.lane()), 0)
				c.each(c.fixed(c.features), 1, func(f kernel.Value) {
					c.setVector(c.keyTile, c.offset(f, panel, corner), c.key(c.emitter, c.at.batch, key, c.variable(f, c.features, false), kernel.None))
				})
				return
			}
			c.along(c.features, c.deep, func(f kernel.Value, feature *index, guard kernel.Value) {
				square := make([]kernel.Value, c.lanes)
				for i := range square {
					square[i] = c.key(c.emitter, c.at.batch, c.keyAt(first, i), feature, guard)
				}
				for i, x := range c.transposeLanes(square) {
					c.setVector(c.keyTile, c.add(c.offset(f, panel, corner), c.fixed(i*panel)), x)
				}
			})
		})
	})
	b.Barrier()
}

// stripDots puts the products of a strip's queries and the tile's keys in the place of the weights.
func (c *cpuAttention) stripDots(strip, keys kernel.Value) {
	panel := panelVectors * c.lanes
	c.each(keys, panel, func(left kernel.Value) {
		dots := c.sumProducts(c.fixed(c.features), c.queries, c.mul(strip, c.fixed(c.deep)), c.deep, panelVectors, func(f kernel.Value, v int) kernel.Value {
			return c.getVector(c.keyTile, c.add(c.offset(f, panel, c.mul(left, c.fixed(c.deep))), c.fixed(v*c.lanes)))
		})
		for i, x := range dots {
			c.setVector(c.weights, c.add(left, c.fixed(i/panelVectors*cpuKeyTile+i%panelVectors*c.lanes)), x)
		}
	})
}

// dotsInPlace is stripDots with the lanes along the features.
func (c *cpuAttention) dotsInPlace(strip, from, keys kernel.Value) {
	b := c.b
	together := min(c.lanes, c.planner.target.Registers/2/ceilPow2(c.height)) // keys
	c.each(keys, c.lanes, func(left kernel.Value) {
		// dots gives each row a vector in which each of n keys has one lane in n, to be summed.
		var dots func(first, n int) []kernel.Value
		sums := make([][]kernel.Value, c.lanes)
		dots = func(first, n int) []kernel.Value {
			if n == together {
				copy(sums[first:], c.multiplyInPlace(strip, c.add(c.add(from, left), c.fixed(first)), n))
			}
			if n == 1 {
				return sums[first]
			}
			xs, ys := dots(first, n/2), dots(first+n/2, n/2)
			low := b.Op(kernel.Eq, b.Op(kernel.And, c.lane(), c.fixed(n/2)), c.fixed(0))
			for i, x := range xs {
				xs[i] = c.add(b.Select(low, x, ys[i]), b.ShuffleXor(b.Select(low, ys[i], x), n/2))
			}
			return xs
		}
		for i, x := range dots(0, c.lanes) {
			c.setVector(c.weights, c.add(left, c.fixed(i*cpuKeyTile)), x)
		}
	})
}

// multiplyInPlace returns, for n keys and each row of a strip, a vector whose lanes add up to their product.
func (c *cpuAttention) multiplyInPlace(strip, first kernel.Value, n int) (products [][]kernel.Value) {
	sums := c.zeroSums(c.sumType, n*c.height)
	c.along(c.features, c.deep, func(f kernel.Value, feature *index, guard kernel.Value) {
		queries := make([]kernel.Value, c.height)
		for i := range queries {
			queries[i] = c.getVector(c.queries, c.add(c.offset(strip, c.deep, f), c.fixed(i*c.deep)))
		}
		for j := range n {
			k := c.orZero(guard, c.key(c.emitter, c.at.batch, c.keyAt(first, j), feature, guard))
			for i, q := range queries {
				c.b.Set(sums[j*c.height+i], c.multiplyAdd(q, k, c.b.Get(sums[j*c.height+i])))
			}
		}
	})
	return slices.Collect(slices.Chunk(c.getAll(sums), c.height))
}

// softmax turns a strip's products into scores and then into weights, and brings its peaks and totals up to date.
func (c *cpuAttention) softmax(strip, from, keys kernel.Value) {
	b, e := c.b, c.emitter
	c.eachRow(strip, func(i, row kernel.Value, at *index) {
		before := c.getVector(c.peaksOf, c.ownVector(row))
		highest := b.Var(before)
		c.eachKey(from, keys, func(first kernel.Value, key *index, guard kernel.Value) {
			place := c.offset(i, cpuKeyTile, first)
			score := c.scoreAt(e, c.at.batch, at, key, guard, c.getVector(c.weights, place))
			if guard != kernel.None {
				score = b.Select(guard, score, c.lowest(e))
			}
			c.setVector(c.weights, place, score)
			b.Set(highest, b.Op(kernel.Max, score, b.Get(highest)))
		})
		c.setVector(c.fades, c.ownVector(i), before)
		c.setVector(c.peaksOf, c.ownVector(row), c.highest(kernel.Max, b.Get(highest), 1, c.lanes))
	})
	c.eachRow(strip, func(i, row kernel.Value, _ *index) {
		shift := c.shiftFor(e, c.getVector(c.peaksOf, c.ownVector(row)))
		inTotal, inSums := c.weigh(e, c.getVector(c.fades, c.ownVector(i)), shift)
		c.setVector(c.fades, c.ownVector(i), inSums)
		total := b.Var(c.literal(c.sumType, 0))
		cover := func(from, to kernel.Value, vectors int) {
			b.For(from, to, c.fixed(vectors*c.lanes), func(first kernel.Value) {
				place := func(v int) kernel.Value { return c.add(c.offset(i, cpuKeyTile, first), c.fixed(v*c.lanes)) }
				weights, sum := make([]kernel.Value, vectors), b.Get(total)
				for v := range weights {
					weights[v] = c.getVector(c.weights, place(v))
				}
				for v, score := range weights {
					var inTotal kernel.Value
					inTotal, weights[v] = c.weigh(e, score, shift)
					sum = c.add(sum, inTotal)
				}
				for v, w := range weights {
					c.setVector(c.weights, place(v), w)
				}
				b.Set(total, sum)
			})
		}
		whole := b.Op(kernel.And, keys, c.fixed(-cpuWays*c.lanes))
		cover(c.fixed(0), whole, cpuWays)
		cover(whole, keys, 1)
		c.setVector(c.totalsOf, c.ownVector(row), c.multiplyAdd(c.getVector(c.totalsOf, c.ownVector(row)), inTotal, b.Get(total)))
	})
}

// addValues fades a strip's sums, and adds the tile's values by their weights.
func (c *cpuAttention) addValues(strip, from, keys kernel.Value) {
	c.each(c.fixed(c.wide), c.across*c.lanes, func(left kernel.Value) {
		sums := c.sumProducts(keys, c.weights, c.fixed(0), cpuKeyTile, c.across, func(i kernel.Value, v int) kernel.Value {
			if !c.inPlace {
				return c.getVector(c.valueTile, c.add(c.offset(i, c.wide, left), c.fixed(v*c.lanes)))
			}
			column, guard := c.columnsFrom(c.add(left, c.fixed(v*c.lanes)), c.columns, c.wide)
			return c.valueAt(c.emitter, c.at.batch, c.variable(c.add(from, i), c.keys, false), column, guard)
		})
		for i, x := range sums {
			row := i / c.across
			place := c.add(c.offset(strip, c.wide, left), c.fixed(row*c.wide+i%c.across*c.lanes))
			c.setVector(c.sumsOf, place, c.multiplyAdd(c.getVector(c.sumsOf, place), c.getVector(c.fades, c.fixed(row*c.lanes)), x))
		}
	})
}

// sumProducts multiplies a strip's rows, which begin at start in an array, by some vectors of columns, and returns the sums row by row.
func (c *cpuAttention) sumProducts(terms kernel.Value, rows kernel.MemID, start kernel.Value, pitch, vectors int, column func(k kernel.Value, v int) kernel.Value) []kernel.Value {
	b := c.b
	sums := c.zeroSums(c.sumType, c.height*vectors)
	cover := func(from, to kernel.Value, unroll int) {
		b.For(from, to, c.fixed(unroll), func(first kernel.Value) {
			partial := c.getAll(sums)
			for u := range unroll {
				ys := make([]kernel.Value, vectors)
				for r := range c.height {
					x := b.Load(rows, c.add(c.add(start, first), c.fixed(r*pitch+u)), kernel.None)
					for v := range ys {
						if r == 0 {
							ys[v] = column(c.add(first, c.fixed(u)), v)
						}
						partial[r*vectors+v] = c.multiplyAdd(x, ys[v], partial[r*vectors+v])
					}
				}
			}
			for i, sum := range sums {
				b.Set(sum, partial[i])
			}
		})
	}
	const unroll = 4
	whole := b.Op(kernel.And, terms, c.fixed(-unroll))
	cover(c.fixed(0), whole, unroll)
	cover(whole, terms, 1)
	return c.getAll(sums)
}
