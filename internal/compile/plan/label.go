package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// label describes a launch of g to people: the kernel, the shapes it works on, and the ops that stand out in it.
// It also returns the dtype of those operands.
func (p *planner) label(g *group, kernel string) (string, dtype.T) {
	main := g.stages[len(g.stages)-1].node
	if main == nil || p.team != nil {
		return kernel, 0
	}
	operands := []*graph.Node{main}
	if i := slices.IndexFunc(g.stages, func(s *stage) bool { return s.kind == product || s.kind == reduction }); i >= 0 {
		operands = g.stages[i].node.In
	}
	if main.Op == graph.Attend {
		operands = main.In[:attendedFactors]
	}
	words := []string{kernel, operands[0].Type()}
	for _, n := range operands[1:] {
		words[1] += fmt.Sprint("x", n.Shape)
	}
	budget := 128 // operands, since a label must cost little beside its kernel
	var walk func(n *graph.Node)
	walk = func(n *graph.Node) {
		for _, in := range n.In {
			if budget <= 0 {
				break
			}
			if budget--; p.stageOf[in] == nil {
				walk(in)
			}
		}
		if name := n.Op.String(); standsOut(n) && !slices.Contains(words, name) {
			words = append(words, name)
		}
	}
	for _, s := range g.stages {
		walk(s.node)
	}
	return strings.Join(words, " "), operands[0].DType
}

func standsOut(n *graph.Node) bool {
	return costOf(n) > cheapCost || n.Op.Reduction() ||
		slices.Contains([]graph.Op{graph.Windows, graph.Gather, graph.Concat, graph.Transpose}, n.Op)
}
