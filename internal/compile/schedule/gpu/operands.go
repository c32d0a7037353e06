package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
)

// So many uses of each element repay storing an operand in the order in which a matmul reads it.
const (
	reorderedReuse = 1024 // in every run
	prepackedReuse = 128  // once, at the cost of a second copy; weights that are used less are most of a network's memory
)

func (t *target) StoreOperands(o *fuse.Operands) {
	for _, n := range o.Graph.Nodes {
		if u := o.Usage[n]; u.Windowed || u.Repeated {
			t.guardPadding(n, o.Stored)
		}
		if n.Op == graph.FlashAttention && t.decodesBriefly(n.Flash()) && o.Usage[n.In[0].BehindViews()].Count == 1 {
			o.Inline(n.In[0].BehindViews())
		}
		if n.Op != graph.MatMul {
			continue
		}
		last := len(n.Shape) - 1
		for side, in := range n.In {
			operand := in.Unshaped()
			if _, decided := o.Stored[operand]; decided || !stridedBothWays(operand, in.Shape[last]) {
				continue
			}
			source, reuse := operand.In[0].Unshaped(), n.Shape[last-side]
			// A view may be far larger than what it views.
			if !source.Op.View() && (o.IsConst[source] && reuse >= prepackedReuse || reuse >= reorderedReuse) {
				o.Stored[operand] = true
			}
		}
	}
	if len(t.hw.Matrices) > 0 {
		o.StorePlain(t.hw.Pipelines != nil)
	}
}

// guardPadding stores what n pads instead of n, if its readers can test whole vectors. That costs less than a launch.
func (t *target) guardPadding(n *graph.Node, stored map[*graph.Node]bool) {
	var pads []*graph.Node
	for ; fuse.IsPad(n); n = fuse.Inside(n).Unshaped() {
		if n.DType.Bytes(graph.Size(n.Shape[n.Axis+1:]))%t.hw.Costs.AccessBytes != 0 {
			return
		}
		pads = append(pads, n)
	}
	if len(pads) == 0 || index.IsStrided(n) {
		return
	}
	for _, pad := range pads {
		stored[pad] = false
	}
	stored[n] = true
}

// stridedBothWays reports whether n, seen as matrices with the given number of columns, is a Transpose that is
// contiguous along neither side. A convolution's weights are.
func stridedBothWays(n *graph.Node, columns int) bool {
	if !index.IsStrided(n) {
		return false
	}
	inner := 1
	for _, a := range slices.Backward(index.AxesOf(n)) {
		if a.Stride == 1 && inner == columns {
			return false
		}
		inner *= a.Size
	}
	return true
}
