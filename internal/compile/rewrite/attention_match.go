package rewrite

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
)

// This file finds attention in graphs that spell it out in matmuls and a softmax, as most exported models do.

// match is an attention as it stands in a graph.
type match struct {
	*graph.FlashAttrs
	first   *graph.Node   // the matmul of queries and keys
	score   *graph.Node   // what the softmax takes
	masks   []*graph.Node // those of plain scores
	keys    *graph.Node
	values  *graph.Node
	lengths *graph.Node // of the keys, if it HasLengths
	last    *graph.Node // the result
	storing

	inner   map[*graph.Node]bool // the nodes that depend on the first matmul, and will be computed nowhere else
	inlined map[*graph.Node]bool // those that do not, and will be computed for each score
}

// newMatch starts one that ends at last, and multiplies weights of the given type by values.
func newMatch(last, weights, values *graph.Node) *match {
	rank := len(weights.Shape)
	return &match{
		values: values, last: last, inner: make(map[*graph.Node]bool), inlined: make(map[*graph.Node]bool),
		FlashAttrs: &graph.FlashAttrs{
			Batch: graph.Size(weights.Shape[:rank-2]), Rows: weights.Shape[rank-2], Keys: weights.Shape[rank-1], Columns: values.Shape[rank-1],
			SumType: weights.DType.Wide(), WeightType: weights.DType,
		},
	}
}

func (m *match) setFirst(n *graph.Node) {
	m.first, m.keys, m.Features, m.DotType = n, n.In[1], n.In[0].Shape[len(n.Shape)-1], n.DType
}

// matchAttention returns the attention that ends at n, or nil. The weights may be divided by their sum
// before the second matmul, or its result after.
func matchAttention(n *graph.Node) *match {
	if n.Op != graph.MatMul && n.Op != graph.Div && n.Op != graph.Mul || !n.DType.IsFloat() {
		return nil
	}
	second := n
	if n.Op != graph.MatMul {
		if second = n.In[0].Unshaped(); second.Op != graph.MatMul {
			return nil
		}
	}
	m := newMatch(n, second.In[0], second.In[1])
	var powers, rowSum *graph.Node
	if weights := m.plain(second.In[0]); n == second {
		powers, rowSum = m.quotient(m.withoutNaNGuard(weights), m.Keys)
	} else if _, rowSum = m.quotient(n, m.Columns); weights.Op == graph.Exp {
		powers = weights
	}
	if powers == nil || rowSum == nil || powers.Op != graph.Exp {
		return nil
	}
	rowSum, sumGuarded := m.withoutGuard(rowSum, 0, 1)
	below := m.plain(powers.In[0])
	if !m.reduces(rowSum, graph.Sum, powers) || below.Op != graph.Sub {
		return nil
	}
	rowMax := m.perRow(below.In[1], m.Keys)
	if m.score = m.reshaped(below.In[0]); rowMax == nil {
		return nil
	}
	rowMax, rowMaxGuarded := m.withoutGuard(rowMax, math.Inf(-1), 0)
	m.EmptyIsZero = sumGuarded && rowMaxGuarded
	if !m.reduces(rowMax, graph.Max, m.score) || m.score.DType.Wide() != m.SumType || !m.findMatMul() {
		return nil
	}
	m.findPlainScores()
	return m
}

// findPlainScores sets Plain if the scores are the first matmul times constants, then with masks added, then with keys hidden.
func (m *match) findPlainScores() {
	var masks []*graph.Node
	n, scale := m.exact(m.score), 1.0
	for ; n.Op == graph.Where && !m.inner[n.In[0]]; n = m.exact(n) {
		var seen *graph.Node
		if seen, n = m.hides(n); seen == nil || !m.inner[n] {
			return
		}
		masks = append(masks, seen)
	}
	// In 16 bits, adding a very low mask rounds the product away, so it matters where the sum is rounded.
	for n.Op == graph.Add && n.DType == m.SumType {
		mask := slices.IndexFunc(n.In, func(in *graph.Node) bool { return !m.inner[in] })
		if mask < 0 {
			return
		}
		masks, n = append(masks, n.In[mask]), m.exact(n.In[1-mask])
	}
	for n = m.plain(n); n != m.first; {
		factor := slices.IndexFunc(n.In, (*graph.Node).IsConst)
		switch {
		case n.Op == graph.Mul && factor >= 0:
			scale *= n.DType.Float(n.In[factor].Bits)
		case n.Op == graph.Div && factor == 1:
			scale /= n.DType.Float(n.In[factor].Bits)
		default:
			return
		}
		n = m.plain(n.In[1-factor])
	}
	slices.Reverse(masks)
	m.Plain, m.masks = &graph.PlainScores{Scoring: graph.Scoring{Scale: scale}, Queries: m.Rows}, masks
}

