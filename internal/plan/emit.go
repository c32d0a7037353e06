package plan

import (
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/kernel"
)

// emitter writes one launch of a group. Schedules lay out the loops and ask it for values.
// This file has its parameters, index arithmetic and memory accesses; value.go has the expressions.
type emitter struct {
	*algebra
	b       *kernel.Builder
	p       *planner
	group   *group
	intType dtype.T // of indices and sizes: Int32 where that is enough

	launch   launch
	mems     map[binding]kernel.MemID
	params   map[param]uint64
	computed map[*index]kernel.Value
	vectors  map[access][]kernel.Value
	values   map[use]kernel.Value
	bound    map[*stage]kernel.Value

	ahead kernel.Value // unless None, a load from a large buffer also prefetches this many elements on

	streams bool // large results are written in order, in runs that suit streamLargeResults
}

// binding is a buffer under the dtype by which a kernel accesses it.
type binding struct {
	buf *buffer
	as  dtype.T
}

type param struct {
	dtype dtype.T
	bits  uint64
	role  int // parameters in different roles stay apart when their values happen to be equal
}

type access struct {
	buf   *buffer
	at    *index
	guard kernel.Value
}

// narrowIndexLimit leaves room for the sums that simplifying an index can produce.
const narrowIndexLimit = 1 << 30

func (p *planner) newEmitter(g *group, name string, lanes int) *emitter {
	e := &emitter{
		algebra: newAlgebra(), b: kernel.NewBuilder(name, lanes), p: p, group: g, intType: dtype.Int32,
		mems: make(map[binding]kernel.MemID), params: make(map[param]uint64),
		computed: make(map[*index]kernel.Value), vectors: make(map[access][]kernel.Value),
		values: make(map[use]kernel.Value), bound: make(map[*stage]kernel.Value),
	}
	if slices.ContainsFunc(g.stages, func(s *stage) bool { return s.extent >= narrowIndexLimit }) {
		e.intType = dtype.Int64
	}
	e.launch.Once = g.stages[0].once
	return e
}

// finish adds the launch to the plan. flops is the arithmetic of all its groups.
func (e *emitter) finish(groups, flops int) {
	e.p.launches = append(e.p.launches, e.close(groups, flops))
}

func (e *emitter) close(groups, flops int) launch {
	e.launch.Kernel, e.launch.Groups, e.launch.Flops = e.b.Finish(), groups, flops
	e.launch.Label, e.launch.DType = e.p.label(e.group, e.launch.Kernel.Name)
	for _, buf := range e.launch.buffers {
		e.launch.Bytes += buf.bytes()
	}
	if e.streams {
		e.launch.streamLargeResults()
	}
	return e.launch
}

// mem declares buf to the kernel, as an array of the given dtype.
func (e *emitter) mem(buf *buffer, as dtype.T) kernel.MemID {
	id, ok := e.mems[binding{buf, as}]
	if !ok {
		id = e.b.Declare(kernel.Mem{Space: kernel.Global, Type: as})
		e.mems[binding{buf, as}] = id
		e.launch.buffers = append(e.launch.buffers, buf)
	}
	return id
}

func (e *emitter) param(p param) kernel.Value {
	if e.p.team != nil && p.role != roleNumber { // such a kernel runs long enough to repay fixed sizes
		return e.b.Bits(p.dtype, p.bits)
	}
	id, ok := e.params[p]
	if !ok {
		id = e.b.DeclareParam(p.dtype)
		e.params[p] = id
		e.launch.Params = append(e.launch.Params, p.bits)
	}
	return e.b.Emit(kernel.Instr{Op: kernel.Param, Type: p.dtype, Imm: id})
}

const (
	roleStride = iota
	roleNumber
	roleOffset
	roleMultiplier
	roleShift
	roleSize // and up, one for each call of size
)

// fixed is an integer that is part of the kernel.
func (e *emitter) fixed(n int) kernel.Value { return e.b.Int(e.intType, n) }

// size is an integer that the kernel gets at launch.
func (e *emitter) size(n int) kernel.Value {
	return e.param(param{e.intType, e.intType.FromInt(int64(n)), roleSize + len(e.params)})
}

// stride is size, shared among equal values, and fixed if it could be a vector's width.
func (e *emitter) stride(n int) kernel.Value {
	if isWidth(n) {
		return e.fixed(n)
	}
	return e.param(param{e.intType, e.intType.FromInt(int64(n)), roleStride})
}

func isWidth(n int) bool { return n == 1 || n == 2 || n == 4 || n == 8 }

func (e *emitter) add(x, y kernel.Value) kernel.Value  { return e.b.Op(kernel.Add, x, y) }
func (e *emitter) sub(x, y kernel.Value) kernel.Value  { return e.b.Op(kernel.Sub, x, y) }
func (e *emitter) mul(x, y kernel.Value) kernel.Value  { return e.b.Op(kernel.Mul, x, y) }
func (e *emitter) less(x, y kernel.Value) kernel.Value { return e.b.Op(kernel.Lt, x, y) }
func (e *emitter) lane() kernel.Value                  { return e.b.Convert(e.intType, e.b.Lane()) }
func (e *emitter) groupID() kernel.Value               { return e.b.Convert(e.intType, e.b.Group()) }

