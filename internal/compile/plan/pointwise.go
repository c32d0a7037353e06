package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

func (p *planner) schedulePointwise(g *group) {
	turn, nodes := g.turn()
	turned := p.scheduleTurnedCPU
	if p.target.GPU {
		turned = p.scheduleTurned
	}
	if p.team == nil && len(nodes) > 0 && turned(g, turn, nodes) {
		return
	}
	s := sweep{name: "map", size: g.size, inner: p.contiguous(g), cost: g.cost + 1, tiled: len(nodes) > 0}
	p.launchSweep(g, s, func(e *emitter, runs []run) {
		e.write(g.stages, runs, nil)
		if e.launch.overwrites == nil {
			e.allowOverwrites()
		}
	})
}

// turn describes a result [outer rows between columns] whose source is contiguous along rows, not columns.
type turn struct{ outer, rows, between, columns int }

const (
	shortestTurn = 8       // along either side
	smallestTurn = 1 << 14 // elements; the cache absorbs smaller ones
	mostTurned   = 2
)

// turn finds transposes in the group that are worth reading by tiles, all with one layout.
func (g *group) turn() (first turn, nodes []*graph.Node) {
	for _, s := range g.stages {
		for _, n := range s.transposes {
			axes := axesOf(n)
			at := slices.IndexFunc(axes, func(a axis) bool { return a.stride == 1 })
			if n.Size() != g.size || g.size < smallestTurn || at == len(axes)-1 {
				continue
			}
			t := turn{1, axes[at].size, 1, axes[len(axes)-1].size}
			for _, a := range axes[:at] {
				t.outer *= a.size
			}
			t.between = g.size / (t.outer * t.rows * t.columns)
			fits := len(nodes) == 0 || t == first && len(nodes) < mostTurned && !slices.Contains(nodes, n)
			if fits && min(t.rows, t.columns) >= shortestTurn {
				first, nodes = t, append(nodes, n)
			}
		}
	}
	return first, nodes
}

// scheduleTurned passes the given transposes through shared memory, so that lanes side by side
// touch adjacent elements both when they read and when they write.
func (p *planner) scheduleTurned(g *group, t turn, nodes []*graph.Node) bool {
	room := func(side int) bool { return side*(side+1)*8*len(nodes) <= p.target.SharedBytes }
	side := 32
	if g.size > looseSpace && min(t.rows, t.columns) >= 64 && g.cost <= cheapMaskCost && room(64) {
		side = 64
	}
	lanes := min(gpuLanes, p.target.MaxLanes)
	if !room(side) || g.cost > bulkyCost {
		return false
	}
	e := p.newEmitter(g, "transpose", lanes)
	b := e.b
	across, down := ceilDiv(t.columns, side), ceilDiv(t.rows, side)
	rest, tileColumn := e.divide(e.groupID(), across)
	rest, tileRow := e.divide(rest, down)
	outer, between := e.divide(rest, t.between)
	outerAt, betweenAt := e.variable(outer, t.outer, false), e.variable(between, t.between, false)
	rows, columns := e.size(t.rows), e.size(t.columns)
	slow, fast := e.splitBits(e.lane(), side)

	// cover gives the position of each of a lane's elements, and its place in the shared tile.
	cover := func(alongRows bool) (runs []run, places []kernel.Value) {
		for step := 0; step < side; step += lanes / side {
			r, c := e.add(slow, e.fixed(step)), fast
			if alongRows {
				r, c = c, r
			}
			row, column := e.add(e.mul(tileRow, e.fixed(side)), r), e.add(e.mul(tileColumn, e.fixed(side)), c)
			ix := e.flatten(place{outerAt, e.variable(row, t.rows, true), betweenAt}, t.outer, t.rows, t.between)
			ix = e.combine(ix, t.columns, e.variable(column, t.columns, true))
			runs = append(runs, run{[]*index{ix}, e.both(e.less(row, rows), e.less(column, columns))})
			places = append(places, e.add(e.mul(r, e.fixed(side+1)), c)) // the extra column spreads the banks
		}
		return runs, places
	}

	tiles := make([]kernel.MemID, len(nodes))
	runs, places := cover(true)
	for i, n := range nodes {
		carrier, toCarrier, _ := e.carrier(n)
		tiles[i] = b.Declare(kernel.Mem{Space: kernel.Shared, Type: carrier, Len: side * (side + 1)})
		values := make([]kernel.Value, len(runs))
		for j, r := range runs {
			values[j] = toCarrier(e.value(n, r.at[0], r.guard))
		}
		for j, v := range values {
			b.Store(tiles[i], places[j], kernel.None, v)
		}
	}
	b.Barrier()
	runs, places = cover(false)
	e.write(g.stages, runs, func(j, _ int) {
		for i, n := range nodes {
			_, _, fromCarrier := e.carrier(n)
			e.supply(n, runs[j].at[0], runs[j].guard, fromCarrier(b.Load(tiles[i], places[j], kernel.None)))
		}
	})
	e.allowOverwrites()
	e.finish(t.outer*t.between*down*across, g.size*g.cost)
	return true
}
