package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// An Attention node is one kernel wherever axle's compiler has one for it. Most derivatives, XLA and the other cases use
// its decomposition, which is here. That stores the scores, so a long sequence first becomes a loop over blocks of queries.

// Scoring says how the product of a query and a key becomes a score, in the order of its fields. Masks apply after Cap.
type Scoring struct {
	Scale float64
	Cap   float64 // unless zero, scores become Cap·tanh(score/Cap)

	// Causal hides from query i the keys after i+Past.
	Causal bool
	Past   int
}

func (s Scoring) String() string {
	return fmt.Sprintf("scale %v, cap %v, causal %v, past %d", s.Scale, s.Cap, s.Causal, s.Past)
}

func (s Scoring) appendKey(key []byte) []byte {
	return ints.AppendKey(key, int(math.Float64bits(s.Scale)), int(math.Float64bits(s.Cap)), ints.Bit(s.Causal), s.Past)
}

// NewAttention makes softmax(scores)·v, for q of [... heads queries features], k of [... shared keys features] and
// v of [... shared keys columns]. Each shared head serves adjacent heads of q. A query that sees no key gives zeros.
// The masks broadcast to [... heads queries keys]. A float one is added, and a Bool one hides the keys where it is false.
func NewAttention(s Scoring, q, k, v *Node, masks []*Node) *Node {
	rank := len(q.Shape)
	if !s.Causal || s.Past >= k.Shape[rank-2]-1 {
		s.Causal, s.Past = false, 0
	}
	shape := WithDim(q.Shape, rank-1, v.Shape[rank-1])
	n := &Node{Op: Attention, DType: q.DType, Shape: shape, In: []*Node{groupHeads(q, k), k.SwapLast(), v}, Attrs: s}
	for _, mask := range masks {
		n.In = append(n.In, mask.Reshape(append(slices.Repeat([]int{1}, rank-len(mask.Shape)), mask.Shape...)...))
	}
	if slices.ContainsFunc(n.In, func(in *Node) bool { return in.Size() == 0 }) {
		return n.Decompose()
	}
	return n
}

// groupHeads reshapes x, which has all the heads, so that those which share one of y's are the rows of one matrix.
func groupHeads(x, y *Node) *Node {
	rank := len(x.Shape)
	rows := x.Shape[rank-3] / y.Shape[rank-3] * x.Shape[rank-2]
	return x.Reshape(append(slices.Clone(y.Shape[:rank-2]), rows, x.Shape[rank-1])...)
}

// AttentionScores returns all that NewAttention would take the softmax of, [... heads queries keys]. A hidden key's is -Inf.
func AttentionScores(s Scoring, q, k *Node, masks []*Node) *Node {
	last := len(q.Shape) - 1
	return s.apply(groupHeads(q, k).MatMul(k.SwapLast()).Reshape(WithDim(q.Shape, last, k.Shape[last-1])...), masks)
}

// Scores returns new nodes for an Attention's first matmul, and for the scores that are made of that.
func (n *Node) Scores() (dots, scores *Node) {
	last := len(n.Shape) - 1
	dots = n.In[0].MatMul(n.In[1])
	return dots, n.Attrs.(Scoring).apply(dots.Reshape(WithDim(n.Shape, last, dots.Shape[last])...), n.In[AttentionOperands:])
}

func (s Scoring) apply(dots *Node, masks []*Node) *Node {
	scores, last := dots.Scale(s.Scale), len(dots.Shape)-1
	if s.Cap != 0 {
		scores = scores.Div(scores.Number(s.Cap)).Apply(Tanh).Scale(s.Cap)
	}
	if s.Causal {
		queries, keys := dots.Shape[last-1], dots.Shape[last]
		masks = append(slices.Clip(masks), s.causalMask(queryPositions(queries, keys), keys))
	}
	for _, mask := range masks {
		if mask.DType != dtype.Bool {
			scores = scores.Add(mask.BroadcastTo(scores.Shape...))
		}
	}
	for _, mask := range masks {
		if mask.DType == dtype.Bool {
			scores = mask.BroadcastTo(scores.Shape...).Select(scores, scores.Number(math.Inf(-1)))
		}
	}
	return scores
}

