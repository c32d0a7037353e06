package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

const (
	unrolledSteps = 2  // of a team's lanes along an array
	unrolledCost  = 64 // of the steps of a short reduction, all told
	gatherCost    = 6  // of a load whose lanes are not side by side
	joinCost      = 24
)

type placeKey struct{ size, start int }

// step is the run at which each lane takes its element from start on, of the given number.
// It is the same for every array of that size, so that values are found again in registers.
func (t *team) step(size, start int) run {
	e := t.e
	key := placeKey{size, start}
	v := e.add(t.lane(), e.fixed(start))
	ix := t.places[key]
	if ix == nil || !e.b.Visible(ix.terms[0].value) {
		ix = e.variable(v, size, start+t.lanes > size)
		t.places[key], t.padded[ix] = ix, start+t.lanes
	}
	if !ix.loose {
		return run{at: []*index{ix}}
	}
	return run{[]*index{ix}, e.less(v, e.fixed(size))}
}

// lane is the lane's number among those of its row.
func (t *team) lane() kernel.Value {
	if t.lanes == 1 {
		return t.e.fixed(0)
	}
	return t.e.lane()
}

// cover shares out size elements among the row's lanes, and calls body for up to repeats steps at a time.
// settle, if not nil, is called after every so many steps of a long array.
func (t *team) cover(size, repeats int, body func(runs []run), settle func()) {
	e, stride := t.e, t.lanes*repeats
	start := 0
	if size > max(unrolledSteps*t.lanes, stride) {
		start = size / stride * stride
		each := func(i kernel.Value) {
			runs := make([]run, repeats)
			for r := range runs {
				runs[r].at = []*index{e.variable(e.add(e.add(i, t.lane()), e.fixed(r*t.lanes)), size, false)}
			}
			body(runs)
		}
		t.loop(start, stride, each, settle)
	}
	for ; start < size; start += t.lanes {
		body([]run{t.step(size, start)})
	}
}

func (t *team) loop(end, step int, body func(i kernel.Value), settle func()) {
	if e := t.e; settle != nil && end > step*settleEvery {
		e.blockedFor(e.fixed(0), e.fixed(end), step, body, settle)
	} else {
		e.b.For(e.fixed(0), e.fixed(end), e.fixed(step), body)
	}
}

// sweep is launchSweep within a team's kernel.
func (t *team) sweep(s sweep, body func(e *emitter, runs []run)) {
	e := t.e
	if steps := ceilDiv(s.size, t.lanes); s.single {
		t.spend(steps*s.cost/2+1, 1)
	} else {
		t.spend(steps, s.cost)
	}
	switch {
	case s.size == 1 && (!s.single || !t.fenced()):
		// Every lane does it, so that all have the value. None may store before all have loaded.
		t.owes = true
		body(e, []run{{at: []*index{e.constant(0)}}})
	case s.inner > 1 && s.inner < s.size && !t.target.GPU && 2*s.inner >= t.lanes:
		// A CPU's vector must stay within a row to find its elements side by side.
		t.loop(s.size/s.inner, 1, func(v kernel.Value) {
			row := e.variable(v, s.size/s.inner, false)
			t.cover(s.inner, 1, func(runs []run) {
				body(e, []run{{[]*index{e.combine(row, s.inner, runs[0].at[0])}, runs[0].guard}})
			}, nil)
		}, nil)
	default:
		t.cover(s.size, 1, func(runs []run) { body(e, runs) }, nil)
	}
	t.barrier()
}

func (t *team) move(dst, src *buffer) {
	if dst != src && dst.size > 0 {
		t.set(dst, func(r run) kernel.Value { return t.load(src, r.at[0], r.guard) })
	}
}

func (t *team) set(dst *buffer, value func(run) kernel.Value) {
	t.sweep(sweep{size: dst.size, cost: 2}, func(_ *emitter, runs []run) {
		t.store(dst, runs[0].at[0], runs[0].guard, value(runs[0]))
	})
}

// rows emits a group of reductions, with the lanes either along each row in turn or across the rows.
func (t *team) rows(j rowJob) {
	s := j.space
	along := s.rows() * (ceilDiv(s.length, t.lanes)*(j.cost+gatherCost*t.scattered(j, s.inner)) + joinCost*j.reductions)
	next := s.length
	if s.inner > 1 {
		next = 1
	}
	across := ceilDiv(s.rows(), t.lanes) * s.length * (j.cost + gatherCost*t.scattered(j, next))
	if s.rows() == 1 || t.lanes > 1 && along < across {
		t.alongRows(j)
	} else {
		t.acrossRows(j)
	}
	t.barrier()
}

