package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// matmul is a group's product of [batch m k] and [batch k n], with what is fused before and after it.
type matmul struct {
	*group
	stage          *stage
	batch, m, n, k int
	sumType        dtype.T // what products are accumulated in
}

func (p *planner) scheduleMatmul(g *group) {
	s := g.product()
	last := len(s.node.Shape) - 1
	mm := &matmul{
		group: g, stage: s, sumType: s.node.DType.Wide(),
		batch: graph.Size(s.node.Shape[:last-1]), m: s.node.Shape[last-1], n: s.node.Shape[last], k: s.node.In[0].Shape[last],
	}
	if p.target.GPU {
		p.matmulGPU(mm)
	} else {
		p.matmulCPU(mm)
	}
}

func (mm *matmul) flops() int { return 2 * mm.batch * mm.m * mm.n * mm.k }

// left emits an element of the first operand. Under a false guard it is unspecified, not zero.
func (mm *matmul) left(e *emitter, batch, row, k *index, guard kernel.Value) kernel.Value {
	return e.value(mm.stage.node.In[0], e.flatten(place{batch, row, k}, mm.batch, mm.m, mm.k), guard)
}

// right is left for the second operand.
func (mm *matmul) right(e *emitter, batch, k, column *index, guard kernel.Value) kernel.Value {
	return e.value(mm.stage.node.In[1], e.flatten(place{batch, k, column}, mm.batch, mm.k, mm.n), guard)
}

// result is the position of an element of the product.
func (mm *matmul) result(e *emitter, batch, row, column *index) *index {
	return e.flatten(place{batch, row, column}, mm.batch, mm.m, mm.n)
}

// finish runs the epilogue on finished sums, one for each position of each run, and stores its results.
// Each position must be finished exactly once, since a result may overwrite what the epilogue reads.
func (mm *matmul) finish(e *emitter, runs []run, sums [][]kernel.Value) {
	e.write(mm.stages, runs, func(run, place int) { e.bind(mm.stage, sums[run][place]) })
	if e.launch.overwrites == nil {
		e.allowOverwrites()
	}
}

// multiplyAdd emits x*y + sum.
func (e *emitter) multiplyAdd(x, y, sum kernel.Value) kernel.Value {
	if e.b.Type(sum).IsFloat() {
		return e.b.Op(kernel.Fma, x, y, sum)
	}
	return e.add(e.mul(x, y), sum)
}

// matmulPlain gives each element of the product a lane.
func (p *planner) matmulPlain(mm *matmul) {
	work := sweep{name: "matmul", size: mm.size, inner: mm.n, cost: 2*mm.k + mm.cost, single: true}
	p.launchSweep(mm.group, work, func(e *emitter, runs []run) {
		at, guard := e.locate(runs[0].at[0], mm.batch, mm.m, mm.n), runs[0].guard
		sum := e.b.Var(e.literal(mm.sumType, 0))
		e.b.For(e.fixed(0), e.size(mm.k), e.fixed(1), func(i kernel.Value) {
			k := e.variable(i, mm.k, false)
			x, y := mm.left(e, at.outer, at.along, k, guard), mm.right(e, at.outer, k, at.inner, guard)
			e.b.Set(sum, e.multiplyAdd(x, y, e.b.Get(sum)))
		})
		mm.finish(e, runs, [][]kernel.Value{{e.b.Get(sum)}})
	})
}
