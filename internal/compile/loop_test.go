package compile_test

import (
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
)

func TestFunctionsOfScalarsStayOutOfALoopKernelsSweeps(t *testing.T) {
	onTargets(t, 0, func(x, y *graph.Node) []*graph.Node {
		in := nodes(x.Slice(0, 0, 1).Slice(1, 0, 3), y.Slice(0, 0, 8).Reshape(1, 8*side))
		body := graph.Function(in, func(p []*graph.Node) []*graph.Node {
			logScale := p[0].Slice(1, 1, 2).Apply(graph.Log).BroadcastTo(p[1].Shape...)
			return nodes(p[0].Add(p[1].Sub(logScale).Apply(graph.Exp).Reduce(graph.Sum, 1).BroadcastTo(1, 3)))
		})
		return graph.NewScan(graph.Steps{Count: 100, Carries: 1}, body, in)
	}, func(t *testing.T, p *plan.Plan) {
		depths := make(map[kernel.Op]int) // the deepest of each op, in blocks
		for _, step := range p.Steps {
			depth := 0
			for _, in := range kernel.Optimise(step.Kernel).Body {
				switch depths[in.Op] = max(depths[in.Op], depth); in.Op {
				case kernel.If, kernel.For, kernel.Loop:
					depth++
				case kernel.End:
					depth--
				}
			}
		}
		if depths[kernel.Log] == 0 || depths[kernel.Log] >= depths[kernel.Exp] {
			t.Errorf("the scalar's Log is %d blocks deep, and the elements' Exp %d", depths[kernel.Log], depths[kernel.Exp])
		}
	})
}
