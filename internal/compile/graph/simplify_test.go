package graph

import (
	"math"
	"testing"

	"github.com/axle/axle/internal/dtype"
)

type unary = func(x *Node) *Node

func graphOf(f unary) *Graph {
	like := []*Node{NewParam(0, dtype.Float32, []int{4, 6})}
	return Function(like, func(p []*Node) []*Node { return []*Node{f(p[0])} })
}

func same(x *Node) *Node { return x }

func TestSimplify(t *testing.T) {
	row := func(x *Node) *Node { return x.Slice(0, 0, 1) }
	for name, c := range map[string]struct{ from, to unary }{
		"identities": {func(x *Node) *Node {
			return x.Scale(1).Sub(x.Number(0)).Add(x.Number(math.Copysign(0, -1))).Apply(Neg).Apply(Neg)
		}, same},
		"views that cancel": {func(x *Node) *Node { return x.SwapLast().SwapLast().Reshape(24).Reshape(4, 6) }, same},
		"a slice of a slice": {
			func(x *Node) *Node { return x.Slice(1, 1, 5).Slice(1, 2, 4) },
			func(x *Node) *Node { return x.Slice(1, 3, 5) },
		},
		"an exact reciprocal": {
			func(x *Node) *Node { return x.Div(x.Number(2).Mul(x.Number(4))) },
			func(x *Node) *Node { return x.Scale(0.125) },
		},
		"the square root of a constant": {
			func(x *Node) *Node { return x.Mul(x.Number(6.25).Apply(Sqrt)) },
			func(x *Node) *Node { return x.Scale(2.5) },
		},
		"common subexpressions": {
			func(x *Node) *Node { return x.Apply(Exp).Add(x.Apply(Exp)) },
			func(x *Node) *Node { e := x.Apply(Exp); return e.Add(e) },
		},
		"work before a broadcast": {
			func(x *Node) *Node { return row(x).BroadcastTo(4, 6).Apply(Exp) },
			func(x *Node) *Node { return row(x).Apply(Exp).BroadcastTo(4, 6) },
		},
		"a product of nothing": {
			func(x *Node) *Node { return x.Slice(1, 0, 0).Reduce(Prod, 1) },
			func(*Node) *Node { return Splat(dtype.Float32, uint64(math.Float32bits(1)), []int{4, 1}) },
		},
	} {
		if got, want := graphOf(c.from).Simplify(), graphOf(c.to); got.Key() != want.Key() {
			t.Errorf("%s: got\n%vwant\n%v", name, got, want)
		}
	}
}

func TestSimplifyLeavesWhatIsNotExact(t *testing.T) {
	for name, f := range map[string]unary{
		"x + 0, for -0":          func(x *Node) *Node { return x.Add(x.Number(0)) },
		"x * 0, for NaN":         func(x *Node) *Node { return x.Scale(0) },
		"x - x, for Inf":         func(x *Node) *Node { return x.Sub(x) },
		"x == x, for NaN":        func(x *Node) *Node { return x.Apply(Equal, x) },
		"x / 3, for rounding":    func(x *Node) *Node { return x.Div(x.Number(3)) },
		"a cast there and back":  func(x *Node) *Node { return x.Cast(dtype.Float16).Cast(dtype.Float32) },
		"slices of another axis": func(x *Node) *Node { return x.Slice(0, 1, 3).Slice(1, 1, 3) },
	} {
		if g := graphOf(f); g.Simplify().Key() != g.Key() {
			t.Errorf("%s became\n%v", name, g.Simplify())
		}
	}
}

// The tests above, and the cache of programs, rest on this.
func TestKeysTellGraphsApart(t *testing.T) {
	seen := make(map[string]int)
	for i, f := range []unary{
		same,
		func(x *Node) *Node { return x.Add(x.Number(0)) },
		func(x *Node) *Node { return x.Number(0).Add(x) },
		func(x *Node) *Node { return x.Add(x.Number(math.Copysign(0, -1))) },
		func(x *Node) *Node { return x.Slice(1, 0, 2) },
		func(x *Node) *Node { return x.Slice(1, 1, 3) },
		func(x *Node) *Node { return x.CumSum(0, false) },
		func(x *Node) *Node { return x.CumSum(0, true) },
		func(x *Node) *Node { return x.CumSum(1, false) },
		func(x *Node) *Node { return NewScan(Steps{Count: 2, Carries: 1}, graphOf(same), []*Node{x})[0] },
		func(x *Node) *Node { return NewScan(Steps{Count: 3, Carries: 1}, graphOf(same), []*Node{x})[0] },
		func(x *Node) *Node { return NewScan(Steps{Count: 3, Carries: 1}, graphOf((*Node).Sign), []*Node{x})[0] },
	} {
		key := graphOf(f).Key()
		if earlier, ok := seen[key]; ok {
			t.Errorf("graphs %d and %d have one key", earlier, i)
		}
		seen[key] = i
	}
}
