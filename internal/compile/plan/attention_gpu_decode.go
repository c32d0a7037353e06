package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// decodingGPU is a kernel being written for a few rows and many keys, whose time is that of reading those.
// Lines of lanes take keys of their own straight from memory, and each keeps its own sums until the end.
type decodingGPU struct {
	*attending
	*emitter
	at attendingSite

	lines, across int // lanes
	height        int // rows
	together      int // keys whose loads a line has in flight
	vec           int
	line, place   kernel.Value
}

func (a *attending) launchDecodingGPU() {
	target := a.planner.target
	d := &decodingGPU{attending: a, height: ceilDiv(a.rows, ceilDiv(a.rows, fewRows)), together: 4}
	d.vec = gpuAccess / a.stage.node.In[1].DType.Size()
	d.across = min(ceilPow2(ceilDiv(max(a.features, a.columns), max(d.vec, 8))), target.Subgroup)
	d.lines = min(gpuLanes, target.MaxLanes) / d.across
	if a.software() {
		d.lines, d.together = 2*target.Subgroup/d.across, 1
	}
	a.cutGPU(d.height, d.lines*d.together, 2)

	d.emitter = a.planner.newEmitter(a.stage.group, "attention", d.lines*d.across)
	var groups int
	d.at, groups = a.site(d.emitter, d.height)
	d.emit()
	d.finish(groups, a.flops())
}

// share returns the lane's vectors of a line of n elements.
func (d *decodingGPU) share(at func(*emitter, *index, *index, *index, kernel.Value) kernel.Value, n int, line edge) (elements []kernel.Value) {
	s := source{n: n, padded: roundUp(n, d.across*d.vec), at: at}
	for first := 0; first < n; first += d.across * d.vec {
		elements = append(elements, s.read(d.emitter, d.at.batch, line, d.add(d.mul(d.place, d.fixed(d.vec)), d.fixed(first)), d.vec)...)
	}
	return elements
}

func (d *decodingGPU) emit() {
	b, e := d.b, d.emitter
	d.line, d.place = d.splitBits(d.lane(), d.across)
	rows, queries, sums := make([]edge, d.height), make([][]kernel.Value, d.height), make([]running, d.height)
	end := d.size(d.rows)
	for i := range rows {
		rows[i] = d.clampedTo(d.add(d.at.top, d.fixed(i)), end, d.rows)
		queries[i] = d.share(d.query, d.features, edge{at: rows[i].at})
		sums[i] = running{b.Var(d.lowest(e)), b.Var(d.literal(d.sumType, 0)), d.zeroSums(d.sumType, roundUp(d.columns, d.across*d.vec)/d.across)}
	}

	b.For(d.at.from, d.at.to, d.fixed(d.lines*d.together), func(from kernel.Value) {
		at, keys, values := make([]edge, d.together), make([][]kernel.Value, d.together), make([][]kernel.Value, d.together)
		for j := range at {
			at[j] = d.clampedTo(d.add(d.add(from, d.line), d.fixed(j*d.lines)), d.at.to, d.keys)
			keys[j], values[j] = d.share(d.key, d.features, edge{at: at[j].at}), d.share(d.valueAt, d.columns, at[j])
		}
		for i, row := range rows {
			scores := make([]kernel.Value, d.together)
			for j, key := range keys {
				dot := d.literal(d.sumType, 0)
				for f, x := range key {
					dot = d.multiplyAdd(queries[i][f], x, dot)
				}
				score := d.scoreAt(e, d.at.batch, row.at[0], at[j].at[0], kernel.None, d.shuffleJoin(graph.Sum, dot, 1, d.across))
				scores[j] = b.Select(at[j].exists, score, d.lowest(e))
			}
			for j, weight := range d.advance(e, sums[i], sums[i].peakWith(e, kernel.Max, scores), scores, d.weigh) {
				for c, sum := range sums[i].sums {
					b.Set(sum, d.multiplyAdd(weight, values[j][c], b.Get(sum)))
				}
			}
		}
	})
	d.joinLines(rows, sums)
}

// joinLines brings the lines' sums to one peak, adds them up and stores them.
func (d *decodingGPU) joinLines(rows []edge, sums []running) {
	b, e := d.b, d.emitter
	grid := gpuRows{lanes: b.Lanes(), along: d.lines, beside: d.across}
	joinPeaks, joinSums := grid.joiner(e, true), grid.joiner(e, true)
	peaks := make([]kernel.Value, len(rows))
	for i, r := range sums {
		peaks[i] = b.Get(r.peak)
	}
	firstLine := b.Op(kernel.Eq, d.line, d.fixed(0))
	for i, peak := range joinPeaks(graph.Max, peaks) {
		d.raise(e, sums[i], peak)
		all := append(d.getAll(sums[i].sums), b.Get(sums[i].total))
		for part := range slices.Chunk(all, 9) { // which bounds the shared memory
			copy(part, joinSums(graph.Sum, part))
		}
		guard, last := d.both(rows[i].exists, firstLine), len(all)-1
		runs, values := d.ownColumns(e, d.place, d.across, d.vec, guard, all[:last])
		d.put(e, d.at, rows[i].at[0], d.both(guard, b.Op(kernel.Eq, d.place, d.fixed(0))), runs, values, peak, all[last])
	}
}
