package fuse

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/pass"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// These bound the inlining of an expression that is used more than once.
const (
	CheapCost     = 4       // it may be repeated if it reads a single buffer besides scalars, or is a scalar
	CheapMaskCost = 16      // it may be repeated if it reads none
	SmallTensor   = 1 << 14 // up to this many elements, repeating any expression costs less than a launch
)

// sharedLoad is the number of elements from which a value that they all read costs nothing to load.
const sharedLoad = 16

// Usage says how a node's consumers use it, seen through views.
type Usage struct {
	Count      int
	Broadcast  bool // each element is read more than once
	Repeated   bool // and so often in all that storing it repays a launch
	Multiplied bool // by a MatMul
	Windowed   bool // by overlapping Windows, which multiply the cost of every guard
}

func (p *Program) usages(g *graph.Graph, isOutput map[*graph.Node]bool) map[*graph.Node]Usage {
	free := 0 // elements that cost less to repeat than to store
	if p.policy.LaunchesGroups() {
		free = SmallTensor
	}
	all := make(map[*graph.Node]Usage, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		passed := Usage{Count: 1}
		if (n.Op.View() || storesNarrow(n, all[n])) && !isOutput[n] {
			passed = all[n]
		}
		for i, in := range n.In {
			if repeatsInput(n, i) {
				continue
			}
			grows := (n.Op == graph.Broadcast || n.Op == graph.Gather || n.Op == graph.Windows) && n.Size() > in.Size()
			if n.Op == graph.Gather && i == 1 && n.WindowStart() != nil { // stored, they would hide that the elements are adjacent
				grows = false
			}
			multiplies := KindOf(n) == MatMul || i < n.FlashOperands()
			u := all[in]
			all[in] = Usage{
				Count:      u.Count + passed.Count,
				Broadcast:  u.Broadcast || passed.Broadcast || grows,
				Repeated:   u.Repeated || passed.Repeated || grows && n.Size() > free || multiplies,
				Multiplied: u.Multiplied || passed.Multiplied || multiplies,
				Windowed:   u.Windowed || passed.Windowed || n.Op == graph.Windows && passed.Multiplied && grows,
			}
		}
	}
	return all
}

// storesNarrow reports whether n is a widening that each reader repeats, so that what is stored has 16 bits.
// A matmul is the exception, since its tiles are copied fastest as they are.
func storesNarrow(n *graph.Node, u Usage) bool { return n.Widens() && !u.Multiplied }

// repeatsInput reports whether n's input i is an earlier one again, at the same position, as in x*x.
func repeatsInput(n *graph.Node, i int) bool {
	return n.Op.Elementwise() && slices.Index(n.In, n.In[i]) < i
}

// expression is what computing a node takes, down to the nearest stages.
type expression struct {
	cost, loads       int
	scalars           int // those of the loads that are the same for every element
	ownCost, ownBytes int // of the cost and the loads, leaving out what many elements share
	afterMatMul       bool
	afterReduction    bool
	afterWide         bool // it reads a pointwise stage of Float32 at its own position
	live              LiveSet
}

func expressionOf(n *graph.Node, known map[*graph.Node]expression) expression {
	x := expression{cost: n.Op.Cost(), ownCost: n.Op.Cost()}
	for i, in := range n.In {
		if repeatsInput(n, i) {
			continue
		}
		of := known[in]
		x.cost += of.cost
		x.loads += of.loads
		x.scalars += of.scalars
		if n.Op != graph.Broadcast || n.Size() < sharedLoad*in.Size() {
			x.ownCost, x.ownBytes = x.ownCost+of.ownCost, x.ownBytes+of.ownBytes
		}
		x.live = x.live.Union(of.live)
		x.afterMatMul = x.afterMatMul || of.afterMatMul
		x.afterWide = x.afterWide || of.afterWide && (n.Op.Elementwise() || n.Op == graph.Reshape)
		x.afterReduction = x.afterReduction || of.afterReduction && in.Size() == n.Size()
	}
	return x
}

