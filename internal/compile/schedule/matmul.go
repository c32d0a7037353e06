package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// MatMul is a group's batched GEMM of [Batch M K] by [Batch K N], with the prologues and the epilogue that are fused into it.
// A convolution is one too, whose left operand is a view of sliding windows: im2col that is never stored, or implicit GEMM.
type MatMul struct {
	*fuse.Group
	Stage          *fuse.Stage
	Batch, M, N, K int
	SumType        dtype.T // what products are accumulated in
}

func newMatMul(g *fuse.Group) *MatMul {
	s := g.MatMul()
	shape, last := s.Node.Shape, len(s.Node.Shape)-1
	return &MatMul{
		Group: g, Stage: s, SumType: s.Node.DType.Wide(),
		Batch: graph.Size(shape[:last-1]), M: shape[last-1], N: shape[last], K: s.Node.In[0].Shape[last],
	}
}

// Flops is its arithmetic.
func (mm *MatMul) Flops() int { return 2 * mm.Batch * mm.M * mm.N * mm.K }

// Folded returns one tall matmul in place of a batch that shares its right operand.
func (mm *MatMul) Folded() *MatMul {
	folded := *mm
	folded.Batch, folded.M = 1, mm.Batch*mm.M
	return &folded
}

// Result is the position of an element of the result.
func (mm *MatMul) Result(e *emit.Emitter, batch, row, column *index.Index) *index.Index {
	return e.At(batch, row, column, mm.Batch, mm.M, mm.N)
}

// Epilogue finishes sums, one for each position of each run, and stores the results.
// Each position must be finished exactly once, since a result may overwrite what the epilogue reads.
func (mm *MatMul) Epilogue(e *emit.Emitter, runs []emit.Run, sums [][]kernel.Value) {
	e.Write(mm.Stages, runs, func(run, place int) { e.Bind(mm.Stage, sums[run][place]) })
	e.AllowInPlace()
}

// NaiveMatMul adds a launch that gives each element of the result a lane.
func (s *Scheduler) NaiveMatMul(mm *MatMul) {
	left, right := mm.Stage.Node.In[0], mm.Stage.Node.In[1]
	sweep := Sweep{Name: "matmul", Size: mm.Size, Inner: mm.N, Cost: 2*mm.K + mm.Cost, Single: true}
	s.Target.Sweep(mm.Group, sweep, func(e *emit.Emitter, runs []emit.Run) {
		at, guard := e.Locate(runs[0].At[0], mm.Batch, mm.M, mm.N), runs[0].Guard
		sum := e.B.Var(e.Literal(mm.SumType, 0))
		e.B.For(e.Fixed(0), e.Size(mm.K), e.Fixed(1), func(i kernel.Value) {
			k := e.Variable(i, mm.K)
			x := e.Value(left, e.At(at.Outer, at.Along, k, mm.Batch, mm.M, mm.K), guard)
			y := e.Value(right, e.At(at.Outer, k, at.Inner, mm.Batch, mm.K, mm.N), guard)
			e.AddProduct(sum, x, y)
		})
		mm.Epilogue(e, runs, [][]kernel.Value{{e.B.Get(sum)}})
	})
}
