package emit

import (
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
)

// Memory keeps buffers somewhere other than in the launch's Global arrays, as a loop kernel does.
type Memory interface {
	Load(buf *memory.Buffer, ix *index.Index, guard kernel.Value) kernel.Value
	Store(buf *memory.Buffer, ix *index.Index, guard, x kernel.Value)
}

// Run is some positions under one guard: a single one, or the elements of a vector.
type Run struct {
	At    []*index.Index
	Guard kernel.Value
}

// One is the run of a single position. The guard may be None.
func One(ix *index.Index, guard kernel.Value) Run { return Run{At: []*index.Index{ix}, Guard: guard} }

// binding is a buffer under the dtype by which a kernel accesses it.
type binding struct {
	buf *memory.Buffer
	as  dtype.T
}

type access struct {
	buf   *memory.Buffer
	at    *index.Index
	guard kernel.Value
}

const maxVectorBytes = 32

// Array declares buf to the kernel, as a Global array of the given dtype.
func (e *Emitter) Array(buf *memory.Buffer, as dtype.T) kernel.MemID {
	buf = buf.Source()
	id, ok := e.arrays[binding{buf, as}]
	if !ok {
		id = e.B.Declare(kernel.Mem{Space: kernel.Global, Type: as})
		e.arrays[binding{buf, as}] = id
		e.Launch.Arrays = append(e.Launch.Arrays, buf)
	}
	return id
}

// markTable makes the size of a small buffer that will be gathered from part of the kernel.
func (e *Emitter) markTable(buf *memory.Buffer) {
	if e.Memory == nil && buf.Size <= e.Style.TableElements && buf.DType.Size() == 4 {
		e.B.SetLen(e.Array(buf, e.StoredAs(buf)), buf.Size)
	}
}

// Needed drops a guard that an access at ix to size elements can do without. That is bounds-check elimination.
func Needed(guard kernel.Value, ix *index.Index, size int) kernel.Value {
	if !ix.Guarded && ix.Lo >= 0 && ix.Hi < size {
		return kernel.None
	}
	return guard
}

// Load reads an element.
func (e *Emitter) Load(buf *memory.Buffer, ix *index.Index, guard kernel.Value) kernel.Value {
	if e.Memory != nil {
		return e.Memory.Load(buf, ix, guard)
	}
	return e.LoadGlobal(buf, ix, guard)
}

// LoadGlobal is Load from a Global array. If ix is a place in a vector, it loads the whole vector, once.
func (e *Emitter) LoadGlobal(buf *memory.Buffer, ix *index.Index, guard kernel.Value) kernel.Value {
	array := e.Array(buf, e.StoredAs(buf))
	guard = Needed(guard, ix, buf.Size)
	base, place, width, ok := e.Aligned(ix)
	if !ok || buf.Size%width != 0 && base.Hi+width > buf.Size || width*buf.DType.Size() > maxVectorBytes {
		at := e.Address(array, ix)
		if e.prefetchAhead != 0 && buf.Bytes() > e.Style.CachedBytes {
			e.B.Prefetch(array, e.Add(at, e.integer(e.prefetchAhead, roleAhead, 0)))
		}
		return e.Decoded(buf, e.B.Load(array, at, guard))
	}
	key := access{buf, base, guard}
	if vec := e.vectors[key]; len(vec) != width || !e.B.Visible(vec[0]) {
		e.vectors[key] = e.B.LoadVec(array, e.vectorAddress(array, base, width), guard, width)
	}
	return e.Decoded(buf, e.vectors[key][place])
}

// Prefetching makes loads from large buffers also ask for a later element, until stop is called.
func (e *Emitter) Prefetching(distance int) (stop func()) {
	e.prefetchAhead = distance
	return func() { e.prefetchAhead = 0 }
}

// Prefetch asks for an element of a buffer, which on a CPU need not exist.
func (e *Emitter) Prefetch(buf *memory.Buffer, ix *index.Index) {
	array := e.Array(buf, buf.DType)
	e.B.Prefetch(array, e.Address(array, ix))
}

// Store writes a value at each position of a run.
func (e *Emitter) Store(buf *memory.Buffer, r Run, xs ...kernel.Value) {
	if e.Memory != nil {
		e.Memory.Store(buf, r.At[0], r.Guard, xs[0])
		return
	}
	e.StoreGlobal(buf, r, xs...)
}

// StoreGlobal is Store to a Global array.
func (e *Emitter) StoreGlobal(buf *memory.Buffer, r Run, xs ...kernel.Value) {
	array := e.Array(buf, e.StoredAs(buf))
	if e.bitExact[buf] {
		xs = slices.Clone(xs)
		for i, x := range xs {
			xs[i] = e.Encoded(buf, x)
		}
	}
	if base := e.vectorAt(r.At); base != nil && len(xs)*buf.DType.Size() <= maxVectorBytes {
		e.B.StoreVec(array, e.vectorAddress(array, base, len(xs)), r.Guard, xs...)
		return
	}
	for i, ix := range r.At {
		e.B.Store(array, e.Address(array, ix), r.Guard, xs[i])
	}
}

// vectorAt returns where the positions start if they make up one aligned vector, or nil.
func (e *Emitter) vectorAt(at []*index.Index) (start *index.Index) {
	for i, ix := range at {
		base, place, width, ok := e.Aligned(ix)
		if !ok || place != i || width != len(at) || i > 0 && base != start {
			return nil
		}
		start = base
	}
	return start
}

// Write computes the given stages at every position of the runs, and then stores those that have a buffer.
// All loads come first, which keeps many in flight and lets an output overwrite an input.
// before, if not nil, is called ahead of each position.
func (e *Emitter) Write(stages []*fuse.Stage, runs []Run, before func(run, place int)) {
	var stored []*fuse.Stage
	for _, s := range stages {
		if s.Buffer != nil {
			stored = append(stored, s)
		}
	}
	values := make([][]kernel.Value, len(runs)*len(stored))
	for i, r := range runs {
		for place, ix := range r.At {
			if before != nil {
				before(i, place)
			}
			for j, s := range stored {
				values[i*len(stored)+j] = append(values[i*len(stored)+j], e.Value(s.Node, ix, r.Guard))
			}
		}
	}
	for i, xs := range values {
		e.Store(stored[i%len(stored)].Buffer, runs[i/len(stored)], xs...)
	}
}

// AllowInPlace lets the group's results take the place of sources that it reads only at their own positions.
// The launch must write each position exactly once, with Write.
func (e *Emitter) AllowInPlace() {
	if e.Launch.Aliases != nil {
		return
	}
	readElsewhere := make(map[*memory.Buffer]bool)
	var sources []*memory.Buffer
	for _, s := range e.Group.Stages {
		for _, r := range s.Reads {
			if r.From.Group == e.Group {
				continue
			}
			from := r.From.Buffer.Source()
			if _, seen := readElsewhere[from]; !seen {
				sources = append(sources, from)
			}
			readElsewhere[from] = readElsewhere[from] || !e.Program.InPlace(s, r)
		}
	}
	for _, s := range e.Group.Stages {
		for _, from := range sources {
			if s.Buffer != nil && !readElsewhere[from] && from.Bytes() == s.Buffer.Bytes() {
				e.Launch.Aliases = append(e.Launch.Aliases, memory.Alias{Result: s.Buffer, Source: from})
			}
		}
	}
}
