package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// operandStages overrules findStages where the reader of an operand does better than the general rules expect.
// A node in the result is a stage if it maps to true, and otherwise only if it has to be.
func (p *planner) operandStages(g *graph.Graph, wanted map[*graph.Node]demand) map[*graph.Node]bool {
	stored := make(map[*graph.Node]bool)
	inline := func(n *graph.Node) {
		if !stored[n] {
			stored[n] = false
		}
	}
	fixed := fixedNodes(g)
	for _, n := range g.Nodes {
		for _, in := range n.In {
			if n.Op != graph.MatMul || !fixed[in] {
				continue
			}
			for _, step := range widening(in) {
				if inline(step); step.DType.Size() < in.DType.Size() && shuffles(step) {
					stored[step] = true // in the product's order, and still narrow
				}
			}
		}
		// A pad that something else reads, as the weights' gradient does, is stored in any case.
		if pd := p.paddedOperand(n); pd != nil && !slices.ContainsFunc(pd.path, func(n *graph.Node) bool { return wanted[n].uses > 1 }) {
			stored[pd.source] = true
			for _, above := range pd.path {
				inline(above)
			}
		}
		// A pool reads each element a few times, which costs less under guards than copying it.
		if d := wanted[n]; isPad(n) && n.Size() > smallBroadcast && d.repeated && !d.multiplied && !p.target.GPU && p.team == nil {
			inline(n)
			for n = insideOf(n); isPad(n); n = insideOf(n) {
				inline(n)
			}
			stored[unshaped([]*graph.Node{n})[0]] = true
		}
	}
	if p.target.GPU && p.team == nil {
		operandStagesGPU(g, wanted, fixed, stored)
	}
	return stored
}
