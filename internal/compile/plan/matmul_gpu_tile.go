package plan

import (
	"github.com/axle/axle/internal/compile/kernel"
)

// gpuTile is the part of a product that one group computes. The group walks along k by depth,
// and copies that much of each factor into shared memory, from where all its lanes use it.
type gpuTile struct {
	sides  [2]int
	depth  int
	own    [2]int // the results of one lane or, with cooperative matrices, of one subgroup
	stages int    // copies in shared memory; with two, a step needs one barrier instead of two
	slices int    // sets of lanes that each take a part of every step, and add their sums at the end
}

// tiling is a way to multiply the copies: in the lanes' registers, or by cooperative matrices.
type tiling interface {
	// sizes lists the tiles to choose from.
	sizes() []tileSize

	// layout says how many lanes a tile takes, how the copies lie, and what other shared memory it needs.
	layout(t gpuTile) (lanes int, copies [2]panel, otherBytes int)

	// emit writes the rest of the kernel, by way of t.walk and t.finish.
	emit(t *tiled)
}

// panel is how a factor's copy lies in shared memory.
type panel struct {
	kernel.Mem      // Len is that of one stage
	alongK     bool // if not, it is contiguous along the tile's side
	stride     int

	shortestRun int // the fewest adjacent elements that may be stored at once
}

func newPanel(m kernel.Mem, side, depth int, alongK bool) panel {
	if !alongK {
		side, depth = depth, side
	}
	stride := depth + m.Vec // the extra vector spreads the lines over the banks
	m.Space, m.Len = kernel.Shared, side*stride
	return panel{m, alongK, stride, 1}
}

// offset is the place of an element.
func (p panel) offset(outer, k int) int {
	if p.alongK {
		return outer*p.stride + k
	}
	return k*p.stride + outer
}

const (
	tileBand         = 8  // rows of tiles that are started together, to share the cache
	gatheredSums     = 32 // of a lane, that are finished together
	rolledSums       = 16 // the same, under a costly epilogue
	unrolledEpilogue = 8  // the greatest cost that is written out for each of a lane's results
)

// sharedLen is the length of the array that holds the copies, and after them the slices' sums.
func (t gpuTile) sharedLen(copies [2]panel) int {
	n := t.stages * (copies[0].Len + copies[1].Len)
	if t.slices > 1 {
		n = max(n, t.slices*t.sides[0]*t.sides[1])
	}
	return n
}

// tiled is a kernel being written.
type tiled struct {
	*emitter
	gpuTile
	product *gpuProduct
	copies  [2]panel
	shared  kernel.MemID

	piece  kernel.Value
	batch  *index
	corner [2]kernel.Value // the tile's first row and column
}

func (p *planner) tiledLaunch(g *gpuProduct, how tiling, shape gpuTile) launch {
	lanes, copies, _ := how.layout(shape)
	e := p.productEmitter(g, "matmul", lanes)
	t := &tiled{emitter: e, gpuTile: shape, product: g, copies: copies}
	array := copies[0].Mem
	array.Len = shape.sharedLen(copies)
	t.shared = e.b.Declare(array)

	down, across := ceilDiv(g.factors[0].extent, t.sides[0]), ceilDiv(g.factors[1].extent, t.sides[1])
	rest, id := e.divide(e.groupID(), down*across)
	piece, batch := e.peel(rest, g.batch)
	t.piece, t.batch = piece, e.variable(batch, g.batch, false)
	band, id := e.divide(id, tileBand*across)
	top := e.mul(band, e.fixed(tileBand))
	height := e.b.Op(kernel.Min, e.sub(e.size(down), top), e.fixed(tileBand))
	column := e.b.Op(kernel.Div, id, height)
	row := e.add(top, e.sub(id, e.mul(column, height)))
	t.corner = [2]kernel.Value{e.mul(row, e.fixed(t.sides[0])), e.mul(column, e.fixed(t.sides[1]))}

	how.emit(t)
	return e.close(g.pieces*g.tileCount(shape, g.factors[0].extent), 2*g.size()*g.k)
}

