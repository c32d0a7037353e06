package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// cooperative is the tiling in which each subgroup keeps some sums as cooperative matrices.
type cooperative struct {
	product  *gpuProduct
	shape    kernel.MatrixShape
	subgroup int
}

// The 16-byte vectors in which cooperative matrices' arrays are moved.
const halvesInVector, sumsInVector = 8, 4

// cooperativeSizes counts matrices, not elements.
var cooperativeSizes = []tileSize{
	{[]gpuTile{{[2]int{8, 8}, 4, [2]int{4, 4}, 1, 1}, {[2]int{8, 8}, 2, [2]int{4, 4}, 2, 1}}, 2, 0.14, 0.08},
	{[]gpuTile{{[2]int{4, 8}, 4, [2]int{2, 4}, 1, 1}}, 3, 0.2, 0.15},
	{[]gpuTile{{[2]int{4, 4}, 4, [2]int{2, 2}, 1, 1}, {[2]int{4, 4}, 2, [2]int{2, 2}, 2, 1}}, 4, 0.25, 0.3},
	{[]gpuTile{{[2]int{2, 2}, 4, [2]int{1, 1}, 1, 1}}, 8, 0.55, 1.2},
}

// matrixShapeFor returns the largest shape whose lines are whole vectors, and of whose sum each lane has one or two.
func matrixShapeFor(target *kernel.Target, t dtype.T) (best kernel.MatrixShape, ok bool) {
	for _, s := range target.Matrices {
		whole := !slices.ContainsFunc([]int{s.M, s.N, s.K}, func(n int) bool { return n != 8 && n != 16 })
		each := s.M * s.N / target.Subgroup
		if s.Type == t && whole && (each == sumsInVector || each == 2*sumsInVector) && s.M*s.N*s.K > best.M*best.N*best.K {
			best, ok = s, true
		}
	}
	return best, ok
}

func (c cooperative) sizes() []tileSize {
	scale := func(n [2]int) [2]int { return [2]int{n[0] * c.shape.M, n[1] * c.shape.N} }
	sizes := slices.Clone(cooperativeSizes)
	for i, size := range cooperativeSizes {
		sizes[i].tiles = nil
		for _, t := range size.tiles {
			// Only a software driver has so few lanes, and it takes a second to compile every few products.
			if c.subgroup >= 16 || t.own[0]*t.own[1]*t.depth <= 8 {
				t.sides, t.depth, t.own = scale(t.sides), t.depth*c.shape.K, scale(t.own)
				sizes[i].tiles = append(sizes[i].tiles, t)
			}
		}
	}
	return sizes
}

func (c cooperative) layout(t gpuTile) (lanes int, copies [2]panel, otherBytes int) {
	for side, f := range c.product.factors {
		copies[side] = newPanel(kernel.Mem{Type: c.shape.Type, Vec: halvesInVector}, t.sides[side], t.depth, f.alongK)
		copies[side].shortestRun = halvesInVector
	}
	subgroups := t.sides[0] / t.own[0] * t.sides[1] / t.own[1]
	return subgroups * c.subgroup, copies, dtype.Float32.Bytes(subgroups * c.shape.M * c.shape.N)
}

func (c cooperative) emit(t *tiled) {
	b, shape := t.b, c.shape
	subgroup, lane := t.splitBits(t.lane(), c.subgroup)
	row, column := t.splitBits(subgroup, t.sides[1]/t.own[1])
	corner := [2]kernel.Value{t.mul(row, t.fixed(t.own[0])), t.mul(column, t.fixed(t.own[1]))}
	s := share{grid: [2]int{t.own[0] / shape.M, t.own[1] / shape.N}, apart: [2]int{shape.M, shape.N}}
	fragments := [2]kernel.Fragment{
		{Mem: t.shared, Rows: uint8(shape.M), Cols: uint8(shape.K), Role: kernel.Left, ColumnMajor: !t.copies[0].alongK},
		{Mem: t.shared, Rows: uint8(shape.K), Cols: uint8(shape.N), Role: kernel.Right, ColumnMajor: t.copies[1].alongK},
	}

	sums := make([]kernel.Value, s.grid[0]*s.grid[1])
	for i := range sums {
		sums[i] = b.MatrixZero(shape)
	}
	t.walk(func(at [2]kernel.Value, _ bool) (rest []func()) {
		for k := 0; k < t.depth; k += shape.K {
			var term [2][]kernel.Value
			for side, p := range t.copies {
				base := t.add(at[side], t.place(side, corner[side], t.fixed(0)))
				for i := range s.grid[side] {
					from := t.add(base, t.fixed(p.offset(i*s.apart[side], k)))
					term[side] = append(term[side], b.MatrixLoad(fragments[side], from, t.fixed(p.stride)))
				}
			}
			for i, sum := range sums {
				add := func() { b.MatrixMulAdd(sum, term[0][i/s.grid[1]], term[1][i%s.grid[1]]) }
				if k+shape.K < t.depth {
					add()
				} else {
					rest = append(rest, add)
				}
			}
		}
		return rest
	})

	// Which lane holds which element is the driver's secret, so each sum passes through shared memory.
	each := shape.M * shape.N / c.subgroup
	passage := b.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Float32, Len: b.Lanes() * each, Vec: sumsInVector})
	row, column = t.splitBits(t.mul(lane, t.fixed(each)), shape.N)
	s.first, s.block = [2]kernel.Value{t.add(corner[0], row), t.add(corner[1], column)}, [2]int{1, each}
	t.finish(s, func(i, j int) (values []kernel.Value) {
		b.MatrixStore(passage, t.mul(subgroup, t.fixed(shape.M*shape.N)), t.fixed(shape.N), sums[i*s.grid[1]+j])
		b.SubgroupBarrier()
		for from := 0; from < each; from += sumsInVector {
			values = append(values, b.LoadVec(passage, t.add(t.mul(t.lane(), t.fixed(each)), t.fixed(from)), kernel.None, sumsInVector)...)
		}
		b.SubgroupBarrier()
		return values
	})
}
