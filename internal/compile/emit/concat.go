package emit

import (
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
)

// concat evaluates each input of a Concat under a guard, and selects among them.
func (e *Emitter) concat(n *graph.Node, ix *index.Index, guard kernel.Value) kernel.Value {
	parts, length := index.PartsOf(n)
	row, column := e.RowAndColumn(ix, n.Size(), length)
	if border := borderOf(n); border != nil && e.Style.VectorPads {
		return e.pad(parts[slices.Index(n.In, fuse.Inside(n))], border, row, column, guard)
	}
	if len(column.Terms) == 0 && e.Style.BranchOnParts {
		p := parts[max(0, slices.IndexFunc(parts, func(p index.Part) bool { return column.Offset < p.End }))]
		return e.Value(p.Node, e.Within(p, row, column), guard)
	}
	result := kernel.None
	for _, p := range parts {
		inside, mine := kernel.None, guard
		if p.Start > 0 {
			inside = e.B.Op(kernel.Not, e.Below(column, p.Start))
			mine = e.Both(mine, inside)
		}
		if p.End < length {
			mine = e.Both(mine, e.Below(column, p.End))
		}
		at := e.Within(p, row, column)
		if e.Style.BranchOnParts && e.Group.Kind == fuse.Pointwise && column.IsVariable() {
			// Knowing that the column is within the part spares each lane a division to find its row again.
			at = e.Combine(row, p.End-p.Start, e.Assume(e.Shift(column, -p.Start), p.End-p.Start))
		}
		v := e.partValue(p, parts, at, mine)
		if result != kernel.None {
			v = e.B.Select(inside, v, result)
		}
		result = v
	}
	return result
}

// farOutside is the number of elements past the end of a buffer that are likely to be on another page.
const farOutside = 1 << 10

// partValue is Value for one of a Concat's parts.
func (e *Emitter) partValue(p index.Part, parts []index.Part, ix *index.Index, guard kernel.Value) kernel.Value {
	longest := slices.MaxFunc(parts, func(x, y index.Part) int { return x.Node.Size() - y.Node.Size() })
	strays := p != longest || parts[len(parts)-1].End-(p.End-p.Start) >= farOutside
	worthBranch := strays && p.Node.Op != graph.Const && p.End-p.Start >= 2*e.B.Lanes()
	if !e.Style.BranchOnParts || !worthBranch || e.Group.Kind != fuse.Pointwise {
		return e.Value(p.Node, ix, guard)
	}
	v := e.B.Var(e.Literal(p.Node.DType, 0))
	e.B.If(guard, func() { e.B.Set(v, e.Value(p.Node, ix, guard)) })
	return e.B.Get(v)
}

// borderOf returns one of n's borders if it is a pad and they are all alike, or nil.
func borderOf(n *graph.Node) *graph.Node {
	if !fuse.IsPad(n) {
		return nil
	}
	border := n.In[slices.IndexFunc(n.In, (*graph.Node).IsConst)]
	if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return in.IsConst() && in.Bits != border.Bits }) {
		return nil
	}
	return border
}

// pad emits an element of inner within a border, with one unsigned comparison for both ends and for a whole vector.
func (e *Emitter) pad(inner index.Part, border *graph.Node, row, column *index.Index, guard kernel.Value) kernel.Value {
	length, place, width := inner.End-inner.Start, 0, 1
	if base, i, w, ok := e.Aligned(column); ok && inner.Start%w == 0 && length%w == 0 {
		column, place, width = e.Div(base, w), i, w
	}
	column = e.Shift(column, -inner.Start/width)
	unsigned := func(v kernel.Value) kernel.Value { return e.B.Convert(e.IndexType.Unsigned(), v) }
	inside := e.Less(unsigned(e.Compute(column)), unsigned(e.Bound(length/width, 0)))
	at := e.Combine(row, length, e.Vector(e.Assume(column, length/width), width)[place])
	v := e.Value(inner.Node, at, e.Both(guard, inside))
	if border.Bits == 0 && e.zeroUnless(v, inside) {
		return v // a Select would wait for the load
	}
	return e.B.Select(inside, v, e.Number(border.DType, border.Bits))
}

// zeroUnless reports whether v is a load whose guard needs the condition to hold.
func (e *Emitter) zeroUnless(v, condition kernel.Value) bool {
	load := e.B.Def(v)
	if load.Op == kernel.Extract {
		load = e.B.Def(load.Args[0])
	}
	var needs func(guard kernel.Value) bool
	needs = func(guard kernel.Value) bool {
		def := e.B.Def(guard)
		return guard == condition || def.Op == kernel.And && slices.ContainsFunc(def.Args, needs)
	}
	return (load.Op == kernel.Load || load.Op == kernel.LoadVec) && needs(load.Args[1])
}