// both joins two guards, either of which may be None.
func (e *emitter) both(x, y kernel.Value) kernel.Value {
	switch {
	case x == kernel.None:
		return y
	case y == kernel.None:
		return x
	}
	return e.b.Op(kernel.And, x, y)
}

// splitBits divides x by the fixed power of two n.
func (e *emitter) splitBits(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	return e.b.Op(kernel.Shr, x, e.fixed(bits.TrailingZeros(uint(n)))), e.b.Op(kernel.And, x, e.fixed(n-1))
}

// divide divides x, which is not negative, by a size that the kernel gets at launch.
// In 32 bits it multiplies by the reciprocal, as integer division is slow on every device.
func (e *emitter) divide(x kernel.Value, n int) (quotient, remainder kernel.Value) {
	b := e.b
	if e.intType == dtype.Int64 {
		quotient = b.Op(kernel.Div, x, e.stride(n))
	} else {
		shift := bits.Len(uint(n - 1))
		multiplier := uint64(1<<32*(1<<shift-n)/n + 1)
		u := b.Bitcast(dtype.Uint32, x)
		high := b.Op(kernel.MulHi, u, e.param(param{dtype.Uint32, multiplier, -2*n - roleMultiplier}))
		quotient = b.Bitcast(dtype.Int32, b.Op(kernel.Shr, e.add(high, u), e.param(param{dtype.Uint32, uint64(shift), -2*n - roleShift})))
	}
	return quotient, e.sub(x, e.mul(quotient, e.stride(n)))
}

// compute emits an index.
func (e *emitter) compute(ix *index) kernel.Value {
	if v, ok := e.computed[ix]; ok && e.b.Visible(v) {
		return v
	}
	sum, constant := e.fixed(0), e.fixed(0)
	if ix.offset != 0 {
		sum = e.param(param{e.intType, e.intType.FromInt(int64(ix.offset)), roleOffset})
	}
	for _, t := range ix.terms {
		v := e.mul(e.computeAtom(t.atom), e.stride(t.times))
		if t.kind == element {
			constant = e.add(constant, v)
		} else {
			sum = e.add(sum, v)
		}
	}
	sum = e.add(sum, constant)
	e.computed[ix] = sum
	return sum
}

func (e *emitter) computeAtom(a *atom) kernel.Value {
	switch a.kind {
	case variable:
		return a.value
	case element:
		return e.fixed(a.by)
	}
	divide := e.divide
	if isWidth(a.by) {
		divide = e.splitBits
	}
	q, r := divide(e.compute(a.of), a.by)
	if a.kind == quotient {
		return q
	}
	return r
}

// needed drops a guard that an access at ix to size elements can do without.
func needed(guard kernel.Value, ix *index, size int) kernel.Value {
	if !ix.loose && ix.lo >= 0 && ix.hi < size {
		return kernel.None
	}
	return guard
}

const maxVectorBytes = 32

// load reads an element, as part of a vector if ix is a place in one.
func (e *emitter) load(buf *buffer, ix *index, guard kernel.Value) kernel.Value {
	if buf.cell != nil {
		return e.p.team.load(buf, ix, guard)
	}
	mem := e.mem(buf, buf.dtype)
	guard = needed(guard, ix, buf.size)
	base, place, width, ok := e.aligned(ix)
	if !ok || buf.size%width != 0 || width*buf.dtype.Size() > maxVectorBytes {
		if e.ahead != kernel.None && buf.bytes() > cpuCached {
			e.b.Prefetch(mem, e.add(e.compute(ix), e.ahead))
		}
		return e.b.Load(mem, e.compute(ix), guard)
	}
	key := access{buf, base, guard}
	if vec := e.vectors[key]; len(vec) != width || !e.b.Visible(vec[0]) {
		e.vectors[key] = e.b.LoadVec(mem, e.compute(base), guard, width)
	}
	return e.vectors[key][place]
}

// run is some positions under one guard: a single one, or the elements of a vector.
type run struct {
	at    []*index
	guard kernel.Value
}

// store writes a run's values.
func (e *emitter) store(buf *buffer, r run, xs []kernel.Value) {
	if buf.cell != nil {
		e.p.team.store(buf, r.at[0], r.guard, xs[0])
		return
	}
	mem := e.mem(buf, buf.dtype)
	if base := e.vectorAt(r.at); base != nil && len(xs)*buf.dtype.Size() <= maxVectorBytes {
		e.b.StoreVec(mem, e.compute(base), r.guard, xs...)
		return
	}
	for i, ix := range r.at {
		e.b.Store(mem, e.compute(ix), r.guard, xs[i])
	}
}

// vectorAt returns where the positions start if they make up one aligned vector, or nil.
func (e *emitter) vectorAt(at []*index) (start *index) {
	for i, ix := range at {
		base, place, width, ok := e.aligned(ix)
		if !ok || place != i || width != len(at) || i > 0 && base != start {
			return nil
		}
		start = base
	}
	return start
}
