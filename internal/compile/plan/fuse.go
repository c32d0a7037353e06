package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// group is the stages that one kernel computes. With a reduction among them, some have an element
// for each position of its space and some one for each row; otherwise they are all of one size.
type group struct {
	kind   kind
	stages []*stage // in order, once fusion is over
	size   int      // positions
	space  space    // of its reductions
	cost   int
	reach  int // the largest index that its launches compute, once it is scheduled

	held     held             // by its stages, of other groups
	verbatim map[*buffer]bool // once it is allocated

	reductions int
	depth      int // greater than that of every group it reads
	mark       int
}

// space is a reduction's input seen as [outer length inner]. Each pair of outer and inner is a row.
type space struct{ outer, length, inner int }

func (s space) rows() int { return s.outer * s.inner }

// spaceOf takes a reduction's length to be its last run of axes, which after preparation is all of them.
func spaceOf(n *graph.Node) space {
	from := n.In[0].Shape
	last := n.Axes[len(n.Axes)-1]
	first := last
	for first > 0 && n.Shape[first-1] == 1 {
		first--
	}
	return space{graph.Size(from[:first]), graph.Size(from[first : last+1]), graph.Size(from[last+1:])}
}

const (
	maxReductions   = 8   // in a group: each may take its own pass over a row
	maxEpilogueCost = 96  // an epilogue is repeated for each element of a register tile
	maxSiblingCost  = 512 // unrelated work is joined only to save launches
	smallGroup      = 1 << 16
	siblingTries    = 6
	longestSearch   = 1024 // reads
)

// fuse puts the stages into groups, and returns those in an order in which they can run.
func (p *planner) fuse() []*group {
	for _, s := range p.stages {
		graph.StopIfDone(p.ctx)
		g := &group{kind: s.kind, stages: []*stage{s}, size: s.domain(), cost: s.cost, held: s.held}
		if s.kind == reduction {
			g.space, g.reductions = spaceOf(s.node), 1
		}
		s.group = g
		for _, r := range s.reads {
			g.depth = max(g.depth, r.from.group.depth+1)
		}
		// The latest source goes first: once it has joined, the earlier ones may no longer close a cycle.
		for _, r := range slices.SortedFunc(slices.Values(s.reads), func(x, y read) int { return y.from.order - x.from.order }) {
			p.tryMerge(r.from.group, s.group)
		}
	}
	p.fuseSiblings()
	return p.order()
}

// fuseSiblings joins groups of one size that read the same data, or that are too small to be worth a launch each.
func (p *planner) fuseSiblings() {
	earlier := make(map[int][]*stage)
	for _, s := range p.stages {
		g := s.group
		if g.kind != pointwise && g.kind != reduction {
			continue
		}
		others := earlier[g.size]
		merged := false
		for _, other := range slices.Backward(others[max(0, len(others)-siblingTries):]) {
			h := other.group
			worth := g.cost+h.cost <= maxSiblingCost && (g.size <= smallGroup && g.kind == h.kind || sharesSource(s, h))
			if merged = g == h || worth && p.tryMerge(h, g); merged {
				break
			}
		}
		if !merged {
			earlier[g.size] = append(others, s)
		}
	}
}

func sharesSource(s *stage, g *group) bool {
	return slices.ContainsFunc(s.reads, func(r read) bool {
		return r.from.node.Size() >= g.size && slices.ContainsFunc(r.from.users, func(u *stage) bool { return u.group == g })
	})
}

// tryMerge makes one group of two if a single kernel can compute both.
func (p *planner) tryMerge(x, y *group) bool {
	if x == y || x.stages[0].once != y.stages[0].once {
		return false
	}
	if x.kind < y.kind {
		x, y = y, x
	}
	if !compatible(x, y) {
		return false
	}
	both := slices.DeleteFunc(slices.Clone(x.held.union(y.held)), func(n *graph.Node) bool { return p.stageOf[n].group == x || p.stageOf[n].group == y })
	hoards := both.excessive(y.stages[0].node.Bytes()) && both.bytes() > max(x.held.bytes(), y.held.bytes())
	if hoards || !p.readsAlign(x, y) || p.detour(x, y) || p.detour(y, x) {
		return false
	}
	x.held = both
	for _, s := range y.stages {
		s.group = x
	}
	few, many := x, y
	if len(few.stages) > len(many.stages) {
		few, many = many, few
	}
	added, depth := few.stages, many.depth
	x.stages = append(x.stages, y.stages...)
	x.cost += y.cost
	x.reductions += y.reductions
	x.settleDepth(depth, added)
	return true
}

