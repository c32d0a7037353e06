package plan

import (
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

// attentionTile is how a group's lanes share a tile of scores. They form a grid, whose lines each lie within a subgroup.
// A line has some rows to itself, and its lanes share out their keys, and their columns of the result.
type attentionTile struct {
	down, across     int // lanes
	ownRows, ownKeys int
	depth            int // features in a step of the first product
	span             int // keys in a step of the second
	unroll           int
}

func (t attentionTile) height() int { return t.down * t.ownRows }
func (t attentionTile) width() int  { return t.across * t.ownKeys }

// gpuAttention is an attention kernel being written for a GPU. Each step of either product copies a left and
// a right factor to shared memory: queries and keys, or weights and values. Scores and sums stay in registers.
type gpuAttention struct {
	*attending
	*emitter
	attentionTile
	at attendingSite

	vec         int // elements that a lane moves at once
	wide        int // the values, in whole vectors for each lane of a line
	left, right kernel.MemID

	line, place kernel.Value // the lane's, in the grid
	own         []edge       // its rows

	peak, total []kernel.Value // variables, for each of them; a total is of the lane's keys alone
	weighted    []kernel.Value // variables: [rows columns]
}

const (
	mostCutPieces    = 32  // a lane of the second launch takes them in turn
	shortestGPUPiece = 256 // keys, in a piece that is cut only to make more groups
)

// attentionTiles are for float32 and up to 64 values, tallest first.
var attentionTiles = []attentionTile{
	{16, 8, 8, 8, 32, 32, 8},
	{16, 8, 4, 8, 32, 32, 8},
	{16, 8, 1, 8, 32, 64, 8},
}

var loneRowTile = attentionTile{8, 16, 1, 4, 64, 64, 8}

func (a *attending) launchGPU() {
	target := a.planner.target
	g := &gpuAttention{attending: a, vec: gpuAccess / a.sumType.Size()}
	for _, t := range attentionTiles {
		g.fit(t)
		if count := ceilDiv(a.rows, g.height()); a.batch*count >= 2*target.Units && 4*a.rows >= 3*count*g.height() {
			break
		}
	}
	if a.rows == 1 {
		g.fit(loneRowTile)
	}
	pieces := min(2*target.Units/(a.batch*ceilDiv(a.rows, g.height())), a.keys/shortestGPUPiece, mostCutPieces)
	if target.MaxIterations > 0 {
		// A tile's loops turn less often than it has features and keys.
		pieces = max(pieces, ceilDiv(ceilDiv(a.keys, g.width()), target.MaxIterations/(roundUp(a.features, g.depth)+g.width())))
	}
	a.cut(pieces, g.width())

	g.emitter = a.planner.newEmitter(a.stage.group, "attention", g.down*g.across)
	var groups int
	g.at, groups = a.site(g.emitter, g.height())
	g.emit()
	g.finish(groups, a.flops())
}

// fit takes a tile, cut down to what the target has and the sizes need.
func (g *gpuAttention) fit(t attentionTile) {
	target, a := g.planner.target, g.attention
	g.attentionTile = t
	if a.columns > 64 && g.across < 16 && target.Subgroup >= 16 {
		g.down, g.across = g.down/2, g.across*2
	}
	g.across = min(g.across, target.Subgroup)
	if target.Subgroup < 16 { // only a software driver has so few lanes, and it compiles slowly
		g.ownRows, g.ownKeys, g.unroll = min(t.ownRows, 2), min(t.ownKeys, 4), 1
	}
	g.wide = roundUp(a.columns, g.across*g.vec)
	for g.ownRows > 1 && a.sumType.Bytes(g.ownRows*(g.ownKeys+g.wide/g.across)) > mostSumBytes {
		g.ownRows /= 2
	}
	g.depth, g.span = min(g.depth, max(ceilPow2(a.features), g.vec)), min(g.span, g.width())
	for g.sharedBytes() > target.SharedBytes {
		switch {
		case g.span > g.across && (g.span*g.wide > g.width()*g.depth || g.span > g.depth):
			g.span /= 2
		case g.depth > 2*g.vec:
			g.depth /= 2
		default:
			g.across /= 2
			g.span, g.wide = g.across, roundUp(a.columns, g.across*g.vec)
		}
	}
}

// lengths are those of the two shared arrays. An extra vector spreads lines over the banks.
func (g *gpuAttention) lengths() (left, right int) {
	return g.height() * (max(g.depth, g.span) + g.vec), max(g.width()*(g.depth+g.vec), g.span*g.wide)
}

func (g *gpuAttention) sharedBytes() int {
	left, right := g.lengths()
	return g.sumType.Bytes(left+right) + dtype.Int32.Bytes(g.down*g.across)
}

func (g *gpuAttention) emit() {
	b, e, t := g.b, g.emitter, g.attentionTile
	left, right := g.lengths()
	g.left = b.Declare(kernel.Mem{Space: kernel.Shared, Type: g.sumType, Len: left, Vec: g.vec})
	g.right = b.Declare(kernel.Mem{Space: kernel.Shared, Type: g.sumType, Len: right, Vec: g.vec})
	g.line, g.place = g.splitBits(g.lane(), t.across)
	rows := g.size(g.rows)
	for i := range t.ownRows {
		g.own = append(g.own, g.clampedTo(g.add(g.at.top, g.add(g.line, g.fixed(i*t.down))), rows, g.rows))
		g.peak = append(g.peak, b.Var(g.lowest(e)))
	}
	columns := g.wide / t.across
	g.total, g.weighted = g.zeroSums(g.sumType, t.ownRows), g.zeroSums(g.sumType, t.ownRows*columns)

	b.For(g.at.from, g.at.to, g.fixed(t.width()), func(from kernel.Value) {
		take := func() { g.addValues(from, g.softmax(from, g.dots(from, rows))) }
		if g.seen == nil {
			take()
		} else {
			b.If(g.matters(from), take)
		}
	})

	width := gcd(g.vec, g.columns)
	for i, row := range g.own {
		var runs []run
		var sums [][]kernel.Value
		for j := 0; j < columns; j += width {
			first := g.add(g.mul(g.place, g.fixed(g.vec)), g.fixed(j/g.vec*t.across*g.vec+j%g.vec))
			at := g.columnsAt(first, width, g.columns, g.wide)
			runs, sums = append(runs, run{at.at, g.both(row.exists, at.exists)}), append(sums, g.getAll(g.weighted[i*columns+j:][:width]))
		}
		total := g.shuffleJoin(graph.Sum, b.Get(g.total[i]), 1, t.across)
		g.put(e, g.at, row.at[0], g.both(row.exists, b.Op(kernel.Eq, g.place, g.fixed(0))), runs, sums, b.Get(g.peak[i]), total)
	}
}

// clampedTo is position v among n, or the last before end.
func (g *gpuAttention) clampedTo(v, end kernel.Value, n int) edge {
	return edge{[]*index{g.variable(g.b.Op(kernel.Min, v, g.sub(end, g.fixed(1))), n, false)}, g.less(v, end)}
}

func (g *gpuAttention) keyAt(from, offset kernel.Value) edge {
	return g.clampedTo(g.add(from, offset), g.at.to, g.keys)
}

// ownKey is the lane's j'th of the tile.
func (g *gpuAttention) ownKey(from kernel.Value, j int) edge {
	return g.keyAt(from, g.add(g.place, g.fixed(j*g.across)))
}

// columnsAt is the vector that starts at first, among n features or values that are covered up to padded.
func (g *gpuAttention) columnsAt(first kernel.Value, width, n, padded int) edge {
	v, _ := g.splitBits(first, width)
	if n == padded {
		return edge{at: g.vector(g.variable(v, n/width, false), width)}
	}
	at := g.clampedTo(v, g.fixed(n/width), n/width)
	return edge{g.vector(at.at[0], width), at.exists}
}

// staged is a vector on its way to shared memory.
type staged struct {
	to        kernel.MemID
	at, guard kernel.Value
	elements  []kernel.Value
}

// source is an input seen as lines of n elements, which are covered up to padded.
type source struct {
	n, padded int
	line      func(i kernel.Value) edge // one that does not exist is zeros, as is the padding
	at        func(e *emitter, batch, line, column *index, guard kernel.Value) kernel.Value
}

// fetch loads the lane's share of some lines, of the given length from a column on, for an array with the given pitch.
func (g *gpuAttention) fetch(s source, lines int, column kernel.Value, length int, to kernel.MemID, pitch int) (vectors []staged) {
	lanes, width := g.b.Lanes(), gcd(g.vec, s.n)
	beside := min(lanes, length/g.vec&-(length/g.vec)) // lanes on one line
	first, along := g.splitBits(g.lane(), beside)
	for skip := 0; skip < lines; skip += lanes / beside {
		i, guard := g.add(first, g.fixed(skip)), kernel.None
		if skip+lanes/beside > lines {
			guard = g.less(i, g.fixed(lines))
		}
		line := s.line(i)
		for offset := 0; offset < length; offset += beside * g.vec {
			start := g.mul(along, g.fixed(g.vec))
			v := staged{to: to, at: g.add(g.add(g.mul(first, g.fixed(pitch)), start), g.fixed(skip*pitch+offset)), guard: guard}
			for part := 0; part < g.vec; part += width {
				columns := g.columnsAt(g.add(g.add(column, start), g.fixed(offset+part)), width, s.n, s.padded)
				for _, at := range columns.at {
					v.elements = append(v.elements, g.orZero(g.both(line.exists, columns.exists), s.at(g.emitter, g.at.batch, line.at[0], at, kernel.None)))
				}
			}
			vectors = append(vectors, v)
		}
	}
	return vectors
}

// stash stores what has been fetched, once the last step's readers are done.
func (g *gpuAttention) stash(vectors []staged) {
	g.b.Barrier()
	for _, v := range vectors {
		g.b.StoreVec(v.to, v.at, v.guard, v.elements...)
	}
}

func (g *gpuAttention) fetchValues(from kernel.Value, first, keys int) []staged {
	key := func(i kernel.Value) edge { return g.keyAt(from, g.add(i, g.fixed(first))) }
	return g.fetch(source{g.columns, g.wide, key, g.valueAt}, keys, g.fixed(0), g.wide, g.right, g.wide)
}

// matters reports, to the whole group, whether any of its rows may see a key of the tile, or a value there is not finite.
func (g *gpuAttention) matters(from kernel.Value) kernel.Value {
	b := g.b
	found := b.Var(b.Bits(dtype.Bool, 0))
	note := func(x kernel.Value) { b.Set(found, b.Op(kernel.Or, b.Get(found), x)) }
	for j := range g.ownKeys {
		key := g.ownKey(from, j)
		for _, row := range g.own {
			note(g.seenAt(g.emitter, g.at.batch, row.at[0], key.at[0], kernel.None))
		}
	}
	b.If(b.Op(kernel.Not, b.Get(found)), func() {
		for _, v := range g.fetchValues(from, 0, g.width()) {
			for _, x := range v.elements {
				note(g.notFinite(x))
			}
		}
	})
	subgroup := min(g.planner.target.Subgroup, b.Lanes())
	votes := b.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Int32, Len: b.Lanes() / subgroup})
	vote := g.shuffleJoin(graph.Max, g.cast(dtype.Bool, dtype.Int32, b.Get(found)), 1, subgroup)
	own, _ := g.splitBits(g.lane(), subgroup)
	b.Barrier()
	b.Store(votes, own, kernel.None, vote)
	b.Barrier()
	for i := range b.Lanes() / subgroup {
		vote = b.Op(kernel.Or, vote, b.Load(votes, g.fixed(i), kernel.None))
	}
	return g.cast(dtype.Int32, dtype.Bool, vote)
}

