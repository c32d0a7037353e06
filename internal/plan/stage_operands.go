package plan

import "github.com/axle/axle/internal/graph"

// operandStages overrules findStages where the reader of an operand does better than the general rules expect.
// A node in the result is a stage if it maps to true, and otherwise only if it has to be.
func (p *planner) operandStages(g *graph.Graph, wanted map[*graph.Node]demand) map[*graph.Node]bool {
	stored := make(map[*graph.Node]bool)
	inline := func(n *graph.Node) { stored[n] = stored[n] || false }
	for _, n := range g.Nodes {
		if pd := p.paddedOperand(n); pd != nil {
			stored[pd.source] = true
			for _, above := range pd.path {
				if wanted[above].uses == 1 {
					inline(above)
				}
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
	return stored
}
