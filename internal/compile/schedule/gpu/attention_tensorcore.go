package gpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
)

// attentionMatrixShape returns the tensor-core operation that suits an attention, or zero. Its queries, keys and values
// must all be of that 16-bit type, and each lane's part of a sum must be one vector of those.
func attentionMatrixShape(hw *hardware.Target, a *schedule.Attention) hardware.MatrixShape {
	in := a.Stage.Node.In
	half := in[0].DType
	if in[1].DType != half || in[2].DType != half {
		return hardware.MatrixShape{}
	}
	for _, s := range hw.Matrices {
		if s.Type == half && s.M == s.N && s.N == s.K && s.M*s.N == halvesInVector*hw.Subgroup {
			return s
		}
	}
	return hardware.MatrixShape{}
}

// matrixTiles lists the tiles to choose from. A subgroup has a matrix's worth of lines.
func (a *attention) matrixTiles() []hardware.AttentionTile {
	tiles := slices.Clone(a.hw.Tiles.MatrixAttention)
	for i := range tiles {
		t := &tiles[i]
		t.Down *= a.matrix.M
		t.OwnKeys *= halvesInVector
		t.Across, t.Apart, t.Span = a.matrix.N/halvesInVector, a.matrix.M, cmp.Or(t.Span, a.matrix.M)
	}
	return tiles
}

// weightParts is the number of 16-bit terms that a weight is the sum of. Where the program keeps weights in
// Float32 it takes two, and the tensor cores have time to spare for that.
func (a *attention) weightParts() int {
	if a.matrix.M > 0 && !a.WeightType.IsHalf() {
		return 2
	}
	return 1
}

// stagingPitch is that of the array through which accumulators reach the lanes, which has a row for each line.
func (a *attention) stagingPitch() int {
	if a.matrix.M == 0 {
		return 0
	}
	return a.matrix.N + sumsInVector
}

// onTensorCores is the attentionEngine for 16-bit floats.
type onTensorCores struct {
	*attention
	top     kernel.Value // the subgroup's first line
	staging staging
}

func newOnTensorCores(a *attention) onTensorCores {
	top, pitch := a.B.Op(kernel.And, a.line, a.Fixed(-a.matrix.M)), a.stagingPitch()
	return onTensorCores{attention: a, top: top, staging: staging{
		sharedLines: declareStaging(a.B, a.Down, pitch),
		corner:      a.Mul(top, a.Fixed(pitch)),
		own:         a.Add(a.Mul(a.line, a.Fixed(pitch)), a.Mul(a.place, a.Fixed(a.vec))),
		count:       a.vec,
	}}
}

func (a onTensorCores) ownKey(j int) (first kernel.Value, offset int) {
	return a.Mul(a.place, a.Fixed(a.vec)), j/a.vec*a.matrix.N + j%a.vec
}

// softmaxOps uses the device's own approximations, since beside tensor cores the softmax would take most of the time.
// For Float16 it scales the weights, and so their sum, to the top of the range, where small ones keep their digits.
func (a onTensorCores) softmaxOps() (kernel.Op, schedule.Weigher) {
	gain := 0.0
	if a.copyType == dtype.Float16 {
		gain = 15
	}
	return kernel.ApproxMax, func(e *emit.Emitter, score, shift kernel.Value) schedule.Weight {
		power := e.MultiplyAdd(e.Sub(score, shift), e.B.Float(dtype.Float32, math.Log2E), e.B.Float(dtype.Float32, gain))
		return a.WeightOf(e, e.B.Op(kernel.ApproxExp2, power))
	}
}

// multiply adds to sums, which are [OwnRows any], the terms that start at the given columns of left, and at k in right.
func (a onTensorCores) multiply(sums []kernel.Value, left sharedLines, columns []int, right sharedLines, k int, alongK bool) {
	var xs []kernel.Value
	for _, column := range columns {
		for i := range a.OwnRows {
			at := a.Add(a.Mul(a.top, a.Fixed(left.pitch)), a.Fixed(i*a.Down*left.pitch+column))
			xs = append(xs, left.loadMatrix(a.Emitter, a.matrix, 0, true, at))
		}
	}
	across := len(sums) / a.OwnRows
	for j := range across {
		at := k*right.pitch + j*a.matrix.N
		if alongK {
			at = j*a.matrix.N*right.pitch + k
		}
		y := right.loadMatrix(a.Emitter, a.matrix, 1, alongK, a.Fixed(at))
		for i, x := range xs {
			a.B.MatrixMulAdd(sums[i%a.OwnRows*across+j], x, y)
		}
	}
}

func (a onTensorCores) dots() (step func(first int), results func() []kernel.Value) {
	sums := zeroMatrices(a.B, a.matrix, a.OwnRows*a.OwnKeys/a.vec)
	step = func(first int) {
		if !a.resident {
			first = 0
		}
		for k := 0; k < a.Depth; k += a.matrix.K {
			a.multiply(sums, a.queries, []int{first + k}, a.keys, k, true)
		}
	}
	return step, func() []kernel.Value { return a.staging.ownElements(a.Emitter, sums...) }
}

func (a onTensorCores) storeWeights(first int, weights []kernel.Value) {
	b, pitch := a.B, a.weights.pitch
	fitting := uint64(0xffff0000) // the bits that the 16-bit type has room for
	if a.copyType == dtype.Float16 {
		fitting = 0xffffe000
	}
	for i := range a.OwnRows {
		for k := 0; k < a.Span; k += a.matrix.K {
			parts := make([][]kernel.Value, a.weightParts())
			for _, w := range weights[i*a.OwnKeys+(first+k)/a.Across:][:a.vec] {
				if len(parts) > 1 {
					high := b.Bitcast(dtype.Float32, b.Op(kernel.And, b.Bitcast(dtype.Uint32, w), b.Bits(dtype.Uint32, fitting)))
					parts[1], w = append(parts[1], a.Sub(w, high)), high
				}
				parts[0] = append(parts[0], w)
			}
			for part, xs := range parts {
				own := a.Add(a.Mul(a.line, a.Fixed(pitch)), a.Mul(a.place, a.Fixed(a.vec)))
				b.StoreVec(a.weights.array, a.Add(own, a.Fixed(i*a.Down*pitch+part*a.Span+k)), kernel.None, xs...)
			}
		}
	}
}

func (a onTensorCores) addValues() (step, done func()) {
	sums := zeroMatrices(a.B, a.matrix, a.OwnRows*a.wide/a.matrix.N)
	step = func() {
		for k := 0; k < a.Span; k += a.matrix.K {
			a.multiply(sums, a.weights, []int{k, a.Span + k}[:a.weightParts()], a.values, k, false)
		}
	}
	return step, func() {
		for i, x := range a.staging.ownElements(a.Emitter, sums...) {
			a.B.Set(a.weighted[i], a.Add(x, a.B.Get(a.weighted[i])))
		}
	}
}