// queryPositions numbers the queries in a column, whose dtype has room for adding Past and for numbering the keys.
func queryPositions(queries, keys int) *Node {
	return Range(IndexType(queries+keys), queries).Reshape(queries, 1)
}

// causalMask is the Bool [queries keys] for the queries at some positions.
func (s Scoring) causalMask(positions *Node, keys int) *Node {
	last := positions.Add(positions.Integer(s.Past)).BroadcastTo(positions.Shape[0], keys)
	return Range(positions.DType, keys).BroadcastTo(last.Shape...).Apply(LessEqual, last)
}

// AttentionWeights returns the softmax of scores along their last axis, or zeros for a query that sees no key.
func AttentionWeights(scores *Node) *Node {
	terms, sum := softmaxTerms(scores)
	return terms.Div(sum.BroadcastTo(terms.Shape...))
}

// softmaxTerms returns those of a softmax, and their sum, which is 1 in place of 0.
func softmaxTerms(scores *Node) (terms, sum *Node) {
	replace := func(x *Node, old, with float64) *Node { return x.Apply(Equal, x.Number(old)).Select(x.Number(with), x) }
	last := len(scores.Shape) - 1
	rowMax := replace(scores.Reduce(Max, last).Apply(StopGrad), math.Inf(-1), 0)
	terms = scores.Sub(rowMax.BroadcastTo(scores.Shape...)).Apply(Exp)
	return terms, replace(terms.Reduce(Sum, last), 0, 1)
}

// Decompose returns an Attention as matmuls and a softmax.
func (n *Node) Decompose() *Node {
	_, scores := n.Scores()
	terms, sum := softmaxTerms(scores)
	return groupHeads(terms, n.In[2]).MatMul(n.In[2]).Reshape(n.Shape...).Div(sum.BroadcastTo(n.Shape...))
}

const (
	// FewScores is the most that one head may have if storing them is to be no burden.
	FewScores = 1 << 18

	// minBlockQueries is the least that a block takes. It takes more as long as its scores are few.
	minBlockQueries = 128
)

// blocks is the number into which an Attention's queries are cut.
func (n *Node) blocks() int {
	axis := len(n.Shape) - 2
	return ints.CeilDiv(n.Shape[axis], max(minBlockQueries, FewScores/n.In[2].Shape[axis]))
}

// inBlocks returns an Attention as a Scan over blocks of its queries, or nil if one block takes them all.
// Each block is decomposed. Nothing is carried from block to block, so a derivative keeps nothing of one.
func (n *Node) inBlocks() *Node {
	s, axis := n.Attrs.(Scoring), len(n.Shape)-2
	queries, keys := n.Shape[axis], n.In[2].Shape[axis]
	blocks := n.blocks()
	if blocks <= 1 {
		return nil
	}
	size := ints.CeilDiv(queries, blocks)
	cut := func(x *Node) *Node { // to [blocks ... size columns]
		axis := len(x.Shape) - 2
		split := x.Pad(axis, 0, blocks*size-queries, 0).Reshape(slices.Replace(slices.Clone(x.Shape), axis, axis+1, blocks, size)...)
		return split.MoveAxis(axis, 0)
	}
	q := n.In[0].Reshape(WithDim(n.Shape, axis+1, n.In[0].Shape[axis+1])...)
	rows, invariants := []*Node{cut(q), cut(queryPositions(queries, keys))}, []*Node{n.In[1], n.In[2]}
	masks := n.In[AttentionOperands:]
	byQuery := func(mask *Node) bool { return mask.Shape[axis] > 1 }
	for _, mask := range masks {
		if byQuery(mask) {
			rows = append(rows, cut(mask))
		} else {
			invariants = append(invariants, mask)
		}
	}

	var like []*Node
	for _, r := range rows {
		like = append(like, RowOf(r))
	}
	body := Function(append(like, invariants...), func(p []*Node) []*Node {
		q, positions, k, v := p[0], p[1], p[len(rows)].SwapLast(), p[len(rows)+1]
		cutMasks, wholeMasks := p[2:len(rows)], p[len(rows)+2:]
		var own []*Node // in their first order, which decides how sums round
		for _, mask := range masks {
			if byQuery(mask) {
				own, cutMasks = append(own, cutMasks[0]), cutMasks[1:]
			} else {
				own, wholeMasks = append(own, wholeMasks[0]), wholeMasks[1:]
			}
		}
		if s.Causal {
			own = append(own, s.causalMask(positions, keys))
		}
		return []*Node{NewAttention(Scoring{Scale: s.Scale, Cap: s.Cap}, q, k, v, own).Decompose()}
	})
	stacked := NewScan(Steps{Count: blocks, Rows: len(rows)}, body, append(rows, invariants...))[0]
	return stacked.MoveAxis(0, axis).Reshape(WithDim(n.Shape, axis, blocks*size)...).Slice(axis, 0, queries)
}

