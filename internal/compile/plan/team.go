package plan

import (
	"context"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// team writes a whole graph, loops and branches too, as one kernel that runs it for each of some rows.
//
// A row belongs either to a single lane, or to a group whose lanes share out each fused group's elements
// and take every branch together. What passes between fused groups lies in cells.
//
// The code between one branch and the next is a block, guarded by a test of the row's program counter.
// So a row can stop at the end of any loop's body when its time is up, and find its way back in
// the next launch from the counter and its saved cells.
type team struct {
	teamShape
	ctx context.Context
	e   *emitter

	own    *index // the row
	start  *index // of its strip
	arenas map[arenaKey]*arena
	sizes  map[arenaKey]int // of the arenas, from a first draft of the kernel
	shared int              // bytes taken
	free   []*buffer
	taken  []*cell      // in order, which is the same in the draft
	spread map[int]bool // which of those are inLanes

	verbatim map[*buffer]bool // of the views of its inputs and outputs

	places  map[placeKey]*index
	padded  map[*index]int
	joiner  func(graph.Op, []kernel.Value) []kernel.Value
	owes    bool // a barrier, before the next store
	touched bool // some cell in memory, since the last barrier

	counter, budget kernel.Value // variables
	labels          int
	sliced          bool
	mostPace        int // see Plan.MostPace

	charge, work float64 // one lane's, of the code so far: once through, and with its loops' trips
	turns        float64 // the trips of all its loops

	scalars map[spot]kernel.Value // what fetchScalars has loaded for the current group
}

// teamRows says what the rows of a team's kernel are. Each has its own part of every output.
type teamRows struct {
	count  int
	mapped int // the first Params, of which each has a part too

	// If whole is set, the rows are strips of that graph, and the last Param is the strip's number.
	strips strips
	whole  *graph.Graph
}

// teamShape is what is decided before any code is written.
type teamShape struct {
	teamRows
	target       *kernel.Target
	lanes, group int // for each row, and in a group
	wide         bool
}

// Limits on the largest step of a row's work, in elements.
const (
	largestForLane  = 32
	largestLoopless = 1 << 12 // without loops, working on all rows at once costs only a few launches
	largestAlone    = 1 << 14 // with too few rows to fill the device
	largestForTeam  = 1 << 18
	largestProduct  = 1 << 15 // of matrices, for which the tiled kernels are far better
)

// survey is what decides whether a graph suits a team.
type survey struct {
	largest, extent, widest int
	loops, unbounded, bulky bool
}

func (s *survey) add(g *graph.Graph) {
	for _, n := range g.Nodes {
		size := n.Size()
		s.extent, s.widest = max(s.extent, size), max(s.widest, n.DType.Size())
		switch n.Op {
		case graph.Param, graph.Const, graph.Result, graph.Reshape, graph.Update, graph.ScatterAdd:
			size = 1 // these only hold elements, or touch as many as another input has
		case graph.Sum, graph.Prod, graph.Max, graph.Min:
			size = n.In[0].Size()
		case graph.MatMul:
			last := len(n.Shape) - 1
			k := n.In[0].Shape[last]
			size *= k
			s.bulky = s.bulky || size > largestProduct && min(n.Shape[last-1], n.Shape[last], k) >= 16
		case graph.While:
			_, known := n.Trips()
			s.loops, s.unbounded = true, s.unbounded || !known
		}
		s.largest = max(s.largest, size)
		s.extent = max(s.extent, size)
		for _, body := range n.Bodies {
			if n.Op == graph.Map {
				body = n.Unmap()
			}
			s.add(body)
		}
	}
}

// shapeTeam says how lanes would share out g's rows, if g suits a team.
func shapeTeam(g *graph.Graph, of teamRows, t *kernel.Target) (shape teamShape, ok bool) {
	rows := of.count
	var s survey
	s.add(g)
	limit := largestForTeam
	switch {
	case !s.loops && rows > 1:
		limit = largestLoopless
	case rows == 1 || rows < t.Units/4:
		limit = largestAlone
	}
	shape = teamShape{target: t, teamRows: of, wide: s.extent >= narrowIndexLimit/rows}
	if s.bulky || s.largest > limit || rows >= narrowIndexLimit {
		return shape, false
	}

	plenty := rows >= 64 && !s.unbounded
	switch {
	case t.GPU && t.Subgroup >= 16 && s.largest > 8*t.Subgroup && rows < 16*t.Units: // barriers between narrower subgroups cost more than they bring
		shape.lanes = min(ceilPow2(s.largest/8), gpuLanes, t.MaxLanes)
	case t.GPU:
		shape.lanes, plenty = t.Subgroup, rows >= gpuLanes*t.Units
	case t.VectorBytes == 0:
		shape.lanes = min(max(ceilPow2(s.largest), interpreterSpan), t.MaxLanes)
	default:
		shape.lanes = t.VectorBytes / max(s.widest, 4)
	}
	shape.group = shape.lanes
	switch {
	case s.largest <= 1 && rows == 1:
		shape.lanes, shape.group = 1, 1
	case s.largest <= 2 && rows > 1 || s.largest <= largestForLane && plenty:
		shape.lanes = 1
	}
	return shape, true
}

// buildTeam plans g for each of some rows as one kernel, or returns nil if g is too large for that.
func buildTeam(ctx context.Context, g *graph.Graph, rows teamRows, t *kernel.Target) *Plan {
	manyRows := func(n *graph.Node) bool { return n.Op == graph.Map && n.In[0].Shape[0] > 1 }
	if rows.mapped == 0 && slices.ContainsFunc(g.Nodes, manyRows) {
		return nil // those rows are better side by side
	}
	shape, ok := shapeTeam(g, rows, t)
	if !ok {
		return nil
	}
	draft := &team{ctx: ctx, teamShape: shape, mostPace: 1}
	drafted, _, _ := draft.write(g)
	if most := min(gpuLanes, t.MaxLanes); t.GPU && shape.lanes < most && draft.charge > float64(draft.allowance()) {
		shape.lanes, shape.group = most, most // for its long copies, which cannot be sliced
		draft = &team{ctx: ctx, teamShape: shape, mostPace: 1}
		draft.write(g)
	}
	if t.MaxIterations > 0 && draft.charge > float64(t.MaxIterations/4) {
		return nil
	}
	final := &team{ctx: ctx, teamShape: shape, mostPace: 1}
	if t.GPU && t.MaxIterations == 0 && draft.turns > 0 && drafted[len(drafted)-1].Kernel.ComputesIn(dtype.Float64) {
		final.mostPace = kernel.SlowFloat64
	}
	final.sliced = draft.work > float64(final.firstSlice())
	final.wide = final.layOut(draft) >= narrowIndexLimit/rows.count || final.wide
	launches, edges, control := final.write(g)
	p := assignSlots(launches, edges, len(edges)-len(g.Outputs), control, 0)
	p.MostPace = final.mostPace
	return p
}

// firstSlice is the charge that a row is given until the host has seen how fast the device is.
func (t *team) firstSlice() int { return t.allowance() / t.mostPace }

// allowance is the most charge that one launch gives a row: some tens of milliseconds for the whole device.
func (t *team) allowance() int {
	switch target := t.target; {
	case target.MaxIterations > 0:
		return target.MaxIterations / 4
	case target.GPU:
		return 1 << 23 / ceilDiv(t.count*t.lanes, target.Units*lanesToFill)
	case target.VectorBytes == 0:
		return 1 << 22
	}
	return 1 << 27
}

// spend records that a lane makes some iterations of a loop, each of the given cost.
func (t *team) spend(iterations, cost int) {
	amount := float64(iterations * (cost + 1))
	if t.target.MaxIterations > 0 {
		amount = float64(iterations) * max(1, float64(cost)/512)
	}
	t.charge, t.work = t.charge+amount, t.work+amount
}

const finished = 0 // the program counter of a row that is done; the first block's is 1

// write returns the launches for g, the buffers of its inputs and outputs, and that of Plan.Control if it has one.
func (t *team) write(g *graph.Graph) (launches []launch, edges []*buffer, control *buffer) {
	p := newPlanner(t.ctx, t.target, Options{})
	edges, params, outputs := t.bindEdges(p, g)

	p.team = t
	t.e = p.newEmitter(&group{stages: []*stage{{}}, verbatim: t.verbatim}, "team", t.group)
	e, b := t.e, t.e.b
	if t.wide {
		e.intType = dtype.Int64
	}
	t.arenas, t.places, t.padded = make(map[arenaKey]*arena), make(map[placeKey]*index), make(map[*index]int)
	row, exists := e.groupID(), kernel.None
	if lane := e.lane(); t.group > t.lanes {
		row = e.add(e.mul(row, e.fixed(t.group)), lane)
		count := e.param(param{e.intType, uint64(t.count), roleNumber, 0})
		exists = e.less(row, count)
		row = b.Op(kernel.Min, row, e.sub(count, e.fixed(1)))
	}
	t.own = e.variable(row, t.count, false)
	if t.whole != nil {
		number := g.Params[len(params)]
		params = append(params[:len(params):len(params)], &buffer{dtype: number.DType, size: 1, cell: &cell{value: b.Convert(number.DType, row)}})
		last := t.strips.length - t.strips.width
		t.start = e.variable(b.Op(kernel.Min, e.mul(row, e.fixed(t.strips.width)), e.fixed(last)), last+1, false)
	}
	t.declareVariables()
	first := t.word(t.label())
	if exists != kernel.None {
		first = b.Select(exists, first, t.word(finished))
	}
	t.counter, t.budget = b.Var(first), b.Var(e.param(param{dtype.Int32, uint64(t.firstSlice()), roleNumber, 0}))
	control, counters := newBuffer(dtype.Int32, 2), newBuffer(dtype.Int32, t.count)
	if t.sliced {
		t.resume(control, counters, exists)
	}

	blocks := func() {
		t.open(1)
		t.run(g, params, outputs)
		t.close(t.word(finished))
	}
	if t.group == t.lanes {
		blocks()
	} else { // one loop over all blocks lets rows that are in different loops advance together
		b.Loop(func() {
			blocks()
			t.leaveIf(t.at(finished), t.charge)
		})
		t.work = t.charge * (t.turns + 1)
	}
	if t.sliced {
		t.suspend(control, counters, exists)
	}

	perRow := min(t.work, float64(t.allowance())) * float64(t.lanes)
	l := e.close(ceilDiv(t.count*t.lanes, t.group), int(perRow)*t.count)
	for i := range l.Kernel.Mems {
		m := &l.Kernel.Mems[i]
		m.Handed = m.Space == kernel.Global && m.Written && t.fenced()
	}
	if !t.sliced {
		control = nil
	}
	return append(p.launches, l), edges, control
}

// fenced reports whether a row's lanes are threads, which need barriers.
func (t *team) fenced() bool { return t.target.GPU && t.lanes > 1 }

func (t *team) oneSubgroup() bool { return t.fenced() && t.lanes <= t.target.Subgroup }

func (t *team) barrier() {
	if t.fenced() && t.touched {
		t.e.b.Barrier()
	}
	t.owes, t.touched = false, false
}

func (t *team) label() int {
	t.labels++
	return t.labels
}

func (t *team) word(n int) kernel.Value { return t.e.b.Int(dtype.Int32, n) }

// at emits the test that the row is at the given label.
func (t *team) at(label int) kernel.Value {
	return t.e.b.Op(kernel.Eq, t.e.b.Get(t.counter), t.word(label))
}

// open starts the block with the given label.
func (t *team) open(label int) {
	t.e.b.Emit(kernel.Instr{Op: kernel.If, Args: []kernel.Value{t.at(label)}})
}

// close ends the open block, which the one with the given label follows.
func (t *team) close(next kernel.Value) {
	t.e.b.Set(t.counter, next)
	t.barrier()
	t.e.b.Emit(kernel.Instr{Op: kernel.End})
}

// leaveIf ends a loop's iteration, which has cost the given charge. It breaks if done or if time is up.
func (t *team) leaveIf(done kernel.Value, charge float64) {
	b := t.e.b
	if t.sliced {
		left := t.e.sub(b.Get(t.budget), t.word(int(min(charge+1, math.MaxInt32/64))))
		b.Set(t.budget, left)
		done = b.Op(kernel.Or, done, b.Op(kernel.Le, left, t.word(0)))
	}
	b.Break(done)
}

// resume restores the row's counter and cells, unless this is the first launch, and sets its budget.
func (t *team) resume(control, counters *buffer, exists kernel.Value) {
	e, b := t.e, t.e.b
	pace := e.load(control, e.constant(0), kernel.None)
	b.If(e.both(exists, b.Op(kernel.Ne, pace, t.word(0))), func() {
		b.Set(t.counter, e.load(counters, t.own, kernel.None))
	})
	b.Set(t.budget, b.Op(kernel.Mul, b.Get(t.budget), b.Op(kernel.Max, pace, t.word(1))))
	b.If(e.less(t.word(1), b.Get(t.counter)), func() { t.exchange(false) })
	t.touched = true // the counter
	t.barrier()
}

func (t *team) suspend(control, counters *buffer, exists kernel.Value) {
	e, b := t.e, t.e.b
	counter := b.Get(t.counter)
	e.store(counters, run{[]*index{t.own}, exists}, []kernel.Value{counter})
	b.If(b.Op(kernel.Ne, counter, t.word(finished)), func() {
		t.exchange(true)
		e.store(control, run{at: []*index{e.constant(1)}}, []kernel.Value{t.word(1)})
	})
}
