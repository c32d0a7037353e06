package fuse

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/pass"
)

// Two groups fuse when each of their stages reads the other's only at its own position or in its own row.
// That one rule gives elementwise chains, matmul epilogues, and softmax or a normalisation in one kernel.
// Groups that do not read one another are fused too (horizontal fusion), to share their loads or a launch.

const (
	maxReductions   = 8       // in a group: each may take its own pass over a row
	maxEpilogueCost = 96      // an epilogue is repeated for each element of a register tile
	maxSiblingCost  = 512     // unrelated work is joined only to save launches
	smallGroup      = 1 << 16 // positions that are not worth a launch of their own
	siblingTries    = 6
	maxCycleSearch  = 1024 // reads
)

// Fuse puts the stages into groups.
func (p *Program) Fuse() {
	grads := make(gradGroups)
	var update *Stage
	for _, s := range p.Stages {
		pass.StopIfDone(p.ctx)
		if grads.join(s) || p.joinLaunch(s) || p.joinUpdate(s, update) {
			continue
		}
		if s.Node.Op == graph.Update {
			update = s
		}
		g := &Group{Kind: s.Kind, Stages: []*Stage{s}, Size: s.Domain(), Cost: s.Cost, live: s.live}
		if s.Kind == Reduction {
			g.Space, g.Reductions = index.SpaceOf(s.Node), 1
		}
		s.Group = g
		for _, r := range s.Reads {
			g.depth = max(g.depth, r.From.Group.depth+1)
		}
		// The latest source goes first: once it has joined, the earlier ones may no longer close a cycle.
		for _, r := range slices.SortedFunc(slices.Values(s.Reads), func(x, y Read) int { return y.From.order - x.From.order }) {
			p.tryMerge(r.From.Group, s.Group)
		}
	}
	p.fuseSiblings()
	p.orderGroups()
}

// gradGroups has the first stage of each attention's gradient.
type gradGroups map[*graph.FlashAttrs]*Stage

// join puts s in the group of an earlier FlashGrad of the same attention, if it is one. They read the same stages, so that closes no cycle.
func (first gradGroups) join(s *Stage) bool {
	if s.Node.Op != graph.FlashGrad {
		return false
	}
	other := first[s.Node.Flash()]
	if other == nil || other.Const != s.Const {
		first[s.Node.Flash()] = s
		return false
	}
	s.Group = other.Group
	s.Group.Stages = append(s.Group.Stages, s)
	return true
}

// fuseSiblings joins groups of one size that read the same data, or that are too small to be worth a launch each.
func (p *Program) fuseSiblings() {
	earlier := make(map[int][]*Stage)
	for _, s := range p.Stages {
		if s.Group.Kind != Pointwise && s.Group.Kind != Reduction {
			continue
		}
		size := s.Group.Size
		others := earlier[size]
		if !p.joinSibling(s, others[max(0, len(others)-siblingTries):]) {
			earlier[size] = append(others, s)
		}
	}
}

// joinSibling reports whether s is now in the group of one of the others.
func (p *Program) joinSibling(s *Stage, others []*Stage) bool {
	g := s.Group
	for _, other := range slices.Backward(others) {
		h := other.Group
		worth := g.Cost+h.Cost <= maxSiblingCost && (g.Size <= smallGroup && g.Kind == h.Kind || sharesSource(s, h))
		if g == h || worth && p.tryMerge(h, g) {
			return true
		}
	}
	return false
}

func sharesSource(s *Stage, g *Group) bool {
	return slices.ContainsFunc(s.Reads, func(r Read) bool {
		return r.From.Node.Size() >= g.Size && slices.ContainsFunc(r.From.Users, func(u *Stage) bool { return u.Group == g })
	})
}

