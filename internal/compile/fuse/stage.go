// Package fuse decides what each kernel computes. It first picks the stages, which are the nodes that are computed
// in one place, and inlines every other node wherever it is used. Then it joins stages into groups, one for each kernel.
package fuse

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/memory"
)

// Program is a graph that is cut into stages, and then fused into groups.
type Program struct {
	*index.Algebra // of the positions in Reads

	Stages []*Stage // in order
	Groups []*Group // in an order in which they can run, once Fuse has been called

	BitExact map[*graph.Node]bool // see BitExactNodes

	ctx       context.Context
	policy    Policy
	stageOf   map[*graph.Node]*Stage
	positions map[int]*index.Index
	marks     int
}

// Policy is what fusion needs to know of the schedules that will follow it.
type Policy interface {
	// StoreOperands overrules the general rules where a schedule reads an operand better than they expect.
	StoreOperands(o *Operands)

	// RowSplits says into how many parts a reduction cuts each row. If that is more than 1, a second kernel finishes the row.
	RowSplits(s index.Space) int

	// StaysPointwise reports whether a pointwise group has a schedule that is worth more than joining a reduction or a matmul.
	StaysPointwise(g *Group) bool

	// LaunchesGroups reports whether each group costs a launch, as it does anywhere but within a loop kernel.
	LaunchesGroups() bool
}

// Stage is a node that is computed in one place, with the expression that is inlined into it.
// It is stored only if something outside its group reads it.
type Stage struct {
	Node *graph.Node
	Kind Kind

	Reads      []Read
	Users      []*Stage
	Transposes []*graph.Node // those that the expression reads at its own position
	Bitcasts   []*graph.Node // in the expression
	Cost       int           // of the expression, roughly in instructions
	Extent     int           // the size of the largest node in it
	Const      bool          // it depends only on constant Params
	Output     bool

	Group  *Group
	Buffer *memory.Buffer // nil unless it is stored

	counts []*index.Index // the positions at which it takes long Iotas
	order  int
	live   LiveSet
	frees  bool // it is a stage so that what is live for it can be freed
}

// Kind says which schedule a stage or a group needs. Where two stages join, the greater kind is the group's.
type Kind uint8

// The kinds.
const (
	Input Kind = iota
	Pointwise
	Reduction
	MatMul
	Attention
	PrefixSum // or a scan by another op
	Sort
	Fourier
	Scatter
	Assembly // a buffer that is written a window at a time: an Update, or a Concat of many parts
	External // a launch of the caller's own kernel
	Words    // another stage's buffer under another type, with no launch
	Control  // a loop or a branch, within a loop kernel
	Result   // of either
)

const (
	maxInlineParts = 4  // a Concat of more is not worth choosing among for each element
	maxSmallParts  = 64 // unless it is so small that a launch for each part costs more
)

// KindOf is the kind of stage that n would be.
func KindOf(n *graph.Node) Kind {
	switch {
	case n.Op == graph.Param:
		return Input
	case len(n.Bodies) > 0:
		return Control
	case n.Op == graph.External:
		return External
	case n.Op == graph.Result:
		return Result
	case n.Op.Reduction():
		return Reduction
	case n.Op == graph.Words:
		return Words
	case n.Op == graph.MatMul, n.Op == graph.QuantisedMatMul:
		return MatMul
	case n.Op == graph.Attention, n.FlashOperands() > 0:
		return Attention
	case n.Op.Cumulates():
		return PrefixSum
	case n.Op == graph.Sort:
		return Sort
	case n.Op == graph.Fourier:
		return Fourier
	case n.Op.Scatters():
		return Scatter
	case n.Op == graph.Update, n.Op == graph.Concat && hasManyParts(n):
		return Assembly
	}
	return Pointwise
}

func hasManyParts(concat *graph.Node) bool {
	parts := len(concat.In)
	return parts > maxInlineParts && (parts > maxSmallParts || concat.Size()*parts > SmallTensor)
}

// IsPad reports whether n puts constants around one other node, and can be inlined.
func IsPad(n *graph.Node) bool {
	return n.Op == graph.Concat && !hasManyParts(n) && len(slices.DeleteFunc(slices.Clone(n.In), (*graph.Node).IsConst)) == 1
}

// Inside is what a view or a pad shows.
func Inside(n *graph.Node) *graph.Node {
	return n.In[slices.IndexFunc(n.In, func(in *graph.Node) bool { return len(n.In) == 1 || !in.IsConst() })]
}

// Read is one stage's use of another, at a position that depends on the reader's own.
type Read struct {
	From *Stage
	At   *index.Index // nil if it is of no use to fusion
}

// readFrom adds a read to the newest stage.
func (s *Stage) readFrom(from *Stage, at *index.Index) {
	s.Reads = append(s.Reads, Read{From: from, At: at})
	if len(from.Users) == 0 || from.Users[len(from.Users)-1] != s {
		from.Users = append(from.Users, s)
	}
}

// Domain is the number of positions at which the stage's expression is computed.
func (s *Stage) Domain() int {
	if s.Kind == Reduction {
		return s.Node.In[0].Size()
	}
	return s.Node.Size()
}

// StageOf returns the stage that n is, or nil if it is inlined.
func (p *Program) StageOf(n *graph.Node) *Stage { return p.stageOf[n] }

// Computes reports whether n is the given op, and is not another group's to compute.
func (p *Program) Computes(g *Group, n *graph.Node, op graph.Op) bool {
	return n.Op == op && (p.stageOf[n] == nil || p.stageOf[n].Group == g)
}
