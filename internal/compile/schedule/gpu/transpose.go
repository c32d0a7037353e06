package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
)

// A tiled transpose on a GPU. Adjacent lanes touch adjacent elements both when they read and when they write,
// so both are coalesced:
//
//	load the group's square tile along its rows, into shared memory
//	barrier
//	compute the group along the tile's columns, reading the transposed nodes from there

// tileSide returns the side of the tiles for a transpose, which may be nil, or zero if it is better done without.
func (t *target) tileSide(g *fuse.Group, transpose *schedule.Transpose) int {
	if transpose == nil || g.Cost > schedule.BulkyCost {
		return 0
	}
	fits := func(side int) bool { return side*(side+1)*8*len(transpose.Nodes) <= t.hw.SharedBytes }
	switch {
	case g.Size > smallSpace && min(transpose.Rows, transpose.Columns) >= 64 && g.Cost <= fuse.CheapMaskCost && fits(64):
		return 64
	case fits(32):
		return 32
	}
	return 0
}

func (t *target) transpose(g *fuse.Group, transpose *schedule.Transpose, side int) {
	lanes := t.hw.GroupLanes()
	e := t.NewEmitter(g, "transpose", lanes)
	tile := transpose.Tile(e, side, side)
	rows, columns := e.Size(transpose.Rows), e.Size(transpose.Columns)
	slow, fast := e.SplitBits(e.Lane(), side)
	pitch := side + 1 // the extra column avoids bank conflicts

	// cover gives the position of each of a lane's elements, and its place in the shared tile.
	cover := func(alongRows bool) (runs []emit.Run, places []kernel.Value) {
		for step := 0; step < side; step += lanes / side {
			r, c := e.Add(slow, e.Fixed(step)), fast
			if alongRows {
				r, c = c, r
			}
			row, column := e.Add(e.Mul(tile.Row, e.Fixed(side)), r), e.Add(e.Mul(tile.Column, e.Fixed(side)), c)
			ix := tile.Position(e.GuardedVariable(row, transpose.Rows), e.GuardedVariable(column, transpose.Columns))
			runs = append(runs, emit.One(ix, e.Both(e.Less(row, rows), e.Less(column, columns))))
			places = append(places, e.Add(e.Mul(r, e.Fixed(pitch)), c))
		}
		return runs, places
	}

	copies := make([]kernel.MemID, len(transpose.Nodes))
	runs, places := cover(true)
	for i, n := range transpose.Nodes {
		carrier := e.CarrierOf(n)
		copies[i] = e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: carrier.Type, Len: side * pitch})
		values := make([]kernel.Value, len(runs))
		for j, r := range runs {
			values[j] = carrier.To(e.Value(n, r.At[0], r.Guard))
		}
		for j, v := range values {
			e.B.Store(copies[i], places[j], kernel.None, v)
		}
	}
	e.B.Barrier()
	runs, places = cover(false)
	e.Write(g.Stages, runs, func(j, _ int) {
		for i, n := range transpose.Nodes {
			e.Supply(n, runs[j].At[0], runs[j].Guard, e.CarrierOf(n).From(e.B.Load(copies[i], places[j], kernel.None)))
		}
	})
	e.AllowInPlace()
	t.Launch(e, tile.Groups, g.Size*g.Cost)
}
