package plan

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

type use struct {
	node  *graph.Node
	at    *index
	guard kernel.Value
}

// value emits element ix of n, with all that is inlined into it. Where the guard is false,
// no memory is touched and the result is unspecified.
func (e *emitter) value(n *graph.Node, ix *index, guard kernel.Value) kernel.Value {
	s := e.p.stageOf[n]
	if v, ok := e.bound[s]; ok {
		return v
	}
	key := use{n, ix, needed(guard, ix, n.Size())}
	v, ok := e.values[key]
	switch {
	case ok && e.b.Visible(v):
		return v
	case s != nil && s.group != e.group:
		v = e.load(s.buf, ix, key.guard)
	default:
		v = e.evaluate(n, ix, key.guard)
	}
	e.values[key] = v
	return v
}

// bind says what the group's reduction or product s holds for the position that is evaluated next.
func (e *emitter) bind(s *stage, v kernel.Value) { e.bound[s] = e.round(s.node.DType, v) }

// supply says that element ix of n is v, which the schedule has fetched by its own means.
func (e *emitter) supply(n *graph.Node, ix *index, guard, v kernel.Value) {
	e.values[use{n, ix, needed(guard, ix, n.Size())}] = v
}

func (e *emitter) evaluate(n *graph.Node, ix *index, guard kernel.Value) kernel.Value {
	switch {
	case isView(n):
		return e.value(n.In[0], e.through(n, ix), guard)
	case n.Op == graph.Const:
		return e.number(n.DType, n.Bits)
	case n.Op == graph.Iota:
		return e.b.Convert(n.DType, e.compute(ix))
	case n.Op == graph.Concat:
		return e.choosePart(n, ix, guard)
	case n.Op == graph.Gather:
		source, indices := n.In[0], n.In[1]
		at := e.locate(ix, n.Shape[0], n.Shape[1], n.Shape[2])
		index := e.value(indices, e.flatten(at, indices.Shape...), guard)
		at.along = e.clamped(index, source.Shape[1])
		v := e.value(source, e.flatten(at, source.Shape...), guard)
		if n.InRange() {
			return v
		}
		return e.b.Select(e.inRange(index, source.Shape[1]), v, e.literal(n.DType, 0))
	}
	var args [3]kernel.Value
	for i, in := range n.In {
		if i == 1 && in.Op == graph.Const && (n.Op == graph.Shl || n.Op == graph.Shr) {
			args[i] = e.literal(in.DType, in.Bits)
		} else {
			args[i] = e.value(in, ix, guard)
		}
	}
	return e.arithmetic(n, args[0], args[1], args[2])
}

// unsigned returns an index from data and the last of n places, in one unsigned type.
func (e *emitter) unsigned(v kernel.Value, n int) (index, last kernel.Value) {
	wide := dtype.Uint32
	if e.b.Type(v) == dtype.Int64 || e.intType == dtype.Int64 {
		wide = dtype.Uint64
	}
	return e.b.Convert(wide, v), e.b.Convert(wide, e.integer(n-1, roleLast, int(v)))
}

// clamped makes an index in [0, n) of data, whatever that holds.
func (e *emitter) clamped(v kernel.Value, n int) *index {
	index, last := e.unsigned(v, n)
	return e.variable(e.b.Convert(e.intType, e.b.Op(kernel.Min, index, last)), n, false)
}

// inRange emits the test that an index from data is in [0, n).
func (e *emitter) inRange(v kernel.Value, n int) kernel.Value {
	index, last := e.unsigned(v, n)
	return e.b.Op(kernel.Le, index, last)
}

// choosePart evaluates each input of a Concat under a guard, and selects among them.
func (e *emitter) choosePart(n *graph.Node, ix *index, guard kernel.Value) kernel.Value {
	if inner, border, ok := surrounded(n); ok && e.p.target.GPU {
		return e.pad(n, inner, border, ix, guard)
	}
	parts, length := partsOf(n)
	row, column := e.rowAndColumn(ix, n.Size(), length)
	result := kernel.None
	for _, p := range parts {
		inside, mine := kernel.None, guard
		if p.start > 0 {
			inside = e.b.Op(kernel.Not, e.below(column, p.start))
			mine = e.both(mine, inside)
		}
		if p.end < length {
			mine = e.both(mine, e.below(column, p.end))
		}
		v := e.partValue(p, parts, e.within(p, row, column), mine)
		if result != kernel.None {
			v = e.b.Select(inside, v, result)
		}
		result = v
	}
	return result
}

