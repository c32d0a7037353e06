package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// attentionTile is how a group's lanes share a tile of scores. They form a grid, whose lines each lie within a subgroup.
// A line has some rows to itself, and its lanes share out their keys, and their columns of the result.
type attentionTile struct {
	down, across     int // lanes
	apart            int // from one lane of a line to the next
	ownRows, ownKeys int // of one lane
	depth            int // features in a step of the first product
	span             int // keys in a step of the second
}

func (t attentionTile) height() int { return t.down * t.ownRows }
func (t attentionTile) width() int  { return t.across * t.ownKeys }

// attentionProducts is a way to multiply what lies in shared memory: in the lanes' registers, or by cooperative matrices.
type attentionProducts interface {
	// ownKey is where in the tile the lane's j'th key lies: so far from its first.
	ownKey(j int) (first kernel.Value, offset int)

	// softmaxOps gives a maximum and weights that are as exact as the products need.
	softmaxOps() (greater kernel.Op, weigh weigher)

	// dots starts the first product. step adds the features from first on, and results gives the lane's, row by row.
	dots() (step func(first int), results func() []kernel.Value)

	// storeWeights stores those of the lane's weights that belong to the step from a key on.
	storeWeights(first int, weights []kernel.Value)

	// addValues starts the second product. After its steps and done, it has been added to the lane's sums.
	addValues() (step, done func())
}

// gpuAttention is an attention kernel being written for a GPU. Each step of either product copies a left and
// a right factor to shared memory: queries and keys, or weights and values. Scores and sums stay in registers.
type gpuAttention struct {
	*attending
	*emitter
	attentionTile
	at       attendingSite
	products attentionProducts

	matrix   kernel.MatrixShape // zero if the products are in registers
	copyType dtype.T
	vec      int // elements of that type which a lane moves at once
	wide     int // the values, in whole vectors for each lane of a line

	queries, weights, right copied
	resident                bool // the queries are copied once, and stay

	line, place kernel.Value // the lane's, in the grid
	own         []edge       // its rows

	peak, total []kernel.Value // variables, for each of them; a total is of the lane's keys alone
	weighted    []kernel.Value // variables: [rows columns]
}

// copied is lines in shared memory. Each has an extra vector, which spreads them over the banks.
type copied struct {
	mem   kernel.MemID
	pitch int
}

const (
	mostCutPieces    = 64  // a lane of the second launch takes them in turn
	shortestGPUPiece = 256 // keys, in a piece that is cut only to make more groups
)

func (a *attending) launchGPU() {
	if a.decodes() {
		a.launchDecodingGPU()
		return
	}
	g := &gpuAttention{attending: a, matrix: a.matrixShape(), copyType: a.sumType}
	tiles := g.registerTiles()
	if g.matrix.M > 0 {
		g.copyType, tiles = g.matrix.Type, g.cooperativeTiles()
	}
	g.vec = gpuAccess / g.copyType.Size()
	rows, keys := a.rows, a.keys
	if max(rows, keys) <= sequenceRows { // short sequences share a kernel
		rows, keys = sequenceRows, sequenceRows
	}
	for _, t := range tiles {
		g.fit(t)
		if count := ceilDiv(rows, g.height()); a.batch*count >= 2*a.planner.target.Units && 4*rows >= 3*count*g.height() && 4*keys >= 3*roundUp(keys, g.width()) {
			break
		}
	}
	// A tile's loops turn less often than it has features and keys.
	a.cutGPU(g.height(), g.width(), roundUp(a.features, g.depth)+g.width())

	g.emitter = a.planner.newEmitter(a.stage.group, "attention", g.down*g.across)
	var groups int
	g.at, groups = a.site(g.emitter, g.height())
	g.emit()
	g.finish(groups, a.flops())
}

// software reports whether the GPU is a software driver, which compiles slowly and so gets the shortest code. Only those have so few lanes.
func (a *attending) software() bool { return a.planner.target.Subgroup < 16 }

// cutGPU cuts the keys for tiles of the given size, each of which takes at most so many iterations.
func (a *attending) cutGPU(rows, keys, iterations int) {
	target := a.planner.target
	pieces := min(2*target.Units/(a.batch*ceilDiv(a.rows, rows)), a.keys/shortestGPUPiece, mostCutPieces)
	if target.MaxIterations > 0 {
		pieces = max(pieces, ceilDiv(ceilDiv(a.keys, keys), target.MaxIterations/iterations))
	}
	a.cut(pieces, keys)
}

// fit takes a tile, cut down to what the target has and the sizes need.
func (g *gpuAttention) fit(t attentionTile) {
	g.attentionTile = t
	g.wide = roundUp(g.columns, g.across*g.vec)
	for g.ownRows > 1 && g.sumType.Bytes(g.ownRows*(g.ownKeys+g.wide/g.across)) > mostSumBytes {
		g.ownRows /= 2
	}
	shortest := max(g.matrix.K, g.vec)
	g.depth, g.span = min(g.depth, max(ceilPow2(g.features), shortest)), min(g.span, g.width())
	g.resident = true
	g.resident = g.sharedBytes() <= g.planner.target.SharedBytes
	for g.sharedBytes() > g.planner.target.SharedBytes {
		switch {
		case g.span > max(g.across, shortest) && (g.span*g.wide > g.width()*g.depth || g.span > g.depth || g.depth == shortest):
			g.span /= 2
		case g.depth > shortest:
			g.depth /= 2
		default:
			g.down /= 2
		}
	}
}

// pitches are those of the queries, the weights, the keys and the values in shared memory.
func (g *gpuAttention) pitches() (queries, weights, keys, values int) {
	if queries = g.depth; g.resident {
		queries = roundUp(g.features, g.depth)
	}
	return queries + g.vec, g.span*g.weightParts() + g.vec, g.depth + g.vec, g.wide + g.vec
}

