package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// cell is where a team keeps one row's elements of a buffer.
type cell struct {
	arena  *arena // nil for a value in a register, or for an edge
	offset int
	room   int // elements that may be touched: the buffer's, and any padding

	edge     *buffer // an input or output of the kernel
	stride   int     // from one row's part of it to the next; zero if they share it
	constant bool    // it is an input
	striped  bool    // the row has a strip of its last axis
	turned   int     // if not zero, edge is a matrix of that many columns, stored transposed

	value kernel.Value // in a register; good until the block ends

	crossed bool // some lane touches an element other than the one with its own number
}

type arenaKey struct {
	space kernel.Space
	dtype dtype.T
}

// Cells in these spaces are the kernel's variables, and so need no barrier.
const (
	inVariables = kernel.Table + 1 + iota // scalars, of which each lane has a copy
	inLanes                               // short vectors, of which each lane has an element
)

// span is the number of elements in each variable of a space, or zero if it is memory.
func (t *team) span(space kernel.Space) int {
	switch space {
	case inVariables:
		return 1
	case inLanes:
		return t.lanes
	}
	return 0
}

// arena holds the cells of one space and type side by side.
type arena struct {
	arenaKey
	used      int
	mem       kernel.MemID
	variables []kernel.Value
	backing   *buffer // for all rows: a Global arena itself, or where another is saved between launches
}

const (
	largestLocal  = 64       // elements of a cell that one lane keeps to itself
	largestShared = 16 << 10 // bytes of a cell that a GPU's group does
	mostInLanes   = 24       // cells; more would leave too few registers
	cpuShared     = 1 << 20
	joinBytes     = 8 << 10 // of shared memory, left for reductions
)

func (t *team) arena(key arenaKey) *arena {
	a := t.arenas[key]
	if a == nil {
		a = &arena{arenaKey: key, backing: newBuffer(key.dtype, t.count*t.sizes[key])}
		if key.space == kernel.Shared || key.space == kernel.Local {
			a.mem = t.e.b.Declare(kernel.Mem{Space: key.space, Type: key.dtype, Len: t.sizes[key]})
		}
		t.arenas[key] = a
	}
	return a
}

func (t *team) arenaKeys() []arenaKey {
	return slices.SortedFunc(maps.Keys(t.sizes), func(x, y arenaKey) int {
		return (int(x.space)-int(y.space))<<8 + int(x.dtype) - int(y.dtype)
	})
}

func (t *team) declareVariables() {
	for _, key := range t.arenaKeys() {
		for a := t.arena(key); t.span(key.space) > 0 && len(a.variables)*t.span(key.space) < t.sizes[key]; {
			a.variables = append(a.variables, t.e.b.Var(t.e.literal(key.dtype, 0)))
		}
	}
}

// spaceFor says where a new cell would go, and how many elements it would take there.
func (t *team) spaceFor(dt dtype.T, size int) (kernel.Space, int) {
	bytes := size * max(dt.Wide().Size(), 4)
	switch {
	case size == 1 && (t.lanes == 1 || t.oneSubgroup()):
		return inVariables, 1
	case t.lanes == 1 && size <= largestLocal:
		return kernel.Local, size
	case t.lanes == 1:
	case t.target.GPU && bytes <= largestShared && t.shared+bytes <= t.target.SharedBytes-joinBytes:
		return kernel.Shared, size
	case t.target.GPU || bytes > cpuShared/16 || t.shared+bytes > cpuShared:
	case size == 1:
		return kernel.Shared, 1
	default: // whole vectors need no masks
		return kernel.Shared, ceilDiv(size, t.lanes) * t.lanes
	}
	return kernel.Global, size
}

// take returns a buffer in a cell that nothing is using.
func (t *team) take(dt dtype.T, size int) *buffer {
	if at := slices.IndexFunc(t.free, func(b *buffer) bool { return b.dtype == dt && b.size == size }); at >= 0 {
		buf := t.free[at]
		t.free = slices.Delete(t.free, at, at+1)
		return buf
	}
	space, room := t.spaceFor(dt, size)
	if space == kernel.Shared {
		t.shared += room * max(dt.Wide().Size(), 4)
	}
	if t.spread[len(t.taken)] {
		space, room = inLanes, t.lanes
	}
	a := t.arena(arenaKey{space, dt.Wide()})
	if space == kernel.Shared && !t.target.GPU && room > 1 {
		a.used = ceilDiv(a.used, t.lanes) * t.lanes
	}
	if space == inVariables && a.used == len(a.variables) { // only in a draft
		a.variables = append(a.variables, t.e.b.Var(t.e.literal(a.dtype, 0)))
	}
	a.used += room
	c := &cell{arena: a, offset: a.used - room, room: room}
	t.taken = append(t.taken, c)
	return &buffer{dtype: dt, size: size, cell: c}
}

// layOut sizes the arenas after a draft, and moves to the lanes the short vectors that no lane reached across.
func (t *team) layOut(draft *team) (elements int) {
	t.sizes, t.spread = make(map[arenaKey]int), make(map[int]bool)
	for key, a := range draft.arenas {
		t.sizes[key] = a.used
	}
	for i, c := range draft.taken {
		if key := c.arena.arenaKey; t.oneSubgroup() && key.space == kernel.Shared && c.room <= t.lanes && !c.crossed && len(t.spread) < mostInLanes {
			t.spread[i] = true
			t.sizes[arenaKey{inLanes, key.dtype}] += t.lanes
			if t.sizes[key] -= c.room; t.sizes[key] == 0 {
				delete(t.sizes, key)
			}
		}
	}
	for _, size := range t.sizes {
		elements += size
	}
	return elements
}

