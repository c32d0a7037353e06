package loop

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
)

// element is a fixed place in a buffer.
type element struct {
	buf *memory.Buffer
	at  int
}

// Load implements emit.Memory.
func (k *builder) Load(buf *memory.Buffer, ix *index.Index, guard kernel.Value) kernel.Value {
	if x, ok := k.scalars[element{buf, ix.Offset}]; ok && len(ix.Terms) == 0 {
		return x
	}
	c := k.cellOf[buf]
	if c.isValue() {
		return c.value
	}
	if v := k.variable(c); v != kernel.None {
		return k.e.B.Get(v)
	}
	return k.e.Decoded(buf, k.e.B.Load(k.locate(buf, ix, guard, false)))
}

// Store implements emit.Memory.
func (k *builder) Store(buf *memory.Buffer, ix *index.Index, guard, x kernel.Value) {
	c, b := k.cellOf[buf], k.e.B
	if c.isValue() {
		c.value = x
		return
	}
	if v := k.variable(c); v != kernel.None {
		switch {
		case guard == kernel.None || k.lanes == 1:
		case c.arena.space == scalarSpace: // only the first lane has the value
			x = k.e.OfFirstLane(x)
		case ix.Hi+1 < buf.Size:
			x = b.Select(guard, x, b.Get(v))
		}
		b.Set(v, x)
		return
	}
	if k.barrierOwed {
		k.barrier()
	}
	array, at, guard := k.locate(buf, ix, guard, true)
	b.Store(array, at, guard, k.e.Encoded(buf, x))
}

// variable returns the one that holds a cell, or None.
func (k *builder) variable(c *cell) kernel.Value {
	if c.arena == nil || k.perVariable(c.arena.space) == 0 {
		return kernel.None
	}
	return c.arena.variables[c.offset/k.perVariable(c.arena.space)]
}

// locate returns the array and place of an element, and what remains of its guard.
func (k *builder) locate(buf *memory.Buffer, ix *index.Index, guard kernel.Value, writing bool) (array kernel.MemID, at, needed kernel.Value) {
	e, c := k.e, k.cellOf[buf]
	covered := k.padded[ix]
	c.crossLane = c.crossLane || covered != k.lanes
	switch {
	case covered > 0 && covered <= c.room && (!writing || ix.Hi+1 == buf.Size): // idle lanes touch padding
		guard = kernel.None
	case writing:
	case buf.Size == 1 && k.threaded() && e.Group.Kind == fuse.Scatter && e.Group.Stages[0].Buffer == buf:
		ix = e.Constant(0) // the guard stays, or idle lanes would race with the one that adds to it
	case buf.Size == 1:
		ix, guard = e.Constant(0), kernel.None
	default:
		guard = emit.Needed(guard, ix, buf.Size)
	}
	ix = e.Shift(k.withinCell(e.Algebra, buf, ix), c.offset)
	k.touched = k.touched || !c.readOnly
	switch {
	case c.chunked:
		line, column := e.RowAndColumn(ix, buf.Size, k.chunks.width)
		array = e.Array(c.external, e.StoredAs(buf))
		ix = e.Combine(line, k.chunks.length, e.Combine(column, 1, k.chunkStart))
	case c.external != nil:
		array, ix = e.Array(c.external, e.StoredAs(buf)), e.Combine(k.row, c.stride, ix)
	case c.arena.space == kernel.Global:
		array, ix = e.Array(c.arena.backing, c.arena.dtype), e.Combine(k.row, k.arenaSizes[c.arena.arenaKey], ix)
	default:
		array = c.arena.array
	}
	return array, e.Compute(ix), guard
}

// withinCell is where element ix of a buffer lies in its cell.
func (k *builder) withinCell(a *index.Algebra, buf *memory.Buffer, ix *index.Index) *index.Index {
	if columns := k.cellOf[buf].columns; columns > 0 {
		row, column := a.RowAndColumn(ix, buf.Size, columns)
		return a.Combine(column, buf.Size/columns, row)
	}
	return ix
}

// loadScalars loads, ahead of a group's loops, what it reads at fixed places in buffers that it does not write. A load never
// leaves a loop by itself, and so neither would what is computed from it, such as the logarithm of a scale.
func (k *builder) loadScalars(g *fuse.Group) {
	if !slices.ContainsFunc(g.Stages, func(s *fuse.Stage) bool { return s.Domain() > unrolledSteps*k.lanes }) {
		return
	}
	k.scalars = make(map[element]kernel.Value)
	for _, s := range g.Stages {
		for _, r := range s.Reads {
			buf := r.From.Buffer
			if buf == nil || k.cellOf[buf].chunked || r.At == nil || len(r.At.Terms) > 0 {
				continue
			}
			at := r.At.Offset
			written := slices.ContainsFunc(g.Stages, func(writer *fuse.Stage) bool { return writer.Buffer == buf })
			if at >= 0 && at < buf.Size && !written {
				k.scalars[element{buf, at}] = k.Load(buf, k.e.Constant(at), kernel.None)
			}
		}
	}
}