// steps calls body for each vector's worth of so many terms, with its place as a part that varies and a fixed one.
func (g *gpuAttention) steps(terms int, body func(k kernel.Value, offset int)) {
	stride := min(terms, g.unroll*g.vec)
	unrolled := func(k kernel.Value) {
		for offset := 0; offset < stride; offset += g.vec {
			body(k, offset)
		}
	}
	if stride == terms {
		unrolled(g.fixed(0))
		return
	}
	g.b.For(g.fixed(0), g.fixed(terms), g.fixed(stride), unrolled)
}

// loadLines reads a vector from each of some lines of an array: the given one, and others so many apart.
func (g *gpuAttention) loadLines(m kernel.MemID, pitch int, first kernel.Value, count, apart int, k kernel.Value, offset int) [][]kernel.Value {
	vectors := make([][]kernel.Value, count)
	for i := range vectors {
		vectors[i] = g.b.LoadVec(m, g.add(g.add(g.mul(first, g.fixed(pitch)), k), g.fixed(i*apart*pitch+offset)), kernel.None, g.vec)
	}
	return vectors
}

// dots returns the products of the lane's rows and keys, row by row.
func (g *gpuAttention) dots(from, rows kernel.Value) []kernel.Value {
	b, t := g.b, g.attentionTile
	sums, pitch, padded := g.zeroSums(g.sumType, t.ownRows*t.ownKeys), t.depth+g.vec, roundUp(g.features, t.depth)
	queries := source{g.features, padded, func(i kernel.Value) edge {
		return edge{at: g.clampedTo(g.add(g.at.top, i), rows, g.rows).at}
	}, g.query}
	keys := source{g.features, padded, func(i kernel.Value) edge { return edge{at: g.keyAt(from, i).at} }, g.key}
	b.For(g.fixed(0), g.fixed(padded), g.fixed(t.depth), func(first kernel.Value) {
		g.stash(append(g.fetch(queries, t.height(), first, t.depth, g.left, pitch), g.fetch(keys, t.width(), first, t.depth, g.right, pitch)...))
		b.Barrier()
		g.steps(t.depth, func(k kernel.Value, offset int) {
			xs := g.loadLines(g.left, pitch, g.line, t.ownRows, t.down, k, offset)
			for j, y := range g.loadLines(g.right, pitch, g.place, t.ownKeys, t.across, k, offset) {
				for f := range y {
					for i, x := range xs {
						sum := sums[i*t.ownKeys+j]
						b.Set(sum, g.multiplyAdd(x[f], y[f], b.Get(sum)))
					}
				}
			}
		})
	})
	return g.getAll(sums)
}

