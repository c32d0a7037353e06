package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
)

// Sweep describes independent work at each of a number of positions: a parallel loop, which each target lays out in its own way.
type Sweep struct {
	Name  string
	Size  int
	Inner int // divides Size; accesses are likely to be contiguous within runs of this length
	Cost  int // of one position

	Unroll int // if not zero, the vectors that a CPU should take at a time, all in one run of Inner

	Single   bool // the body has loops or side effects, and wants one position at a time
	KeepRuns bool // a CPU should stay within a run of Inner, however short
	Tiled    bool // some access runs across the rows, so few columns should be taken at a time
}

// Body emits the work of a sweep at some runs of positions.
type Body func(e *emit.Emitter, runs []emit.Run)

// These bound unrolling by the cost of what is repeated.
const (
	UnrollCost   = 24  // the greatest that is unrolled to save a loop's overhead
	RepeatedCost = 64  // the greatest that is written out several times to hide its latency
	BulkyCost    = 256 // above this, nothing is repeated
)

// Ways is the number of independent chains of arithmetic, or of loads, that hide one another's latencies.
const Ways = 4

// InterpreterLanes is the fewest lanes that repay an interpreter's dispatch.
const InterpreterLanes = 16

// PointwiseSweep is the sweep over the positions of a pointwise group.
func PointwiseSweep(g *fuse.Group) Sweep {
	return Sweep{Name: "map", Size: g.Size, Inner: g.Contiguous(), Cost: g.Cost + 1}
}

// SweepInPlace adds the launch for a pointwise group, whose results may overwrite its sources.
func (s *Scheduler) SweepInPlace(g *fuse.Group, tiled bool) {
	sweep := PointwiseSweep(g)
	sweep.Tiled = tiled
	s.Target.Sweep(g, sweep, func(e *emit.Emitter, runs []emit.Run) {
		e.Write(g.Stages, runs, nil)
		e.AllowInPlace()
	})
}
