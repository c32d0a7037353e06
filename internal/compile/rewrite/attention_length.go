package rewrite

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/dtype"
)

// A cache or a padded sequence has room for more keys than it holds. A graph says so with two masks of one length:
//
//	scores = Where(key < length, scores, -Inf)
//	values = Where(key < length, values, 0)
//
// Then nothing past the length can reach the result, not even a NaN, and the kernel need not read it.

// findLength gives m the lengths of such masks, if it has them, and takes that of the values away.
func (m *match) findLength() {
	a := index.NewAlgebra()
	batch, key := a.Unknown(m.Batch), a.Unknown(m.Keys)
	var above []*graph.Node
	where, at := m.values, a.At(batch, key, a.Unknown(m.Columns), m.Batch, m.Keys, m.Columns)
	for ; where.Op.View() || where.Op == graph.Cast && where.In[0].DType.IsFloat(); where = where.In[0] {
		if above = append(above, where); where.Op.View() {
			at = a.Through(where, at)
		}
	}
	if where.Op != graph.Where || !where.In[2].Is(0) {
		return
	}
	lengths, place := boundOf(a, where.In[0], at, key)
	if lengths == nil || m.Batch%lengths.Size() != 0 || place != a.Div(batch, m.Batch/lengths.Size()) {
		return
	}
	var bounds func(seen *graph.Node, at *index.Index) bool
	bounds = func(seen *graph.Node, at *index.Index) bool {
		if seen, at = behindRepeats(a, seen, at); seen.Op == graph.And {
			return bounds(seen.In[0], at) || bounds(seen.In[1], at)
		}
		same, samePlace := boundOf(a, seen, at, key)
		return same == lengths && samePlace == place
	}
	seen := m.seen(m.score)
	if seen == nil || !bounds(seen, a.At(batch, a.Unknown(m.Rows), key, m.Batch, m.Rows, m.Keys)) {
		return
	}
	m.values, m.lengths, m.HasLengths = where.In[1], lengths, true
	for _, n := range slices.Backward(above) {
		m.values = n.With(m.values)
	}
}

// boundOf reads an element of a Bool as key < length, and returns the node and the place that the length is from, or nil.
func boundOf(a *index.Algebra, test *graph.Node, at, key *index.Index) (lengths *graph.Node, place *index.Index) {
	if test, at = behindRepeats(a, test, at); test.Op != graph.Less || !test.In[0].DType.IsSigned() || test.In[0].DType.Size() < 4 {
		return nil, nil
	}
	counting, position := behindRepeats(a, test.In[0], at)
	if counting.Op == graph.Cast && counting.DType == dtype.Int64 {
		counting, position = behindRepeats(a, counting.In[0], position)
	}
	if counting.Op != graph.Iota || !counting.DType.IsInt() || position != key {
		return nil, nil
	}
	return behindRepeats(a, test.In[1], at)
}

// behindRepeats follows an element through the views that leave none out.
func behindRepeats(a *index.Algebra, n *graph.Node, at *index.Index) (*graph.Node, *index.Index) {
	for ; n.Op == graph.Reshape || n.Op == graph.Broadcast || n.Op == graph.Transpose; n = n.In[0] {
		at = a.Through(n, at)
	}
	return n, at
}
