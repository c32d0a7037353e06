package gpu

import (
	"cmp"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A pipeline's producers only copy. They take a strided tensor a tile at a time by way of a tensor map, and anything else
// that is made of whole stored vectors, such as padded windows, a vector at a time. What has to be computed or is not
// aligned is packed first, by a launch of its own.

// position says where an element of a tensor with three axes lies in a node.
type position func(a *index.Algebra, batch, line, column *index.Index) *index.Index

// tileSource is a tensor [batch lines columns] of which a pipeline takes tiles. Past its edges, it is zero.
type tileSource struct {
	dtype                 dtype.T
	batch, lines, columns int
	read                  schedule.Reader

	buffer *memory.Buffer // that it is a view of, or nil
	place  position       // in that
	mapped bool           // it is copied by way of a tensor map
	pitch  int            // from one line to the next, if so
}

// newSource describes a node whose elements are all values of type dt.
func (t *target) newSource(n *graph.Node, dt dtype.T, batch, lines, columns int, at position) *tileSource {
	viewed, views := t.viewed(n, dt)
	s := &tileSource{dtype: dt, batch: batch, lines: lines, columns: columns}
	s.place = func(a *index.Algebra, batch, line, column *index.Index) *index.Index {
		ix := at(a, batch, line, column)
		for _, view := range views {
			ix = a.Through(view, ix)
		}
		return ix
	}
	s.read = func(e *emit.Emitter, batch, line, column *index.Index, guard kernel.Value) kernel.Value {
		return e.Value(viewed, s.place(e.Algebra, batch, line, column), guard)
	}
	if stage := t.StageOf(viewed); stage != nil {
		s.buffer = stage.Buffer
	}
	t.mapIfStrided(s)
	return s
}

// viewed follows the views that are fused into n, and the casts that widen a type other than dt.
func (t *target) viewed(n *graph.Node, dt dtype.T) (_ *graph.Node, views []*graph.Node) {
	for ; t.StageOf(n) == nil; n = n.In[0] {
		if n.Op.View() {
			views = append(views, n)
		} else if n.DType == dt || !widens(n) {
			break
		}
	}
	return n, views
}

// widens reports whether n is a cast to the type in which tensor cores would sum its input's products.
func widens(n *graph.Node) bool {
	return n.Widens() || n.Op == graph.Cast && n.DType == dtype.Int32 && (n.In[0].DType == dtype.Int8 || n.In[0].DType == dtype.Uint8)
}

// productType returns the narrowest type that holds all the nodes' elements, if tensor cores multiply that in pipelines.
func (t *target) productType(nodes ...*graph.Node) (dt dtype.T, ok bool) {
	var types []dtype.T
	for _, n := range nodes {
		viewed, _ := t.viewed(n, dtype.Invalid)
		types = append(types, viewed.DType)
	}
	_, ok = t.hw.Product(types[0])
	return types[0], ok && len(slices.Compact(types)) == 1
}

// vector is the number of elements that a lane copies at once.
func (s *tileSource) vector() int { return kernel.CopyBytes / s.dtype.Size() }

// strides is the layout of a source that has a tensor map.
type strides struct {
	offset, line int
	batches      []index.Term
}

// strides returns the source's layout with the given index for its batch, if a tensor map can describe that.
func (s *tileSource) strides(a *index.Algebra, batch *index.Index) (st strides, ok bool) {
	line, column := a.Unknown(s.lines), a.Unknown(s.columns)
	at := s.place(a, batch, line, column)
	byLine, evenLines := at.Stride(line)
	byColumn, evenColumns := at.Stride(column)
	st = strides{offset: at.Offset, line: byLine}
	if s.lines == 1 {
		st.line = s.vector()
	}
	ok = evenLines && evenColumns && byColumn == 1 && st.line > 0 && st.line%s.vector() == 0 && st.offset%s.vector() == 0
	for _, term := range at.Terms {
		if term.Atom != line.Terms[0].Atom && term.Atom != column.Terms[0].Atom {
			st.batches = append(st.batches, term)
			ok = ok && term.Times > 0 && term.Times%s.vector() == 0
		}
	}
	// The order of an index's terms depends on what was worked out before it, but every copy by one map must agree on its axes.
	slices.SortFunc(st.batches, func(x, y index.Term) int { return cmp.Or(x.Times-y.Times, x.Hi-y.Hi) })
	return st, ok && 2+len(st.batches) <= kernel.MaxMapAxes
}

func (t *target) mapIfStrided(s *tileSource) {
	if t.hw.Pipelines.CopiesTiles && s.buffer != nil && max(s.batch, s.lines, s.columns) < emit.WideIndex {
		st, ok := s.strides(t.Algebra, t.Unknown(s.batch))
		s.mapped, s.pitch = ok, st.line
	}
}

// copyable reports whether producers can copy the source as it is.
func (t *target) copyable(g *fuse.Group, s *tileSource) bool {
	if g.BitExact[s.buffer] {
		return false
	}
	if s.mapped || s.columns%s.vector() != 0 {
		return s.mapped
	}
	e := t.NewEmitter(g, "trial", 1)
	unknown := func(n int) *index.Index { return e.Variable(e.Lane(), n) }
	_, ok := s.loadVector(e, unknown(s.batch), unknown(s.lines), e.Vector(unknown(s.columns/s.vector()), s.vector()))
	return ok
}

// loadVector reads some adjacent columns, and returns the one load that gives them, if there is such.
func (s *tileSource) loadVector(e *emit.Emitter, batch, line *index.Index, columns []*index.Index) (load kernel.Value, ok bool) {
	values := make([]kernel.Value, len(columns))
	for i, column := range columns {
		values[i] = s.read(e, batch, line, column, kernel.None)
	}
	load, _, ok = e.B.LoadedTogether(s.dtype, values)
	return load, ok
}

// packed returns the copy that pack makes, whose lines are whole vectors. Long ones are whole lines of a tile too,
// so that a copy does not straddle those of the cache.
func (t *target) packed(s *tileSource) *tileSource {
	const long = 8 // lines of a tile
	unit := s.vector()
	if length := lineLength(s.dtype); s.columns > long*length {
		unit = length
	}
	p := &tileSource{dtype: s.dtype, batch: s.batch, lines: s.lines, columns: ints.RoundUp(s.columns, unit)}
	p.buffer = memory.NewBuffer(s.dtype, p.batch*p.lines*p.columns)
	p.place = func(a *index.Algebra, batch, line, column *index.Index) *index.Index {
		return a.At(batch, line, column, p.batch, p.lines, p.columns)
	}
	p.read = func(e *emit.Emitter, batch, line, column *index.Index, guard kernel.Value) kernel.Value {
		return e.Load(p.buffer, p.place(e.Algebra, batch, line, column), guard)
	}
	t.mapIfStrided(p)
	return p
}

// pack returns a launch that computes s and stores it as p. Each lane takes a vector. If s is better read
// down its columns, adjacent lanes take adjacent lines.
func (t *target) pack(g *fuse.Group, s, p *tileSource, downColumns bool) memory.Launch {
	lanes, width := t.hw.GroupLanes(), min(s.vector(), halvesInVector)
	e := t.NewEmitter(g, "pack", lanes)
	e.Reaches(p.buffer.Size)
	vectors, run := p.buffer.Size/width, ints.GCD(width, s.columns)
	id := e.Add(e.Mul(e.GroupID(), e.Fixed(lanes)), e.Lane())
	e.B.If(e.Less(id, e.Size(vectors)), func() {
		var rest, line, v kernel.Value
		if downColumns {
			rest, line = e.Divide(id, p.lines)
			rest, v = e.Divide(rest, p.columns/width)
		} else {
			rest, v = e.Divide(id, p.columns/width)
			rest, line = e.Divide(rest, p.lines)
		}
		batch, row, to := e.Variable(rest, p.batch), e.Variable(line, p.lines), emit.Run{}
		var values []kernel.Value
		for i := range width / run {
			from := clamp(e, e.Add(e.Mul(v, e.Fixed(width/run)), e.Fixed(i)), e.Bound(s.columns/run, 1), s.columns/run, run)
			for _, column := range from.at {
				values = append(values, e.OrZero(from.exists, s.read(e, batch, row, column, kernel.None)))
			}
		}
		for _, column := range e.Vector(e.Variable(v, p.columns/width), width) {
			to.At = append(to.At, p.place(e.Algebra, batch, row, column))
		}
		e.Store(p.buffer, to, values...)
	})
	return t.Finish(e, ints.CeilDiv(vectors, lanes), 0)
}
