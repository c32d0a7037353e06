package plan

import (
	"github.com/axle/axle/internal/compile/kernel"
)

// registers is the tiling in which each lane keeps some sums, and adds one term after another to them.
type registers struct{ product *gpuProduct }

var registerSizes = []tileSize{
	{[]gpuTile{{[2]int{128, 128}, 16, [2]int{8, 8}, 2, 1}, {[2]int{128, 128}, 8, [2]int{8, 8}, 2, 1}}, 1, 1.1, 0.23},
	{[]gpuTile{{[2]int{64, 128}, 16, [2]int{8, 8}, 2, 1}}, 2, 1.14, 0.41},
	{[]gpuTile{{[2]int{64, 128}, 8, [2]int{8, 8}, 2, 1}}, 3, 1.25, 0.45},
	{[]gpuTile{{[2]int{128, 64}, 16, [2]int{8, 8}, 2, 1}}, 2, 1.2, 0.42},
	{[]gpuTile{{[2]int{128, 64}, 8, [2]int{8, 8}, 2, 1}}, 3, 1.31, 0.42},
	{[]gpuTile{{[2]int{64, 64}, 16, [2]int{4, 8}, 2, 1}, {[2]int{64, 64}, 8, [2]int{4, 8}, 2, 1}}, 4, 1.36, 0.55},
	{[]gpuTile{{[2]int{32, 128}, 16, [2]int{4, 8}, 2, 1}}, 4, 1.42, 0.55},
	{[]gpuTile{{[2]int{32, 32}, 64, [2]int{4, 8}, 2, 4}, {[2]int{32, 32}, 32, [2]int{4, 4}, 2, 2}, {[2]int{32, 32}, 8, [2]int{4, 4}, 2, 1}}, 2, 1.6, 0.75},
	{[]gpuTile{{[2]int{16, 32}, 64, [2]int{4, 4}, 2, 4}}, 3, 1.85, 1.2},
}

func (registers) sizes() []tileSize { return registerSizes }

func (r registers) layout(t gpuTile) (lanes int, copies [2]panel, otherBytes int) {
	sumType := r.product.mm.sumType
	m := kernel.Mem{Type: sumType, Vec: min(gpuAccess/sumType.Size(), 4)}
	copies[0] = newPanel(m, t.sides[0], t.depth, t.slices > 1 && r.product.factors[0].alongK)
	copies[1] = newPanel(m, t.sides[1], t.depth, false)
	return t.sides[0] / t.own[0] * t.sides[1] / t.own[1] * t.slices, copies, 0
}

// patchColumns makes adjacent lanes a patch, not a line, so that they read few distinct vectors of either factor.
const patchColumns = 8

func (r registers) emit(t *tiled) {
	b, vec := t.b, t.copies[0].Vec
	down, across := t.sides[0]/t.own[0], t.sides[1]/t.own[1]
	patch := min(patchColumns, across)
	slice, lane := t.fixed(0), t.lane()
	if t.slices > 1 {
		slice, lane = t.splitBits(lane, down*across)
	}
	if patch > 2 {
		// Shared memory serves a vector twice as fast where it goes to both lanes of a pair, one or two apart.
		// So the lane's second bit goes to the row, and its first to the column.
		second, middle := b.Op(kernel.And, lane, t.fixed(2)), b.Op(kernel.And, lane, t.fixed(2*patch-4))
		lane = t.add(t.sub(lane, b.Op(kernel.Shr, middle, t.fixed(1))), t.mul(second, t.fixed(patch/2-1)))
	}
	rest, near := t.splitBits(lane, patch)
	far, row := t.splitBits(rest, down)
	var s share
	for side, at := range []kernel.Value{row, t.add(t.mul(far, t.fixed(patch)), near)} {
		width := vec
		if t.copies[side].alongK {
			width = 1
		}
		s.first[side], s.block[side] = t.mul(at, t.fixed(width)), width
		s.grid[side] = t.own[side] / width
		s.apart[side] = t.sides[side] / s.grid[side]
	}

	sums, depth := t.zeroSums(r.product.mm.sumType, t.own[0]*t.own[1]), t.depth/t.slices
	firstK := t.mul(slice, t.fixed(depth))
	// terms adds as many as a vector holds.
	terms := func(at [2]kernel.Value, k0 kernel.Value, k int) {
		load := func(side, i, k int) []kernel.Value {
			from := t.add(at[side], t.place(side, s.first[side], k0))
			return b.LoadVec(t.shared, t.add(from, t.fixed(t.copies[side].offset(i*s.apart[side], k))), kernel.None, vec)
		}
		var rows [][]kernel.Value
		if t.copies[0].alongK {
			for i := range s.grid[0] {
				rows = append(rows, load(0, i, k))
			}
		}
		for j := range vec {
			var term [2][]kernel.Value
			for side, c := range t.copies {
				for i := range s.grid[side] {
					if c.alongK {
						term[side] = append(term[side], rows[i][j])
					} else {
						term[side] = append(term[side], load(side, i, k+j)...)
					}
				}
			}
			t.addOuterProduct(sums, term)
		}
	}
	t.walk(func(at [2]kernel.Value, last bool) []func() {
		if !last {
			for k := 0; k < depth; k += vec {
				terms(at, firstK, k)
			}
			return nil
		}
		// It runs once, so it is not worth the time to compile it unrolled.
		b.For(t.fixed(0), t.fixed(depth), t.fixed(vec), func(k kernel.Value) { terms(at, t.add(firstK, k), 0) })
		return nil
	})
	own := func(row, block int) []kernel.Value {
		return t.getAll(sums[row*t.own[1]+block*vec:][:vec])
	}
	if t.slices > 1 {
		s, own = joinSlices(t, slice, s, own)
	}
	t.finish(s, own)
}

// joinSlices adds up the slices' sums in shared memory, and shares the totals out among all the lanes.
func joinSlices(t *tiled, slice kernel.Value, s share, own func(row, block int) []kernel.Value) (share, func(row, block int) []kernel.Value) {
	b, vec, size := t.b, s.block[1], t.sides[0]*t.sides[1]
	corner := t.add(t.mul(slice, t.fixed(size)), t.add(t.mul(s.first[0], t.fixed(t.sides[1])), s.first[1]))
	b.Barrier()
	for i := range t.own[0] {
		for j := range s.grid[1] {
			b.StoreVec(t.shared, t.add(corner, t.fixed(s.row(i)*t.sides[1]+j*s.apart[1])), kernel.None, own(i, j)...)
		}
	}
	b.Barrier()
	first, span := t.mul(t.lane(), t.fixed(vec)), b.Lanes()*vec
	s = share{grid: [2]int{size / span, 1}, apart: [2]int{span / t.sides[1], 0}, block: [2]int{1, vec}}
	s.first[0], s.first[1] = t.splitBits(first, t.sides[1])
	return s, func(row, _ int) []kernel.Value {
		total := b.LoadVec(t.shared, t.add(first, t.fixed(row*span)), kernel.None, vec)
		for other := 1; other < t.slices; other++ {
			for i, x := range b.LoadVec(t.shared, t.add(first, t.fixed(other*size+row*span)), kernel.None, vec) {
				total[i] = t.add(total[i], x)
			}
		}
		return total
	}
}