// softmax turns the lane's products into weights, and fades its sums to match.
func (g *gpuAttention) softmax(from kernel.Value, dots []kernel.Value) (weights []kernel.Value) {
	b, e, t := g.b, g.emitter, g.attentionTile
	keys := make([]edge, t.ownKeys)
	for j := range keys {
		keys[j] = g.ownKey(from, j)
	}
	columns := g.wide / t.across
	for i, row := range g.own {
		before, scores := b.Get(g.peak[i]), make([]kernel.Value, t.ownKeys)
		peak := before
		for j, key := range keys {
			scores[j] = b.Select(key.exists, g.scoreAt(e, g.at.batch, row.at[0], key.at[0], kernel.None, dots[i*t.ownKeys+j]), g.lowest(e))
			peak = b.Op(kernel.Max, scores[j], peak)
		}
		peak = g.highest(peak, t.across)
		shift := g.shiftFor(e, peak)
		fade, fadeSums := g.weigh(e, before, shift)
		total := g.literal(g.sumType, 0)
		for _, score := range scores {
			inTotal, inSums := g.weigh(e, score, shift)
			total, weights = g.add(total, inTotal), append(weights, inSums)
		}
		b.Set(g.peak[i], peak)
		b.Set(g.total[i], g.multiplyAdd(b.Get(g.total[i]), fade, total))
		for _, sum := range g.weighted[i*columns:][:columns] {
			b.Set(sum, g.mul(b.Get(sum), fadeSums))
		}
	}
	return weights
}

