package fuse

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// A decoder writes a token's key and its value at one place of two caches. Such Updates share a launch.

// joinUpdate puts s in the group of the latest Update, if that has the same place and nothing has read it yet.
// So it closes no cycle. latest may be nil.
func (p *Program) joinUpdate(s, latest *Stage) bool {
	if latest == nil || s.Node.Op != graph.Update || !p.policy.LaunchesGroups() || len(latest.Group.Stages) > 1 || s.Const != latest.Const {
		return false
	}
	x, y := s.Node, latest.Node
	samePlace := x.In[1] == y.In[1] && x.InRange() == y.InRange() && slices.Equal(x.Shape, y.Shape) && slices.Equal(x.In[2].Shape, y.In[2].Shape)
	if !samePlace || x.DType != y.DType || slices.ContainsFunc(latest.Users, func(u *Stage) bool { return u.order <= s.order }) {
		return false
	}
	g := latest.Group
	s.Group, g.Stages, g.Cost = g, append(g.Stages, s), g.Cost+s.Cost
	for _, r := range s.Reads {
		g.depth = max(g.depth, r.From.Group.depth+1)
	}
	return true
}
