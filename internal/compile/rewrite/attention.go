package rewrite

import (
	"maps"
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
)

// maxFeatures is the longest query or value for which a GPU's tiles have room. The other kernels take twice as many.
const maxFeatures = 128

// Many rows with few keys, and so with few scores to store, would leave the tiles mostly empty.
const (
	fewKeys  = 24
	manyRows = 1 << 14
)

// fitsFlash reports whether the target has a kernel for such attention.
func (m *match) fitsFlash(hw *hardware.Target) bool {
	limit := maxFeatures
	if !hw.GPU || m.Decodes() {
		limit *= 2
	}
	return m.head() <= limit || m.pipelined(hw)
}

func (m *match) head() int { return max(m.Features, m.Columns) }

// pipelined reports whether the target has a pipelined kernel for it. That rounds the weights to 16 bits,
// so once it is known how the result is stored, either they or the result must be rounded anyway.
func (m *match) pipelined(hw *hardware.Target) bool {
	rounded := m.stored == nil || m.stored.DType.IsHalf() || m.WeightType.IsHalf()
	return rounded && multipliesHalves(hw, m.first.In[0], m.first.In[1], m.values) && !m.Decodes() && m.head() <= hw.Pipelines.AttentionHead
}

// multipliesHalves reports whether the operands are all of one 16-bit float dtype, or widened from it, which pipelined kernels multiply.
func multipliesHalves(hw *hardware.Target, operands ...*graph.Node) bool {
	dt := operands[0].Unwidened().DType
	_, ok := hw.Product(dt)
	return ok && dt.IsHalf() && !slices.ContainsFunc(operands, func(n *graph.Node) bool { return n.Unwidened().DType != dt })
}

// suitsFlash reports whether that kernel is better than several. Where it is not, the scores are few enough to store.
func (m *match) suitsFlash(hw *hardware.Target) bool {
	switch {
	case !m.fitsFlash(hw), m.Keys == 1, m.Keys < fewKeys && m.Batch*max(m.Rows, fewKeys) >= manyRows:
		return false
	case m.Decodes():
		return m.readsRuns()
	}
	return !hw.Interpreted() || m.Rows*m.Keys > graph.FewScores // an interpreter is faster with the long vectors of separate ops
}

// DecomposeWideAttention decomposes each Attention and AttentionGrad for which the target has no kernel. That may add loops.
func DecomposeWideAttention(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	var unrounded *graph.Node
	if hw.Pipelines != nil {
		unrounded = unroundedWideAttention(g)
	}
	return g.DecomposeAttention(func(n *graph.Node) bool {
		if n.Op == graph.AttentionGrad {
			return !suitsFlashGrad(n, hw)
		}
		m := describeAttention(n)
		m.stored = unrounded // n may be a copy whose users are not known, so all are taken to be like that one
		return !m.fitsFlash(hw)
	})
}

// unroundedWideAttention returns an Attention of g or its bodies whose heads are long and whose result is not stored in 16 bits, or nil.
func unroundedWideAttention(g *graph.Graph) *graph.Node {
	users := sync.OnceValue(func() map[*graph.Node][]*graph.Node { return usersOf(g) })
	for _, n := range g.Nodes {
		for _, body := range n.Bodies {
			if found := unroundedWideAttention(body); found != nil {
				return found
			}
		}
		if n.Op != graph.Attention {
			continue
		}
		if m := describeAttention(n); m.head() > maxFeatures && !storingOf(n, m.Columns, users()).stored.DType.IsHalf() {
			return n
		}
	}
	return nil
}

