package graph

import (
	"slices"
	"testing"

	"github.com/axle/axle/internal/dtype"
)

// A host that did not know the count would have to wait for the device at every step.
func TestBatchingKeepsALoopsTripCount(t *testing.T) {
	rows := NewParam(0, dtype.Float32, []int{4, 2})
	row := []*Node{RowOf(rows)}
	step := Function(row, func(carry []*Node) []*Node { return []*Node{carry[0].Apply(Sin)} })
	scan := Function(row, func(p []*Node) []*Node { return NewScan(Steps{Count: 9, Carries: 1}, step, p) })
	lowered, _ := New([]*Node{rows}, NewMap(scan, []*Node{rows}, nil)).Lower()

	batched := lowered.Outputs[0].In[0].Unmap()
	loop := batched.Nodes[slices.IndexFunc(batched.Nodes, func(n *Node) bool { return n.Op == While })]
	if trips, known := loop.Trips(); trips != 9 || !known {
		t.Errorf("want a While of 9 trips, not\n%v", batched)
	}
}