// reshaped looks through Reshapes. Like the methods after it, it counts what it passes and what it returns as inner.
func (m *match) reshaped(n *graph.Node) *graph.Node {
	for m.inner[n] = true; n.Op == graph.Reshape; m.inner[n] = true {
		n = n.In[0]
	}
	return n
}

// plain also looks through Casts between the 16-bit floats and Float32. The kernel does not round there.
func (m *match) plain(n *graph.Node) *graph.Node {
	for n = m.reshaped(n); n.Op == graph.Cast && n.In[0].DType.Wide() == m.SumType; {
		n = m.reshaped(n.In[0])
	}
	return n
}

// exact is plain for the Casts that do not round.
func (m *match) exact(n *graph.Node) *graph.Node {
	if n = m.reshaped(n); n.Op == graph.Cast && n.DType == m.SumType && n.In[0].DType.Wide() == m.SumType {
		return m.reshaped(n.In[0])
	}
	return n
}

// withoutNaNGuard returns x for Where(x != x, 0, x), which PyTorch's exports put after a softmax.
func (m *match) withoutNaNGuard(n *graph.Node) *graph.Node {
	if n.Op != graph.Where || n.In[0].Op != graph.NotEqual || !n.In[1].Is(0) || n.In[0].In[0] != n.In[2] || n.In[0].In[1] != n.In[2] {
		return n
	}
	m.NaNIsZero, m.inner[n.In[0]] = true, true
	return m.plain(n.In[2])
}

// withoutGuard returns x for Where(x == bad, instead, x).
func (m *match) withoutGuard(n *graph.Node, bad, instead float64) (x *graph.Node, guarded bool) {
	if n.Op != graph.Where || n.In[0].Op != graph.Equal || !n.In[1].Is(instead) || n.In[0].In[0] != n.In[2] || !n.In[0].In[1].Is(bad) {
		return n, false
	}
	m.inner[n.In[0]] = true
	return m.plain(n.In[2]), true
}

// quotient reads n as rows of the given length that are each divided by one number.
func (m *match) quotient(n *graph.Node, length int) (rows, divisor *graph.Node) {
	if n.Op != graph.Div && n.Op != graph.Mul {
		return nil, nil
	}
	if divisor = m.perRow(n.In[1], length); divisor != nil && n.Op == graph.Mul {
		if divisor.Op != graph.Div || !divisor.In[0].Is(1) {
			return nil, nil
		}
		divisor = m.plain(divisor.In[1])
	}
	return m.plain(n.In[0]), divisor
}

// perRow returns what n repeats along rows of the given length, or nil.
func (m *match) perRow(n *graph.Node, length int) *graph.Node {
	if length == 1 {
		return m.plain(n)
	}
	if n = m.reshaped(n); n.Op != graph.Broadcast || n.In[0].Size() != m.Batch*m.Rows {
		return nil
	}
	if axes := index.AxesOf(n); len(axes) == 0 || axes[len(axes)-1] != (index.Axis{Size: length}) {
		return nil
	}
	return m.plain(n.In[0])
}

// reduces reports whether n is op along each row of x.
func (m *match) reduces(n *graph.Node, op graph.Op, x *graph.Node) bool {
	return n.Op == op && index.SpaceOf(n) == index.Space{Outer: m.Batch * m.Rows, Length: m.Keys, Inner: 1} &&
		(m.reshaped(n.In[0]) == x || op == graph.Sum && m.plain(n.In[0]) == x)
}

