package plan

import (
	"fmt"
	"math"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// attention is what an Attend computes: softmax(f(q k)) v, for q of [batch rows features], k of [batch features keys]
// and v of [batch keys columns]. One kernel takes the keys a tile at a time. For each row it keeps the highest score so far
// and, relative to that, the sum of the weights and the weighted sum of the values.
type attention struct {
	batch, rows, keys, features, columns int

	sumType             dtype.T
	dotType, weightType dtype.T // of the two products

	// scores is f. It takes the product and the Attend's inputs after v. A second output, if there is one, is false
	// where the first is -Inf in any case. A tile that it hides is skipped, unless a value there would make a sum NaN.
	scores *graph.Graph

	emptyIsZero bool // a row whose scores are all -Inf has weights of zero, not NaN
	nanIsZero   bool // and so has any other whose weights would be NaN

	turns []*graph.Node // views whose inputs, one after another, are how the result is laid out
}

// key is equal for attentions that do the same to inputs of the same types.
func (a *attention) key() string {
	key := fmt.Sprint(a.weightType, a.emptyIsZero, a.nanIsZero, a.batch, a.rows, a.keys, a.features, a.columns)
	for _, turn := range a.turns {
		key += fmt.Sprint(turn.Shape, turn.Axes)
	}
	return key + a.scores.Key()
}

// MostAttentionFeatures is the longest query or value with which the planner fuses attention for any target.
// A GPU's tiles have no room for the sums of longer ones. The other kernels take twice as many.
const MostAttentionFeatures = 128

// FewScores is the most that one head may have if storing them is to be no burden.
const FewScores = 1 << 18

const (
	attendedFactors = 3 // the first inputs of an Attend

	// Many rows with fewer keys than this, and so with few scores to store, would leave the tiles mostly empty.
	fewestAttendedKeys = 24
	manyRows           = 1 << 14

	mostDecodingRows     = 8
	longestAttendedPiece = 1 << 15 // keys; keeps sums accurate
)

// suits reports whether one kernel is better than several.
func (a *attention) suits(t *kernel.Target) bool {
	if !t.GPU && t.VectorBytes == 0 && !a.decodes() && a.rows*a.keys <= FewScores {
		return false // an interpreter is faster with the long vectors of the separate ops
	}
	most := MostAttentionFeatures
	if !t.GPU || a.decodes() {
		most *= 2
	}
	return max(a.features, a.columns) <= most && (a.keys >= fewestAttendedKeys || a.batch*max(a.rows, fewestAttendedKeys) < manyRows)
}

// decodes reports whether a few rows meet many keys, as when a model adds a token to its cache.
func (a *attention) decodes() bool {
	return a.rows == 1 || a.rows <= mostDecodingRows && a.keys > 2*mostDecodingRows
}

// attending is an attention being scheduled. Where rows are too few to fill the device, or keys too many,
// the keys are cut into pieces, and a second launch joins their sums.
type attending struct {
	*attention
	planner *planner
	stage   *stage

	dot, score, seen *graph.Node // the scores' function on the stage's inputs; seen may be nil

	pieces, pieceLength int
	sums, peaks, totals *buffer // [pieces batch rows columns] and [pieces batch rows], if there are several pieces
}

func (p *planner) scheduleAttention(g *group) {
	s := g.stages[0]
	a := &attending{attention: p.attentions[s.node.Index], planner: p, stage: s}
	a.dot = a.scores.Params[0].With()
	outputs := a.scores.Inline(append([]*graph.Node{a.dot}, s.node.In[attendedFactors:]...))
	if a.score = outputs[0]; len(outputs) > 1 {
		a.seen = outputs[1]
	}
	if p.target.GPU {
		a.launchGPU()
	} else {
		a.launchCPU()
	}
	if a.pieces > 1 {
		a.joinPieces()
	}
}

func (a *attending) flops() int { return 2 * a.batch * a.rows * a.keys * (a.features + a.columns) }

// cut divides the keys into about the given number of pieces, each of whole tiles.
func (a *attending) cut(pieces, tile int) {
	a.pieceLength = roundUp(ceilDiv(a.keys, max(pieces, ceilDiv(a.keys, longestAttendedPiece))), tile)
	if a.pieces = ceilDiv(a.keys, a.pieceLength); a.pieces > 1 {
		rows := a.pieces * a.batch * a.rows
		a.sums, a.peaks, a.totals = newBuffer(a.sumType, rows*a.columns), newBuffer(a.sumType, rows), newBuffer(a.sumType, rows)
		a.stage.extent = max(a.stage.extent, a.sums.size)
	}
}

// attendingSite is where a group is at work: some rows from top on, and the keys in [from, to).
type attendingSite struct {
	batch, piece  *index
	top, from, to kernel.Value
}

// site finds a group's work, given the rows that each takes. The last rows come first, since under a causal mask they take longest.
func (a *attending) site(e *emitter, rows int) (s attendingSite, groups int) {
	blocks := ceilDiv(a.rows, rows)
	rest, block := e.divide(e.groupID(), blocks)
	batch, piece := e.divide(rest, a.pieces)
	s = attendingSite{batch: e.variable(batch, a.batch, false), piece: e.variable(piece, a.pieces, false)}
	s.top = e.mul(e.sub(e.size(blocks-1), block), e.size(rows))
	s.from, s.to = e.stretch(piece, a.pieceLength, a.keys)
	return s, a.batch * a.pieces * blocks
}

// query, key and valueAt emit an element of an input. Under a false guard it is unspecified.
func (a *attending) query(e *emitter, batch, row, feature *index, guard kernel.Value) kernel.Value {
	return e.value(a.stage.node.In[0], e.flatten(place{batch, row, feature}, a.batch, a.rows, a.features), guard)
}

func (a *attending) key(e *emitter, batch, key, feature *index, guard kernel.Value) kernel.Value {
	return e.value(a.stage.node.In[1], e.flatten(place{batch, feature, key}, a.batch, a.features, a.keys), guard)
}

func (a *attending) valueAt(e *emitter, batch, key, column *index, guard kernel.Value) kernel.Value {
	return e.value(a.stage.node.In[2], e.flatten(place{batch, key, column}, a.batch, a.keys, a.columns), guard)
}

// scoreAt makes a score of the product of a row and a key.
func (a *attending) scoreAt(e *emitter, batch, row, key *index, guard, dot kernel.Value) kernel.Value {
	at := e.flatten(place{batch, row, key}, a.batch, a.rows, a.keys)
	e.supply(a.dot, at, guard, e.round(a.dotType, dot))
	return e.value(a.score, at, guard)
}

func (a *attending) seenAt(e *emitter, batch, row, key *index, guard kernel.Value) kernel.Value {
	return e.value(a.seen, e.flatten(place{batch, row, key}, a.batch, a.rows, a.keys), guard)
}

// lowest is the score of a hidden key, and the peak of a row that has seen none.
func (a *attending) lowest(e *emitter) kernel.Value { return e.b.Float(a.sumType, math.Inf(-1)) }

// shiftFor is what is taken from scores whose peak is given. A peak passes over NaNs, which reach the sums through the weights.
func (a *attending) shiftFor(e *emitter, peak kernel.Value) kernel.Value {
	return e.b.Select(e.b.Op(kernel.Eq, peak, a.lowest(e)), e.literal(a.sumType, 0), peak)
}

// weigh returns what a score, or an earlier peak, counts for in the row's total, and in its sums of values.
func (a *attending) weigh(e *emitter, score, shift kernel.Value) (inTotal, inSums kernel.Value) {
	return a.counted(e, e.b.Op(kernel.Decay, e.sub(score, shift)))
}

func (a *attending) counted(e *emitter, w kernel.Value) (inTotal, inSums kernel.Value) {
	if a.nanIsZero {
		return w, e.b.Op(kernel.Max, w, e.literal(a.sumType, 0))
	}
	return w, w
}

// put stores a row's sums at the given columns: as results, or as a piece's. first guards what is stored once for the row.
func (a *attending) put(e *emitter, s attendingSite, row *index, first kernel.Value, columns []run, sums [][]kernel.Value, peak, total kernel.Value) {
	row = e.combine(s.batch, a.rows, row)
	if a.pieces > 1 {
		row = e.combine(s.piece, a.batch*a.rows, row)
		e.store(a.peaks, run{[]*index{row}, first}, []kernel.Value{peak})
		e.store(a.totals, run{[]*index{row}, first}, []kernel.Value{total})
	}
	for i, c := range columns {
		to := run{guard: c.guard}
		for _, column := range c.at {
			to.at = append(to.at, e.combine(row, a.columns, column))
		}
		if a.pieces > 1 {
			e.store(a.sums, to, sums[i])
		} else {
			a.conclude(e, to, sums[i], total)
		}
	}
}

// conclude divides sums by their row's total, and stores them.
func (a *attending) conclude(e *emitter, r run, sums []kernel.Value, total kernel.Value) {
	b, zero := e.b, e.literal(a.sumType, 0)
	scale := b.Op(kernel.Div, b.Float(a.sumType, 1), total)
	if a.nanIsZero {
		scale = b.Select(e.less(zero, total), scale, zero)
	} else if a.emptyIsZero {
		scale = b.Select(b.Op(kernel.Eq, total, zero), zero, scale)
	}
	to, results := run{guard: r.guard}, make([]kernel.Value, len(sums))
	for i, at := range r.at {
		for _, turn := range a.turns {
			at = e.through(turn, at)
		}
		to.at, results[i] = append(to.at, at), e.mul(sums[i], scale)
	}
	e.store(a.stage.buf, to, results)
}

func (a *attending) joinPieces() {
	rows := a.batch * a.rows
	work := sweep{name: "attention_join", size: rows * a.columns, inner: a.columns, cost: 24 * a.pieces, single: true}
	a.planner.launchSweep(a.stage.group, work, func(e *emitter, runs []run) {
		b, guard := e.b, runs[0].guard
		row, column := e.rowAndColumn(runs[0].at[0], work.size, a.columns)
		// Several pieces' loads are in flight at once. Those past the last repeat it, and count for nothing.
		eachPiece := func(body func(row *index, peak, exists kernel.Value)) {
			const together = 8
			end := e.size(a.pieces)
			b.For(e.fixed(0), end, e.fixed(together), func(first kernel.Value) {
				for i := range together {
					piece := e.clampedTo(e.add(first, e.fixed(i)), end, a.pieces)
					at := e.combine(piece.at[0], rows, row)
					body(at, e.load(a.peaks, at, guard), piece.exists)
				}
			})
		}
		highest, sums := b.Var(a.lowest(e)), e.zeroSums(a.sumType, 2)
		eachPiece(func(_ *index, peak, _ kernel.Value) { b.Set(highest, b.Op(kernel.Max, peak, b.Get(highest))) })
		shift := a.shiftFor(e, b.Get(highest))
		eachPiece(func(row *index, peak, exists kernel.Value) {
			inTotal, inSums := a.weigh(e, peak, shift)
			b.Set(sums[0], e.add(b.Get(sums[0]), e.orZero(exists, e.mul(e.load(a.totals, row, guard), inTotal))))
			b.Set(sums[1], e.add(b.Get(sums[1]), e.orZero(exists, e.mul(e.load(a.sums, e.combine(row, a.columns, column), guard), inSums))))
		})
		a.conclude(e, runs[0], []kernel.Value{b.Get(sums[1])}, b.Get(sums[0]))
	})
}

// notFinite reports whether x is infinite or NaN, so that even a weight of zero passes it on.
func (e *emitter) notFinite(x kernel.Value) kernel.Value {
	return e.b.Op(kernel.Ne, e.sub(x, x), e.literal(e.b.Type(x), 0))
}

// orZero is x where the guard, which may be None, holds.
func (e *emitter) orZero(guard, x kernel.Value) kernel.Value {
	if guard == kernel.None {
		return x
	}
	return e.b.Select(guard, x, e.literal(e.b.Type(x), 0))
}

// highest is shuffleJoin for the greatest x, which is not NaN.
func (e *emitter) highest(greater kernel.Op, x kernel.Value, lo, hi int) kernel.Value {
	for bit := lo; bit < hi; bit *= 2 {
		x = e.b.Op(greater, x, e.b.ShuffleXor(x, bit))
	}
	return x
}
