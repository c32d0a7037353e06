package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// surrounded returns what n pads and one of its borders, if n is a pad whose borders are alike.
func surrounded(n *graph.Node) (inner part, border *graph.Node, ok bool) {
	if !isPad(n) {
		return part{}, nil, false
	}
	parts, _ := partsOf(n)
	inner, border = parts[slices.Index(n.In, insideOf(n))], n.In[slices.IndexFunc(n.In, isConst)]
	return inner, border, !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return isConst(in) && in.Bits != border.Bits })
}

// pad emits element ix of n, which is inner within a border.
func (e *emitter) pad(n *graph.Node, inner part, border *graph.Node, ix *index, guard kernel.Value) kernel.Value {
	row, column := e.rowAndColumn(ix, n.Size(), graph.Size(n.Shape[n.Axis:]))
	length, place, width := inner.end-inner.start, 0, 1
	if base, i, w, ok := e.aligned(column); ok && inner.start%w == 0 && length%w == 0 {
		column, place, width = e.div(base, w), i, w
	}
	column = e.shift(column, -inner.start/width)
	unsigned := func(v kernel.Value) kernel.Value { return e.b.Convert(e.intType.Unsigned(), v) }
	inside := e.less(unsigned(e.compute(column)), unsigned(e.integer(length/width, roleBound, 0)))
	at := e.combine(row, length, e.vector(e.assume(column, length/width), width)[place])
	v := e.value(inner.node, at, e.both(guard, inside))
	if border.Bits == 0 && e.zeroUnless(v, inside) {
		return v // a Select would wait for the load
	}
	return e.b.Select(inside, v, e.number(n.DType, border.Bits))
}

// zeroUnless reports whether v is a load whose guard needs the condition to hold.
func (e *emitter) zeroUnless(v, condition kernel.Value) bool {
	load := e.b.Def(v)
	if load.Op == kernel.Extract {
		load = e.b.Def(load.Args[0])
	}
	var needs func(guard kernel.Value) bool
	needs = func(guard kernel.Value) bool {
		def := e.b.Def(guard)
		return guard == condition || def.Op == kernel.And && slices.ContainsFunc(def.Args, needs)
	}
	return (load.Op == kernel.Load || load.Op == kernel.LoadVec) && needs(load.Args[1])
}
