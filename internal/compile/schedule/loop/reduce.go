package loop

import (
	"math"
	"math/bits"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// Within a loop kernel, a reduction takes whichever of three layouts is estimated to cost less:
//
//	along: for each of its rows in turn, the lanes share the row, and then reduce over the lanes
//	across: each lane takes some of its rows, and walks along them
//	tiled: on a GPU, a few lanes of one subgroup share each row, and the others take the next rows meanwhile

// Costs, roughly in instructions.
const (
	gatherCost = 6 // of a load whose lanes are not side by side
	joinCost   = 24

	// A GPU's row has too few threads to hide any latency.
	shuffleCost = 8  // of one level of a butterfly
	handCost    = 24 // of passing values between subgroups
)

// Reduce emits a group of reductions.
func (k *builder) Reduce(r schedule.Reduction) {
	s := r.Space
	walking := r.Cost + gatherCost*k.gathers(r, s.Inner)
	along := s.Rows() * (ints.CeilDiv(s.Length, k.lanes)*walking + joinCost*r.Reductions)
	nextRow := s.Length
	if s.Inner > 1 {
		nextRow = 1
	}
	across := ints.CeilDiv(s.Rows(), k.lanes) * s.Length * (r.Cost + gatherCost*k.gathers(r, nextRow))
	shared := func(lanes int) int { // the cost if so many threads share a row
		join := shuffleCost*bits.Len(uint(min(lanes, k.hw.Subgroup)-1)) + handCost*ints.Bit(lanes > k.hw.Subgroup)
		return ints.CeilDiv(s.Rows(), k.lanes/lanes) * (ints.CeilDiv(s.Length, lanes)*walking + join*len(r.Passes()))
	}
	tile, tiled := 0, math.MaxInt
	if k.threaded() {
		along = shared(k.lanes)
		for lanes := min(k.hw.Subgroup, k.lanes/2); lanes > 1; lanes /= 2 {
			if cost := shared(lanes); cost < tiled {
				tile, tiled = lanes, cost
			}
		}
	}
	switch {
	case s.Rows() == 1 || k.lanes > 1 && along < min(across, tiled):
		k.reduceAlong(r)
	case tiled < across:
		k.reduceTiled(r, tile)
	default:
		k.reduceAcross(r)
	}
	k.barrier()
}

// gathers counts the group's loads whose elements are not adjacent for positions the given distance apart.
func (k *builder) gathers(r schedule.Reduction, distance int) (count int) {
	for _, s := range r.Stages {
		for _, read := range s.Reads {
			if s.Domain() == r.Size && read.From.Group != r.Group && read.From.Buffer.Size > 1 {
				at := k.withinCell(k.Algebra, read.From.Buffer, read.At)
				if jump := at.Evaluate(distance) - at.Evaluate(0); jump != 0 && jump != 1 {
					count++
				}
			}
		}
	}
	return count
}

// ways is the number of steps to take at a time, out of so many.
func (k *builder) ways(r schedule.Reduction, steps int) int {
	vectors := k.hw.VectorBytes > 0 && k.lanes > 1 && r.Reductions <= 2 && steps >= 4*schedule.Ways
	threads := k.threaded() && steps >= 2*schedule.Ways
	if r.Cost <= schedule.UnrollCost && (vectors || threads) {
		return schedule.Ways
	}
	return 1
}

func (k *builder) reduceAlong(r schedule.Reduction) {
	e, s := k.e, r.Space
	steps := ints.CeilDiv(s.Length, k.lanes)
	ways := k.ways(r, steps)
	k.spend(s.Rows()*(steps*len(r.Passes())+2), r.Cost+joinCost/steps)
	each := func(row *index.Index) {
		walk := func(step func([]schedule.Segment), flush func()) {
			k.distribute(s.Length, ways, func(runs []emit.Run) {
				segments := make([]schedule.Segment, len(runs))
				for i, run := range runs {
					segments[i] = schedule.Segment{Run: emit.One(e.AlongRow(s, row, run.At[0]), run.Guard), Way: i}
				}
				step(segments)
			}, flush)
		}
		join := func(reductions []*fuse.Stage, values []kernel.Value) []kernel.Value {
			return k.join(reductions, values, s.Length)
		}
		r.Emit(e, schedule.RowLayout{Rows: []emit.Run{emit.One(row, kernel.None)}, Ways: ways, Walk: walk, JoinAll: join})
	}
	if s.Rows() == 1 {
		each(e.Constant(0))
		return
	}
	k.loop(s.Rows(), 1, func(v kernel.Value) { each(e.Variable(v, s.Rows())) }, nil)
}

// join reduces a value for each of some reductions over the row's lanes, of which the first length may have something.
func (k *builder) join(reductions []*fuse.Stage, values []kernel.Value, length int) []kernel.Value {
	if k.lanes == 1 {
		return values
	}
	for i, s := range reductions {
		values[i] = k.e.ReduceLanes(s.Node.Op, values[i], 1, min(k.lanes, k.hw.Subgroup, ints.CeilPow2(length)))
	}
	if k.lanes <= k.hw.Subgroup {
		for i, v := range values {
			values[i] = k.e.OfFirstLane(v)
		}
		return values
	}
	for first, most := 0, max(handedSlots*k.hw.Subgroup/k.lanes, 1); first < len(values); first += most {
		k.joinSubgroups(reductions[first:], values[first:min(first+most, len(values))], ints.CeilDiv(min(length, k.lanes), k.hw.Subgroup))
	}
	return values
}

// handedSlots is how many values all subgroups together pass to one another behind one barrier.
const handedSlots = 64

// joinSubgroups replaces the values by their reductions over the first so many subgroups. Every lane reads all of them.
func (k *builder) joinSubgroups(reductions []*fuse.Stage, values []kernel.Value, subgroups int) {
	e, b := k.e, k.e.B
	subgroup, lane := e.SplitBits(e.Lane(), k.hw.Subgroup)
	room := k.lanes / k.hw.Subgroup
	for i, v := range values {
		if _, ok := k.handed[b.Type(v)]; !ok {
			k.handed[b.Type(v)] = b.Declare(kernel.Mem{Space: kernel.Shared, Type: b.Type(v), Len: max(handedSlots, room)})
		}
		b.Store(k.handed[b.Type(v)], e.Add(subgroup, e.Fixed(i*room)), e.Equal(lane, e.Fixed(0)), v)
	}
	k.touched = true
	k.barrier()
	for i, v := range values {
		terms := make([]kernel.Value, subgroups)
		for j := range terms {
			terms[j] = b.Load(k.handed[b.Type(v)], e.Fixed(i*room+j), kernel.None)
		}
		for ; len(terms) > 1; terms = terms[2:] { // pairwise
			terms = append(terms, e.Accumulate(reductions[i].Node.Op, terms[0], terms[1]))
		}
		values[i] = terms[0]
	}
	k.touched = true
	k.barrier()
}

// reduceTiled gives each row so many neighbouring lanes.
func (k *builder) reduceTiled(r schedule.Reduction, lanes int) {
	e, s := k.e, r.Space
	atOnce, steps := k.lanes/lanes, ints.CeilDiv(s.Length, lanes)
	ways := k.ways(r, steps)
	k.spend(ints.CeilDiv(s.Rows(), atOnce)*(steps*len(r.Passes())+2), r.Cost+joinCost/steps)
	run := func(v kernel.Value, size int, guarded bool) emit.Run {
		if guarded {
			return emit.One(e.VariableIf(v, size, true), e.Less(v, e.Fixed(size)))
		}
		return emit.One(e.Variable(v, size), kernel.None)
	}
	each := func(first kernel.Value) {
		own, lane := e.SplitBits(e.Lane(), lanes)
		row := run(e.Add(first, own), s.Rows(), s.Rows()%atOnce != 0)
		segment := func(at kernel.Value, way int, guarded bool) schedule.Segment {
			place := run(e.Add(at, lane), s.Length, guarded)
			return schedule.Segment{Run: emit.One(e.AlongRow(s, row.At[0], place.At[0]), e.Both(row.Guard, place.Guard)), Way: way}
		}
		walk := func(step func([]schedule.Segment), flush func()) {
			whole := s.Length / (lanes * ways) * lanes * ways
			if whole > 0 {
				k.loop(whole, lanes*ways, func(at kernel.Value) {
					segments := make([]schedule.Segment, ways)
					for way := range segments {
						segments[way] = segment(e.Add(at, e.Fixed(way*lanes)), way, false)
					}
					step(segments)
				}, flush)
			}
			for at := whole; at < s.Length; at += lanes {
				step([]schedule.Segment{segment(e.Fixed(at), 0, at+lanes > s.Length)})
			}
		}
		join := func(op graph.Op, values []kernel.Value) []kernel.Value {
			return []kernel.Value{e.ReduceLanes(op, values[0], 1, lanes)}
		}
		r.Emit(e, schedule.RowLayout{Rows: []emit.Run{row}, First: e.Equal(lane, e.Fixed(0)), Ways: ways, Walk: walk, Join: join})
	}
	if s.Rows() <= atOnce {
		each(e.Fixed(0))
		return
	}
	k.loop(s.Rows(), atOnce, each, nil)
}

func (k *builder) reduceAcross(r schedule.Reduction) {
	e, s := k.e, r.Space
	steps := ints.CeilDiv(s.Rows(), k.lanes)
	k.spend(steps*(s.Length*len(r.Passes())+2), r.Cost)
	each := func(rows []emit.Run) {
		walk := func(step func([]schedule.Segment), flush func()) {
			take := func(i kernel.Value) { step(schedule.SegmentsAt(e, s, rows, e.Variable(i, s.Length))) }
			if s.Length*len(rows)*r.Cost > schedule.RepeatedCost {
				k.loop(s.Length, 1, take, flush)
				return
			}
			for i := range s.Length {
				take(e.Fixed(i))
			}
		}
		r.Emit(e, schedule.RowLayout{Rows: rows, Ways: 1, Walk: walk})
	}
	if k.hw.GPU || s.Outer == 1 || 2*s.Inner < max(k.lanes, 4) {
		k.distribute(s.Rows(), k.ways(r, steps), each, nil)
	} else {
		k.distributeRows(s.Outer, s.Inner, each)
	}
}