// walk calls multiply for each step along k, with where each factor's copy starts. The next step's
// loads are in flight meanwhile. Only the first step can be short, and it is filled with zeros at the front,
// so the loop needs no guard and the order of the terms does not depend on the depth.
//
// multiply may return the end of its work, if that reads the copies no more, to be done while they are replaced.
func (t *tiled) walk(multiply func(at [2]kernel.Value, last bool) (rest []func())) {
	do := func(work []func()) {
		for _, f := range work {
			f()
		}
	}
	b, depth := t.b, t.fixed(t.depth)
	start, end := t.product.span(t.emitter, t.piece, 1)
	_, short := t.splitBits(t.sub(start, end), t.depth)
	first := t.sub(start, short)
	starts := func(stage kernel.Value) [2]kernel.Value {
		left := t.mul(stage, t.fixed(t.copies[0].Len+t.copies[1].Len))
		return [2]kernel.Value{left, t.add(left, t.fixed(t.copies[0].Len))}
	}
	at := starts(t.fixed(0))
	t.fetch(first, start)(at)

	if t.stages == 1 {
		b.Barrier()
		b.For(t.add(first, depth), end, depth, func(k kernel.Value) {
			stash := t.fetch(k, kernel.None)
			rest := multiply(at, false)
			b.Barrier()
			stash(at)
			do(rest[:len(rest)/2])
			b.Barrier()
			do(rest[len(rest)/2:])
		})
		do(multiply(at, true))
		return
	}
	stage := b.Var(t.fixed(0))
	b.For(t.add(first, depth), end, depth, func(k kernel.Value) {
		stash, now := t.fetch(k, kernel.None), b.Get(stage)
		b.Barrier() // after the loads, or drivers put those off to save registers
		do(multiply(starts(now), false))
		next := b.Op(kernel.Xor, now, t.fixed(1))
		b.Set(stage, next)
		stash(starts(next))
	})
	b.Barrier()
	do(multiply(starts(b.Get(stage)), true))
}

// fetch loads the lane's share of the step that starts at k, with zeros before lowest unless that is None.
// It returns what stores them in shared memory.
func (t *tiled) fetch(k, lowest kernel.Value) (stash func(at [2]kernel.Value)) {
	var stores []func(at [2]kernel.Value)
	for side, f := range t.product.factors {
		c, length, lines, pitch := t.copies[side], t.sides[side], t.depth, f.extent
		if f.alongK {
			length, lines, pitch = lines, length, t.product.k
		}
		// Where whole vectors cannot be loaded, adjacent lanes had better take adjacent elements.
		run := max(gcd(c.Vec, pitch), c.shortestRun)
		line, along := t.splitBits(t.lane(), length/run)
		along = t.mul(along, t.fixed(run))
		for skip := 0; skip < lines; skip += t.b.Lanes() * run / length {
			var values []kernel.Value
			outer, inner, fixed, step := along, line, c.offset(0, skip), c.offset(1, 0)
			if f.alongK {
				outer, inner, fixed, step = line, along, c.offset(skip, 0), c.offset(0, 1)
				values = t.read(side, t.add(outer, t.fixed(skip)), 1, t.add(k, inner), run, lowest)
			} else {
				values = t.read(side, outer, run, t.add(k, t.add(inner, t.fixed(skip))), 1, lowest)
			}
			stores = append(stores, func(at [2]kernel.Value) {
				base := t.add(at[side], t.place(side, outer, inner))
				if step == 1 && run == c.Vec {
					t.b.StoreVec(t.shared, t.add(base, t.fixed(fixed)), kernel.None, values...)
					return
				}
				for i, v := range values {
					t.b.Store(t.shared, t.add(base, t.fixed(fixed+i*step)), kernel.None, v)
				}
			})
		}
	}
	return func(at [2]kernel.Value) {
		for _, store := range stores {
			store(at)
		}
	}
}

