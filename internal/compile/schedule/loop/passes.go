package loop

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/pass"
	"github.com/axle/axle/internal/compile/rewrite"
)

// passes prepares each graph that is written into a loop kernel.
var passes = pass.NewTable([]pass.Pass[*graph.Graph]{
	{Name: "unmap", Run: unmap},
	{Name: "expand-matmuls", Run: expandMatMuls, After: []string{"unmap"}},
	{Name: "sink-transposes", Run: rewrite.SinkTransposes},
	{Name: "normal-forms", Run: rewrite.NormalForms, After: []string{"expand-matmuls"}},
}...)

// unmap makes every Map work on all its rows at once.
func unmap(g *graph.Graph) *graph.Graph {
	isMap := func(n *graph.Node) bool { return n.Op == graph.Map }
	for slices.ContainsFunc(g.Nodes, isMap) {
		g = g.RewriteControl(func(n *graph.Node) []*graph.Node {
			if isMap(n) {
				return n.Unmap().Inline(n.In)
			}
			return nil
		})
	}
	return g
}

// expandMatMuls makes each a sum of products. Those in a loop kernel are too small for tiles.
func expandMatMuls(g *graph.Graph) *graph.Graph {
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		if n.Op != graph.MatMul {
			return n
		}
		last := len(n.Shape) - 1
		batch, m, k, columns := graph.Size(n.Shape[:last-1]), n.Shape[last-1], n.In[0].Shape[last], n.Shape[last]
		x := n.In[0].Widen().Reshape(batch, m, k, 1).BroadcastTo(batch, m, k, columns)
		y := n.In[1].Widen().Reshape(batch, 1, k, columns).BroadcastTo(batch, m, k, columns)
		return x.Mul(y).Reduce(graph.Sum, 2).Reshape(n.Shape...).Cast(n.DType)
	}).Simplify()
}