// RewriteAttention replaces each Attention, in bodies too, by what f makes of it. It returns g itself if that has none.
func (g *Graph) RewriteAttention(f func(n *Node) *Node) *Graph {
	if !g.has(isAttention) {
		return g
	}
	return g.Rewrite(func(_, n *Node) *Node {
		if n.Op == Attention {
			return f(n)
		}
		n.mapBodies(func(body *Graph) *Graph { return body.RewriteAttention(f) })
		return n
	})
}

func isAttention(n *Node) bool { return n.Op == Attention }

// has reports whether g or any of its bodies has such a node.
func (g *Graph) has(such func(*Node) bool) bool {
	inBody := func(body *Graph) bool { return body.has(such) }
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return such(n) || slices.ContainsFunc(n.Bodies, inBody) })
}

// DecomposeAttention returns a lowered graph without the Attention and AttentionGrad nodes that are to go, whose memory
// still grows only in step with the sequences' lengths.
func (g *Graph) DecomposeAttention(goes func(n *Node) bool) *Graph {
	decomposed := g.decomposeGrads(goes)
	if decomposed == g && !g.has(func(n *Node) bool { return isAttention(n) && goes(n) }) {
		return g
	}
	lowered, _ := decomposed.RewriteAttention(func(n *Node) *Node {
		if !goes(n) {
			return n
		}
		return n.decomposeInBlocks()
	}).Lower()
	return lowered
}

func (n *Node) decomposeInBlocks() *Node { return cmp.Or(n.inBlocks(), n.Decompose()) }

// Unwidened returns n in the 16-bit dtype that it was widened from, behind any views, or else n.
func (n *Node) Unwidened() *Node {
	if n.Widens() {
		return n.In[0]
	}
	if n.Op.View() {
		if in := n.In[0].Unwidened(); in != n.In[0] {
			n = n.With(in)
			n.DType = in.DType
		}
	}
	return n
}

// wellTypedAttention checks what NewAttention makes.
func wellTypedAttention(n *Node) bool {
	q, k, v, last := n.In[0], n.In[1], n.In[2], len(n.Shape)-1
	for i, in := range n.In {
		if len(in.Shape) != len(n.Shape) || in.DType != n.DType && (i < AttentionOperands || in.DType != dtype.Bool) {
			return false
		}
	}
	scores := WithDim(n.Shape, last, k.Shape[last])
	misfit := func(mask *Node) bool { return !broadcasts(mask.Shape, scores) }
	return n.DType.IsFloat() && n.DType == n.DType.Wide() && wellTyped(q.MatMul(k)) && wellTyped(q.MatMul(k).MatMul(v)) &&
		q.MatMul(v).Size() == n.Size() && !slices.ContainsFunc(n.In[AttentionOperands:], misfit)
}
