package schedule

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
)

// A reduction kernel takes one or more passes along each row. A softmax takes three:
//
//	for each pass:
//		for each element of the row:
//			add its term to each of the pass's accumulators    the row's maximum; then the sum of exp(x - max)
//			store the elementwise stages that are now ready     in the last pass, exp(x - max) / sum
//		reduce the accumulators over the lanes
//		store the per-row stages that are now ready
//
// This file emits that for any layout. A target decides which lanes take which elements.

// Reduction is one launch over the rows of a space. Usually it does a whole group. Where rows are too few
// or too long, they are split: a first launch reduces each part to a partial result, and a second reduces those.
type Reduction struct {
	*fuse.Group
	Space index.Space // of this launch
	Parts int         // of each row

	// Online says that each pass reads a lane's one row from memory again, so it pays to save a pass by online softmax.
	Online bool

	program  *fuse.Program
	partials map[*fuse.Stage]*memory.Buffer // each [outer parts inner]
	joins    bool                           // it is the second launch
}

// MaxRowSplits bounds the parts of a row.
const MaxRowSplits = 1 << 12

// RowLayout is how a target's lanes divide rows among them. Each lane works on one or more.
type RowLayout struct {
	Rows  []emit.Run   // the lane's rows, as positions in a result
	Part  *index.Index // which part of them
	First kernel.Value // guards what only one of a row's lanes should do
	Ways  int          // accumulators that a lane keeps for each row, to overlap their latencies

	// Walk emits a pass along the rows. It calls step for some elements at a time and,
	// on a long pass, flush after every FlushEvery of those.
	Walk func(step func([]Segment), flush func())

	// Join gives every lane the reduction of the values that all lanes hold for its rows. It is nil if each has its own rows.
	Join func(op graph.Op, values []kernel.Value) []kernel.Value

	// JoinAll, if not nil, is Join for all of a pass's reductions at once, so that their latencies overlap.
	// The lane has one row, and no Online softmax.
	JoinAll func(reductions []*fuse.Stage, values []kernel.Value) []kernel.Value
}

// Segment is a run of elements. They are all of one row, or else of adjacent rows, one each.
type Segment struct {
	emit.Run
	Row    int // counts across RowLayout.Rows
	Across bool
	Way    int
	Counts kernel.Value // unless None, reductions take only the lanes where this holds
}

func (s Segment) rowOf(place int) int {
	if s.Across {
		return s.Row + place
	}
	return s.Row
}

func (s *Scheduler) reduce(g *fuse.Group) {
	r := Reduction{Group: g, Space: g.Space, Parts: s.Target.RowSplits(g.Space), program: s.Program}
	if r.Parts > 1 {
		r.partials = make(map[*fuse.Stage]*memory.Buffer)
		for _, stage := range g.Stages {
			if stage.Kind == fuse.Reduction {
				r.partials[stage] = Split{Parts: r.Parts}.Partials(stage.Node.DType.Wide(), g.Space.Rows())
			}
		}
		s.Target.Reduce(r)
		r.Space.Length, r.Parts, r.joins = r.Parts, 1, true
	}
	s.Target.Reduce(r)
}

// Flops estimates the launch's arithmetic.
func (r Reduction) Flops() int { return r.Space.Rows() * r.Space.Length * (r.Cost + 1) }

// Pass is the work of one walk along the rows.
type Pass struct {
	Reductions []*fuse.Stage
	Elements   []*fuse.Stage // stored at every position
	results    []*fuse.Stage // stored for each row once the reductions are joined
	online     []*fuse.Stage // those of the reductions that start a pass early, by online softmax
}

// Passes sorts the group's stages by how many reductions must finish before each can start.
func (r Reduction) Passes() []Pass {
	passes := make([]Pass, r.Reductions+1)
	ready := make(map[*fuse.Stage]int)
	for _, s := range r.Stages {
		at := 0
		for _, read := range s.Reads {
			at = max(at, ready[read.From])
		}
		if r.Online {
			if x, _ := shiftedExp(r.program, s); x != nil && r.readyAt(x, ready) == at-1 {
				at--
				passes[at].online = append(passes[at].online, s)
			}
		}
		ready[s] = at
		if s.Kind == fuse.Reduction {
			passes[at].Reductions = append(passes[at].Reductions, s)
			ready[s]++
		}
		switch {
		case s.Buffer == nil:
		case s.Node.Size() == r.Size && !r.joins:
			passes[at].Elements = append(passes[at].Elements, s)
		case s.Node.Size() < r.Size && r.Parts == 1:
			at = max(ready[s]-1, 0)
			passes[at].results = append(passes[at].results, s)
		}
	}
	return slices.DeleteFunc(passes, func(p Pass) bool { return len(p.Reductions)+len(p.Elements)+len(p.results) == 0 })
}

