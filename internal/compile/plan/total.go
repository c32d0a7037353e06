package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// total is one lane's running result of a reduction, for each of its rows.
type total struct {
	e        *emitter
	op       graph.Op
	skipsNaN bool
	identity kernel.Value
	recent   [][]kernel.Value // variables, by row and way
	settled  []kernel.Value   // variables, by row; only a float sum has them
	settles  bool             // they are in use
}

func newTotal(e *emitter, n *graph.Node, rows, ways int) *total {
	t := &total{e: e, op: n.Op, skipsNaN: n.IsPeak(), identity: e.literal(n.DType, n.Op.Identity(n.DType)), recent: make([][]kernel.Value, rows)}
	for row := range t.recent {
		for range ways {
			t.recent[row] = append(t.recent[row], e.b.Var(t.identity))
		}
		if n.Op == graph.Sum && n.DType.IsFloat() {
			t.settled = append(t.settled, e.b.Var(t.identity))
		}
	}
	return t
}

// take adds the value at one place of a visit.
func (t *total) take(v visit, place int, x kernel.Value) {
	b := t.e.b
	if counts := t.e.both(v.guard, v.counts); counts != kernel.None {
		x = b.Select(counts, x, t.identity)
	}
	sum := t.recent[v.rowOf(place)][v.way]
	switch cpu := !t.e.p.target.GPU; {
	case cpu && t.skipsNaN:
		b.Set(sum, b.Op(kernel.Max, x, b.Get(sum)))
	case cpu && (t.op == graph.Max || t.op == graph.Min): // the test for NaN is of x, so the next step does not wait for it
		b.Set(sum, t.e.accumulate(t.op, x, b.Get(sum)))
	default:
		b.Set(sum, t.e.accumulate(t.op, b.Get(sum), x))
	}
}

// settle moves the recent terms of a float sum into a second level.
func (t *total) settle() {
	for row, sum := range t.settled {
		t.settles = true
		t.e.b.Set(sum, t.value(row))
		for _, recent := range t.recent[row] {
			t.e.b.Set(recent, t.identity)
		}
	}
}

func (t *total) value(row int) kernel.Value {
	b := t.e.b
	v := b.Get(t.recent[row][0])
	for _, recent := range t.recent[row][1:] {
		v = t.e.accumulate(t.op, v, b.Get(recent))
	}
	if t.settles {
		v = t.e.add(b.Get(t.settled[row]), v)
	}
	return v
}

func (t *total) values() []kernel.Value {
	values := make([]kernel.Value, len(t.recent))
	for row := range values {
		values[row] = t.value(row)
	}
	return values
}

// acrossLanes applies an exchange between lanes, which takes no Bool, to a value of any type.
func (e *emitter) acrossLanes(v kernel.Value, exchange func(kernel.Value) kernel.Value) kernel.Value {
	if e.b.Type(v) != dtype.Bool {
		return exchange(v)
	}
	return e.cast(dtype.Int32, dtype.Bool, exchange(e.cast(dtype.Bool, dtype.Int32, v)))
}
