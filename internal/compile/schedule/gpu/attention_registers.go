package gpu

import (
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
)

// inRegisters is the attentionEngine that adds one term after another to each lane's sums.
type inRegisters struct{ *attention }

func (a inRegisters) ownKey(j int) (first kernel.Value, offset int) { return a.place, j * a.Across }

func (a inRegisters) softmaxOps() (kernel.Op, schedule.Weigher) { return kernel.Max, a.Weigh }

// smallHeadBytes is the most that a query and a value may take for their loops to be unrolled in full.
// The kernel of a larger head would not fit the instruction cache.
const smallHeadBytes = 256

// eachVector calls body for each vector's worth of so many terms, with its place as a part that varies and a fixed one.
func (a inRegisters) eachVector(terms int, body func(k kernel.Value, offset int)) {
	stride := min(terms, 2*a.vec)
	if a.hw.Software {
		stride = a.vec
	} else if a.SumType.Bytes(a.Features+a.Columns) <= smallHeadBytes {
		stride = terms
	}
	a.B.For(a.Fixed(0), a.Fixed(terms), a.Fixed(stride), func(k kernel.Value) {
		for offset := 0; offset < stride; offset += a.vec {
			body(k, offset)
		}
	})
}

// loadLines reads a vector from each of some lines: the given one, and others so many apart.
func (a inRegisters) loadLines(from sharedLines, first kernel.Value, count, apart int, k kernel.Value, offset int) [][]kernel.Value {
	vectors := make([][]kernel.Value, count)
	for i := range vectors {
		at := a.Add(a.Add(a.Mul(first, a.Fixed(from.pitch)), k), a.Fixed(i*apart*from.pitch+offset))
		vectors[i] = a.B.LoadVec(from.array, at, kernel.None, a.vec)
	}
	return vectors
}

func (a inRegisters) dots() (step func(first int), results func() []kernel.Value) {
	sums := a.ZeroSums(a.SumType, a.OwnRows*a.OwnKeys)
	step = func(first int) {
		if !a.resident {
			first = 0
		}
		a.eachVector(a.Depth, func(k kernel.Value, offset int) {
			queries := a.loadLines(a.queries, a.line, a.OwnRows, a.Down, k, first+offset)
			for j, key := range a.loadLines(a.keys, a.place, a.OwnKeys, a.Across, k, offset) {
				for f := range key {
					for i, query := range queries {
						a.AddProduct(sums[i*a.OwnKeys+j], query[f], key[f])
					}
				}
			}
		})
	}
	return step, func() []kernel.Value { return a.GetAll(sums) }
}

func (a inRegisters) storeWeights(first int, weights []kernel.Value) {
	pitch := a.weights.pitch
	for i := range a.OwnRows {
		for j := range a.Span / a.Across {
			at := a.Add(a.Add(a.Mul(a.line, a.Fixed(pitch)), a.place), a.Fixed(i*a.Down*pitch+j*a.Across))
			a.B.Store(a.weights.array, at, kernel.None, weights[i*a.OwnKeys+first/a.Across+j])
		}
	}
}

func (a inRegisters) addValues() (step, done func()) {
	pitch, columns := a.values.pitch, a.wide/a.Across
	step = func() {
		a.eachVector(a.Span, func(k kernel.Value, offset int) {
			weights := a.loadLines(a.weights, a.line, a.OwnRows, a.Down, k, offset)
			start := a.Add(a.Mul(k, a.Fixed(pitch)), a.Mul(a.place, a.Fixed(a.vec)))
			for key := range a.vec {
				for j := 0; j < columns; j += a.vec {
					values := a.B.LoadVec(a.values.array, a.Add(start, a.Fixed((offset+key)*pitch+j*a.Across)), kernel.None, a.vec)
					for i, w := range weights {
						for c, value := range values {
							a.AddProduct(a.weighted[i*columns+j+c], w[key], value)
						}
					}
				}
			}
		})
	}
	return step, func() {}
}