// readyAt is the greatest that ready holds for a stage that n is or reads.
func (r Reduction) readyAt(n *graph.Node, ready map[*fuse.Stage]int) (at int) {
	isStage := func(n *graph.Node) bool { return r.program.StageOf(n) != nil }
	graph.Walk([]*graph.Node{n}, isStage, func(n *graph.Node, _ bool) { at = max(at, ready[r.program.StageOf(n)]) })
	return at
}

// rowKernel is a Reduction being written.
type rowKernel struct {
	Reduction
	e       *emit.Emitter
	layout  RowLayout
	results []emit.Run // the lane's rows, guarded for the one lane that stores them

	finished []finishedReduction
}

type finishedReduction struct {
	stage *fuse.Stage
	rows  []kernel.Value
}

// Emit writes the passes for a lane.
func (r Reduction) Emit(e *emit.Emitter, layout RowLayout) {
	k := rowKernel{Reduction: r, e: e, layout: layout}
	for _, row := range layout.Rows {
		k.results = append(k.results, emit.Run{At: row.At, Guard: e.Both(row.Guard, layout.First)})
	}
	for _, pass := range r.Passes() {
		k.pass(pass)
	}
}

// enterRow makes the finished reductions stand for their values in one of the lane's rows.
func (k *rowKernel) enterRow(row int) {
	for _, f := range k.finished {
		k.e.Bind(f.stage, f.rows[row])
	}
}

func (k *rowKernel) pass(pass Pass) {
	e, width := k.e, len(k.layout.Rows[0].At)
	accumulators, online := make([]*Accumulator, len(pass.Reductions)), make([]*onlineSum, len(pass.Reductions))
	for i, s := range pass.Reductions {
		accumulators[i] = NewAccumulator(e, s.Node, len(k.layout.Rows)*width, k.layout.Ways)
		if slices.Contains(pass.online, s) {
			online[i] = newOnlineSum(accumulators[i], s)
		}
	}
	step := func(segments []Segment) {
		runs := make([]emit.Run, len(segments))
		for i, segment := range segments {
			runs[i] = segment.Run
		}
		e.Write(pass.Elements, runs, func(run, place int) {
			segment := segments[run]
			k.enterRow(segment.rowOf(place))
			for i, s := range pass.Reductions {
				if online[i] != nil {
					online[i].meet(segment.At[place], segment.Guard)
				} else {
					accumulators[i].Take(segment, place, k.term(s, segment.At[place], segment.Guard))
				}
			}
		})
		for _, sum := range online {
			if sum != nil {
				sum.advance()
			}
		}
	}
	k.layout.Walk(step, func() {
		for _, a := range accumulators {
			a.Flush()
		}
	})
	var joined []kernel.Value
	if k.layout.JoinAll != nil && len(accumulators) > 0 {
		for _, a := range accumulators {
			joined = append(joined, a.Values()...)
		}
		joined = k.layout.JoinAll(pass.Reductions, joined)
	}
	for i, s := range pass.Reductions {
		var values []kernel.Value
		if joined != nil {
			values = joined[i : i+1]
		} else {
			values = accumulators[i].Values()
		}
		if online[i] != nil {
			k.enterRow(0)
			values[0] = online[i].finish(k.layout.Rows[0].At[0])
		}
		if k.layout.Join != nil {
			values = k.layout.Join(s.Node.Op, values)
		}
		k.finished = append(k.finished, finishedReduction{stage: s, rows: values})
		if k.Parts > 1 {
			k.storePartials(s, values)
		}
	}
	e.Write(pass.results, k.results, func(run, place int) { k.enterRow(run*width + place) })
}

// term is what the reduction s takes in at a position.
func (k *rowKernel) term(s *fuse.Stage, ix *index.Index, guard kernel.Value) kernel.Value {
	if k.joins {
		return k.e.Load(k.partials[s], ix, guard)
	}
	return k.e.Value(s.Node.In[0], ix, guard)
}

func (k *rowKernel) storePartials(s *fuse.Stage, values []kernel.Value) {
	space := k.Space
	space.Length = k.Parts
	for _, r := range k.results {
		to := emit.Run{Guard: r.Guard}
		for _, row := range r.At {
			to.At = append(to.At, k.e.AlongRow(space, row, k.layout.Part))
		}
		k.e.Store(k.partials[s], to, values[:len(r.At)]...)
		values = values[len(r.At):]
	}
}

// SegmentsAt returns one step along each of a lane's rows, which are not vectors.
func SegmentsAt(e *emit.Emitter, s index.Space, rows []emit.Run, step *index.Index) []Segment {
	segments := make([]Segment, len(rows))
	for i, r := range rows {
		segments[i] = Segment{Run: emit.One(e.AlongRow(s, r.At[0], step), r.Guard), Row: i}
	}
	return segments
}
