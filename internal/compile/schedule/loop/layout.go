package loop

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// layout is how lanes share the rows, which is decided before any code is written.
type layout struct {
	Rows
	hw         *hardware.Target
	lanes      int  // for each row
	groupLanes int  // in a group, which has either one row or one for each lane
	wide       bool // indices need 64 bits
}

// threaded reports whether a row's lanes are threads, which need barriers.
func (l *layout) threaded() bool { return l.hw.GPU && l.lanes > 1 }

func (l *layout) oneSubgroup() bool { return l.threaded() && l.lanes <= l.hw.Subgroup }

// Limits on the largest step of a row's work, in elements.
const (
	maxStep             = 1 << 18
	maxStepOfLane       = 32      // for a row to have a single lane
	maxStepOfBusyLane   = 48      // for each lane, to take lanes from a row
	maxStepWithoutLoops = 1 << 12 // then working on all rows at once costs only a few launches
	maxStepOfFewRows    = 1 << 14 // too few to fill the device
	maxMatMul           = 1 << 15 // multiply-adds; beyond that the tiled kernels are far better

	// On a CPU, rows that nest loops of unknown length, as Markov chains do, lose more by waiting for each other
	// than they gain by sharing launches. This limit only keeps a time slice short.
	maxStepOfWanderingRows = 1 << 26
	// But together they read a matrix once for all, which wins when it is beyond the caches.
	maxMatMulOfWanderingRows = 1 << 20
)

// survey is what decides whether a graph suits a loop kernel.
type survey struct {
	largestStep   int
	largestMatMul int
	largestIndex  int
	widestElement int // bytes
	hasLoop       bool
	unknownTrips  bool
	nestedUnknown bool // a loop of unknown length lies in another
	largeMatMul   bool
}

func (s *survey) add(g *graph.Graph, inUnknown bool) {
	for _, n := range g.Nodes {
		size, unknown := n.Size(), false
		s.largestIndex, s.widestElement = max(s.largestIndex, size), max(s.widestElement, n.DType.Size())
		switch n.Op {
		case graph.Param, graph.Const, graph.Result, graph.Reshape, graph.Update, graph.ScatterAdd, graph.Scatter:
			size = 1 // these only hold elements, or touch as many as another input has
		case graph.Sum, graph.Prod, graph.Max, graph.Min:
			size = n.In[0].Size()
		case graph.MatMul:
			last := len(n.Shape) - 1
			k := n.In[0].Shape[last]
			size *= k
			s.largestMatMul = max(s.largestMatMul, size)
			s.largeMatMul = s.largeMatMul || size > maxMatMul && min(n.Shape[last-1], n.Shape[last], k) >= 16
		case graph.While:
			_, known := n.Trips()
			unknown = !known
			s.hasLoop, s.unknownTrips, s.nestedUnknown = true, s.unknownTrips || unknown, s.nestedUnknown || unknown && inUnknown
		}
		s.largestStep, s.largestIndex = max(s.largestStep, size), max(s.largestIndex, size)
		for _, body := range n.Bodies {
			if n.Op == graph.Map {
				body = n.Unmap()
			}
			s.add(body, inUnknown || unknown)
		}
	}
}

// chooseLayout says how lanes would share g's rows, if g suits a loop kernel.
func chooseLayout(g *graph.Graph, rows Rows, hw *hardware.Target) (l layout, ok bool) {
	var s survey
	s.add(g, false)
	count, limit := rows.Count, maxStep
	switch {
	case !s.hasLoop && count > 1:
		limit = maxStepWithoutLoops
	case !hw.GPU && s.nestedUnknown && count > 1 && s.largestMatMul <= maxMatMulOfWanderingRows:
		limit = maxStepOfWanderingRows
	case s.nestedUnknown && !hw.Software: // the host would take a dozen launches to steer each step
	case count == 1 || count < hw.Units/4:
		limit = maxStepOfFewRows
	}
	if s.largeMatMul || s.largestStep > limit || count >= emit.WideIndex {
		return l, false
	}

	l = layout{Rows: rows, hw: hw, wide: s.largestIndex >= emit.WideIndex/count}
	enoughRowsForLanes := count >= 64 && !s.unknownTrips
	switch {
	case hw.GPU && !hw.Software && s.largestStep > 8*hw.Subgroup && count < 16*hw.Units: // a software driver's barriers cost too much
		l.lanes = min(ints.CeilPow2(s.largestStep/8), hw.GroupLanes())
		// Each subgroup repeats the row's scalar work, which is a waste once the rows fill the device.
		for count*l.lanes > hw.LanesToFill() && l.lanes > 2*hw.Subgroup && s.largestStep <= maxStepOfBusyLane*l.lanes/2 {
			l.lanes /= 2
		}
	case hw.GPU:
		l.lanes, enoughRowsForLanes = hw.Subgroup, count >= hw.Costs.GroupLanes*hw.Units
	case hw.Interpreted():
		l.lanes = min(max(ints.CeilPow2(s.largestStep), schedule.InterpreterLanes), hw.MaxLanes)
	default:
		l.lanes = hw.VectorBytes / max(s.widestElement, 4)
	}
	l.groupLanes = l.lanes
	switch {
	case s.largestStep <= 1 && count == 1:
		l.lanes, l.groupLanes = 1, 1
	case s.largestStep <= 2 && count > 1 || s.largestStep <= maxStepOfLane && enoughRowsForLanes:
		l.lanes = 1
	}
	return l, true
}
