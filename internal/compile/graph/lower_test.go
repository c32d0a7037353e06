package graph

import (
	"slices"
	"testing"

	"github.com/axle/axle/internal/dtype"
)

func TestLowerMergesChecksAndDropsThoseThatCannotFail(t *testing.T) {
	at := NewParam(0, dtype.Int32, []int{3})
	check := func(x *Node, limit int) *Node { return x.Check(limit, x, nil) }
	checked := []*Node{check(at, 5), check(at.Slice(0, 0, 0), 5), check(at, 6), check(at, 5)}
	lowered, flags := New([]*Node{at}, checked).Lower()
	if !slices.Equal(flags, []int{0, -1, 1, 0}) || len(lowered.Outputs) != len(checked)+2 || lowered.HasChecks() {
		t.Errorf("flags %v for\n%v", flags, lowered)
	}
}

func TestLowerKeepsOnlyTheStateThatIsNeeded(t *testing.T) {
	like := slices.Repeat([]*Node{NewParam(0, dtype.Float32, []int{2})}, 3)
	body := Function(like, func(c []*Node) []*Node {
		return []*Node{c[0].Add(c[1]), c[1].Apply(Sin), c[2].Apply(Exp), c[0].Apply(Log)}
	})
	lowered, _ := Function(like, func(p []*Node) []*Node { return NewScan(Steps{Count: 9, Carries: 3}, body, p)[:1] }).Lower()

	loop := lowered.Outputs[0].In[0]
	if trips, known := loop.Trips(); loop.Op != While || trips != 9 || !known {
		t.Fatalf("want a While of 9 trips, not\n%v", lowered)
	}
	for op, want := range map[Op]bool{Sin: true, Exp: false, Log: false} {
		if slices.ContainsFunc(loop.Bodies[0].Nodes, func(n *Node) bool { return n.Op == op }) != want {
			t.Errorf("%v should be kept: %v, in\n%v", op, want, lowered)
		}
	}
}