// partValue is value for one of a Concat's parts. A CPU branches round the shorter ones: away from such a part its
// addresses leave its buffer, and a masked load from a page that is not there takes hundreds of cycles.
func (e *emitter) partValue(p part, parts []part, ix *index, guard kernel.Value) kernel.Value {
	longest := slices.MaxFunc(parts, func(x, y part) int { return x.node.Size() - y.node.Size() })
	if p == longest || p.node.Op == graph.Const || p.end-p.start < 2*e.b.Lanes() ||
		e.p.target.VectorBytes == 0 || e.p.team != nil || e.group.kind != pointwise {
		return e.value(p.node, ix, guard)
	}
	v := e.b.Var(e.literal(p.node.DType, 0))
	e.b.If(guard, func() { e.b.Set(v, e.value(p.node, ix, guard)) })
	return e.b.Get(v)
}

// below emits ix < bound, once for a whole vector where the bound does not cut it.
func (e *emitter) below(ix *index, bound int) kernel.Value {
	if base, _, width, ok := e.aligned(ix); ok && bound%width == 0 {
		ix = base
	}
	return e.less(e.compute(ix), e.integer(bound, roleBound, 0))
}

// number is a constant of the program. All but the commonest are launch parameters,
// so that a new learning rate needs no new kernel.
func (e *emitter) number(dt dtype.T, bits uint64) kernel.Value {
	switch math.Abs(dt.Float(bits)) {
	case 0, 0.5, 1, 2, math.Inf(1):
		return e.literal(dt, bits)
	}
	return e.param(param{dt.Wide(), widen(dt, bits), roleNumber, 0})
}

// literal is a constant that is part of the kernel.
func (e *emitter) literal(dt dtype.T, bits uint64) kernel.Value {
	return e.b.Bits(dt.Wide(), widen(dt, bits))
}

func widen(dt dtype.T, bits uint64) uint64 {
	switch {
	case dt == dtype.BFloat16:
		return bits << 16
	case dt == dtype.Float16 && bits&halfInfinity == halfInfinity: // converting would change a NaN
		return bits&halfSign<<16 | singleInfinity | bits&(halfNormal-1)<<extraFraction
	case dt.IsHalf():
		return dtype.Float32.FromFloat(dt.Float(bits))
	case dt.IsInt():
		return dt.Wide().FromInt(dt.Int(bits))
	}
	return bits
}

// write computes the given stages at every position of the runs, and then stores those that have a buffer.
// All loads come first, which keeps many in flight and lets an output overwrite an input.
// before, if not nil, is called ahead of each position.
func (e *emitter) write(stages []*stage, runs []run, before func(run, place int)) {
	var stored []*stage
	for _, s := range stages {
		if s.buf != nil {
			stored = append(stored, s)
		}
	}
	values := make([][]kernel.Value, len(runs)*len(stored))
	for i, r := range runs {
		for place, ix := range r.at {
			if before != nil {
				before(i, place)
			}
			for j, s := range stored {
				values[i*len(stored)+j] = append(values[i*len(stored)+j], e.value(s.node, ix, r.guard))
			}
		}
	}
	for i, xs := range values {
		e.store(stored[i%len(stored)].buf, runs[i/len(stored)], xs)
	}
}

// allowOverwrites lets the group's results take the place of sources that it reads only in place.
// The launch must write each position exactly once, with write.
func (e *emitter) allowOverwrites() {
	if e.p.team != nil {
		return
	}
	elsewhere := make(map[*stage]bool)
	var sources []*stage
	for _, s := range e.group.stages {
		for _, r := range s.reads {
			if _, seen := elsewhere[r.from]; !seen && r.from.group != e.group {
				sources = append(sources, r.from)
			}
			elsewhere[r.from] = elsewhere[r.from] || !e.p.inPlace(s, r)
		}
	}
	for _, s := range e.group.stages {
		for _, from := range sources {
			if s.buf != nil && !elsewhere[from] && from.buf.bytes() == s.buf.bytes() {
				e.launch.overwrites = append(e.launch.overwrites, [2]*buffer{s.buf, from.buf})
			}
		}
	}
}
