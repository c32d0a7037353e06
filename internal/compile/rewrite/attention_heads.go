package rewrite

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
)

// Exports of grouped-query attention repeat the keys and values for each head that shares them.
// A decoding kernel's time is that of reading those, so it takes such heads together, as the rows of one matrix.

// foldSharedHeads does that. No query, score or result changes its place.
func (m *match) foldSharedHeads() {
	if m.Keys <= 2*graph.MaxDecodingRows {
		return
	}
	for group := graph.MaxDecodingRows / m.Rows; group > 1; group-- {
		sets := m.Batch / group
		if m.Batch%group != 0 || m.HasLengths && sets%m.lengths.Size() != 0 || !repeats(m.keys, sets, group) || !repeats(m.values, sets, group) {
			continue
		}
		first := func(n *graph.Node, rows, columns int) *graph.Node {
			return n.Reshape(sets, group, rows, columns).Slice(1, 0, 1).Reshape(sets, rows, columns)
		}
		m.keys, m.values = first(m.keys, m.Features, m.Keys), first(m.values, m.Keys, m.Columns)
		m.Batch, m.Rows = sets, group*m.Rows
		return
	}
}

// repeats reports whether n, seen as [sets group rest], is the same all along its middle axis.
func repeats(n *graph.Node, sets, group int) bool {
	a, rest := index.NewAlgebra(), n.Size()/sets/group
	member := a.Unknown(group)
	at := a.At(a.Unknown(sets), member, a.Unknown(rest), sets, group, rest)
	for ; n.Op.View() || n.Op == graph.Cast || n.Op == graph.Mul && n.In[1].IsConst(); n = n.In[0] {
		if n.Op.View() {
			at = a.Through(n, at)
		}
	}
	by, uniform := at.Stride(member)
	return uniform && by == 0
}
