package fuse

import (
	"slices"

	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/ints"
)

// Group is the stages that one kernel computes. With a reduction among them, some have an element
// for each position of its space and some one for each row; otherwise they are all of one size.
type Group struct {
	Kind       Kind
	Stages     []*Stage    // in order, once fusion is over
	Size       int         // positions
	Space      index.Space // of its reductions
	Reductions int
	Cost       int

	BitExact map[*memory.Buffer]bool // those that it must load or store as integers, once it is allocated
	MaxIndex int                     // the largest that its launches compute, once it is scheduled

	live  LiveSet // for its stages, of other groups
	depth int     // greater than that of every group it reads
	mark  int
}

// Const reports whether the group depends only on constant Params.
func (g *Group) Const() bool { return g.Stages[0].Const }

// MatMul returns the stage that gives a group that kind.
func (g *Group) MatMul() *Stage {
	return g.Stages[slices.IndexFunc(g.Stages, func(s *Stage) bool { return s.Kind == MatMul })]
}

// WidestElement is the bytes of the largest element that the group loads or stores in bulk.
func (g *Group) WidestElement() int {
	size := 1
	for _, s := range g.Stages {
		size = max(size, s.Node.DType.Size())
		for _, r := range s.Reads {
			if r.From.Node.Size()*64 >= g.Size {
				size = max(size, r.From.Node.DType.Size())
			}
		}
	}
	return size
}

// Contiguous is the longest run of the group's positions within which no read jumps.
func (g *Group) Contiguous() int { return g.ContiguousRuns(1) }

// ContiguousRuns is Contiguous for a schedule that takes so many positions as one, and counts in those. The width must divide Contiguous.
func (g *Group) ContiguousRuns(width int) int {
	length := g.Size
	seen := make(map[*index.Index]bool)
	isPosition := func(t index.Term) bool { return t.Kind == index.Variable && !t.Guarded }
	var cut func(ix *index.Index)
	cut = func(ix *index.Index) {
		seen[ix] = true
		for _, t := range ix.Terms {
			switch {
			case t.Of == nil || t.By == width && slices.ContainsFunc(t.Of.Terms, isPosition):
			case slices.ContainsFunc(t.Of.Terms, isPosition):
				length = ints.GCD(length, t.By)
			case !seen[t.Of]:
				cut(t.Of)
			}
		}
	}
	for _, s := range g.Stages {
		for _, r := range s.Reads {
			if r.At != nil {
				cut(r.At)
			}
		}
	}
	ofReads := length
	for _, s := range g.Stages {
		for _, at := range s.counts {
			cut(at)
		}
	}
	if length < longCount {
		length = ofReads
	}
	return length / width
}

// Allocate gives a buffer to each of g's stages that another group reads.
func (p *Program) Allocate(g *Group) {
	for _, s := range g.Stages {
		if s.Buffer == nil && slices.ContainsFunc(s.Users, func(u *Stage) bool { return u.Group != g }) {
			s.Buffer = memory.NewBuffer(s.Node.DType, s.Node.Size())
		}
	}
	g.BitExact = p.bitExactBuffers(g)
}
