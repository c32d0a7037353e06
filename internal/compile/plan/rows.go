package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// rowJob is one launch over the rows of a space. Usually it does a whole group. Where rows are too few
// or too long, a first job reduces pieces of each to partials, and a second reduces those.
type rowJob struct {
	*group
	p        *planner
	space    space
	pieces   int
	partials map[*stage]*buffer // each [outer pieces inner]
	second   bool

	// streamed says that each pass reads a lane's one row from memory again, so one pass less is worth some arithmetic.
	streamed bool
}

// rowLayout is how a target's lanes share out rows. Each lane has a hand in one or more.
type rowLayout struct {
	rows  []run        // the lane's rows, as positions in a result
	piece *index       // which piece of them
	first kernel.Value // guards what only one of a row's lanes should do
	ways  int          // accumulators that a lane keeps for each row, to overlap their latencies

	// walk emits a pass along the rows. It calls step for some elements at a time and, on a long
	// pass, settle after every so many.
	walk func(step func([]visit), settle func())

	// join gives every lane the reduction of the values that all lanes hold for its rows.
	join func(op graph.Op, values []kernel.Value) []kernel.Value
}

// visit is a run of elements. They are all of one row, or else of adjacent rows, one each.
type visit struct {
	run
	row    int // counts across rowLayout.rows
	across bool
	way    int
	counts kernel.Value // unless None, reductions take only the lanes where this holds
}

func (v visit) rowOf(place int) int {
	if v.across {
		return v.row + place
	}
	return v.row
}

// settleEvery bounds the terms that an accumulator takes in turn, which keeps long float sums accurate.
const settleEvery = 64

// piecesFor says into how many pieces each row of a space is cut.
func (p *planner) piecesFor(s space) int {
	if p.team != nil {
		return 1
	}
	if p.target.GPU {
		return p.piecesGPU(s)
	}
	return p.piecesCPU(s)
}

func (p *planner) scheduleRows(g *group) {
	launch := p.rowsCPU
	if p.target.GPU {
		launch = p.rowsGPU
	}
	job := rowJob{group: g, p: p, space: g.space, pieces: p.piecesFor(g.space)}
	if p.team != nil {
		launch = p.team.rows
	}
	if job.pieces == 1 {
		launch(job)
		return
	}
	job.partials = make(map[*stage]*buffer)
	for _, s := range g.stages {
		if s.kind == reduction {
			job.partials[s] = newBuffer(s.node.DType.Wide(), g.space.rows()*job.pieces)
		}
	}
	launch(job)
	job.space.length, job.pieces, job.second = job.pieces, 1, true
	launch(job)
}

func (j rowJob) flops() int { return j.space.rows() * j.space.length * (j.cost + 1) }

// pass is the work of one walk along the rows.
type pass struct {
	reductions []*stage
	elements   []*stage // stored at every position
	results    []*stage // stored for each row once the reductions are joined
	early      []*stage // those of the reductions that start a pass early, by a runningPeak
}

// passes sorts the group's stages by how many reductions must finish before each can start.
func (j rowJob) passes() []pass {
	passes := make([]pass, j.reductions+1)
	ready := make(map[*stage]int)
	for _, s := range j.stages {
		at := 0
		for _, r := range s.reads {
			at = max(at, ready[r.from])
		}
		if j.streamed {
			if x, _ := j.p.shiftedExp(s); x != nil && j.p.latest(x, ready) == at-1 {
				at--
				passes[at].early = append(passes[at].early, s)
			}
		}
		ready[s] = at
		if s.kind == reduction {
			passes[at].reductions = append(passes[at].reductions, s)
			ready[s]++
		}
		switch {
		case s.buf == nil:
		case s.node.Size() == j.size && !j.second:
			passes[at].elements = append(passes[at].elements, s)
		case s.node.Size() < j.size && j.pieces == 1:
			at = max(ready[s]-1, 0)
			passes[at].results = append(passes[at].results, s)
		}
	}
	return slices.DeleteFunc(passes, func(p pass) bool { return len(p.reductions)+len(p.elements)+len(p.results) == 0 })
}

