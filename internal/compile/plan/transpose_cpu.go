package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// scheduleTurnedCPU turns the given transposes in registers, a tile at a time, so that memory is both
// read and written in runs and no lane has to gather.
func (p *planner) scheduleTurnedCPU(g *group, t turn, nodes []*graph.Node) bool {
	if p.target.VectorBytes == 0 || slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.DType == dtype.Bool }) {
		return false
	}
	const height, width = 128, 64
	e := p.newEmitter(g, "transpose", p.cpuLanes(g, t.columns))
	e.streams = t.columns%32 == 0 // then a tile writes only whole lines
	b, lanes := e.b, e.b.Lanes()
	across, down := ceilDiv(t.columns, width), ceilDiv(t.rows, height)
	rest, tileColumn := e.divide(e.groupID(), across)
	rest, tileRow := e.divide(rest, down)
	outer, between := e.divide(rest, t.between)
	outerAt, betweenAt := e.variable(outer, t.outer, false), e.variable(between, t.between, false)
	position := func(row, column *index) *index {
		return e.combine(e.flatten(place{outerAt, row, betweenAt}, t.outer, t.rows, t.between), t.columns, column)
	}
	top, bottom := e.stretch(tileRow, height, t.rows)
	left, right := e.stretch(tileColumn, width, t.columns)

	pitch := width + lanes // spreads the rows over the cache's sets
	start := e.b.Op(kernel.Neg, e.add(e.mul(top, e.fixed(pitch)), left))
	tiles := make([]kernel.MemID, len(nodes))
	for i, n := range nodes {
		carrier, toCarrier, _ := e.carrier(n)
		tiles[i] = b.Declare(kernel.Mem{Space: kernel.Shared, Type: carrier, Len: height * pitch})
		pk := packing{
			source: func(e *emitter, _, row, column *index, guard kernel.Value) kernel.Value {
				return toCarrier(e.value(n, position(row, column), guard))
			},
			rows: t.rows, columns: t.columns, turned: true, width: lanes, rowStride: pitch, columnStride: 1,
		}
		pk.copy(e, tiles[i], start, nil, top, bottom, left, right)
	}
	b.Barrier()
	b.For(top, bottom, e.fixed(1), func(row kernel.Value) {
		e.vectorLoop(left, right, t.columns, 1, func(runs []run) {
			column := runs[0].at[0]
			runs[0].at[0] = position(e.variable(row, t.rows, false), column)
			at := e.add(e.add(start, e.mul(row, e.fixed(pitch))), e.compute(column))
			for i, n := range nodes {
				_, _, fromCarrier := e.carrier(n)
				e.supply(n, runs[0].at[0], runs[0].guard, fromCarrier(b.Load(tiles[i], at, kernel.None)))
			}
			e.write(g.stages, runs, nil)
		})
	})
	e.allowOverwrites()
	e.finish(t.outer*t.between*down*across, g.size*(g.cost+8))
	return true
}