// compatible reports whether y's stages fit the loops of x, whose kind is the greater.
func compatible(x, y *group) bool {
	switch {
	case y.kind == reduction:
		return x.kind == reduction && x.space == y.space && x.reductions+y.reductions <= maxReductions
	case y.kind != pointwise:
		return false
	case x.kind == reduction:
		return y.size == x.size || y.size == x.space.rows()
	case x.kind == product:
		return y.size == x.size && x.cost-x.product().cost+y.cost <= maxEpilogueCost
	}
	return x.kind == pointwise && y.size == x.size
}

func (g *group) product() *stage {
	return g.stages[slices.IndexFunc(g.stages, func(s *stage) bool { return s.kind == product })]
}

// readsAlign reports whether every read between two groups is of a value that the reading lane
// would have in hand: that of its own position, or of its own row.
func (p *planner) readsAlign(x, y *group) bool {
	align := func(reader *stage, from *group) bool {
		return !slices.ContainsFunc(reader.reads, func(r read) bool {
			return r.from.group == from && !p.inPlace(reader, r) && !p.ownRow(x, reader, r)
		})
	}
	few, many := x, y
	if len(few.stages) > len(many.stages) {
		few, many = many, few
	}
	for _, s := range few.stages {
		if !align(s, many) || slices.ContainsFunc(s.users, func(u *stage) bool { return u.group == many && !align(u, few) }) {
			return false
		}
	}
	return true
}

// inPlace reports whether r takes just the element at the reader's own position.
func (p *planner) inPlace(reader *stage, r read) bool {
	return r.from.node.Size() == reader.domain() && r.at == p.position(reader.domain())
}

// ownRow reports whether r takes the value of the reader's row in g. A row that several groups
// of lanes share is not finished until a second kernel, so it cannot be read that way.
func (p *planner) ownRow(g *group, reader *stage, r read) bool {
	if g.kind != reduction || reader.domain() != g.size || r.from.node.Size() != g.space.rows() {
		return false
	}
	s := g.space
	row := p.flatten(p.locate(p.position(g.size), s.outer, s.length, s.inner), s.outer, 1, s.inner)
	return r.at == row && p.piecesFor(s) == 1
}

// detour reports whether to may depend on from by way of a third group. A gradient reads values from the far
// end of the graph, so searching all that lies between would take quadratic time; past a bound it says yes.
func (p *planner) detour(from, to *group) bool {
	p.marks++
	budget := longestSearch
	var reaches func(g *group) bool
	reaches = func(g *group) bool {
		for _, s := range g.stages {
			for _, r := range s.reads {
				next := r.from.group
				if budget--; budget < 0 || next == from && g != to {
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

// settleDepth restores the order of depths after stages were added to a group that had the given depth.
// It looks at the others only if that has to grow.
func (g *group) settleDepth(had int, added []*stage) {
	depth := had
	for _, s := range added {
		for _, r := range s.reads {
			if r.from.group != g {
				depth = max(depth, r.from.group.depth+1)
			}
		}
	}
	if depth > had {
		added = g.stages
	}
	g.deepen(depth, added)
}

// deepen sets g's depth, and puts the groups that use the given stages below it.
func (g *group) deepen(depth int, stages []*stage) {
	g.depth = depth
	for _, s := range stages {
		for _, u := range s.users {
			if u.group != nil && u.group != g && u.group.depth <= depth {
				u.group.deepen(depth+1, u.group.stages)
			}
		}
	}
}

// order keeps the program's own order, but leaves to the end the groups that could overwrite an input
// and that nothing waits for: the input's other readers then come first.
func (p *planner) order() []*group {
	p.marks++
	var ordered []*group
	var place func(g *group)
	place = func(g *group) {
		if g.mark == p.marks || g.kind == input {
			return
		}
		g.mark = p.marks
		slices.SortFunc(g.stages, func(x, y *stage) int { return x.order - y.order })
		for _, s := range g.stages {
			for _, r := range s.reads {
				place(r.from.group)
			}
		}
		ordered = append(ordered, g)
	}
	late := make(map[*group]bool)
	for _, s := range p.stages {
		updates := func(r read) bool { return r.from.kind == input && p.inPlace(s, r) && s.kind == pointwise }
		late[s.group] = late[s.group] || slices.ContainsFunc(s.reads, updates)
	}
	for _, s := range p.stages {
		late[s.group] = late[s.group] && !s.frees
	}
	for _, last := range []bool{false, true} {
		for _, s := range p.stages {
			if late[s.group] == last {
				place(s.group)
			}
		}
	}
	return ordered
}
