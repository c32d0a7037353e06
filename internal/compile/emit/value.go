package emit

import (
	"math"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// use is an element of a node, under the guard that it needs.
type use struct {
	node  *graph.Node
	at    *index.Index
	guard kernel.Value
}

func useOf(n *graph.Node, ix *index.Index, guard kernel.Value) use {
	return use{node: n, at: ix, guard: Needed(guard, ix, n.Size())}
}

// Value emits element ix of n, with all that is inlined into it. Where the guard is false,
// no memory is touched and the result is unspecified.
func (e *Emitter) Value(n *graph.Node, ix *index.Index, guard kernel.Value) kernel.Value {
	s := e.Program.StageOf(n)
	if v, ok := e.bound[s]; ok {
		return v
	}
	key := useOf(n, ix, guard)
	v, ok := e.values[key]
	switch {
	case ok && e.B.Visible(v):
		return v
	case s != nil && s.Group != e.Group:
		v = e.Load(s.Buffer, ix, key.guard)
	default:
		v = e.evaluate(n, ix, key.guard)
	}
	e.values[key] = v
	return v
}

// Known returns element ix of n if that has been emitted and is still visible.
func (e *Emitter) Known(n *graph.Node, ix *index.Index, guard kernel.Value) (v kernel.Value, ok bool) {
	v, ok = e.values[useOf(n, ix, guard)]
	return v, ok && e.B.Visible(v)
}

// Supply says that element ix of n is v, which the schedule has fetched by its own means.
func (e *Emitter) Supply(n *graph.Node, ix *index.Index, guard, v kernel.Value) {
	e.values[useOf(n, ix, guard)] = v
}

// Bind says what the group's reduction or matmul s holds for the position that is evaluated next.
func (e *Emitter) Bind(s *fuse.Stage, v kernel.Value) { e.bound[s] = e.Round(s.Node.DType, v) }

// Unbind undoes every Bind.
func (e *Emitter) Unbind() { clear(e.bound) }

func (e *Emitter) evaluate(n *graph.Node, ix *index.Index, guard kernel.Value) kernel.Value {
	switch {
	case n.Op.View():
		return e.Value(n.In[0], e.Through(n, ix), guard)
	case n.Op == graph.Const:
		return e.Number(n.DType, n.Bits)
	case n.Op == graph.Iota:
		return e.B.Convert(n.DType, e.Compute(ix))
	case n.Op == graph.Concat:
		return e.concat(n, ix, guard)
	case n.Op == graph.Gather:
		return e.gather(n, ix, guard)
	}
	var args [3]kernel.Value
	for i, in := range n.In {
		if i == 1 && in.Op == graph.Const && (n.Op == graph.Shl || n.Op == graph.Shr) {
			args[i] = e.Literal(in.DType, in.Bits)
		} else {
			args[i] = e.Value(in, ix, guard)
		}
	}
	return e.arithmetic(n, args[0], args[1], args[2])
}

func (e *Emitter) gather(n *graph.Node, ix *index.Index, guard kernel.Value) kernel.Value {
	source, indices := n.In[0], n.In[1]
	at := e.Locate(ix, n.Shape[0], n.Shape[1], n.Shape[2])
	var picked kernel.Value
	if start := n.WindowStart(); start != nil && e.Style.BranchOnParts && e.inlines(indices, start) {
		// Clamping each index would hide that the elements are adjacent.
		picked = e.Value(start, e.Constant(0), kernel.None)
		at.Along = e.Combine(e.Clamped(picked, source.Shape[1]-n.Shape[1]+1), 1, at.Along)
	} else {
		place := e.Flatten(at, indices.Shape...)
		if e.Style.BranchOnParts && indices.Shape[2] < n.Shape[2] && Needed(guard, place, indices.Size()) != kernel.None {
			// Under a guard that differs between lanes, so would the index that they share.
			picked = e.Value(indices, e.Clamped(e.Compute(place), indices.Size()), kernel.None)
		} else {
			picked = e.Value(indices, place, guard)
		}
		at.Along = e.Clamped(picked, source.Shape[1])
	}
	if s := e.Program.StageOf(source.BehindViews()); s != nil && s.Group != e.Group && n.Shape[2] == 1 && n.Size() > 1 {
		e.markTable(s.Buffer)
	}
	v := e.Value(source, e.Flatten(at, source.Shape...), guard)
	if n.InRange() {
		return v
	}
	return e.B.Select(e.InRange(picked, source.Shape[1]), v, e.Literal(n.DType, 0))
}

// inlines reports whether a Window's indices are computed here, so that their start can be too.
func (e *Emitter) inlines(indices, start *graph.Node) bool {
	for n := indices; n != start; n = n.In[len(n.In)-1] {
		if e.Program.StageOf(n) != nil {
			return false
		}
	}
	return e.Program.StageOf(start) == nil || e.Program.StageOf(start).Group != e.Group
}

// unsigned returns an index from data and the last of n places, in one unsigned type.
func (e *Emitter) unsigned(v kernel.Value, n int) (at, last kernel.Value) {
	wide := dtype.Uint32
	if e.B.Type(v) == dtype.Int64 || e.IndexType == dtype.Int64 {
		wide = dtype.Uint64
	}
	return e.B.Convert(wide, v), e.B.Convert(wide, e.integer(n-1, roleLast, int(v)))
}

// Clamped makes an index in [0, n) of data, whatever that holds.
func (e *Emitter) Clamped(v kernel.Value, n int) *index.Index {
	return e.Variable(e.B.Convert(e.IndexType, e.Min(e.unsigned(v, n))), n)
}

// InRange emits the test that an index from data is in [0, n).
func (e *Emitter) InRange(v kernel.Value, n int) kernel.Value {
	at, last := e.unsigned(v, n)
	return e.B.Op(kernel.Le, at, last)
}

// Number is a constant of the program. All but the commonest are launch parameters,
// so that a new learning rate needs no new kernel.
func (e *Emitter) Number(dt dtype.T, bits uint64) kernel.Value {
	switch math.Abs(dt.Float(bits)) {
	case 0, 0.5, 1, 2, math.Inf(1):
		return e.Literal(dt, bits)
	}
	return e.Param(dt.Wide(), widen(dt, bits))
}

// Literal is a constant that is part of the kernel.
func (e *Emitter) Literal(dt dtype.T, bits uint64) kernel.Value {
	return e.B.Bits(dt.Wide(), widen(dt, bits))
}

// widen returns the bits of a value in its register type.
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
