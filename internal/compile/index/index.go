// Package index is symbolic index arithmetic. It expresses where an element lies as a quasi-affine function of
// a kernel's variables, follows that through views, and simplifies the divisions and remainders that views bring.
package index

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// Index is an element's position as a function of a kernel's variables: a constant plus a sum of
// multiples of atoms. An Algebra interns them, so two that it can prove equal are one pointer.
type Index struct {
	Offset int
	Terms  []Term // by ascending atom id
	Lo, Hi int    // inclusive bounds

	// Guarded says that the bounds hold only under the guard that comes with the index.
	Guarded bool
}

// Term is a multiple of an atom.
type Term struct {
	*Atom
	Times int
}

// Atom is a quantity in [0, Hi] that is not a sum.
type Atom struct {
	id      int
	Kind    Kind
	Hi      int
	Guarded bool

	Value kernel.Value // of a Variable
	Of    *Index       // of a Quotient, a Remainder or an Assumed
	By    int          // the divisor, or which Element this is
}

// Kind says what an atom is.
type Kind uint8

// The kinds of atom.
const (
	Variable Kind = iota
	Element       // a constant place in a vector of Hi+1, kept apart so that its neighbours can be found
	Quotient
	Remainder
	Assumed // an index that a guard keeps within bounds of its own
)

// IsVariable reports whether ix is one variable and nothing more.
func (ix *Index) IsVariable() bool {
	return ix.Offset == 0 && len(ix.Terms) == 1 && ix.Terms[0].Kind == Variable && ix.Terms[0].Times == 1
}

// dividends lists the indices that the quotients and remainders in ix are of, at any depth, inner ones first.
// Each view of a chain uses the index before it several times, so a walk that repeated one would take exponential time.
func (ix *Index) dividends() (all []*Index) {
	seen := make(map[*Index]bool)
	var visit func(ix *Index)
	visit = func(ix *Index) {
		for _, t := range ix.Terms {
			if t.Of != nil && !seen[t.Of] {
				seen[t.Of] = true
				visit(t.Of)
				all = append(all, t.Of)
			}
		}
	}
	visit(ix)
	return all
}

// ShortestRun is the greatest number that divides all that ix divides a variable by, or 0 if it does not divide it.
func (ix *Index) ShortestRun(variable *Index) (run int) {
	for _, part := range append(ix.dividends(), ix) {
		for _, t := range part.Terms {
			if t.Of == variable {
				run = ints.GCD(run, t.By)
			}
		}
	}
	return run
}

// Stride says how far ix moves for each step of a variable, and whether that is always the same.
func (ix *Index) Stride(variable *Index) (by int, uniform bool) {
	isVariable := func(t Term) bool { return t.Atom == variable.Terms[0].Atom }
	for _, inner := range ix.dividends() {
		if slices.ContainsFunc(inner.Terms, isVariable) {
			return 0, false
		}
	}
	if i := slices.IndexFunc(ix.Terms, isVariable); i >= 0 {
		by = ix.Terms[i].Times
	}
	return by, true
}

// Contiguous reports whether a step of a variable always moves ix to the next element, or not at all.
func (ix *Index) Contiguous(variable *Index) bool {
	by, uniform := ix.Stride(variable)
	return uniform && by <= 1
}

// Evaluate returns ix with v for each variable that needs no guard, and 0 for the others.
func (ix *Index) Evaluate(v int) int {
	values := make(map[*Index]int)
	for _, part := range append(ix.dividends(), ix) {
		sum := part.Offset
		for _, t := range part.Terms {
			switch {
			case t.Kind == Quotient:
				sum += t.Times * (values[t.Of] / t.By)
			case t.Kind == Remainder:
				sum += t.Times * (values[t.Of] % t.By)
			case !t.Guarded:
				sum += t.Times * v
			}
		}
		values[part] = sum
	}
	return values[ix]
}
