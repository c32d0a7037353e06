package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// GEMM on tensor cores, for 16-bit floats. Each subgroup keeps a small grid of accumulator matrices:
//
//	for each matrix's worth of k in the step:
//		load the subgroup's matrices of both operands from shared memory
//		multiply-add each pair

// tensorCores is that tileEngine.
type tensorCores struct {
	m     *matmul
	shape hardware.MatrixShape
}

// matrixShapeFor returns the largest shape whose lines are whole vectors, and of whose sum each lane has one or two.
func matrixShapeFor(hw *hardware.Target, t dtype.T) (best hardware.MatrixShape, ok bool) {
	for _, s := range hw.Matrices {
		whole := !slices.ContainsFunc([]int{s.M, s.N, s.K}, func(n int) bool { return n != 8 && n != 16 })
		each := s.M * s.N / hw.Subgroup
		if s.Type == t && whole && (each == sumsInVector || each == 2*sumsInVector) && s.M*s.N*s.K > best.M*best.N*best.K {
			best, ok = s, true
		}
	}
	return best, ok
}

func (c tensorCores) tiles() []hardware.TileClass {
	inElements := func(n [2]int) [2]int { return [2]int{n[0] * c.shape.M, n[1] * c.shape.N} }
	classes := slices.Clone(c.m.t.hw.Tiles.Matrix)
	for i := range classes {
		tiles := slices.Clone(classes[i].Tiles)
		for j, t := range tiles {
			tiles[j].Sides, tiles[j].Depth, tiles[j].Own = inElements(t.Sides), t.Depth*c.shape.K, inElements(t.Own)
		}
		classes[i].Tiles = tiles
	}
	return classes
}

func (c tensorCores) layout(t hardware.Tile) (lanes int, copies [2]panel, otherBytes int) {
	for side, o := range c.m.operands {
		copies[side] = newPanel(kernel.Mem{Type: c.shape.Type, Vec: halvesInVector}, t.Sides[side], t.Depth, o.AlongK)
		copies[side].minRun = halvesInVector
	}
	subgroups := t.Sides[0] / t.Own[0] * t.Sides[1] / t.Own[1]
	return subgroups * c.m.t.hw.Subgroup, copies, dtype.Float32.Bytes(subgroups * c.shape.M * c.shape.N)
}

func (c tensorCores) write(k *tiled) {
	b, shape := k.B, c.shape
	subgroup, lane := k.SplitBits(k.Lane(), c.m.t.hw.Subgroup)
	row, column := k.SplitBits(subgroup, k.Sides[1]/k.Own[1])
	corner := [2]kernel.Value{k.Mul(row, k.Fixed(k.Own[0])), k.Mul(column, k.Fixed(k.Own[1]))}
	f := fragment{grid: [2]int{k.Own[0] / shape.M, k.Own[1] / shape.N}, apart: [2]int{shape.M, shape.N}}

	sums := zeroMatrices(b, shape, f.grid[0]*f.grid[1])
	k.walk(func(at [2]kernel.Value, _ bool) (rest []func()) {
		for offset := 0; offset < k.Depth; offset += shape.K {
			var term [2][]kernel.Value
			for side, p := range k.copies {
				base := k.Add(at[side], k.place(side, corner[side], k.Fixed(0)))
				for i := range f.grid[side] {
					from := k.Add(base, k.Fixed(p.offset(i*f.apart[side], offset)))
					term[side] = append(term[side], k.linesOf(side).loadMatrix(k.Emitter, shape, side, p.alongK, from))
				}
			}
			for i, sum := range sums {
				add := func() { b.MatrixMulAdd(sum, term[0][i/f.grid[1]], term[1][i%f.grid[1]]) }
				if offset+shape.K < k.Depth {
					add()
				} else {
					rest = append(rest, add)
				}
			}
		}
		return rest
	})

	each := shape.M * shape.N / c.m.t.hw.Subgroup
	out := staging{
		sharedLines: declareStaging(b, b.Lanes()/c.m.t.hw.Subgroup*shape.M, shape.N),
		corner:      k.Mul(subgroup, k.Fixed(shape.M*shape.N)),
		own:         k.Mul(k.Lane(), k.Fixed(each)),
		count:       each,
	}
	row, column = k.SplitBits(k.Mul(lane, k.Fixed(each)), shape.N)
	f.first, f.block = [2]kernel.Value{k.Add(corner[0], row), k.Add(corner[1], column)}, [2]int{1, each}
	k.finish(f, func(i, j int) []kernel.Value { return out.ownElements(k.Emitter, sums[i*f.grid[1]+j]) })
}
