// Package loop writes a whole graph, its loops and branches too, as one kernel that runs it for each of some rows.
// That is a persistent kernel, or megakernel: a Markov chain or a recurrent cell takes thousands of steps in one launch.
//
//	for each row, on one lane or on the lanes of one group:
//		if an earlier launch ran out of time: restore the row's program counter and cells
//		for each basic block:
//			if the program counter is at it:
//				compute its fused groups in turn, each shared among the row's lanes, with a barrier between them
//				set the program counter
//		if time ran out: save the program counter and cells
//
// What passes between fused groups lies in cells: registers, shared memory or global memory, by size.
// Because each block tests the program counter, a row can stop at the end of any loop's body and find its way back.
// Such time slices keep a launch short of the driver's watchdog, and let the host cancel it.
package loop

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Rows says what the rows of a loop kernel are. Each has its own part of every output.
type Rows struct {
	Count  int
	Mapped int // the first Params, of which each row has a part too

	// If whole is set, the rows are chunks of that graph, and the last Param is the chunk's number.
	chunks chunks
	whole  *graph.Graph
}

// Build returns the launches that run g for each of some rows, or nil if g is too large for a loop kernel.
// base makes the device's usual schedules. It stops as pass.StopIfDone does.
func Build(ctx context.Context, g *graph.Graph, rows Rows, hw *hardware.Target, base func(*schedule.Scheduler) schedule.Target) *memory.Program {
	manyRows := func(n *graph.Node) bool { return n.Op == graph.Map && n.In[0].Shape[0] > 1 }
	if rows.Mapped == 0 && slices.ContainsFunc(g.Nodes, manyRows) {
		return nil // those rows are better side by side
	}
	if g.HasExternal() || g.HasQuantisedMatMul() {
		return nil
	}
	if g.HasAttentionGrad() {
		return nil // it is still here only if the target has kernels for it
	}
	g = g.RewriteAttention(rewrite.Decompose).DecomposeSorts().DecomposeFourier(nil)
	l, ok := chooseLayout(g, rows, hw)
	if !ok {
		return nil
	}

	// A first draft tells how much memory the cells take, and how long a row works.
	draft := newBuilder(ctx, l, base)
	drafted := draft.write(g).Launches
	if hw.GPU && l.lanes < hw.GroupLanes() && draft.charge > float64(draft.allowance()) {
		l.lanes, l.groupLanes = hw.GroupLanes(), hw.GroupLanes() // for its long copies, which cannot be sliced
		draft = newBuilder(ctx, l, base)
		draft.write(g)
	}
	if hw.MaxIterations > 0 && draft.charge > float64(hw.MaxIterations/4) {
		return nil
	}

	final := newBuilder(ctx, l, base)
	if hw.GPU && hw.MaxIterations == 0 && draft.trips > 0 && drafted[len(drafted)-1].Kernel.ComputesIn(dtype.Float64) {
		final.maxPace = hw.Costs.Float64Slowdown
	}
	final.sliced = draft.work > float64(final.firstSlice())
	if final.sizeArenas(draft) >= emit.WideIndex/rows.Count {
		final.wide = true
	}
	return final.write(g)
}

// builder writes a loop kernel. It is the schedule.Target for the groups within.
type builder struct {
	*schedule.Scheduler                     // its Program is that of the graph being written
	outer               *schedule.Scheduler // for launches before the loop kernel
	layout
	cells
	slicing

	ctx context.Context
	e   *emit.Emitter

	row        *index.Index
	chunkStart *index.Index

	steps  map[step]*index.Index
	padded map[*index.Index]int     // for each of those, the elements that the lanes cover up to its end
	handed map[dtype.T]kernel.MemID // the arrays through which subgroups join their reductions

	barrierOwed bool // before the next store
	touched     bool // some cell in memory, since the last barrier

	counter kernel.Value // the variable that is the row's program counter
	labels  int
}

