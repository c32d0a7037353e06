// Package cpu has the schedules for a CPU. A kernel's group is one SIMD vector, which loops over some tens of microseconds of work.
// The same schedules serve the interpreter, with longer vectors and less unrolling.
package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// target implements schedule.Target.
type target struct {
	*schedule.Scheduler
	hw     *hardware.Target
	caches *hardware.Caches
	native bool // kernels become machine code, and are not interpreted
}

// New returns the schedules for the scheduler's CPU.
func New(s *schedule.Scheduler) schedule.Target {
	return &target{Scheduler: s, hw: s.Hardware, caches: &s.Hardware.Caches, native: !s.Hardware.Interpreted()}
}

func (t *target) Style() emit.Style {
	return emit.Style{BranchOnParts: t.native, CachedBytes: t.caches.Core, TableElements: t.hw.VectorBytes} // four vectors of 4 bytes a lane
}

func (t *target) StoreOperands(o *fuse.Operands) {
	for _, n := range o.Graph.Nodes {
		if n.Op == graph.QuantisedMatMul {
			t.storeQuantised(o, n)
		}
		// A pad that something else reads, as the weights' gradient does, is stored in any case.
		shared := func(n *graph.Node) bool { return o.Usage[n].Count > 1 }
		if pd := t.paddedOperand(o.Program, n); pd != nil && !slices.ContainsFunc(pd.path, shared) {
			o.Stored[pd.source] = true
			for _, above := range pd.path {
				o.Inline(above)
			}
		}
		if t.native {
			t.storeTransposed(o, n)
		}
		// A pool reads each element a few times, which costs less under guards than copying it.
		if u := o.Usage[n]; fuse.IsPad(n) && n.Size() > fuse.SmallTensor && u.Repeated && !u.Multiplied {
			for ; fuse.IsPad(n); n = fuse.Inside(n) {
				o.Inline(n)
			}
			if bytes, zero := n.CentredBytes(); bytes != nil && (zero == nil || zero.BehindViews().Size() == 1 || zero.IsConst()) {
				o.Inline(n)
				n = bytes
			}
			o.Stored[n.Unshaped()] = true
		}
	}
}

func (t *target) Pointwise(g *fuse.Group) {
	if joinsLongRuns(g) {
		t.Assemble(g)
		return
	}
	transpose := schedule.FindTranspose(g, t.leastTransposed())
	if transpose != nil && t.suitsTiles(transpose) {
		t.transpose(g, transpose)
		return
	}
	if width := t.interleaves(g); width > 0 {
		t.sweepInterleaved(g, width)
		return
	}
	t.SweepInPlace(g, transpose != nil)
}

// joinsLongRuns reports whether a group only stores a large Concat, whose parts are better written in turn than chosen among.
func joinsLongRuns(g *fuse.Group) bool {
	const longRun = 128
	n := g.Stages[0].Node
	if len(g.Stages) > 1 || n.Op != graph.Concat || g.Size <= fuse.SmallTensor {
		return false
	}
	return graph.Size(n.Shape[n.Axis:]) >= longRun*len(n.In)
}

func (t *target) PrefixSum(g *fuse.Group) {
	rows, length, ok := schedule.ScannedRows(g)
	if !ok {
		t.SerialPrefixSum(g)
		return
	}
	e := t.NewEmitter(g, "cumsum", min(t.lanes(g, length), schedule.InterpreterLanes))
	band := max(1, groupCost/(length*(g.Cost+8)))
	top, bottom := e.Chunk(e.GroupID(), band, rows)
	e.B.For(top, bottom, e.Fixed(1), func(row kernel.Value) {
		schedule.ScanRow(e, e.Variable(row, rows), length, e.Lane(), e.B.Lanes())
	})
	t.launch(e, ints.CeilDiv(rows, band), g.Size*(g.Cost+2), fillsLines(length))
}
