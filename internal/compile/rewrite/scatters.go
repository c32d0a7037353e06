package rewrite

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
)

// mostWalked is the most indices that each of a GPU's lanes may walk in the time that the launches of a sort would take.
const mostWalked = 1 << 10

// SortScatters sorts the indices of a GPU's long scatters, so that lanes can share them. One with enough columns
// to fill the device is left as it is, since a lane for each column then does no more work than it must.
func SortScatters(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	gains := func(n *graph.Node) bool {
		return n.Op.Scatters() && n.In[1].Shape[1] > mostWalked && n.Shape[0]*n.Shape[2] < hw.LanesToFill()
	}
	if !hw.GPU || !slices.ContainsFunc(g.Nodes, gains) {
		return g
	}
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		if gains(n) {
			return n.WithSortedIndices()
		}
		return n
	}).Simplify()
}

// A scatter of single elements is worth transposing if so many rows share its indices, and it has so many updates in all.
const leastSharingRows, leastTransposedUpdates = 32, 1 << 14

// TransposeScatters turns a CPU's scatter along the last axis, such as the gradient of a Take, into one of whole vectors.
func TransposeScatters(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	gains := func(n *graph.Node) bool {
		if !n.Op.Scatters() || n.Shape[2] > 1 || n.In[1].Shape[0] > 1 || n.DType.Size() < 4 {
			return false
		}
		updates := n.In[2]
		return n.Shape[0] >= leastSharingRows && updates.Size() > leastTransposedUpdates && 2*updates.Size() >= n.Size()
	}
	if hw.GPU || hw.Interpreted() || !slices.ContainsFunc(g.Nodes, gains) {
		return g
	}
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		if !gains(n) {
			return n
		}
		return n.In[0].Transpose(2, 1, 0).Scatter(n.Combining().By, n.In[1], n.In[2].Transpose(2, 1, 0)).Transpose(2, 1, 0)
	}).Simplify()
}