// addValues adds the tile's values to the lane's sums, by the weights of all the lanes of its line.
func (g *gpuAttention) addValues(from kernel.Value, weights []kernel.Value) {
	b, t := g.b, g.attentionTile
	pitch, columns := t.span+g.vec, g.wide/t.across
	for first := 0; first < t.width(); first += t.span {
		g.stash(g.fetchValues(from, first, t.span))
		for i := range t.ownRows {
			for j := range t.span / t.across {
				at := g.add(g.add(g.mul(g.line, g.fixed(pitch)), g.place), g.fixed(i*t.down*pitch+j*t.across))
				b.Store(g.left, at, kernel.None, weights[i*t.ownKeys+first/t.across+j])
			}
		}
		b.Barrier()
		g.steps(t.span, func(k kernel.Value, offset int) {
			xs := g.loadLines(g.left, pitch, g.line, t.ownRows, t.down, k, offset)
			for key := range g.vec {
				start := g.add(g.mul(k, g.fixed(g.wide)), g.mul(g.place, g.fixed(g.vec)))
				for j := 0; j < columns; j += g.vec {
					ys := b.LoadVec(g.right, g.add(start, g.fixed((offset+key)*g.wide+j*t.across)), kernel.None, g.vec)
					for i, x := range xs {
						for f, y := range ys {
							sum := g.weighted[i*columns+j+f]
							b.Set(sum, g.multiplyAdd(x[key], y, b.Get(sum)))
						}
					}
				}
			}
		})
	}
}
