package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// gpuProduct is one launch's share of a matmul. Where results are too few to fill the device, or sums
// too long, k is cut into pieces, and a second product, of ones by the pieces' sums, adds those up.
//
// The order of a sum follows from the kind of kernel, its slices and the pieces, and those from the shape
// and the target alone. Tuning picks only among tiles of one kind and without slices, which all keep that order.
type gpuProduct struct {
	mm       *matmul
	batch, k int
	factors  [2]factor
	bytes    int  // of their elements
	joins    bool // it is the second product

	pieces, pieceLength int
	partials            *buffer // [pieces batch m n], if there are several pieces
}

const (
	thinSide     = 8       // with a side no longer than this, a tile would be mostly empty
	sequenceRows = 128     // up to so many rows fall into classes
	batchRows    = 4096    // and up to so many into one more, if they meet constant weights
	smallProduct = 1 << 15 // multiply-adds for each unit; below this, the wait for each tile costs more than sharing it saves
	pieceUnit    = 64      // divides the length of a piece, so that it is whole vectors and mostly whole steps
)

func (p *planner) matmulGPU(mm *matmul) {
	if mm.k == 0 {
		p.matmulPlain(mm)
		return
	}
	left, right := p.factors(mm)
	if right.shared && mm.batch > 1 { // one tall product has fuller tiles
		tall := *mm
		tall.batch, tall.m = 1, mm.batch*mm.m
		mm = &tall
		left, right = p.factors(mm)
	}
	g := &gpuProduct{mm: mm, batch: mm.batch, k: mm.k, factors: [2]factor{left, right}, bytes: mm.stage.node.DType.Size()}
	for side := range g.factors {
		g.factors[side].alongK = p.readsAlongK(g, side)
	}
	p.launchProduct(g)
}

// readsAlongK reports which way a factor is better read. Where that is unclear, it is taken to be row-major.
func (p *planner) readsAlongK(g *gpuProduct, side int) bool {
	f := g.factors[side]
	switch {
	case f.extent == 1 || g.k == 1:
		return f.extent == 1
	case f.alongK != f.alongExtent:
		return f.alongK
	case !f.alongK && p.loadsPairs(g, f, side == 1) && !p.loadsPairs(g, f, side == 0):
		return side == 1 // transposed windows, as in the gradient of a convolution's weights
	}
	return side == 0
}

// loadsPairs reports whether two of a factor's elements that are adjacent, along k or its extent, are loaded together.
func (p *planner) loadsPairs(g *gpuProduct, f factor, alongK bool) bool {
	e := p.productEmitter(g, "trial", 1)
	along, across := f.extent, g.k
	if alongK {
		along, across = across, along
	}
	if along%2 != 0 {
		return false
	}
	i, k := e.vector(e.variable(e.lane(), along/2, false), 2)[0], e.variable(e.lane(), across, false)
	if alongK {
		i, k = k, i
	}
	f.at(e, e.variable(e.lane(), g.batch, false), i, k, kernel.None)
	return slices.ContainsFunc(e.b.Finish().Body, func(in kernel.Instr) bool { return in.Op == kernel.LoadVec })
}

func (g *gpuProduct) size() int { return g.batch * g.factors[0].extent * g.factors[1].extent }

// nominal is a side's extent as far as the choice of kernel goes. A few rows by a matrix are usually a sequence
// by a layer's weights, so they fall into classes whose lengths share kernels.
func (g *gpuProduct) nominal(side int) int {
	switch n := g.factors[side].extent; {
	case side == 1 || g.batch > 1 || n == 1 || n > batchRows:
		return n
	case n <= thinSide:
		return thinSide
	case n <= sequenceRows:
		return sequenceRows
	case !g.ofLayer():
		return n
	case n <= batchRows/4:
		return batchRows / 4
	}
	return batchRows
}

// ofLayer reports whether the product is of plain rows, not a convolution's windows, by constant weights.
func (g *gpuProduct) ofLayer() bool { return g.factors[1].once && !g.factors[0].divided }

func (p *planner) small(g *gpuProduct) bool {
	return g.batch*g.nominal(0)*g.nominal(1)*g.k <= smallProduct*p.target.Units
}

