package graph

import (
	"fmt"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// AttentionOperands is the number of a FlashAttention's first inputs that are multiplied: the queries, keys and values.
const AttentionOperands = 3

// MaxDecodingRows is the most query rows that count as decoding.
const MaxDecodingRows = 8

// FlashAttrs describes a FlashAttention, which computes softmax(f(Q·K))·V for Q of [Batch Rows Features],
// K of [Batch Features Keys] and V of [Batch Keys Columns].
type FlashAttrs struct {
	Batch, Rows, Keys, Features, Columns int

	SumType             dtype.T
	DotType, WeightType dtype.T // of the two matmuls

	// Scores is f. It takes Q·K and the node's inputs after V. A second output, if there is one, is false where
	// the first is -Inf in any case. A tile that it hides is skipped, unless a value there would make a sum NaN.
	Scores *Graph

	Plain *PlainScores // says what f does, or is nil if that is more than it can say

	// Pipelined is set if the target has a pipelined kernel for it. Then Q, K and V are views of stored tensors of one 16-bit dtype.
	Pipelined bool

	// HasLengths says that the node's last input has the number of keys that count, for each of some equal parts of the batch.
	// The keys and values past that are never read.
	HasLengths bool

	EmptyIsZero bool // a row whose scores are all -Inf has weights of zero, not NaN
	NaNIsZero   bool // and so has any other whose weights would be NaN

	Layout []*Node // views whose inputs, one after another, are how the result is laid out
}

// PlainScores describes scores that are scale·q·k, perhaps capped, with masks and a causal diagonal.
type PlainScores struct {
	Scoring

	// Queries is the number in each head. Heads that share keys are folded into the rows, so row r is query r % Queries.
	Queries int

	// Masks takes what Scores takes, and gives each mask, of as many elements as the scores. The diagonal is not among them.
	Masks *Graph
}

// FlashGradAttrs describes a FlashGrad. The FlashAttrs are those of the attention, whose scores are plain.
type FlashGradAttrs struct {
	*FlashAttrs
	Of           int     // the operand whose cotangent it is
	ResultLayout []*Node // is to that what Layout is to a FlashAttention's result
}

func (a FlashGradAttrs) String() string { return fmt.Sprintf("operand %d, %v", a.Of, a.FlashAttrs) }

func (a FlashGradAttrs) appendKey(key []byte) []byte {
	return appendLayout(ints.AppendKey(a.FlashAttrs.appendKey(key), a.Of), a.ResultLayout)
}

// Flash is that of a FlashAttention or a FlashGrad.
func (n *Node) Flash() *FlashAttrs {
	if n.Op == FlashGrad {
		return n.FlashGrad().FlashAttrs
	}
	return n.Attrs.(*FlashAttrs)
}

// FlashGrad is that of a FlashGrad.
func (n *Node) FlashGrad() FlashGradAttrs { return n.Attrs.(FlashGradAttrs) }

// FlashOperands is the number of n's first inputs that a flash attention kernel takes in tiles. It is zero for other ops.
func (n *Node) FlashOperands() int {
	switch n.Op {
	case FlashAttention:
		return AttentionOperands
	case FlashGrad:
		return AttentionOperands + 2
	}
	return 0
}

// Decodes reports whether a few rows meet many keys, as when a model adds a token to its cache.
func (a *FlashAttrs) Decodes() bool {
	return a.Rows == 1 || a.Rows <= MaxDecodingRows && a.Keys > 2*MaxDecodingRows
}

func (a *FlashAttrs) String() string {
	return fmt.Sprintf("%d of %d rows, %d keys, %d features, %d columns", a.Batch, a.Rows, a.Keys, a.Features, a.Columns)
}

func (a *FlashAttrs) appendKey(key []byte) []byte {
	key = ints.AppendKey(key, a.Batch, a.Rows, a.Keys, a.Features, a.Columns,
		int(a.WeightType), ints.Bit(a.EmptyIsZero), ints.Bit(a.NaNIsZero), ints.Bit(a.Pipelined), ints.Bit(a.HasLengths), ints.Bit(a.Plain != nil))
	if a.Plain != nil {
		key = a.Plain.Masks.appendKey(ints.AppendKey(a.Plain.appendKey(key), a.Plain.Queries))
	}
	return a.Scores.appendKey(appendLayout(key, a.Layout))
}

func appendLayout(key []byte, layout []*Node) []byte {
	key = ints.AppendKey(key, len(layout))
	for _, view := range layout {
		key = ints.AppendKey(ints.AppendKey(key, view.Shape...), view.Axes...)
	}
	return key
}