// FuseAttention makes a FlashAttention of each Attention, and of each softmax between two matmuls that nothing else looks at.
// An Attention for which one kernel would be slower is decomposed. The results of each AttentionGrad become FlashGrads.
func FuseAttention(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	found, hasOp := findAttention(g, hw)
	if len(found) == 0 && !hasOp {
		return fuseAttentionGrads(g)
	}
	g = rewriteWithCopies(g, func(old, n *graph.Node, copies map[*graph.Node]*graph.Node) *graph.Node {
		if m := found[old]; m != nil {
			n = m.flash(copies)
		} else if n.Op == graph.Attention {
			n = Decompose(n)
		}
		return n
	})
	if hasOp {
		g = g.Simplify()
	}
	return fuseAttentionGrads(g)
}

// Decompose is graph.Node.Decompose for a graph that has been lowered.
func Decompose(n *graph.Node) *graph.Node {
	lowered, _ := graph.Function(n.In, func(p []*graph.Node) []*graph.Node { return []*graph.Node{n.With(p...).Decompose()} }).Lower()
	return lowered.Inline(n.In)[0]
}

// findAttention returns the attentions to fuse, by the node that each will replace, and whether g has an Attention op.
func findAttention(g *graph.Graph, hw *hardware.Target) (found map[*graph.Node]*match, hasOp bool) {
	var matches []*match
	matched := make(map[*graph.Node]bool)
	for _, n := range g.Nodes {
		var m *match
		if n.Op == graph.Attention {
			m, hasOp = describeAttention(n), true
		} else {
			m = matchAttention(n)
		}
		if m != nil && m.suitsFlash(hw) {
			matches, matched[n] = append(matches, m), true
			maps.Copy(matched, m.inner)
		}
	}
	if matches == nil {
		return nil, hasOp
	}
	users := usersOf(g)
	found = make(map[*graph.Node]*match)
	for _, m := range matches {
		if m.storing = storingOf(m.last, m.Columns, users); m.private(users, matched) && m.fitsFlash(hw) {
			m.Layout, m.Pipelined = m.layout, m.pipelined(hw)
			if !m.Pipelined {
				m.findLength()
				m.foldSharedHeads()
			}
			found[m.replaced] = m
		}
	}
	return found, hasOp
}

// describeAttention returns the match for an Attention op. Its inner nodes are new, and in no graph.
func describeAttention(n *graph.Node) *match {
	dots, score := n.Scores()
	m := newMatch(n, dots, n.In[2])
	m.score = score
	m.setFirst(dots)
	m.EmptyIsZero, m.inner[m.first] = true, true
	m.Plain = &graph.PlainScores{Scoring: n.Attrs.(graph.Scoring), Queries: n.Shape[len(n.Shape)-2]}
	for _, mask := range n.In[graph.AttentionOperands:] {
		m.masks = append(m.masks, mask.BroadcastTo(score.Shape...))
	}
	isInput := func(x *graph.Node) bool { return slices.Contains(n.In, x) }
	graph.Walk([]*graph.Node{m.score}, isInput, func(x *graph.Node, _ bool) {
		if slices.ContainsFunc(x.In, func(in *graph.Node) bool { return m.inner[in] }) {
			m.inner[x] = true
		}
	})
	return m
}

// flash returns the FlashAttention for m, as the node that it replaces, given the copies of the graph's nodes so far.
func (m *match) flash(copies map[*graph.Node]*graph.Node) *graph.Node {
	in := m.copiedInputs(copies)
	for i, operand := range in[:graph.AttentionOperands] {
		in[i] = scaledFirst(operand.Unwidened())
	}
	return m.node(graph.FlashAttention, m.FlashAttrs, in)
}

// copiedInputs is inputs, made of the copies.
func (m *match) copiedInputs(copies map[*graph.Node]*graph.Node) []*graph.Node {
	inputs, leaves := graph.Extract(nil, m.inputs(), func(x *graph.Node) bool { return copies[x] != nil })
	for i, leaf := range leaves {
		leaves[i] = copies[leaf]
	}
	return inputs.Inline(leaves)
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
		inRun(m.values, a.At(batch, key, column, m.Batch, m.Keys, m.Columns), column)
}
