package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/ints"
)

// GEMV, and any GEMM that is small or has a thin side. It uses no tiles. A few lanes share each small block of results:
//
//	for each of the lane's few vectors along k:      the lanes of a block take turns
//		load both operands straight from memory
//		add their outer product to the block's sums
//	reduce over the block's lanes
//	run the epilogue

// gemv is the layout of that kernel.
type gemv struct {
	*matmul
	block        [2]int
	lanes, along int  // in a group, and on one block
	width        int  // of the vectors along k
	unroll       int  // vectors that a lane loads at once
	alongFirst   bool // the lanes on one block are adjacent
}

const (
	gemvBlock    = 4
	gemvMaxAlong = 32
	gemvMinTerms = 8       // for a lane, that make another lane worth while
	gemvInFlight = 32      // elements of one operand that a lane asks for at once
	deepWeights  = 1 << 11 // for each unit, from which reading them takes longer than starting to
)

func (m *matmul) arrangeGEMV() gemv {
	hw := m.t.hw
	g := gemv{matmul: m, block: [2]int{1, 1}, width: 1, lanes: hw.GroupLanes()}
	long := m.operands[1]
	if m.nominal(0) > long.Extent {
		long = m.operands[0]
	}
	g.alongFirst = long.AlongK
	for side, o := range m.operands {
		// A block pays where it shares the other operand's loads, or widens this one's.
		if (m.joins || !m.isSmall()) && (m.operands[1-side].Extent > 1 || !o.AlongK && o.Extent%gemvBlock == 0) {
			g.block[side] = min(ints.CeilPow2(m.nominal(side)), gemvBlock)
		}
		if o.AlongK && o.Extent >= long.Extent || m.operands[0].AlongK && m.isSmall() {
			g.width = ints.GCD(min(hw.Costs.AccessBytes/m.bytes, 8), m.k)
		}
	}
	for g.lanes*g.block[0]*g.block[1]*m.of.SumType.Size() > hw.SharedBytes {
		g.lanes /= 2
	}

	wanted := ints.CeilDiv(4*hw.LanesToFill(), m.batch*ints.CeilDiv(m.nominal(0), g.block[0])*g.blocks(1)) // lanes on each block
	if g.alongFirst {
		wanted = max(wanted, gemvMaxAlong)
	}
	g.along = min(ints.CeilPow2(min(wanted, m.k/gemvMinTerms)), gemvMaxAlong, g.lanes)
	switch {
	case g.alongFirst && g.block[0] > 1: // blocks make the groups few
		g.along = max(g.along, min(ints.CeilPow2(min(wanted, m.k/gemvMinTerms/g.width)), g.lanes))
	case !g.alongFirst && !m.joins:
		g.deepen()
	}
	walk := ints.CeilDiv(m.k, g.along)
	m.splitK(partsOfWalk(walk, wanted/g.along))
	g.unroll = max(min(gemvInFlight/(g.width*max(g.block[0], g.block[1])), gemvMinTerms), 1)
	if !m.joins {
		g.unroll = min(g.unroll, ints.CeilPow2(ints.CeilDiv(walk, g.width)))
	}
	return g
}

// deepen suits a few rows by a layer's weights, where the columns are too few to keep memory busy. Each group
// takes a narrow band of them, and has so many lanes along k that all its loads are in flight at once.
func (g *gemv) deepen() {
	hw, rows, columns := g.t.hw, g.nominal(0), g.operands[1].Extent
	if g.batch > 1 || rows > thinSide || columns%gemvBlock != 0 || g.k*columns < deepWeights*hw.Units || g.k > maxWalk*2 {
		return
	}
	bands := ints.CeilDiv(rows, gemvBlock) * columns / gemvBlock
	beside := min(max(ints.CeilPow2(bands/hw.Units), 2), g.lanes/gemvMaxAlong)
	if bands/beside < hw.Units/2 || bands*gemvMaxAlong >= 2*hw.LanesToFill() {
		return
	}
	g.block, g.width = [2]int{min(rows, gemvBlock), gemvBlock}, 1
	widest := maxGroupLanes
	if g.block[0] > 1 {
		widest /= 2 // leaves each lane the registers for a block and its loads
	}
	g.lanes = min(max(beside*ints.CeilPow2(g.k/gemvMinTerms), g.lanes), widest, hw.MaxLanes)
	// Each subgroup passes its blocks through shared memory.
	each := min(beside, hw.Subgroup) * g.of.SumType.Bytes(g.block[0]*g.block[1])
	for g.lanes/hw.Subgroup*each > hw.SharedBytes {
		g.lanes /= 2
	}
	g.along = g.lanes / beside
}

func (g *gemv) blocks(side int) int { return ints.CeilDiv(g.operands[side].Extent, g.block[side]) }