// lengths are those of the shared arrays. Unless the queries stay, they take turns with the weights.
func (g *gpuAttention) lengths() (queries, left, right int) {
	queries, weights, keys, values := g.pitches()
	right = max(g.width()*keys, g.span*values)
	if g.resident {
		return g.height() * queries, g.height() * weights, right
	}
	return 0, g.height() * max(queries, weights), right
}

func (g *gpuAttention) sharedBytes() int {
	queries, left, right := g.lengths()
	return g.copyType.Bytes(queries+left+right) + dtype.Float32.Bytes(g.passageLength()+g.down)
}

func (g *gpuAttention) emit() {
	b, e := g.b, g.emitter
	declare := func(n int) kernel.MemID {
		return b.Declare(kernel.Mem{Space: kernel.Shared, Type: g.copyType, Len: n, Vec: g.vec})
	}
	queries, left, right := g.lengths()
	g.weights.mem, g.right.mem = declare(left), declare(right)
	if g.queries.mem = g.weights.mem; g.resident {
		g.queries.mem = declare(queries)
	}
	g.queries.pitch, g.weights.pitch, _, _ = g.pitches()
	far, near := g.splitBits(g.lane(), g.apart)
	far, g.place = g.splitBits(far, g.across)
	g.line = g.add(g.mul(far, g.fixed(g.apart)), near)
	if g.products = (inRegisters{g}); g.matrix.M > 0 {
		g.products = g.inMatrices()
	}

	rows := g.size(g.rows)
	for i := range g.ownRows {
		g.own = append(g.own, g.clampedTo(g.add(g.at.top, g.add(g.line, g.fixed(i*g.down))), rows, g.rows))
		g.peak = append(g.peak, b.Var(g.lowest(e)))
	}
	columns := g.wide / g.across
	g.total, g.weighted = g.zeroSums(g.sumType, g.ownRows), g.zeroSums(g.sumType, g.ownRows*columns)
	g.walk(rows)

	for i, row := range g.own {
		total := g.shuffleJoin(graph.Sum, b.Get(g.total[i]), g.apart, g.apart*g.across)
		runs, sums := g.ownColumns(e, g.place, g.across, g.vec, row.exists, g.getAll(g.weighted[i*columns:][:columns]))
		g.put(e, g.at, row.at[0], g.both(row.exists, b.Op(kernel.Eq, g.place, g.fixed(0))), runs, sums, b.Get(g.peak[i]), total)
	}
}

// ownColumns says where a lane's sums for one row belong, if it has every across'th vector from its place on.
func (a *attending) ownColumns(e *emitter, place kernel.Value, across, vec int, guard kernel.Value, all []kernel.Value) (runs []run, sums [][]kernel.Value) {
	width := gcd(min(vec, gpuAccess/a.stage.node.DType.Size()), a.columns)
	for j := 0; j < len(all); j += width {
		at := e.vectorAmong(e.add(e.mul(place, e.fixed(vec)), e.fixed(j/vec*across*vec+j%vec)), width, a.columns, len(all)*across)
		runs, sums = append(runs, run{at.at, e.both(guard, at.exists)}), append(sums, all[j:][:width])
	}
	return runs, sums
}

// walk takes the group's keys a tile at a time. Within one, the next step's loads are in flight during each step.
func (g *gpuAttention) walk(rows kernel.Value) {
	b, padded := g.b, roundUp(g.features, g.depth)
	_, _, keyPitch, _ := g.pitches()
	queries := source{g.features, padded, func(i kernel.Value) edge {
		return edge{at: g.clampedTo(g.add(g.at.top, i), rows, g.rows).at}
	}, g.query}
	fetchFeatures := func(from kernel.Value, first int) []staged {
		keys := source{g.features, padded, func(i kernel.Value) edge { return edge{at: g.keyAt(from, i).at} }, g.key}
		vectors := g.fetch(keys, g.width(), first, g.depth, copied{g.right.mem, keyPitch})
		if g.resident {
			return vectors
		}
		return append(vectors, g.fetch(queries, g.height(), first, g.depth, g.queries)...)
	}
	if g.resident {
		g.stash(g.fetch(queries, g.height(), 0, padded, g.queries))
	}

	b.For(g.at.from, g.at.to, g.fixed(g.width()), func(from kernel.Value) {
		take := func() {
			next := fetchFeatures(from, 0)
			step, dots := g.products.dots()
			for first := 0; first < padded; first += g.depth {
				b.Barrier()
				if g.stash(next); first+g.depth < padded {
					next = fetchFeatures(from, first+g.depth)
				} else {
					next = g.fetchValues(from, 0, g.span)
				}
				b.Barrier() // after the loads, or drivers put those off to save registers
				step(first)
			}
			weights := g.softmax(from, dots())
			add, done := g.products.addValues()
			for first := 0; first < g.width(); first += g.span {
				b.Barrier()
				g.stash(next)
				if g.products.storeWeights(first, weights); first+g.span < g.width() {
					next = g.fetchValues(from, first+g.span, g.span)
				}
				b.Barrier()
				add()
			}
			done()
		}
		if g.seen == nil {
			take()
		} else {
			b.If(g.matters(from), take)
		}
	})
}

func (g *gpuAttention) keyAt(from, offset kernel.Value) edge {
	return g.clampedTo(g.add(from, offset), g.at.to, g.keys)
}

func (g *gpuAttention) ownKey(from kernel.Value, j int) edge {
	first, offset := g.products.ownKey(j)
	return g.keyAt(g.add(from, first), g.fixed(offset))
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
