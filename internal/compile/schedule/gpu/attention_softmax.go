package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// softmaxOf returns the variables for the lane's i'th row.
func (a *attention) softmaxOf(i int) schedule.OnlineSoftmax {
	columns := a.wide / a.Across
	return schedule.OnlineSoftmax{RowMax: a.rowMax[i], RowSums: a.rowSum[i : i+1], Weighted: a.weighted[i*columns:][:columns]}
}

// softmax turns the lane's dot products into weights, and rescales its sums to match.
func (a *attention) softmax(from kernel.Value, dots []kernel.Value) (weights []kernel.Value) {
	b, e := a.B, a.Emitter
	scores := make([]kernel.Value, len(dots))
	for j := range a.OwnKeys {
		key := a.ownKey(from, j)
		for i, row := range a.own {
			scores[i*a.OwnKeys+j] = b.Var(a.Score(e, a.block.Batch, row.at[0], key.at[0], kernel.None, dots[i*a.OwnKeys+j]))
		}
	}
	b.If(a.Less(a.block.To, a.Add(from, a.Fixed(a.width()))), func() { // the last tile may be short
		keys := a.Sub(a.block.To, from)
		for at, score := range scores {
			first, offset := a.engine.ownKey(at % a.OwnKeys)
			b.Set(score, b.Select(a.Less(a.Fixed(offset), a.Sub(keys, first)), b.Get(score), a.Lowest(e)))
		}
	})
	greater, weigh := a.engine.softmaxOps()
	for i := range a.own {
		s, own := a.softmaxOf(i), a.GetAll(scores[i*a.OwnKeys:][:a.OwnKeys])
		newMax := a.MaxOfLanes(greater, schedule.MaxWith(e, greater, b.Get(s.RowMax), own...), a.Apart, a.Apart*a.Across)
		weights = append(weights, a.TakeScores(e, s, newMax, own, weigh)...)
	}
	return weights
}

// laneColumns is a lane's share of a row of the result: every across'th vector from its place on.
type laneColumns struct {
	*schedule.Attention
	place       kernel.Value
	across, vec int
}

// locate says where the lane's weighted sums for one row belong.
func (c laneColumns) locate(e *emit.Emitter, guard kernel.Value, all []kernel.Value) (runs []emit.Run, sums [][]kernel.Value) {
	const maxStoreBytes = 16
	width := ints.GCD(min(c.vec, maxStoreBytes/c.Stage.Node.DType.Size()), c.Columns)
	for j := 0; j < len(all); j += width {
		first := e.Add(e.Mul(c.place, e.Fixed(c.vec)), e.Fixed(j/c.vec*c.across*c.vec+j%c.vec))
		v := vectorAmong(e, first, width, c.Columns, len(all)*c.across)
		runs, sums = append(runs, emit.Run{At: v.at, Guard: e.Both(guard, v.exists)}), append(sums, all[j:][:width])
	}
	return runs, sums
}