// findMatMul looks for the first matmul among the elementwise nodes that make the scores.
func (m *match) findMatMul() bool {
	seen := make(map[*graph.Node]bool)
	var depends func(n *graph.Node) bool
	depends = func(n *graph.Node) bool {
		if does, ok := seen[n]; ok {
			return does
		}
		rank := len(n.Shape)
		switch {
		case n.Op.Elementwise() || n.Op == graph.Reshape:
			seen[n] = false
			for _, in := range n.In {
				seen[n] = depends(in) || seen[n]
			}
		case m.first == nil && n.Op == graph.MatMul && n.DType.Wide() == m.SumType && n.Shape[rank-2] == m.Rows && n.Shape[rank-1] == m.Keys:
			m.setFirst(n)
			seen[n] = true
		}
		if seen[n] {
			m.inner[n] = true
		}
		return seen[n]
	}
	return depends(m.score)
}

// private reports whether only matched nodes use the inner ones. Two attentions that share their weights each compute them.
func (m *match) private(users map[*graph.Node][]*graph.Node, matched map[*graph.Node]bool) bool {
	for n := range m.inner {
		if slices.ContainsFunc(users[n], func(u *graph.Node) bool { return !matched[u] }) {
			return false
		}
	}
	return !m.inner[m.values]
}

// inputs fills in how the scores are made, and returns the FlashAttention's inputs.
func (m *match) inputs() []*graph.Node {
	outputs := []*graph.Node{m.score}
	if seen := m.seen(m.score); seen != nil {
		outputs = append(outputs, seen)
	}
	all, extras := graph.Extract([]*graph.Node{m.first}, slices.Concat(outputs, m.masks), func(n *graph.Node) bool {
		if !m.inner[n] && !m.inlined[n] {
			budget := fuse.CheapMaskCost
			var nodes []*graph.Node
			if spreads(n, &budget, &nodes) {
				for _, n := range nodes {
					m.inlined[n] = true
				}
			}
		}
		return !m.inner[n] && !m.inlined[n]
	})
	m.Scores = graph.New(all.Params, all.Outputs[:len(outputs)])
	if m.Plain != nil {
		m.Plain.Masks = graph.New(all.Params, all.Outputs[len(outputs):])
	}
	if m.HasLengths {
		extras = append(extras, m.lengths)
	}
	return append([]*graph.Node{m.first.In[0], m.keys, m.values}, extras...)
}

// seen returns a Bool that is false only where the score n is -Inf whatever the product is, or nil if it knows of none.
func (m *match) seen(n *graph.Node) *graph.Node {
	if n.Op == graph.Reshape || n.Op == graph.Cast && n.In[0].DType.IsFloat() {
		return m.seen(n.In[0])
	}
	if n.Op != graph.Where || !m.inner[n] || m.inner[n.In[0]] {
		return nil
	}
	seen, rest := m.hides(n)
	if seen == nil {
		return nil
	}
	if also := m.seen(rest); also != nil {
		reshaped := also.Reshape(seen.Shape...)
		seen = seen.Apply(graph.And, reshaped)
		m.inlined[seen], m.inlined[reshaped] = true, m.inlined[reshaped] || reshaped != also
	}
	return seen
}

// hides reads a Where as the scores rest where seen is true, and -Inf elsewhere. It returns nil if it is not that.
func (m *match) hides(where *graph.Node) (seen, rest *graph.Node) {
	switch hidden := math.Inf(-1); {
	case where.In[1].Is(hidden):
		seen = where.In[0].Apply(graph.Not)
		m.inlined[seen] = true
		return seen, where.In[2]
	case where.In[2].Is(hidden):
		return where.In[0], where.In[1]
	}
	return nil, nil
}

// spreads reports whether n is a cheap function of Broadcasts, as a mask that joins a row and a column is,
// and lists its nodes above those. Stored, it could be as large as one head's scores.
func spreads(n *graph.Node, budget *int, nodes *[]*graph.Node) bool {
	if n.Op == graph.Broadcast {
		if left, above := *budget, len(*nodes); spreads(n.In[0], budget, nodes) {
			*nodes = append(*nodes, n)
		} else {
			*budget, *nodes = left, (*nodes)[:above]
		}
		return true
	}
	if *budget -= n.Op.Cost(); *budget < 0 || !n.Op.Elementwise() && n.Op != graph.Reshape && n.Op != graph.Const {
		return false
	}
	*nodes = append(*nodes, n)
	return !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !spreads(in, budget, nodes) })
}
