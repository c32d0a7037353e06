package index

import (
	"math/rand/v2"
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

func floorDiv(x, c int) int { return (x - (x%c+c)%c) / c }

// valueAt evaluates an index from the values of its variables, and checks the bounds of all its parts.
func valueAt(t *testing.T, ix *Index, variables map[*Atom]int) int {
	sum := ix.Offset
	for _, term := range ix.Terms {
		v := variables[term.Atom]
		switch term.Kind {
		case Quotient:
			v = valueAt(t, term.Of, variables) / term.By // as a kernel divides
		case Remainder:
			v = valueAt(t, term.Of, variables) % term.By
		}
		if v < 0 || v > term.Hi {
			t.Fatalf("an atom is %d, outside [0, %d]", v, term.Hi)
		}
		sum += term.Times * v
	}
	if sum < ix.Lo || sum > ix.Hi {
		t.Fatalf("an index is %d, outside [%d, %d]", sum, ix.Lo, ix.Hi)
	}
	return sum
}

func TestIndexAlgebraAgainstPlainArithmetic(t *testing.T) {
	type expression struct {
		*Index
		plain func(x, y int) int
	}
	for seed := range uint64(2000) {
		r, a := rand.New(rand.NewPCG(seed, 0)), NewAlgebra()
		xs, ys := 1+r.IntN(24), 1+r.IntN(6)
		vx, vy := a.Unknown(xs), a.Unknown(ys)
		all := []expression{{vx, func(x, _ int) int { return x }}, {vy, func(_, y int) int { return y }}}
		for range 8 {
			e, f, c := all[r.IntN(len(all))], all[r.IntN(len(all))], 1+r.IntN(12)
			k := r.IntN(17) - 4
			all = append(all, []expression{
				{a.Div(e.Index, c), func(x, y int) int { return floorDiv(e.plain(x, y), c) }},
				{a.Mod(e.Index, c), func(x, y int) int { v := e.plain(x, y); return v - c*floorDiv(v, c) }},
				{a.Shift(e.Index, k), func(x, y int) int { return e.plain(x, y) + k }},
				{a.Combine(e.Index, k, f.Index), func(x, y int) int { return k*e.plain(x, y) + f.plain(x, y) }},
				{a.Combine(a.Div(e.Index, c), c, a.Mod(e.Index, c)), e.plain},
			}[r.IntN(5)])
		}
		for at := range xs * ys {
			x, y := at%xs, at/xs
			variables := map[*Atom]int{vx.Terms[0].Atom: x, vy.Terms[0].Atom: y}
			for i, e := range all {
				if got, want := valueAt(t, e.Index, variables), e.plain(x, y); got != want {
					t.Fatalf("seed %d: expression %d is %d at (%d, %d), want %d", seed, i, got, x, y, want)
				}
			}
		}
	}
}

// sourceOf finds a view's element in its input, one axis at a time.
func sourceOf(n *graph.Node, at int) (source int) {
	if n.Op == graph.Reshape {
		return at
	}
	from := n.In[0].Shape
	for axis, size := range n.Shape {
		i := at / graph.Size(n.Shape[axis+1:]) % size
		switch {
		case n.Op == graph.Transpose:
			axis = n.Axes[axis]
		case n.Op == graph.Slice && axis == n.Axis:
			i += n.Start()
		}
		source += i % from[axis] * graph.Size(from[axis+1:])
	}
	return source
}

func randomView(r *rand.Rand, n *graph.Node) *graph.Node {
	axis := r.IntN(3)
	switch size := n.Shape[axis]; r.IntN(4) {
	case 0:
		return n.Transpose(r.Perm(3)...)
	case 1:
		start := r.IntN(size)
		return n.Slice(axis, start, start+1+r.IntN(size-start))
	case 2:
		if size == 1 {
			return n.BroadcastTo(graph.WithDim(n.Shape, axis, 2+r.IntN(3))...)
		}
	}
	return n.Reshape(n.Transpose(r.Perm(3)...).Shape...)
}

func TestChainsOfViewsFindTheirElements(t *testing.T) {
	for seed := range uint64(1000) {
		r, a := rand.New(rand.NewPCG(seed, 1)), NewAlgebra()
		n := graph.NewParam(0, dtype.Float32, []int{1 + r.IntN(6), 1 + r.IntN(6), 1 + r.IntN(6)})
		for range 6 {
			n = randomView(r, n)
		}
		position := a.Unknown(n.Size())
		ix := position
		for m := n; m.Op != graph.Param; m = m.In[0] {
			ix = a.Through(m, ix)
		}
		for at := range n.Size() {
			want := at
			for m := n; m.Op != graph.Param; m = m.In[0] {
				want = sourceOf(m, want)
			}
			if got := valueAt(t, ix, map[*Atom]int{position.Terms[0].Atom: at}); got != want {
				t.Fatalf("seed %d: element %d is read from %d, want %d", seed, at, got, want)
			}
		}
	}
}

// Fusion rests on this: it compares indices by pointer.
func TestATransposeAndItsInverseCancel(t *testing.T) {
	a := NewAlgebra()
	there := graph.NewParam(0, dtype.Float32, []int{3, 5, 7}).Transpose(1, 2, 0)
	position := a.Unknown(there.Size())
	if a.Through(there, a.Through(there.Transpose(2, 0, 1), position)) != position {
		t.Error("the index is not the position itself")
	}
}
