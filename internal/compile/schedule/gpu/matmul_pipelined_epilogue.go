package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
)

// A consumer has nothing else to do while its epilogue waits for a bias or a residual. So as far as registers allow,
// it starts to load those before it multiplies. That takes code for each panel, which a costly epilogue is not worth.

// pipelinedEpilogue is a subgroup's epilogue of one tile, being written.
type pipelinedEpilogue struct {
	*pipelinedKernel
	panels      resultPanels
	part, batch *index.Index
	corner      [2]kernel.Value

	prepared []*results // for each panel, or nil if the epilogue is a loop
}

// maxUnrolledCost bounds the cost of an epilogue, times its panels.
const maxUnrolledCost = 128

// unrolls reports whether a layout's epilogue is written out for each panel.
func (p *pipelinedMatMul) unrolls(l pipelineLayout, parts int) bool {
	panels, whole := panelCount(l.shape, p.panelType(parts)), p.operands[1].Extent%halvesInVector == 0
	return parts == 1 && whole && panels*(p.of.Cost-p.of.Stage.Cost+unrolledEpilogue) <= maxUnrolledCost
}

// prepare works out where the results go, and starts the loads.
func (k *pipelinedEpilogue) prepare() {
	if !k.m.unrolls(k.pipelineLayout, k.m.split.Parts) {
		return
	}
	across, inputs := k.shape.Columns/lineLength(k.panels.dtype), k.m.t.plainInputs(k.m.of.Group)
	var places []panelPlace
	for panel := range k.panels.count(k.shape) {
		places = append(places, k.panels.place(k.shape, k.Fixed(panel/across), k.Fixed(panel%across)))
	}
	k.prepared = k.locateResults(places...)
	loaded, bytes := make(map[kernel.Value]bool), 0
	for _, r := range k.prepared {
		for _, run := range r.runs {
			for _, in := range inputs {
				if bytes >= 4*k.spare {
					return
				}
				for _, at := range run.At {
					if x := k.Value(in, at, run.Guard); !loaded[x] {
						loaded[x], bytes = true, bytes+in.DType.Size()
					}
				}
			}
		}
	}
}

// locateResults returns the positions of some panels, without sums. Equal rows and columns get the same indices, and so share loads.
func (k *pipelinedEpilogue) locateResults(places ...panelPlace) (all []*results) {
	e, m := k.Emitter, k.m
	rows, columns := make(map[kernel.Value]clamped), make(map[kernel.Value][]clamped)
	for _, at := range places {
		r := &results{m: m.matmul, e: e, part: k.part, batch: k.batch}
		for _, v := range at {
			if columns[v.column] == nil {
				columns[v.column] = m.vectorsFrom(e, 1, e.Add(k.corner[1], v.column), k.panels.width)
			}
			if rows[v.row].at == nil {
				rows[v.row] = m.vectorAt(e, 0, e.Add(k.corner[0], v.row), 1)
			}
			r.add(rows[v.row], columns[v.column], make([]kernel.Value, k.panels.width))
		}
		all = append(all, r)
	}
	return all
}

// write finishes the variables sums.
func (k *pipelinedEpilogue) write(sums []kernel.Value) {
	sum := func(i int) kernel.Value { return k.B.Get(sums[i]) }
	for panel, r := range k.prepared {
		r.finish(slices.Concat(k.panels.pass(panel, sum)...))
	}
	if k.prepared == nil {
		k.panels.each(k.shape, sum, func(at panelPlace, vectors [][]kernel.Value) {
			k.locateResults(at)[0].finish(slices.Concat(vectors...))
		})
	}
}
