package plan

import (
	"math"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// matrixShape returns the cooperative product that suits the attention, or zero. All three factors must be of its
// 16-bit type, and each lane's part of a sum must be one vector of those.
func (a *attending) matrixShape() kernel.MatrixShape {
	in := a.stage.node.In
	half := in[0].DType
	if in[1].DType != half || in[2].DType != half {
		return kernel.MatrixShape{}
	}
	target := a.planner.target
	for _, s := range target.Matrices {
		if s.Type == half && s.M == s.N && s.N == s.K && s.M*s.N == halvesInVector*target.Subgroup {
			return s
		}
	}
	return kernel.MatrixShape{}
}

// cooperativeTiles lists the tiles to choose from, tallest first. A subgroup has a matrix's worth of lines.
func (g *gpuAttention) cooperativeTiles() []attentionTile {
	m, across := g.matrix.M, g.matrix.N/halvesInVector
	if g.software() {
		return []attentionTile{{2 * m, across, m, 1, 2 * halvesInVector, 16, m}}
	}
	const keys = 4 * halvesInVector
	return []attentionTile{{4 * m, across, m, 2, keys, 64, 32}, {4 * m, across, m, 1, keys, 64, 32}, {2 * m, across, m, 1, keys, 64, 32}}
}

// weightParts is the number of 16-bit terms that a weight is the sum of. Where the program keeps weights in
// Float32 it takes two, and the matrix units have time to spare for that.
func (g *gpuAttention) weightParts() int {
	if g.matrix.M > 0 && !g.weightType.IsHalf() {
		return 2
	}
	return 1
}

// passageLength is that of the array through which sums reach the lanes, as which lane holds which is the driver's secret.
func (g *gpuAttention) passageLength() int {
	if g.matrix.M == 0 {
		return 0
	}
	return g.down * (g.matrix.N + sumsInVector)
}

// inMatrices multiplies by cooperative matrices.
type inMatrices struct {
	*gpuAttention
	passage copied
	top     kernel.Value // the subgroup's first line
}

func (g *gpuAttention) inMatrices() inMatrices {
	mem := g.b.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Float32, Len: g.passageLength(), Vec: sumsInVector})
	return inMatrices{g, copied{mem, g.matrix.N + sumsInVector}, g.b.Op(kernel.And, g.line, g.fixed(-g.matrix.M))}
}

func (g inMatrices) ownKey(j int) (first kernel.Value, offset int) {
	return g.mul(g.place, g.fixed(g.vec)), j/g.vec*g.matrix.N + j%g.vec
}

// softmaxOps uses the device's own, since beside matrix units the softmax would take most of the time.
// For Float16 it scales the weights, and so their total, to the top of the range, where small ones keep their digits.
func (g inMatrices) softmaxOps() (kernel.Op, weigher) {
	gain := 0.0
	if g.copyType == dtype.Float16 {
		gain = 15
	}
	return kernel.RoughMax, func(e *emitter, score, shift kernel.Value) (inTotal, inSums kernel.Value) {
		power := e.multiplyAdd(e.sub(score, shift), e.b.Float(dtype.Float32, math.Log2E), e.b.Float(dtype.Float32, gain))
		return g.counted(e, e.b.Op(kernel.RoughExp2, power))
	}
}

func (g inMatrices) zeros(n int) []kernel.Value {
	sums := make([]kernel.Value, n)
	for i := range sums {
		sums[i] = g.b.MatrixZero(g.matrix)
	}
	return sums
}

// multiply adds to sums, which are [ownRows any], the terms that start at the given columns of left, and at k in the right factor.
func (g inMatrices) multiply(sums []kernel.Value, left copied, columns []int, right copied, k int, alongK bool) {
	b, side := g.b, uint8(g.matrix.M)
	var xs []kernel.Value
	for _, column := range columns {
		for i := range g.ownRows {
			at := g.add(g.mul(g.top, g.fixed(left.pitch)), g.fixed(i*g.down*left.pitch+column))
			xs = append(xs, b.MatrixLoad(kernel.Fragment{Mem: left.mem, Rows: side, Cols: side, Role: kernel.Left}, at, g.fixed(left.pitch)))
		}
	}
	across := len(sums) / g.ownRows
	for j := range across {
		at := k*right.pitch + j*g.matrix.N
		if alongK {
			at = j*g.matrix.N*right.pitch + k
		}
		y := b.MatrixLoad(kernel.Fragment{Mem: right.mem, Rows: side, Cols: side, Role: kernel.Right, ColumnMajor: alongK}, g.fixed(at), g.fixed(right.pitch))
		for i, x := range xs {
			b.MatrixMulAdd(sums[i%g.ownRows*across+j], x, y)
		}
	}
}

// share returns the lane's elements of each sum.
func (g inMatrices) share(sums []kernel.Value) (elements []kernel.Value) {
	b, pitch := g.b, g.fixed(g.passage.pitch)
	own := g.add(g.mul(g.line, pitch), g.mul(g.place, g.fixed(g.vec)))
	for _, sum := range sums {
		b.MatrixStore(g.passage.mem, g.mul(g.top, pitch), pitch, sum)
		b.SubgroupBarrier()
		for offset := 0; offset < g.vec; offset += sumsInVector {
			elements = append(elements, b.LoadVec(g.passage.mem, g.add(own, g.fixed(offset)), kernel.None, sumsInVector)...)
		}
		b.SubgroupBarrier()
	}
	return elements
}

func (g inMatrices) dots() (step func(first int), results func() []kernel.Value) {
	sums := g.zeros(g.ownRows * g.ownKeys / g.vec)
	return func(first int) {
		if !g.resident {
			first = 0
		}
		for k := 0; k < g.depth; k += g.matrix.K {
			g.multiply(sums, g.queries, []int{first + k}, copied{g.right.mem, g.depth + g.vec}, k, true)
		}
	}, func() []kernel.Value { return g.share(sums) }
}

func (g inMatrices) storeWeights(first int, weights []kernel.Value) {
	b, pitch := g.b, g.weights.pitch
	kept := uint64(0xffff0000) // the bits that the 16-bit type has room for
	if g.copyType == dtype.Float16 {
		kept = 0xffffe000
	}
	for i := range g.ownRows {
		for k := 0; k < g.span; k += g.matrix.K {
			parts := make([][]kernel.Value, g.weightParts())
			for _, w := range weights[i*g.ownKeys+(first+k)/g.across:][:g.vec] {
				if len(parts) > 1 {
					high := b.Bitcast(dtype.Float32, b.Op(kernel.And, b.Bitcast(dtype.Uint32, w), b.Bits(dtype.Uint32, kept)))
					parts[1], w = append(parts[1], g.sub(w, high)), high
				}
				parts[0] = append(parts[0], w)
			}
			for part, xs := range parts {
				at := g.add(g.add(g.mul(g.line, g.fixed(pitch)), g.mul(g.place, g.fixed(g.vec))), g.fixed(i*g.down*pitch+part*g.span+k))
				b.StoreVec(g.weights.mem, at, kernel.None, xs...)
			}
		}
	}
}

func (g inMatrices) addValues() (step, done func()) {
	sums := g.zeros(g.ownRows * g.wide / g.matrix.N)
	step = func() {
		for k := 0; k < g.span; k += g.matrix.K {
			g.multiply(sums, g.weights, []int{k, g.span + k}[:g.weightParts()], copied{g.right.mem, g.wide + g.vec}, k, false)
		}
	}
	return step, func() {
		for i, x := range g.share(sums) {
			g.b.Set(g.weighted[i], g.add(x, g.b.Get(g.weighted[i])))
		}
	}
}
