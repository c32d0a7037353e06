// Package gpu has the schedules for a GPU. A kernel's group is a workgroup, its lanes are threads, and a subgroup is a warp.
package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// target implements schedule.Target.
type target struct {
	*schedule.Scheduler
	hw *hardware.Target
}

// New returns the schedules for the scheduler's GPU.
func New(s *schedule.Scheduler) schedule.Target { return &target{Scheduler: s, hw: s.Hardware} }

func (*target) Style() emit.Style { return emit.Style{SelectMinMax: true, VectorPads: true} }

func (t *target) Pointwise(g *fuse.Group) {
	transpose := schedule.FindTranspose(g, fuse.SmallTensor)
	if side := t.tileSide(g, transpose); side > 0 {
		t.transpose(g, transpose, side)
		return
	}
	t.SweepInPlace(g, false)
}

func (t *target) Scatter(g *fuse.Group) {
	if g.Stages[0].Node.Combining().Sorted {
		t.ScatterBySegments(g)
		return
	}
	t.ScatterInOrder(g, t.hw.LanesToFill())
}

func (t *target) PrefixSum(g *fuse.Group) {
	rows, length, ok := schedule.ScannedRows(g)
	if !ok {
		t.SerialPrefixSum(g)
		return
	}
	lanes, along := t.hw.GroupLanes(), t.hw.Subgroup
	e := t.NewEmitter(g, "cumsum", lanes)
	row, lane := e.SplitBits(e.Lane(), along)
	row = e.Add(e.Mul(e.GroupID(), e.Fixed(lanes/along)), row)
	schedule.ScanRow(e, e.OrLast(row, e.Size(rows), rows), length, lane, along)
	t.Launch(e, ints.CeilDiv(rows, lanes/along), g.Size*(g.Cost+2))
}

// perLane is how many elements of the group make one full-sized access.
func (t *target) perLane(g *fuse.Group) int {
	if g.Cost > schedule.BulkyCost {
		return 1
	}
	return min(t.hw.Costs.AccessBytes/g.WidestElement(), 8)
}

// Sweep gives each lane one or two vectors, with no loop. Where there are too few to fill the device,
// a lane for each element hides latency best.
func (t *target) Sweep(g *fuse.Group, s schedule.Sweep, body schedule.Body) {
	lanes, width := t.hw.GroupLanes(), t.perLane(g)
	if s.Single || s.Size < width*t.hw.LanesToFill() {
		width = 1
	}
	unroll, vectors := 1, s.Size/width
	if width > 1 && width*g.WidestElement() < t.hw.Costs.AccessBytes && g.Cost <= schedule.RepeatedCost { // to keep as many bytes in flight
		unroll = 2
	}

	e := t.NewEmitter(g, s.Name, lanes)
	first, end := e.Add(e.Mul(e.GroupID(), e.Fixed(lanes*unroll)), e.Lane()), e.Size(vectors)
	e.B.If(e.Less(first, end), func() {
		runs := []emit.Run{{At: e.Vector(e.Variable(first, vectors), width)}}
		for i := 1; i < unroll; i++ {
			v := e.Add(first, e.Fixed(i*lanes))
			runs = append(runs, emit.Run{At: e.Vector(e.GuardedVariable(v, vectors), width), Guard: e.Less(v, end)})
		}
		body(e, runs)
	})
	if left := s.Size % width; left > 0 { // the first few lanes also take what fills no vector
		e.B.If(e.Less(first, e.Size(left)), func() {
			body(e, []emit.Run{emit.One(e.Variable(e.Add(first, e.Size(s.Size-left)), s.Size), kernel.None)})
		})
	}
	t.Launch(e, ints.CeilDiv(vectors, lanes*unroll), s.Size*s.Cost)
}

// clamped is some adjacent positions. Those past the end repeat the last ones, so loads need no guard.
type clamped struct {
	at     []*index.Index
	exists kernel.Value // None if they surely do
}

// clamp returns vector number v, of the given width, among count of them, or the last one before end.
func clamp(e *emit.Emitter, v, end kernel.Value, count, width int) clamped {
	return clamped{at: e.Vector(e.OrLast(v, end, count), width), exists: e.Less(v, end)}
}