// place is panel.offset for values.
func (t *tiled) place(side int, outer, k kernel.Value) kernel.Value {
	c := t.copies[side]
	return t.add(t.mul(outer, t.fixed(c.offset(1, 0))), t.mul(k, t.fixed(c.offset(0, 1))))
}

// read evaluates a factor at some adjacent places along the tile's side, or along k.
func (t *tiled) read(side int, outer kernel.Value, outers int, k kernel.Value, ks int, lowest kernel.Value) (values []kernel.Value) {
	g, b := t.product, t.b
	f, width := g.factors[side], gcd(ks, g.k)
	for _, edge := range g.edges(t.emitter, side, t.add(t.corner[side], outer), outers) {
		for i := 0; i < ks; i += width {
			from, before := t.add(k, t.fixed(i)), kernel.None
			if lowest != kernel.None {
				from, before = b.Op(kernel.Max, from, lowest), t.less(from, lowest)
			}
			v, _ := t.splitBits(from, width)
			for _, k := range t.vector(t.variable(v, g.k/width, false), width) {
				for _, outer := range edge.at {
					x := f.at(t.emitter, t.batch, outer, k, kernel.None)
					if before != kernel.None {
						x = b.Select(before, t.literal(g.mm.sumType, 0), x)
					}
					values = append(values, x)
				}
			}
		}
	}
	return values
}

// share is where a lane's results lie in the tile: in a grid of blocks, each of some adjacent rows and columns.
type share struct {
	first              [2]kernel.Value
	grid, apart, block [2]int
}

// row is how far a lane's i'th row lies below its first.
func (s share) row(i int) int { return i/s.block[0]*s.apart[0] + i%s.block[0] }

// finish ends the kernel. It calls sums once for each of the lane's rows and each block along it, in order.
func (t *tiled) finish(s share, sums func(row, block int) []kernel.Value) {
	g, b := t.product, t.b
	piece, blocks, width := t.variable(t.piece, g.pieces, false), s.grid[0]*s.block[0]*s.grid[1], s.block[1]
	// put finishes count blocks from number first on.
	put := func(first kernel.Value, count int, sums func(i int) []kernel.Value) {
		var r results
		firstRow, firstBlock := t.splitBits(first, s.grid[1])
		far, near := t.splitBits(firstRow, s.block[0])
		top := t.add(t.add(t.corner[0], s.first[0]), t.add(t.mul(far, t.fixed(s.apart[0])), near))
		left := t.add(t.add(t.corner[1], s.first[1]), t.mul(firstBlock, t.fixed(s.apart[1])))
		for i := range count {
			row := g.edgeAt(t.emitter, 0, t.add(top, t.fixed(s.row(i/s.grid[1]))), 1)
			columns := g.edges(t.emitter, 1, t.add(left, t.fixed(i%s.grid[1]*s.apart[1])), width)
			g.gather(t.emitter, &r, piece, t.batch, row, columns, sums(i))
		}
		g.put(t.emitter, r)
	}
	count := min(rolledSums/width, blocks)
	if g.pieces > 1 || g.mm.cost-g.mm.stage.cost <= unrolledEpilogue || count == blocks {
		count = min(gatheredSums/width, blocks)
		for first := 0; first < blocks; first += count {
			put(t.fixed(first), count, func(i int) []kernel.Value { return sums((first+i)/s.grid[1], (first+i)%s.grid[1]) })
		}
		return
	}

	// A costly epilogue is written for a few sums, and the others move up in turn, which keeps them in registers.
	var queue []kernel.Value
	for i := range blocks {
		for _, sum := range sums(i/s.grid[1], i%s.grid[1]) {
			queue = append(queue, b.Var(sum))
		}
	}
	b.For(t.fixed(0), t.size(blocks/count), t.fixed(1), func(turn kernel.Value) {
		put(t.mul(turn, t.fixed(count)), count, func(i int) []kernel.Value { return t.getAll(queue[i*width:][:width]) })
		for i, sum := range t.getAll(queue[count*width:]) {
			b.Set(queue[i], sum)
		}
	})
}
