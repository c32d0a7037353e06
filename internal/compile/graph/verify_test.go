package graph

import (
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func TestVerifierFindsDamage(t *testing.T) {
	if !verify.Enabled {
		t.Error("tests should run with the verifiers on")
	}
	for says, damage := range map[string]func(g *Graph, sum, loop *Node){
		"comes after it":        func(g *Graph, _, _ *Node) { slices.Reverse(g.Nodes) },
		"listed twice":          func(g *Graph, sum, _ *Node) { g.Nodes = append(g.Nodes, sum) },
		"nothing uses":          func(g *Graph, sum, _ *Node) { g.Outputs = []*Node{sum} },
		"parameter 0":           func(g *Graph, _, _ *Node) { slices.Reverse(g.Params) },
		"do not agree":          func(_ *Graph, sum, _ *Node) { sum.DType = dtype.Float64 },
		"attributes":            func(_ *Graph, _, loop *Node) { loop.Attrs = Position(0) },
		"does not use":          func(_ *Graph, _, loop *Node) { loop.Bits = 1 },
		"lacks an input":        func(_ *Graph, _, loop *Node) { loop.In = nil },
		"is not a value":        func(g *Graph, _, loop *Node) { g.Outputs = append(g.Outputs, loop) },
		"in its body: output 1": func(_ *Graph, sum, loop *Node) { loop.Bodies[0].Outputs[1] = sum },
	} {
		var sum, loop *Node
		g := Function([]*Node{NewParam(0, dtype.Bool, nil), NewParam(1, dtype.Float32, []int{3})}, func(p []*Node) []*Node {
			sum = p[1].Add(p[1])
			body := Function(p, func(p []*Node) []*Node { return []*Node{p[0].Apply(Not), p[1].Apply(Exp)} })
			results := NewWhile(body, []*Node{p[0], sum}, nil)
			loop = results[0].In[0]
			return results
		})
		expect.OK(t, g.Verify())
		damage(g, sum, loop)
		expect.Error(t, g.Verify(), nil, says)
	}
}