// tryMerge makes one group of two if a single kernel can compute both.
func (p *Program) tryMerge(x, y *Group) bool {
	if x == y || x.Const() != y.Const() {
		return false
	}
	if x.Kind < y.Kind {
		x, y = y, x
	}
	if !compatible(x, y) || x.Kind != Pointwise && y.Kind == Pointwise && p.policy.StaysPointwise(y) {
		return false
	}
	live := slices.DeleteFunc(slices.Clone(x.live.Union(y.live)), func(n *graph.Node) bool {
		return p.stageOf[n].Group == x || p.stageOf[n].Group == y
	})
	needsTooMuch := live.Excessive(y.Stages[0].Node.Bytes()) && live.bytes() > max(x.live.bytes(), y.live.bytes())
	if needsTooMuch || !p.readsAlign(x, y) || p.closesCycle(x, y) || p.closesCycle(y, x) {
		return false
	}
	x.live = live
	for _, s := range y.Stages {
		s.Group = x
	}
	few, many := bySize(x, y)
	added, depth := few.Stages, many.depth
	x.Stages = append(x.Stages, y.Stages...)
	x.Cost += y.Cost
	x.Reductions += y.Reductions
	x.updateDepth(depth, added)
	return true
}

func bySize(x, y *Group) (few, many *Group) {
	if len(x.Stages) > len(y.Stages) {
		return y, x
	}
	return x, y
}

// compatible reports whether y's stages fit the loops of x, whose kind is the greater.
func compatible(x, y *Group) bool {
	switch {
	case y.Kind == Reduction:
		return x.Kind == Reduction && x.Space == y.Space && x.Reductions+y.Reductions <= maxReductions
	case y.Kind != Pointwise:
		return false
	case x.Kind == Reduction:
		return y.Size == x.Size || y.Size == x.Space.Rows()
	case x.Kind == MatMul:
		return y.Size == x.Size && x.Cost-x.MatMul().Cost+y.Cost <= maxEpilogueCost
	}
	return x.Kind == Pointwise && y.Size == x.Size
}

// readsAlign reports whether every read between two groups is of a value that the reading lane
// would have in a register: that of its own position, or of its own row.
func (p *Program) readsAlign(x, y *Group) bool {
	aligned := func(reader *Stage, from *Group) bool {
		return !slices.ContainsFunc(reader.Reads, func(r Read) bool {
			return r.From.Group == from && !p.InPlace(reader, r) && !p.ownRow(x, reader, r)
		})
	}
	few, many := bySize(x, y)
	for _, s := range few.Stages {
		if !aligned(s, many) || slices.ContainsFunc(s.Users, func(u *Stage) bool { return u.Group == many && !aligned(u, few) }) {
			return false
		}
	}
	return true
}

// ownRow reports whether r takes the value of the reader's row in g.
// A row that is split is not finished until a second kernel, so it cannot be read that way.
func (p *Program) ownRow(g *Group, reader *Stage, r Read) bool {
	s := g.Space
	if g.Kind != Reduction || reader.Domain() != g.Size || r.From.Node.Size() != s.Rows() {
		return false
	}
	row := p.Flatten(p.Locate(p.position(g.Size), s.Outer, s.Length, s.Inner), s.Outer, 1, s.Inner)
	return r.At == row && p.policy.RowSplits(s) == 1
}

// closesCycle reports whether to may depend on from by way of a third group. A gradient reads values from the far
// end of the graph, so searching all that lies between would take quadratic time; past a bound it says yes.
func (p *Program) closesCycle(from, to *Group) bool {
	p.marks++
	budget := maxCycleSearch
	var reaches func(g *Group) bool
	reaches = func(g *Group) bool {
		for _, s := range g.Stages {
			for _, r := range s.Reads {
				next := r.From.Group
				budget--
				if budget < 0 || next == from && g != to {
					return true
				}
				if next != g && next.depth > from.depth && next.mark != p.marks {
					next.mark = p.marks
					if reaches(next) {
						return true
					}
				}
			}
		}
		return false
	}
	return to.depth > from.depth+1 && reaches(to)
}

// updateDepth restores the order of depths after stages were added to a group that had the given depth.
// It looks at the group's other stages only if that has to grow.
func (g *Group) updateDepth(had int, added []*Stage) {
	depth := had
	for _, s := range added {
		for _, r := range s.Reads {
			if r.From.Group != g {
				depth = max(depth, r.From.Group.depth+1)
			}
		}
	}
	if depth > had {
		added = g.Stages
	}
	g.deepen(depth, added)
}

// deepen sets g's depth, and puts the groups that use the given stages below it.
func (g *Group) deepen(depth int, stages []*Stage) {
	g.depth = depth
	for _, s := range stages {
		for _, u := range s.Users {
			if u.Group != nil && u.Group != g && u.Group.depth <= depth {
				u.Group.deepen(depth+1, u.Group.Stages)
			}
		}
	}
}