// loadOf is the expression that reads a stage, whose own is x.
func loadOf(s *Stage, x expression) expression {
	load := expression{
		loads:          1,
		ownBytes:       s.Node.DType.Size(),
		scalars:        ints.Bit(s.Node.Size() == 1),
		afterMatMul:    s.Kind == MatMul,
		afterWide:      s.Kind == Pointwise && s.Node.DType == dtype.Float32 && !s.Output,
		afterReduction: s.Kind == Reduction || s.Kind == Pointwise && x.afterReduction,
	}
	if !s.Output && !s.Const {
		load.live = LiveFor(s.Node)
	}
	return load
}

// cheap reports whether x, which computes n, is better repeated than stored.
func (x expression) cheap(n *graph.Node, u Usage) bool {
	switch {
	case u.Windowed && x.loads > 0:
		return false
	case x.afterMatMul && u.Multiplied: // better the epilogue of one matmul than the prologue of the next
		return false
	case x.afterReduction && u.Multiplied: // such as a mean's division, which joins the kernel that sums
		return false
	case x.loads == 0:
		return x.cost <= CheapMaskCost
	case n.DType == dtype.Float32 && x.ownBytes == 2 && !u.Repeated && x.ownCost <= CheapCost: // such as a norm of 16-bit floats, which its gradient needs
		return true
	}
	return x.cost <= CheapCost && (x.loads-x.scalars <= 1 || n.Size() == 1)
}

// worthStoring reports whether a node that could be inlined is better made a stage.
func (p *Program) worthStoring(n *graph.Node, x expression, u Usage) bool {
	switch {
	case n.Op == graph.Concat && x.loads > maxSmallParts: // a chain of them would visit every part for each element
		return true
	case storesNarrow(n, u):
		return false
	case n.Op == graph.Cast && n.DType.IsHalf() && x.afterWide && p.policy.LaunchesGroups(): // it joins that stage, which then need not be stored
		return true
	case n.Op.View():
		return u.Repeated && !u.Multiplied && p.policy.LaunchesGroups() && index.IsStrided(n)
	}
	// What follows from a reduction joins its kernel, so it is a stage at any size.
	reused := u.Count > 1 || u.Repeated || u.Broadcast && x.afterReduction
	return reused && !x.cheap(n, u)
}

// FindStages picks the stages of g, among them the given outputs, and works out what each reads.
// The stages that depend only on g's constant Params are marked Const if prepack is set.
func FindStages(ctx context.Context, g *graph.Graph, outputs []*graph.Node, policy Policy, prepack bool) *Program {
	p := &Program{
		Algebra: index.NewAlgebra(), ctx: ctx, policy: policy,
		stageOf: make(map[*graph.Node]*Stage), positions: make(map[int]*index.Index),
	}
	isOutput := make(map[*graph.Node]bool, len(outputs))
	for _, n := range outputs {
		isOutput[n] = true
	}
	earlierReads := findAntidependences(g)
	g = sequenced(g, earlierReads)
	usages := p.usages(g, isOutput)
	overruled := p.operandStages(g, usages)
	for _, reads := range earlierReads {
		for _, n := range reads {
			overruled[n] = true
		}
	}

	expressions := make(map[*graph.Node]expression, len(g.Nodes))
	for _, n := range g.Nodes {
		x, kind := expressionOf(n, expressions), KindOf(n)
		frees := n.Op.Elementwise() && x.live.Excessive(n.Bytes())
		stored, decided := overruled[n]
		if !decided {
			stored = frees || p.worthStoring(n, x, usages[n])
		}
		if n.Size() > 0 && (kind != Pointwise || isOutput[n] || stored) {
			pass.StopIfDone(ctx)
			s := &Stage{Node: n, Kind: kind, Cost: x.cost, Output: isOutput[n], order: len(p.Stages), live: x.live, frees: frees}
			p.findReads(s)
			for _, earlier := range earlierReads[n] {
				s.readFrom(p.stageOf[earlier], nil)
			}
			s.Const = prepack && g.IsConstParam(n) || s.readsOnlyConstants()
			p.Stages = append(p.Stages, s)
			p.stageOf[n] = s
			x = loadOf(s, x)
		}
		expressions[n] = x
	}
	return p
}

func (s *Stage) readsOnlyConstants() bool {
	return len(s.Reads) > 0 && !s.Output && s.Kind != External && !slices.ContainsFunc(s.Reads, func(r Read) bool { return !r.From.Const })
}
