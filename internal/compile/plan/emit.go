package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// emitter writes one launch of a group. Schedules lay out the loops and ask it for values.
// This file has its memory accesses; address.go has its parameters and index arithmetic, and value.go the expressions.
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
	divided  map[division][2]kernel.Value
	vectors  map[access][]kernel.Value
	values   map[use]kernel.Value
	bound    map[*stage]kernel.Value

	verbatim map[*buffer]bool
	halves   map[half]kernel.Value // the bits that each value was decoded from

	ahead int // unless zero, a load from a large buffer also prefetches this many elements on

	streams bool // large results are written in order, in runs that suit streamLargeResults
}

// binding is a buffer under the dtype by which a kernel accesses it.
type binding struct {
	buf *buffer
	as  dtype.T
}

type access struct {
	buf   *buffer
	at    *index
	guard kernel.Value
}

// narrowIndexLimit leaves room for the sums that simplifying an index can produce.
const narrowIndexLimit = 1 << 30

// wide reports whether the group's indices need 64 bits.
func (g *group) wide() bool {
	return slices.ContainsFunc(g.stages, func(s *stage) bool { return s.extent >= narrowIndexLimit })
}

func (p *planner) newEmitter(g *group, name string, lanes int) *emitter {
	e := &emitter{
		algebra: newAlgebra(), b: kernel.NewBuilder(name, lanes), p: p, group: g, intType: dtype.Int32,
		mems: make(map[binding]kernel.MemID), params: make(map[param]uint64),
		computed: make(map[*index]kernel.Value), divided: make(map[division][2]kernel.Value), vectors: make(map[access][]kernel.Value),
		values: make(map[use]kernel.Value), bound: make(map[*stage]kernel.Value),
		verbatim: g.verbatim, halves: make(map[half]kernel.Value),
	}
	if g.wide() {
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
		e.streamLargeResults()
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
	mem := e.mem(buf, e.storedAs(buf))
	guard = needed(guard, ix, buf.size)
	base, place, width, ok := e.aligned(ix)
	if !ok || buf.size%width != 0 && base.hi+width > buf.size || width*buf.dtype.Size() > maxVectorBytes {
		at := e.address(mem, ix, 1)
		if e.ahead != 0 && buf.bytes() > cpuCached {
			e.b.Prefetch(mem, e.add(at, e.integer(e.ahead, roleAhead, 0)))
		}
		return e.decoded(buf, e.b.Load(mem, at, guard))
	}
	key := access{buf, base, guard}
	if vec := e.vectors[key]; len(vec) != width || !e.b.Visible(vec[0]) {
		e.vectors[key] = e.b.LoadVec(mem, e.address(mem, base, width), guard, width)
	}
	return e.decoded(buf, e.vectors[key][place])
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
	mem := e.mem(buf, e.storedAs(buf))
	if e.verbatim[buf] {
		xs = slices.Clone(xs)
		for i, x := range xs {
			xs[i] = e.encoded(buf, x)
		}
	}
	if base := e.vectorAt(r.at); base != nil && len(xs)*buf.dtype.Size() <= maxVectorBytes {
		e.b.StoreVec(mem, e.address(mem, base, len(xs)), r.guard, xs...)
		return
	}
	for i, ix := range r.at {
		e.b.Store(mem, e.address(mem, ix, 1), r.guard, xs[i])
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
