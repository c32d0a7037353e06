package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// So many uses of each element repay putting an operand in order.
const (
	reorderedReuse = 1024 // in every run
	keptReuse      = 128  // once, at the cost of a second copy; weights that are used less are most of a network's memory
)

// operandStagesGPU is a GPU's part of operandStages.
func operandStagesGPU(g *graph.Graph, wanted map[*graph.Node]demand, fixed, stored map[*graph.Node]bool) {
	for _, n := range g.Nodes {
		if d := wanted[n]; d.windowed || d.repeated {
			guardPadding(n, stored)
		}
		if n.Op != graph.MatMul {
			continue
		}
		last := len(n.Shape) - 1
		for side, operand := range unshaped(n.In) {
			if _, settled := stored[operand]; settled || !scattersBothWays(operand, n.In[side].Shape[last]) {
				continue
			}
			source, reuse := unshaped(operand.In)[0], n.Shape[last-side]
			// A view may be far larger than what it views.
			if !isView(source) && (fixed[source] && reuse >= keptReuse || reuse >= reorderedReuse) {
				stored[operand] = true
			}
		}
	}
}

// guardPadding stores what n pads instead of n, if its readers can test whole vectors. That costs less than a launch.
func guardPadding(n *graph.Node, stored map[*graph.Node]bool) {
	var pads []*graph.Node
	for isPad(n) {
		if n.DType.Bytes(graph.Size(n.Shape[n.Axis+1:]))%gpuAccess != 0 {
			return
		}
		pads, n = append(pads, n), unshaped([]*graph.Node{insideOf(n)})[0]
	}
	if len(pads) == 0 || scatters(n) {
		return
	}
	for _, pad := range pads {
		stored[pad] = false
	}
	stored[n] = true
}

// scattersBothWays reports whether n, seen as matrices with the given number of columns, is a Transpose that is
// contiguous along neither side. A convolution's weights are.
func scattersBothWays(n *graph.Node, columns int) bool {
	if !scatters(n) {
		return false
	}
	inner := 1
	for _, a := range slices.Backward(axesOf(n)) {
		if a.stride == 1 && inner == columns {
			return false
		}
		inner *= a.size
	}
	return true
}
