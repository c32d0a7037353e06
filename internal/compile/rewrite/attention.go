package rewrite

import (
	"maps"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/dtype"
)

// MaxAttentionFeatures is the longest query or value with which attention is fused for any target.
// A GPU's tiles have no room for the sums of longer ones. The other kernels take twice as many.
const MaxAttentionFeatures = 128

// FewScores is the most that one head may have if storing them is to be no burden.
const FewScores = 1 << 18

// Many rows with few keys, and so with few scores to store, would leave the tiles mostly empty.
const (
	fewKeys  = 24
	manyRows = 1 << 14
)

// suitsFlash reports whether one kernel is better than several.
func suitsFlash(a *graph.FlashAttrs, hw *hardware.Target) bool {
	if hw.Interpreted() && !a.Decodes() && a.Rows*a.Keys <= FewScores {
		return false // an interpreter is faster with the long vectors of the separate ops
	}
	limit := MaxAttentionFeatures
	if !hw.GPU || a.Decodes() {
		limit *= 2
	}
	return max(a.Features, a.Columns) <= limit && (a.Keys >= fewKeys || a.Batch*max(a.Rows, fewKeys) < manyRows)
}

// FuseAttention replaces each softmax that lies between two matmuls, and that nothing else looks at, by a FlashAttention.
func FuseAttention(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	var matches []*match
	matched := make(map[*graph.Node]bool)
	for _, n := range g.Nodes {
		if m := matchAttention(n); m != nil && suitsFlash(m.FlashAttrs, hw) && (!m.Decodes() || m.readsRuns()) {
			matches, matched[n] = append(matches, m), true
			maps.Copy(matched, m.inner)
		}
	}
	if matches == nil {
		return g
	}
	users, found := usersOf(g), make(map[*graph.Node]*match)
	for _, m := range matches {
		if m.private(users, matched) {
			m.extend(users)
			found[m.last] = m
		}
	}
	copies := make(map[*graph.Node]*graph.Node, len(g.Nodes))
	for _, n := range g.Params {
		copies[n] = n
	}
	return g.Rewrite(func(old, n *graph.Node) *graph.Node {
		if m := found[old]; m != nil {
			n = &graph.Node{Op: graph.FlashAttention, DType: n.DType, Shape: n.Shape, Attrs: m.FlashAttrs}
			for _, in := range m.inputs() {
				n.In = append(n.In, copies[in])
			}
			for i, in := range n.In[:graph.AttentionOperands] {
				n.In[i] = scaledFirst(unwidened(in))
			}
		}
		copies[old] = n
		return n
	})
}

// unwidened returns an operand in the 16-bit dtype that it was widened from, if it was. The kernel widens what it loads.
func unwidened(n *graph.Node) *graph.Node {
	if n.Op == graph.Cast && n.DType == dtype.Float32 && n.In[0].DType.IsHalf() {
		return n.In[0]
	}
	if n.Op.View() {
		if in := unwidened(n.In[0]); in != n.In[0] {
			n = n.With(in)
			n.DType = in.DType
		}
	}
	return n
}

// scaledFirst moves an operand's scale or Cast before the Transpose that splits its heads. It then joins the matmul that
// made the operand, where it would otherwise take a launch, and leave the keys stored across their features.
func scaledFirst(n *graph.Node) *graph.Node {
	if !n.Op.Elementwise() || len(n.In) > 2 || len(n.In) == 2 && n.In[1].Op != graph.Const {
		return n
	}
	transposed := scaledFirst(n.In[0])
	if transposed.Op != graph.Transpose {
		return n
	}
	scaled := n.With(transposed.In[0])
	scaled.Shape = transposed.In[0].Shape
	if len(n.In) == 2 {
		scaled.In = append(scaled.In, graph.Splat(n.In[1].DType, n.In[1].Bits, scaled.Shape))
	}
	return scaled.Transpose(transposed.Axes...)
}

// readsRuns reports whether each key and each value lies in one run, which a decoding kernel needs to be fast.
func (m *match) readsRuns() bool {
	a := index.NewAlgebra()
	batch, key, feature, column := a.Unknown(m.Batch), a.Unknown(m.Keys), a.Unknown(m.Features), a.Unknown(m.Columns)
	inRun := func(n *graph.Node, at, along *index.Index) bool {
		for n = scaledFirst(n); n.Op.View() || n.Op == graph.Cast; n = n.In[0] {
			if n.Op.View() {
				at = a.Through(n, at)
			}
		}
		by, uniform := at.Stride(along)
		return uniform && by <= 1
	}
	return inRun(m.first.In[1], a.At(batch, feature, key, m.Batch, m.Features, m.Keys), feature) &&
		inRun(m.second.In[1], a.At(batch, key, column, m.Batch, m.Keys, m.Columns), column)
}

// usersOf lists each node's users, with a nil for each time that it is an output.
func usersOf(g *graph.Graph) map[*graph.Node][]*graph.Node {
	users := g.Users()
	for _, n := range g.Outputs {
		users[n] = append(users[n], nil)
	}
	return users
}
