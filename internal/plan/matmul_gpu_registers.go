package plan

import (
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/kernel"
)

// registers is the tiling in which each lane keeps some sums, and adds one term after another to them.
type registers struct{ sumType dtype.T }

var registerTiles = [][]gpuTile{
	{
		{[2]int{128, 128}, 16, [2]int{8, 8}, 2},
		{[2]int{128, 128}, 8, [2]int{8, 8}, 2},
		{[2]int{128, 128}, 16, [2]int{8, 16}, 2},
		{[2]int{64, 128}, 16, [2]int{8, 8}, 2},
	},
	{{[2]int{64, 128}, 16, [2]int{8, 8}, 2}, {[2]int{64, 128}, 8, [2]int{8, 8}, 2}},
	{{[2]int{128, 64}, 16, [2]int{8, 8}, 2}},
	{{[2]int{64, 64}, 16, [2]int{4, 8}, 2}, {[2]int{64, 64}, 8, [2]int{4, 8}, 2}},
	{{[2]int{32, 32}, 16, [2]int{4, 4}, 2}, {[2]int{32, 32}, 8, [2]int{4, 4}, 2}},
}

func (registers) tiles() [][]gpuTile { return registerTiles }

func (r registers) layout(t gpuTile) (lanes int, copies [2]panel, otherBytes int) {
	for side := range copies {
		m := kernel.Mem{Type: r.sumType, Vec: min(gpuAccess/r.sumType.Size(), t.own[side])}
		copies[side] = newPanel(m, t.sides[side], t.depth, false)
	}
	return t.sides[0] / t.own[0] * t.sides[1] / t.own[1], copies, 0
}

// patchColumns makes adjacent lanes a patch, not a line, so that they read few distinct vectors of either factor.
const patchColumns = 8

func (r registers) emit(t *tiled) {
	b := t.b
	down, across := t.sides[0]/t.own[0], t.sides[1]/t.own[1]
	patch := min(patchColumns, across)
	rest, near := t.splitBits(t.lane(), patch)
	far, row := t.splitBits(rest, down)
	var s share
	for side, at := range []kernel.Value{row, t.add(t.mul(far, t.fixed(patch)), near)} {
		width := t.copies[side].Vec
		s.first[side], s.block[side] = t.mul(at, t.fixed(width)), width
		s.grid[side] = t.own[side] / width
		s.apart[side] = t.sides[side] / s.grid[side]
	}

	sums := t.zeroSums(r.sumType, t.own[0]*t.own[1])
	step := func(at [2]kernel.Value, k int) {
		var term [2][]kernel.Value
		for side, c := range t.copies {
			for i := range s.grid[side] {
				from := t.add(t.add(at[side], s.first[side]), t.fixed(c.offset(i*s.apart[side], k)))
				term[side] = append(term[side], b.LoadVec(t.shared[side], from, kernel.None, c.Vec)...)
			}
		}
		t.addOuterProduct(sums, term)
	}
	t.walk(func(at [2]kernel.Value, last bool) {
		if !last {
			for k := range t.depth {
				step(at, k)
			}
			return
		}
		// It runs once, so it is not worth the time to compile it unrolled.
		b.For(t.fixed(0), t.fixed(t.depth), t.fixed(1), func(k kernel.Value) {
			step([2]kernel.Value{t.add(at[0], t.place(0, t.fixed(0), k)), t.add(at[1], t.place(1, t.fixed(0), k))}, 0)
		})
	})
	t.finish(s, func(row, block int) []kernel.Value {
		return t.getAll(sums[row*t.own[1]+block*s.block[1]:][:s.block[1]])
	})
}
