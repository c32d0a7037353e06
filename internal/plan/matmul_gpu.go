package plan

import (
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/kernel"
)

// gpuProduct is one launch's share of a matmul. Where results are too few to fill the device, or sums
// too long, k is cut into pieces, and a second product, of ones by the pieces' sums, adds those up.
//
// The order of a sum follows from the kind of kernel and from the pieces, and both from the shape
// and the target alone. Tuning picks only among tiles of one kind, which all keep that order.
type gpuProduct struct {
	mm       *matmul
	batch, k int
	factors  [2]factor
	bytes    int // of their elements

	pieces, pieceLength int
	partials            *buffer // [pieces batch m n], if there are several pieces
}

const (
	thinSide     = 8       // with a side no longer than this, a tile would be mostly empty
	smallProduct = 1 << 15 // multiply-adds for each unit; below this, the wait for each tile costs more than sharing it saves
	pieceUnit    = 64      // divides the length of a piece; every tile's depth divides it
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
	// Where the layout is unclear, it is taken to be row-major.
	left.alongK = left.extent == 1 || mm.k > 1 && (left.alongK || !left.alongExtent)
	right.alongK = right.extent == 1 || mm.k > 1 && right.alongK && !right.alongExtent
	p.launchProduct(&gpuProduct{mm: mm, batch: mm.batch, k: mm.k, factors: [2]factor{left, right}, bytes: mm.stage.node.DType.Size()})
}

func (g *gpuProduct) size() int { return g.batch * g.factors[0].extent * g.factors[1].extent }

func (p *planner) small(g *gpuProduct) bool { return g.size()*g.k <= smallProduct*p.target.Units }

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
	p.launchProduct(&gpuProduct{mm: g.mm, batch: 1, k: g.pieces, factors: [2]factor{ones, sums}, bytes: sumType.Size()})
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
	g.pieceLength = ceilDiv(ceilDiv(g.k, max(pieces, 1)), pieceUnit) * pieceUnit
	if g.pieces = ceilDiv(g.k, g.pieceLength); g.pieces > 1 {
		g.partials = newBuffer(g.mm.sumType, g.pieces*g.size())
	}
}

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

// edgeAt returns vector number v, of the given width, along a side of the given size.
func (e *emitter) edgeAt(v kernel.Value, size, width int) edge {
	count := size / width
	end := e.integer(count, roleBound, size)
	clamped := e.b.Op(kernel.Min, v, e.sub(end, e.fixed(1)))
	return edge{e.vector(e.variable(clamped, count, false), width), e.less(v, end)}
}

// edges covers n adjacent rows or columns from first, a multiple of n, with the widest vectors that fit size.
func (e *emitter) edges(first kernel.Value, n, size int) []edge {
	width := gcd(n, size)
	v, _ := e.splitBits(first, width)
	edges := make([]edge, n/width)
	for i := range edges {
		edges[i] = e.edgeAt(e.add(v, e.fixed(i)), size, width)
	}
	return edges
}

// put finishes the sums of a row's given columns, or stores them as a piece's.
func (g *gpuProduct) put(e *emitter, piece, batch *index, row edge, columns []edge, sums []kernel.Value) {
	runs, values := make([]run, len(columns)), make([][]kernel.Value, len(columns))
	for i, c := range columns {
		runs[i].guard = e.both(row.exists, c.exists)
		for _, column := range c.at {
			at := e.flatten(place{batch, row.at[0], column}, g.batch, g.factors[0].extent, g.factors[1].extent)
			if g.pieces > 1 {
				at = e.combine(piece, g.size(), at)
			}
			runs[i].at = append(runs[i].at, at)
		}
		values[i], sums = sums[:len(c.at)], sums[len(c.at):]
		if g.pieces > 1 {
			e.store(g.partials, runs[i], values[i])
		}
	}
	if g.pieces == 1 {
		g.mm.finish(e, runs, values)
	}
}