func (m *matmul) gemvLaunch() memory.Launch {
	g := m.arrangeGEMV()
	e := m.newEmitter("dot", g.lanes)
	perGroup, total := g.lanes/g.along, m.split.Parts*m.batch*g.blocks(0)*g.blocks(1)
	if m.t.prefetchConstants(e, m.of.Group, m.weights(), ints.CeilDiv(total, perGroup)) {
		e.B.AwaitLaunch()
	}
	turn, own := e.SplitBits(e.Lane(), perGroup)
	apart := perGroup
	if g.alongFirst {
		own, turn = e.SplitBits(e.Lane(), g.along)
		apart = 1
	}
	id, count := e.Add(e.Mul(e.GroupID(), e.Fixed(perGroup)), own), e.Size(total)
	rest, blockColumn := peel(e, e.Min(id, e.Sub(count, e.Fixed(1))), g.blocks(1))
	blockRow := e.Fixed(0)
	if m.operands[0].Extent > 1 {
		rest, blockRow = e.Divide(rest, g.blocks(0))
	}
	part, batchID := peel(e, rest, m.batch)
	batch := e.Variable(batchID, m.batch)
	firstRow := e.Mul(blockRow, e.Fixed(g.block[0]))
	sides := [2][]clamped{
		m.vectorsFrom(e, 0, firstRow, g.block[0]),
		m.vectorsFrom(e, 1, e.Mul(blockColumn, e.Fixed(g.block[1])), g.block[1]),
	}

	r := results{m: m, e: e, batch: batch, part: e.Variable(part, m.split.Parts)}
	for i := range g.block[0] {
		r.add(m.vectorAt(e, 0, e.Add(firstRow, e.Fixed(i)), 1), sides[1], make([]kernel.Value, g.block[1]))
	}
	if m.partials == nil && g.block[0] == 1 { // or they would take too many registers
		m.t.loadAhead(e, m.of.Group, r.runs...)
	}
	sums := g.accumulate(e, part, turn, batch, sides)
	addOthers := g.reduce(e, sums, apart)
	e.B.If(e.Both(e.Less(id, count), e.Equal(turn, e.Fixed(0))), func() {
		addOthers()
		r.finish(e.GetAll(sums))
	})
	return m.t.Finish(e, ints.CeilDiv(total, perGroup), m.flops())
}

// weights returns what the right operand is read from, if that is a constant of which it reads all.
func (m *matmul) weights() *fuse.Stage {
	if o := m.operands[1]; o.Const && !o.Bulk.Indirect && o.Bulk.Stage.Node.Size() <= m.batch*m.k*o.Extent {
		return o.Bulk.Stage
	}
	return nil
}

// accumulate returns variables with the lane's part of its block's sums.
func (g *gemv) accumulate(e *emit.Emitter, part, turn kernel.Value, batch *index.Index, sides [2][]clamped) []kernel.Value {
	sums := e.ZeroSums(g.of.SumType, g.block[0]*g.block[1])
	start, end := g.partOfK(e, part, g.width)
	last, zero := e.Sub(end, e.Fixed(1)), e.Literal(g.of.SumType, 0)
	// Terms past the end are zeros, so that a lane waits only once for the loads of its last few.
	e.B.For(e.Add(start, turn), end, e.Fixed(g.unroll*g.along), func(first kernel.Value) {
		var terms [][2][]kernel.Value
		for i := range g.unroll {
			v := e.Add(first, e.Fixed(i*g.along))
			read := func(side int, at, k *index.Index) kernel.Value {
				x := g.operands[side].Read(e, batch, at, k, kernel.None)
				if i == 0 {
					return x
				}
				return e.B.Select(e.Less(v, end), x, zero)
			}
			for _, k := range e.Vector(e.Variable(e.Min(v, last), g.k/g.width), g.width) {
				var term [2][]kernel.Value
				for side, vectors := range sides {
					for _, vector := range vectors {
						for _, at := range vector.at {
							term[side] = append(term[side], read(side, at, k))
						}
					}
				}
				terms = append(terms, term)
			}
		}
		for _, term := range terms {
			addOuterProduct(e, sums, term)
		}
	})
	return sums
}

// reduce adds up, within each subgroup, the sums of a block's lanes, which are so far apart.
// It returns what the first of them does to add those of the other subgroups.
func (g *gemv) reduce(e *emit.Emitter, sums []kernel.Value, apart int) (addOthers func()) {
	b, span, subgroup := e.B, apart*g.along, g.t.hw.Subgroup
	for _, sum := range sums {
		b.Set(sum, e.ReduceLanes(graph.Sum, b.Get(sum), apart, min(span, subgroup)))
	}
	far := max(apart, subgroup)
	if span <= far {
		return func() {}
	}
	distinct := min(apart, subgroup) // lanes of a subgroup that hold different sums
	each := g.lanes / subgroup * distinct
	shared := b.Declare(kernel.Mem{Space: kernel.Shared, Type: g.of.SumType, Len: each * len(sums)})
	which, lane := e.SplitBits(e.Lane(), subgroup)
	own := e.Add(e.Mul(which, e.Fixed(distinct)), lane)
	for i, sum := range sums {
		b.Store(shared, e.Add(own, e.Fixed(i*each)), e.Less(lane, e.Fixed(distinct)), b.Get(sum))
	}
	b.Barrier()
	return func() {
		step := e.Fixed(far / subgroup * distinct)
		b.For(step, e.Fixed(span/subgroup*distinct), step, func(other kernel.Value) {
			for i, sum := range sums {
				b.Set(sum, e.Add(b.Get(sum), b.Load(shared, e.Add(e.Add(own, other), e.Fixed(i*each)), kernel.None)))
			}
		})
	}
}