func (p *planner) launchProduct(g *gpuProduct) {
	var candidates []launch
	if min(g.factors[0].extent, g.factors[1].extent) > thinSide && !p.small(g) {
		candidates = p.tiledLaunches(g)
	}
	if len(candidates) == 0 {
		candidates = []launch{p.dotLaunch(g)}
	}
	p.launches = append(p.launches, p.fastest(candidates))
	if g.pieces == 1 {
		return
	}
	sumType, size := g.mm.sumType, g.size()
	ones := factor{extent: 1, at: func(e *emitter, _, _, _ *index, _ kernel.Value) kernel.Value { return e.b.Int(sumType, 1) }}
	sums := factor{extent: size, alongK: size == 1, at: func(e *emitter, _, at, piece *index, guard kernel.Value) kernel.Value {
		return e.load(g.partials, e.flatten(place{piece, at, nil}, g.pieces, size, 1), guard)
	}}
	p.launchProduct(&gpuProduct{mm: g.mm, batch: 1, k: g.pieces, factors: [2]factor{ones, sums}, bytes: sumType.Size(), joins: true})
}

// productEmitter starts a launch, with indices that also reach the pieces' sums that it reads or writes.
func (p *planner) productEmitter(g *gpuProduct, name string, lanes int) *emitter {
	e := p.newEmitter(g.mm.group, name, lanes)
	if max(g.size()*g.pieces, g.factors[1].extent*g.k) >= narrowIndexLimit {
		e.intType = dtype.Int64
	}
	return e
}

// cut divides k into about the given number of pieces.
func (g *gpuProduct) cut(pieces int) {
	g.pieceLength = pieceLength(g.k, pieces)
	if g.pieces = ceilDiv(g.k, g.pieceLength); g.pieces > 1 {
		g.partials = newBuffer(g.mm.sumType, g.pieces*g.size())
	}
}

func pieceLength(k, pieces int) int { return roundUp(ceilDiv(k, pieces), pieceUnit) }

// span is the part of k that a piece covers, in vectors of the given width.
func (g *gpuProduct) span(e *emitter, piece kernel.Value, width int) (start, end kernel.Value) {
	if g.pieces == 1 {
		return e.fixed(0), e.size(g.k / width)
	}
	return e.stretch(piece, g.pieceLength/width, g.k/width)
}

// peel takes the fastest-changing coordinate, which is below n, off x.
func (e *emitter) peel(x kernel.Value, n int) (rest, coordinate kernel.Value) {
	if n == 1 {
		return x, e.fixed(0)
	}
	return e.divide(x, n)
}

// edge is some adjacent rows or columns. Those past the end repeat the last ones, so loads need no guard.
type edge struct {
	at     []*index
	exists kernel.Value
}

// edgeAt returns vector number v, of the given width, along a side.
func (g *gpuProduct) edgeAt(e *emitter, side int, v kernel.Value, width int) edge {
	count := g.factors[side].extent / width
	end := e.integer(count, roleBound, 1+side)
	clamped := e.b.Op(kernel.Min, v, e.sub(end, e.fixed(1)))
	return edge{e.vector(e.variable(clamped, count, false), width), e.less(v, end)}
}

// edges covers n adjacent rows or columns from first, a multiple of n, with the widest vectors that fit the side.
func (g *gpuProduct) edges(e *emitter, side int, first kernel.Value, n int) []edge {
	width := gcd(n, g.factors[side].extent)
	if side == 0 && g.factors[0].alongK {
		width = 1 // nothing is contiguous that way
	}
	v, _ := e.splitBits(first, width)
	edges := make([]edge, n/width)
	for i := range edges {
		edges[i] = g.edgeAt(e, side, e.add(v, e.fixed(i)), width)
	}
	return edges
}

// results gathers sums, so that all that their epilogue loads is asked for at once.
type results struct {
	runs []run
	sums [][]kernel.Value
}

// gather adds the sums of a row's given columns to r.
func (g *gpuProduct) gather(e *emitter, r *results, piece, batch *index, row edge, columns []edge, sums []kernel.Value) {
	for _, c := range columns {
		next := run{guard: e.both(row.exists, c.exists)}
		for _, column := range c.at {
			at := e.flatten(place{batch, row.at[0], column}, g.batch, g.factors[0].extent, g.factors[1].extent)
			if g.pieces > 1 {
				at = e.combine(piece, g.size(), at)
			}
			next.at = append(next.at, at)
		}
		r.runs, r.sums, sums = append(r.runs, next), append(r.sums, sums[:len(c.at)]), sums[len(c.at):]
	}
}

// put finishes the gathered sums, or stores them as a piece's.
func (g *gpuProduct) put(e *emitter, r results) {
	if g.pieces == 1 {
		g.mm.finish(e, r.runs, r.sums)
		return
	}
	for i, run := range r.runs {
		e.store(g.partials, run, r.sums[i])
	}
}
