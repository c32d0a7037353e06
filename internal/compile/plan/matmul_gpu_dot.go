package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// dotLayout is a product without tiles, for small ones and those with a thin side. A few lanes
// share each block of results; they take turns along k, and read their operands straight from memory.
type dotLayout struct {
	*gpuProduct
	block        [2]int
	lanes, along int  // in a group, and on one block
	width        int  // of the vectors along k
	unroll       int  // vectors that a lane loads at once
	alongFirst   bool // the lanes on one block are adjacent
}

const (
	dotBlock     = 4
	dotMostAlong = 32
	dotShortest  = 8       // terms for a lane that make another lane worth while
	deepProduct  = 1 << 11 // weights for each unit, from which reading them takes longer than starting to
	dotInFlight  = 32      // elements of one factor that a lane asks for at once
)

func (p *planner) arrangeDot(g *gpuProduct) dotLayout {
	d := dotLayout{gpuProduct: g, block: [2]int{1, 1}, width: 1}
	long := g.factors[1]
	if g.nominal(0) > long.extent {
		long = g.factors[0]
	}
	for side, f := range g.factors {
		// A block pays where it shares the other factor's loads, or widens this one's.
		if (g.joins || !p.small(g)) && (g.factors[1-side].extent > 1 || !f.alongK && f.extent%dotBlock == 0) {
			d.block[side] = min(ceilPow2(g.nominal(side)), dotBlock)
		}
		if f.alongK && f.extent >= long.extent || g.factors[0].alongK && p.small(g) {
			d.width = gcd(min(gpuAccess/g.bytes, 8), g.k)
		}
	}
	d.alongFirst = long.alongK
	d.lanes = min(gpuLanes, p.target.MaxLanes)
	for d.lanes*d.block[0]*d.block[1]*g.mm.sumType.Size() > p.target.SharedBytes {
		d.lanes /= 2
	}

	wanted := ceilDiv(4*lanesToFill*p.target.Units, g.batch*ceilDiv(g.nominal(0), d.block[0])*d.blocks(1))
	if d.alongFirst {
		wanted = max(wanted, dotMostAlong)
	}
	d.along = min(ceilPow2(min(wanted, g.k/dotShortest)), dotMostAlong, d.lanes)
	switch {
	case d.alongFirst && d.block[0] > 1: // blocks make the groups few
		d.along = max(d.along, min(ceilPow2(min(wanted, g.k/dotShortest/d.width)), d.lanes))
	case !d.alongFirst && !g.joins:
		p.deepenDot(&d)
	}
	walk := ceilDiv(g.k, d.along)
	pieces := ceilDiv(walk, longestWalk)
	if walk > 4*shortestPiece {
		pieces = max(pieces, min(walk/shortestPiece, wanted/d.along))
	}
	g.cut(pieces)
	d.unroll = max(min(dotInFlight/(d.width*max(d.block[0], d.block[1])), dotShortest), 1)
	if !g.joins {
		d.unroll = min(d.unroll, ceilPow2(ceilDiv(walk, d.width)))
	}
	return d
}

// deepenDot suits a few rows by a layer's weights, where the columns are too few to keep memory busy. Each group
// takes a narrow band of them, and has so many lanes along k that all its loads are in flight at once.
func (p *planner) deepenDot(d *dotLayout) {
	columns, units := d.factors[1].extent, p.target.Units
	if d.batch > 1 || d.nominal(0) > thinSide || columns%dotBlock != 0 || d.k*columns < deepProduct*units || d.k > longestWalk*2 {
		return
	}
	bands := ceilDiv(d.nominal(0), dotBlock) * columns / dotBlock
	beside := min(max(ceilPow2(bands/units), 2), d.lanes/dotMostAlong)
	if bands/beside < units/2 || bands*dotMostAlong >= 2*lanesToFill*units {
		return
	}
	d.block, d.width = [2]int{min(d.nominal(0), dotBlock), dotBlock}, 1
	widest := widestGroup
	if d.block[0] > 1 {
		widest /= 2 // leaves each lane the registers for a block and its loads
	}
	d.lanes = min(max(beside*ceilPow2(d.k/dotShortest), d.lanes), widest, p.target.MaxLanes)
	// Each subgroup passes its blocks through shared memory.
	each := min(beside, p.target.Subgroup) * d.mm.sumType.Bytes(d.block[0]*d.block[1])
	for d.lanes/p.target.Subgroup*each > p.target.SharedBytes {
		d.lanes /= 2
	}
	d.along = d.lanes / beside
}

func (d dotLayout) blocks(side int) int { return ceilDiv(d.factors[side].extent, d.block[side]) }