func newBuilder(ctx context.Context, l layout, base func(*schedule.Scheduler) schedule.Target) *builder {
	k := &builder{
		layout: l, ctx: ctx, slicing: slicing{maxPace: 1}, outer: schedule.New(ctx, l.hw, schedule.Options{}, base),
		cells: cells{cellOf: make(map[*memory.Buffer]*cell), arenas: make(map[arenaKey]*arena)},
		steps: make(map[step]*index.Index), padded: make(map[*index.Index]int), handed: make(map[dtype.T]kernel.MemID),
	}
	k.Scheduler = schedule.New(ctx, l.hw, schedule.Options{}, func(*schedule.Scheduler) schedule.Target { return k })
	return k
}

// write returns the launches for g.
func (k *builder) write(g *graph.Graph) *memory.Program {
	x := k.bindExternal(g)
	k.e = k.NewEmitter(&fuse.Group{Stages: []*fuse.Stage{{}}, BitExact: x.bitExact}, "loop", k.groupLanes)
	e, b := k.e, k.e.B
	e.Memory = k
	if k.wide {
		e.IndexType = dtype.Int64
	}
	row, exists := k.findRow()
	if k.whole != nil {
		x.params = append(x.params, k.enterChunk(row, g.Params[len(x.params)].DType))
	}
	k.declareVariables()
	first := k.word(k.newLabel())
	if exists != kernel.None {
		first = b.Select(exists, first, k.word(finished))
	}
	k.counter = b.Var(first)
	k.resume(exists)

	blocks := func() {
		k.openBlock(firstBlock)
		k.run(g, x.params, x.results)
		k.closeBlock(k.word(finished))
	}
	if k.groupLanes == k.lanes {
		blocks()
	} else { // one loop over all blocks lets rows that are in different loops advance together
		b.Loop(func() {
			blocks()
			k.endIteration(k.isAt(finished), k.charge)
		})
		k.work = k.charge * (k.trips + 1)
	}
	k.suspend(exists)
	return &memory.Program{
		Launches: append(k.outer.Launches, k.finish()),
		Inputs:   x.inputs, Outputs: x.outputs, Control: k.control, MaxPace: k.maxPace,
	}
}

// findRow emits the lane's row. Where a group has several, exists is false for lanes past the last, which repeat that.
func (k *builder) findRow() (row, exists kernel.Value) {
	e := k.e
	row = e.GroupID()
	if lane := e.Lane(); k.groupLanes > k.lanes {
		row = e.Add(e.Mul(row, e.Fixed(k.groupLanes)), lane)
		count := e.Param(e.IndexType, uint64(k.Count))
		exists = e.Less(row, count)
		row = e.Min(row, e.Sub(count, e.Fixed(1)))
	}
	k.row = e.Variable(row, k.Count)
	return row, exists
}

// enterChunk finds where the row's chunk starts, and returns the chunk's number in a cell.
func (k *builder) enterChunk(row kernel.Value, dt dtype.T) *memory.Buffer {
	e := k.e
	number := k.newBuffer(dt, 1, &cell{value: e.B.Convert(dt, row)})
	last := k.chunks.length - k.chunks.width
	k.chunkStart = e.Variable(e.Min(e.Mul(row, e.Fixed(k.chunks.width)), e.Fixed(last)), last+1)
	return number
}

func (k *builder) finish() memory.Launch {
	perRow := min(k.work, float64(k.allowance())) * float64(k.lanes)
	l := k.e.Finish(ints.CeilDiv(k.Count*k.lanes, k.groupLanes), int(perRow)*k.Count)
	for i := range l.Kernel.Mems {
		m := &l.Kernel.Mems[i]
		m.Handed = m.Space == kernel.Global && m.Written && k.threaded()
	}
	return l
}

func (k *builder) barrier() {
	if k.threaded() && k.touched {
		k.e.B.Barrier()
	}
	k.barrierOwed, k.touched = false, false
}