// scattered counts the group's loads whose elements are not adjacent for positions the given step apart.
func (t *team) scattered(j rowJob, step int) (count int) {
	for _, s := range j.stages {
		for _, r := range s.reads {
			if s.domain() == j.size && r.from.group != j.group && r.from.buf.size > 1 {
				at := t.e.p.stored(r.from.buf, r.at)
				if jump := at.given(step) - at.given(0); jump != 0 && jump != 1 {
					count++
				}
			}
		}
	}
	return count
}

// given evaluates an index of the analysis, with v for the reader's position.
func (ix *index) given(v int) int {
	values := make(map[*index]int)
	for _, part := range append(ix.dividends(), ix) {
		sum := part.offset
		for _, t := range part.terms {
			switch {
			case t.kind == quotient:
				sum += t.times * (values[t.of] / t.by)
			case t.kind == remainder:
				sum += t.times * (values[t.of] % t.by)
			case !t.loose:
				sum += t.times * v
			}
		}
		values[part] = sum
	}
	return values[ix]
}

func (t *team) ways(j rowJob, steps int) int {
	if t.target.VectorBytes > 0 && t.lanes > 1 && j.cost <= cpuUnrollCost && j.reductions <= 2 && steps >= 4*cpuWays {
		return cpuWays
	}
	if t.fenced() && j.cost <= cpuUnrollCost && steps >= 2*walkUnroll {
		return walkUnroll
	}
	return 1
}

func (t *team) alongRows(j rowJob) {
	e, s := t.e, j.space
	steps := ceilDiv(s.length, t.lanes)
	ways := t.ways(j, steps)
	t.spend(s.rows()*(steps*len(j.passes())+2), j.cost+joinCost/steps)
	each := func(row *index) {
		walk := func(step func([]visit), settle func()) {
			t.cover(s.length, ways, func(runs []run) {
				visits := make([]visit, len(runs))
				for i, r := range runs {
					visits[i] = visit{run: run{[]*index{e.alongRow(s, row, r.at[0])}, r.guard}, way: i}
				}
				step(visits)
			}, settle)
		}
		join := func(op graph.Op, values []kernel.Value) []kernel.Value { return t.join(op, values, s.length) }
		j.emit(e, rowLayout{rows: []run{{at: []*index{row}}}, ways: ways, walk: walk, join: join})
	}
	if s.rows() == 1 {
		each(e.constant(0))
		return
	}
	t.loop(s.rows(), 1, func(v kernel.Value) { each(e.variable(v, s.rows(), false)) }, nil)
}

// join reduces over the row's lanes, of which the first length may have something.
func (t *team) join(op graph.Op, values []kernel.Value, length int) []kernel.Value {
	e := t.e
	switch {
	case t.lanes == 1:
		return values
	case t.lanes <= t.target.Subgroup:
		values[0] = e.shuffleJoin(op, values[0], 1, min(t.lanes, ceilPow2(length)))
	default:
		if t.joiner == nil {
			t.joiner = gpuRows{lanes: t.lanes, along: t.lanes, beside: 1}.joiner(e, false)
		}
		values, t.touched = t.joiner(op, values), true
		t.barrier()
	}
	return []kernel.Value{e.acrossLanes(values[0], e.b.First)}
}

func (t *team) acrossRows(j rowJob) {
	e, s := t.e, j.space
	steps := ceilDiv(s.rows(), t.lanes)
	t.spend(steps*(s.length*len(j.passes())+2), j.cost)
	each := func(rows []run) {
		walk := func(step func([]visit), settle func()) {
			take := func(i kernel.Value) {
				at := e.variable(i, s.length, false)
				visits := make([]visit, len(rows))
				for n, r := range rows {
					visits[n] = visit{run: run{[]*index{e.alongRow(s, r.at[0], at)}, r.guard}, row: n}
				}
				step(visits)
			}
			if s.length*len(rows)*j.cost > unrolledCost {
				t.loop(s.length, 1, take, settle)
				return
			}
			for i := range s.length {
				take(e.fixed(i))
			}
		}
		j.emit(e, rowLayout{rows: slices.Clone(rows), ways: 1, walk: walk, join: func(_ graph.Op, values []kernel.Value) []kernel.Value { return values }})
	}
	if t.target.GPU || s.outer == 1 || 2*s.inner < max(t.lanes, 4) {
		t.cover(s.rows(), t.ways(j, steps), each, nil)
		return
	}
	t.loop(s.outer, 1, func(v kernel.Value) {
		outer := e.variable(v, s.outer, false)
		t.cover(s.inner, 1, func(runs []run) { each([]run{{[]*index{e.combine(outer, s.inner, runs[0].at[0])}, runs[0].guard}}) }, nil)
	}, nil)
}