// latest is the greatest that ready holds for a stage that n is or reads.
func (p *planner) latest(n *graph.Node, ready map[*stage]int) (at int) {
	graph.Walk([]*graph.Node{n}, func(n *graph.Node) bool { return p.stageOf[n] != nil }, func(n *graph.Node, _ bool) {
		at = max(at, ready[p.stageOf[n]])
	})
	return at
}

// emit writes the job's passes for a lane.
func (j rowJob) emit(e *emitter, lay rowLayout) {
	width := len(lay.rows[0].at)
	finished := make(map[*stage][]kernel.Value)
	var order []*stage
	enterRow := func(row int) {
		for _, s := range order {
			e.bind(s, finished[s][row])
		}
	}
	results := make([]run, len(lay.rows))
	for i, r := range lay.rows {
		results[i] = run{r.at, e.both(r.guard, lay.first)}
	}
	for _, pass := range j.passes() {
		totals := make([]*total, len(pass.reductions))
		peaks := make([]*runningPeak, len(pass.reductions))
		for i, s := range pass.reductions {
			if totals[i] = newTotal(e, s.node, len(lay.rows)*width, lay.ways); slices.Contains(pass.early, s) {
				peaks[i] = newRunningPeak(totals[i], s)
			}
		}
		step := func(visits []visit) {
			runs := make([]run, len(visits))
			for i, v := range visits {
				runs[i] = v.run
			}
			e.write(pass.elements, runs, func(i, place int) {
				v := visits[i]
				enterRow(v.rowOf(place))
				for r, s := range pass.reductions {
					if peaks[r] != nil {
						peaks[r].meet(v.at[place], v.guard)
					} else {
						totals[r].take(v, place, j.term(e, s, v.at[place], v.guard))
					}
				}
			})
			for _, peak := range peaks {
				if peak != nil {
					peak.advance()
				}
			}
		}
		lay.walk(step, func() {
			for _, t := range totals {
				t.settle()
			}
		})
		for i, s := range pass.reductions {
			values := totals[i].values()
			if peaks[i] != nil {
				enterRow(0)
				values[0] = peaks[i].finish(lay.rows[0].at[0])
			}
			finished[s], order = lay.join(s.node.Op, values), append(order, s)
			if j.pieces > 1 {
				j.storePartials(e, s, results, lay.piece, finished[s])
			}
		}
		e.write(pass.results, results, func(i, place int) { enterRow(i*width + place) })
	}
}

// term is what the reduction s takes in at a position.
func (j rowJob) term(e *emitter, s *stage, ix *index, guard kernel.Value) kernel.Value {
	if j.second {
		return e.load(j.partials[s], ix, guard)
	}
	return e.value(s.node.In[0], ix, guard)
}

func (j rowJob) storePartials(e *emitter, s *stage, rows []run, piece *index, values []kernel.Value) {
	for _, r := range rows {
		to := run{guard: r.guard}
		for _, row := range r.at {
			to.at = append(to.at, e.alongRow(space{j.space.outer, j.pieces, j.space.inner}, row, piece))
		}
		e.store(j.partials[s], to, values[:len(r.at)])
		values = values[len(r.at):]
	}
}

// alongRow is the position of a row's element.
func (e *emitter) alongRow(s space, row, step *index) *index {
	at := e.locate(row, s.outer, 1, s.inner)
	at.along = step
	return e.flatten(at, s.outer, s.length, s.inner)
}

// blockedFor is a For that calls settle after every settleEvery iterations.
func (e *emitter) blockedFor(start, end kernel.Value, step int, body func(i kernel.Value), settle func()) {
	block := e.fixed(step * settleEvery)
	e.b.For(start, end, block, func(from kernel.Value) {
		e.b.For(from, e.b.Op(kernel.Min, e.add(from, block), end), e.fixed(step), body)
		settle()
	})
}

// shuffleJoin reduces v over the lanes that differ only in the bits from lo up to hi, in one subgroup.
func (e *emitter) shuffleJoin(op graph.Op, v kernel.Value, lo, hi int) kernel.Value {
	for bit := lo; bit < hi; bit *= 2 {
		v = e.accumulate(op, v, e.acrossLanes(v, func(x kernel.Value) kernel.Value { return e.b.ShuffleXor(x, bit) }))
	}
	return v
}