// stored is where element ix of a buffer lies within its cell.
func (a *algebra) stored(buf *buffer, ix *index) *index {
	if columns := buf.cell.turned; columns > 0 {
		row, column := a.rowAndColumn(ix, buf.size, columns)
		return a.combine(column, buf.size/columns, row)
	}
	return ix
}

// locate returns the array and place of an element, and what remains of its guard.
func (t *team) locate(buf *buffer, ix *index, guard kernel.Value, writing bool) (kernel.MemID, kernel.Value, kernel.Value) {
	e, c := t.e, buf.cell
	c.crossed = c.crossed || t.padded[ix] != t.lanes
	if reach := t.padded[ix]; reach > 0 && reach <= c.room && (!writing || ix.hi+1 == buf.size) {
		guard = kernel.None
	} else if buf.size == 1 && !writing {
		ix, guard = e.constant(0), kernel.None
	} else if !writing {
		guard = needed(guard, ix, buf.size)
	}
	ix = e.shift(e.stored(buf, ix), c.offset)
	t.touched = t.touched || !c.constant
	switch {
	case c.striped:
		line, column := e.rowAndColumn(ix, buf.size, t.strips.width)
		return e.mem(c.edge, e.storedAs(buf)), e.compute(e.combine(line, t.strips.length, e.combine(column, 1, t.start))), guard
	case c.edge != nil:
		return e.mem(c.edge, e.storedAs(buf)), e.compute(e.combine(t.own, c.stride, ix)), guard
	case c.arena.space == kernel.Global:
		return e.mem(c.arena.backing, c.arena.dtype), e.compute(e.combine(t.own, t.sizes[c.arena.arenaKey], ix)), guard
	}
	return c.arena.mem, e.compute(ix), guard
}

// spot is a fixed place in a buffer.
type spot struct {
	buf *buffer
	at  int
}

// fetchScalars loads, ahead of a group's loops, what it reads at fixed places in buffers that it does not write. A load never
// leaves a loop by itself, and so neither would what is computed from it, such as the logarithm of a scale.
func (t *team) fetchScalars(g *group) {
	if !slices.ContainsFunc(g.stages, func(s *stage) bool { return s.domain() > unrolledSteps*t.lanes }) {
		return
	}
	t.scalars = make(map[spot]kernel.Value)
	for _, s := range g.stages {
		for _, r := range s.reads {
			buf := r.from.buf
			if buf == nil || buf.cell.striped || r.at == nil || len(r.at.terms) > 0 || r.at.offset < 0 || r.at.offset >= buf.size {
				continue
			}
			if !slices.ContainsFunc(g.stages, func(writer *stage) bool { return writer.buf == buf }) {
				t.scalars[spot{buf, r.at.offset}] = t.load(buf, t.e.constant(r.at.offset), kernel.None)
			}
		}
	}
}

// variable returns the one that holds a cell, if any does.
func (t *team) variable(c *cell) kernel.Value {
	if c.arena == nil || t.span(c.arena.space) == 0 {
		return kernel.None
	}
	return c.arena.variables[c.offset/t.span(c.arena.space)]
}

func (t *team) load(buf *buffer, ix *index, guard kernel.Value) kernel.Value {
	if x, ok := t.scalars[spot{buf, ix.offset}]; ok && len(ix.terms) == 0 {
		return x
	}
	switch c := buf.cell; {
	case c.arena == nil && c.edge == nil:
		return c.value
	case t.variable(c) != kernel.None:
		return t.e.b.Get(t.variable(c))
	}
	return t.e.decoded(buf, t.e.b.Load(t.locate(buf, ix, guard, false)))
}

func (t *team) store(buf *buffer, ix *index, guard, x kernel.Value) {
	c := buf.cell
	if c.arena == nil && c.edge == nil {
		c.value = x
		return
	}
	if v := t.variable(c); v != kernel.None {
		switch {
		case guard == kernel.None || t.lanes == 1:
		case c.arena.space == inVariables: // only the first lane has the value
			x = t.e.acrossLanes(x, t.e.b.First)
		case ix.hi+1 < buf.size:
			x = t.e.b.Select(guard, x, t.e.b.Get(v))
		}
		t.e.b.Set(v, x)
		return
	}
	if t.owes {
		t.barrier()
	}
	mem, at, guard := t.locate(buf, ix, guard, true)
	t.e.b.Store(mem, at, guard, t.e.encoded(buf, x))
}

// exchange saves the cells that do not outlast a launch, or restores them.
func (t *team) exchange(save bool) {
	for _, key := range t.arenaKeys() {
		a, size := t.arena(key), t.sizes[key]
		piece := cmp.Or(t.span(key.space), size)
		for at := 0; at < size && key.space != kernel.Global; at += piece {
			kept := &buffer{dtype: key.dtype, size: piece, cell: &cell{arena: a, offset: at, room: piece}}
			saved := &buffer{dtype: key.dtype, size: piece, cell: &cell{edge: a.backing, stride: size, offset: at, room: piece}}
			if save {
				t.move(saved, kept)
			} else {
				t.move(kept, saved)
			}
		}
	}
}
