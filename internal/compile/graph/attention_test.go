package graph

import (
	"testing"

	"github.com/axle/axle/internal/dtype"
)

func TestCausalPositionsDoNotOverflow(t *testing.T) {
	const queries, keys = 2, 1<<31 + 8
	like := []*Node{NewParam(0, dtype.Float32, []int{1, queries, 1}), NewParam(1, dtype.Float32, []int{1, keys, 1})}
	g := Function(like, func(p []*Node) []*Node {
		return []*Node{NewAttention(Scoring{Scale: 1, Causal: true, Past: keys - queries}, p[0], p[1], p[1], nil).Decompose()}
	}).Verified("decomposing")
	for _, n := range g.Nodes {
		if n.DType == dtype.Int32 {
			t.Fatalf("%d keys are numbered in %v:\n%v", keys, n.DType, g)
		}
	}
}