func (p *planner) dotLaunch(g *gpuProduct) launch {
	d := p.arrangeDot(g)
	e := p.productEmitter(g, "dot", d.lanes)
	b := e.b
	perGroup, total := d.lanes/d.along, g.pieces*g.batch*d.blocks(0)*d.blocks(1)
	turn, own := e.splitBits(e.lane(), perGroup)
	apart := perGroup
	if d.alongFirst {
		own, turn = e.splitBits(e.lane(), d.along)
		apart = 1
	}
	id, count := e.add(e.mul(e.groupID(), e.fixed(perGroup)), own), e.size(total)
	rest, blockColumn := e.peel(b.Op(kernel.Min, id, e.sub(count, e.fixed(1))), d.blocks(1))
	blockRow := e.fixed(0)
	if g.factors[0].extent > 1 {
		rest, blockRow = e.divide(rest, d.blocks(0))
	}
	piece, batchID := e.peel(rest, g.batch)
	batch := e.variable(batchID, g.batch, false)
	firstRow := e.mul(blockRow, e.fixed(d.block[0]))
	sides := [2][]edge{
		g.edges(e, 0, firstRow, d.block[0]),
		g.edges(e, 1, e.mul(blockColumn, e.fixed(d.block[1])), d.block[1]),
	}

	sums := d.accumulate(e, piece, turn, batch, sides)
	addOthers := d.join(e, sums, apart)
	b.If(e.both(e.less(id, count), b.Op(kernel.Eq, turn, e.fixed(0))), func() {
		addOthers()
		var r results
		for i := range d.block[0] {
			row := g.edgeAt(e, 0, e.add(firstRow, e.fixed(i)), 1)
			g.gather(e, &r, e.variable(piece, g.pieces, false), batch, row, sides[1], e.getAll(sums[i*d.block[1]:][:d.block[1]]))
		}
		g.put(e, r)
	})
	return e.close(ceilDiv(total, perGroup), 2*g.size()*g.k)
}

// join adds up, within each subgroup, the sums of a block's lanes, which are so far apart.
// It returns what the first of them does to add those of the other subgroups.
func (d dotLayout) join(e *emitter, sums []kernel.Value, apart int) (addOthers func()) {
	b, span, subgroup := e.b, apart*d.along, e.p.target.Subgroup
	for _, sum := range sums {
		b.Set(sum, e.shuffleJoin(graph.Sum, b.Get(sum), apart, min(span, subgroup)))
	}
	far := max(apart, subgroup)
	if span <= far {
		return func() {}
	}
	kept := min(apart, subgroup) // lanes of a subgroup that hold different sums
	each := d.lanes / subgroup * kept
	shared := b.Declare(kernel.Mem{Space: kernel.Shared, Type: d.mm.sumType, Len: each * len(sums)})
	which, lane := e.splitBits(e.lane(), subgroup)
	own := e.add(e.mul(which, e.fixed(kept)), lane)
	for i, sum := range sums {
		b.Store(shared, e.add(own, e.fixed(i*each)), e.less(lane, e.fixed(kept)), b.Get(sum))
	}
	b.Barrier()
	return func() {
		step := e.fixed(far / subgroup * kept)
		b.For(step, e.fixed(span/subgroup*kept), step, func(other kernel.Value) {
			for i, sum := range sums {
				b.Set(sum, e.add(b.Get(sum), b.Load(shared, e.add(e.add(own, other), e.fixed(i*each)), kernel.None)))
			}
		})
	}
}

// accumulate returns variables with the lane's part of its block's sums.
func (d dotLayout) accumulate(e *emitter, piece, turn kernel.Value, batch *index, sides [2][]edge) []kernel.Value {
	b := e.b
	sums := e.zeroSums(d.mm.sumType, d.block[0]*d.block[1])
	start, end := d.span(e, piece, d.width)
	last, zero := e.sub(end, e.fixed(1)), e.literal(d.mm.sumType, 0)
	// Terms past the end are zeros, so that a lane waits only once for the loads of its last few.
	b.For(e.add(start, turn), end, e.fixed(d.unroll*d.along), func(first kernel.Value) {
		var terms [][2][]kernel.Value
		for i := range d.unroll {
			v := e.add(first, e.fixed(i*d.along))
			for _, k := range e.vector(e.variable(b.Op(kernel.Min, v, last), d.k/d.width, false), d.width) {
				var term [2][]kernel.Value
				for side, edges := range sides {
					for _, edge := range edges {
						for _, outer := range edge.at {
							x := d.factors[side].at(e, batch, outer, k, kernel.None)
							if i > 0 {
								x = b.Select(e.less(v, end), x, zero)
							}
							term[side] = append(term[side], x)
						}
					}
				}
				terms = append(terms, term)
			}
		}
		for _, term := range terms {
			e.addOuterProduct(sums, term)
		}
	})
	return sums
}

func (e *emitter) zeroSums(t dtype.T, n int) []kernel.Value {
	sums := make([]kernel.Value, n)
	for i := range sums {
		sums[i] = e.b.Var(e.literal(t, 0))
	}
	return sums
}

// addOuterProduct adds a column of the left factor times a row of the right to the variables sums.
func (e *emitter) addOuterProduct(sums []kernel.Value, term [2][]kernel.Value) {
	for i, x := range term[0] {
		for j, y := range term[1] {
			sum := sums[i*len(term[1])+j]
			e.b.Set(sum, e.multiplyAdd(x, y, e.b.Get(sum)))
		}
	}
}

func (e *emitter) getAll(variables []kernel.Value) []kernel.Value {
	values := make([]kernel.Value, len(variables))
	for i, v := range variables {
		values[i] = e.b.Get(v)
	}
	return values
}
