package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// FlushEvery bounds the terms that an accumulator takes in turn. Such blocked summation keeps long float sums accurate.
const FlushEvery = 64

// Accumulator is one lane's running result of a reduction, for each of its rows.
type Accumulator struct {
	e        *emit.Emitter
	op       graph.Op
	skipsNaN bool
	identity kernel.Value
	recent   [][]kernel.Value // variables, by row and way
	flushed  []kernel.Value   // variables, by row; only a float sum has them
	flushes  bool             // they are in use
}

// NewAccumulator declares the variables for the reduction n.
func NewAccumulator(e *emit.Emitter, n *graph.Node, rows, ways int) *Accumulator {
	a := &Accumulator{e: e, op: n.Op, skipsNaN: n.SkipsNaN(), identity: e.Literal(n.DType, n.Op.Identity(n.DType))}
	a.recent = make([][]kernel.Value, rows)
	for row := range a.recent {
		for range ways {
			a.recent[row] = append(a.recent[row], e.B.Var(a.identity))
		}
		if n.Op == graph.Sum && n.DType.IsFloat() {
			a.flushed = append(a.flushed, e.B.Var(a.identity))
		}
	}
	return a
}

// Take adds the value at one place of a segment.
func (a *Accumulator) Take(s Segment, place int, x kernel.Value) {
	e, b := a.e, a.e.B
	if counts := e.Both(s.Guard, s.Counts); counts != kernel.None {
		x = b.Select(counts, x, a.identity)
	}
	sum := a.recent[s.rowOf(place)][s.Way]
	switch {
	case e.Style.SelectMinMax || a.op != graph.Max && a.op != graph.Min:
		b.Set(sum, e.Accumulate(a.op, b.Get(sum), x))
	case a.skipsNaN:
		b.Set(sum, b.Op(kernel.Max, x, b.Get(sum)))
	default: // the test for NaN is of x, so the next step does not wait for it
		b.Set(sum, e.Accumulate(a.op, x, b.Get(sum)))
	}
}

// Flush moves the recent terms of a float sum into a second level.
func (a *Accumulator) Flush() {
	for row, sum := range a.flushed {
		a.flushes = true
		a.e.B.Set(sum, a.value(row))
		for _, recent := range a.recent[row] {
			a.e.B.Set(recent, a.identity)
		}
	}
}

func (a *Accumulator) value(row int) kernel.Value {
	b := a.e.B
	v := b.Get(a.recent[row][0])
	for _, recent := range a.recent[row][1:] {
		v = a.e.Accumulate(a.op, v, b.Get(recent))
	}
	if a.flushes {
		v = a.e.Add(b.Get(a.flushed[row]), v)
	}
	return v
}

// Values returns the lane's result so far for each of its rows.
func (a *Accumulator) Values() []kernel.Value {
	values := make([]kernel.Value, len(a.recent))
	for row := range values {
		values[row] = a.value(row)
	}
	return values
}

// BlockedFor is a For that calls flush after every FlushEvery iterations.
func BlockedFor(e *emit.Emitter, start, end kernel.Value, step int, body func(i kernel.Value), flush func()) {
	block := e.Fixed(step * FlushEvery)
	e.B.For(start, end, block, func(from kernel.Value) {
		e.B.For(from, e.Min(e.Add(from, block), end), e.Fixed(step), body)
		flush()
	})
}
