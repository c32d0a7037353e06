package plan

import "github.com/axle/axle/internal/compile/kernel"

// registerTiles lists the tiles to try. The last is for work too small to fill the device, where few steps matter most.
// Neighbouring lanes are on different lines, so that pairs of lanes read one address of either factor,
// which makes a wide load from shared memory faster.
func (g *gpuAttention) registerTiles() []attentionTile {
	switch {
	case g.software():
		return []attentionTile{{16, g.planner.target.Subgroup, 1, 1, 2, 32, 32}}
	case g.columns <= 16:
		return []attentionTile{{16, 4, 2, 2, 8, 32, 32}}
	case g.columns <= 32:
		return []attentionTile{{16, 8, 2, 4, 4, 32, 32}, {16, 8, 2, 2, 4, 32, 32}, {16, 8, 2, 2, 8, 32, 64}}
	}
	return []attentionTile{{16, 8, 2, 4, 8, 32, 32}, {16, 8, 2, 2, 4, 32, 32}, {16, 8, 2, 2, 8, 32, 32}}
}

// inRegisters multiplies by adding one term after another to each lane's sums.
type inRegisters struct{ *gpuAttention }

func (g inRegisters) ownKey(j int) (first kernel.Value, offset int) { return g.place, j * g.across }

func (g inRegisters) softmaxOps() (kernel.Op, weigher) { return kernel.Max, g.weigh }

// eachVector calls body for each vector's worth of so many terms, with its place as a part that varies and a fixed one.
// Unrolled in full, the kernel of any but a small head would not fit the cache of instructions.
func (g inRegisters) eachVector(terms int, body func(k kernel.Value, offset int)) {
	stride := min(terms, 2*g.vec)
	if g.software() {
		stride = g.vec
	} else if g.sumType.Bytes(g.features+g.columns) <= 256 {
		stride = terms
	}
	g.b.For(g.fixed(0), g.fixed(terms), g.fixed(stride), func(k kernel.Value) {
		for offset := 0; offset < stride; offset += g.vec {
			body(k, offset)
		}
	})
}

// loadLines reads a vector from each of some lines: the given one, and others so many apart.
func (g inRegisters) loadLines(from copied, first kernel.Value, count, apart int, k kernel.Value, offset int) [][]kernel.Value {
	vectors := make([][]kernel.Value, count)
	for i := range vectors {
		at := g.add(g.add(g.mul(first, g.fixed(from.pitch)), k), g.fixed(i*apart*from.pitch+offset))
		vectors[i] = g.b.LoadVec(from.mem, at, kernel.None, g.vec)
	}
	return vectors
}

func (g inRegisters) addTo(sum, x, y kernel.Value) { g.b.Set(sum, g.multiplyAdd(x, y, g.b.Get(sum))) }

func (g inRegisters) dots() (step func(first int), results func() []kernel.Value) {
	sums := g.zeroSums(g.sumType, g.ownRows*g.ownKeys)
	return func(first int) {
		if !g.resident {
			first = 0
		}
		g.eachVector(g.depth, func(k kernel.Value, offset int) {
			xs := g.loadLines(g.queries, g.line, g.ownRows, g.down, k, first+offset)
			for j, y := range g.loadLines(copied{g.right.mem, g.depth + g.vec}, g.place, g.ownKeys, g.across, k, offset) {
				for f := range y {
					for i, x := range xs {
						g.addTo(sums[i*g.ownKeys+j], x[f], y[f])
					}
				}
			}
		})
	}, func() []kernel.Value { return g.getAll(sums) }
}

func (g inRegisters) storeWeights(first int, weights []kernel.Value) {
	pitch := g.weights.pitch
	for i := range g.ownRows {
		for j := range g.span / g.across {
			at := g.add(g.add(g.mul(g.line, g.fixed(pitch)), g.place), g.fixed(i*g.down*pitch+j*g.across))
			g.b.Store(g.weights.mem, at, kernel.None, weights[i*g.ownKeys+first/g.across+j])
		}
	}
}

func (g inRegisters) addValues() (step, done func()) {
	pitch, columns := g.wide+g.vec, g.wide/g.across
	return func() {
		g.eachVector(g.span, func(k kernel.Value, offset int) {
			xs := g.loadLines(g.weights, g.line, g.ownRows, g.down, k, offset)
			start := g.add(g.mul(k, g.fixed(pitch)), g.mul(g.place, g.fixed(g.vec)))
			for key := range g.vec {
				for j := 0; j < columns; j += g.vec {
					ys := g.b.LoadVec(g.right.mem, g.add(start, g.fixed((offset+key)*pitch+j*g.across)), kernel.None, g.vec)
					for i, x := range xs {
						for f, y := range ys {
							g.addTo(g.weighted[i*columns+j+f], x[key], y)
						}
					}
				}
			}
		})
	}, func() {}
}
