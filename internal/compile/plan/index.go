package plan

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
)

// index is an element's position as a function of a kernel's variables: a constant plus a sum of
// multiples of atoms. An algebra interns them, so two that it can prove equal are one pointer.
type index struct {
	id     int
	offset int
	terms  []term // by ascending atom id
	lo, hi int    // inclusive bounds

	// loose says that the bounds hold only under the guard that comes with the index.
	loose bool
}

type term struct {
	*atom
	times int
}

// atom is a quantity in [0, hi] that is not a sum.
type atom struct {
	id    int
	kind  atomKind
	hi    int
	loose bool

	value kernel.Value // of a variable
	of    *index       // of a quotient or remainder
	by    int          // their divisor, or which element this is
}

type atomKind uint8

const (
	variable atomKind = iota
	element           // a constant place in a vector of hi+1, kept apart so that its neighbours can be found
	quotient
	remainder
	assumed // an index that a guard keeps within bounds of its own
)

type atomKey struct {
	kind   atomKind
	of     *index
	by, hi int
}

// algebra simplifies index arithmetic with the concrete sizes. Kernels then get those sizes as
// parameters, so other sizes that simplify the same way give the same kernel.
type algebra struct {
	indices map[string]*index
	atoms   map[atomKey]*atom
	count   int
	key     []byte
}

func newAlgebra() *algebra {
	return &algebra{indices: make(map[string]*index), atoms: make(map[atomKey]*atom)}
}

func (a *algebra) constant(c int) *index { return a.intern(c, nil) }

// variable is the kernel value v, which lies in [0, n): always, or if loose, under a guard.
func (a *algebra) variable(v kernel.Value, n int, loose bool) *index {
	a.count++
	return a.intern(0, []term{{&atom{id: a.count, hi: n - 1, value: v, loose: loose}, 1}})
}

// assume is ix where a guard holds it within [0, n).
func (a *algebra) assume(ix *index, n int) *index { return a.single(atomKey{assumed, ix, 1, n - 1}) }

// vector returns the positions of the elements of the vector numbered ix.
func (a *algebra) vector(ix *index, width int) []*index {
	if width == 1 {
		return []*index{ix}
	}
	out := make([]*index, width)
	for i := range out {
		out[i] = a.combine(ix, width, a.single(atomKey{kind: element, by: i, hi: width - 1}))
	}
	return out
}

func (a *algebra) single(key atomKey) *index {
	at := a.atoms[key]
	if at == nil {
		a.count++
		at = &atom{id: a.count, kind: key.kind, hi: key.hi, of: key.of, by: key.by, loose: key.kind == assumed}
		at.loose = at.loose || key.of != nil && (key.of.loose || key.of.lo < 0)
		a.atoms[key] = at
	}
	return a.intern(0, []term{{at, 1}})
}

// combine returns x*times + y.
func (a *algebra) combine(x *index, times int, y *index) *index {
	return a.sum(x.offset*times+y.offset, appendScaled(slices.Clone(y.terms), x.terms, times))
}

func (a *algebra) shift(x *index, by int) *index { return a.intern(x.offset+by, x.terms) }

func appendScaled(dst, terms []term, times int) []term {
	for _, t := range terms {
		dst = append(dst, term{t.atom, t.times * times})
	}
	return dst
}

// sum orders and merges terms, which it takes over, and rejoins x%c + c*(x/c).
func (a *algebra) sum(offset int, terms []term) *index {
	slices.SortFunc(terms, func(x, y term) int { return x.id - y.id })
	merged := terms[:0]
	for _, t := range terms {
		if last := len(merged) - 1; last >= 0 && merged[last].atom == t.atom {
			merged[last].times += t.times
		} else {
			merged = append(merged, t)
		}
	}
	merged = slices.DeleteFunc(merged, func(t term) bool { return t.times == 0 })
	for _, t := range merged {
		if t.kind != remainder || len(merged) == 1 {
			continue
		}
		q := a.div(t.of, t.by)
		absent := func(u term) bool { return !slices.Contains(merged, term{u.atom, u.times * t.by * t.times}) }
		if len(q.terms) > 0 && !slices.ContainsFunc(q.terms, absent) {
			rejoined := appendScaled(append(merged, term{t.atom, -t.times}), q.terms, -t.by*t.times)
			return a.sum(offset+(t.of.offset-q.offset*t.by)*t.times, appendScaled(rejoined, t.of.terms, t.times))
		}
	}
	return a.intern(offset, merged)
}

func (a *algebra) intern(offset int, terms []term) *index {
	a.key = binary.AppendVarint(a.key[:0], int64(offset))
	for _, t := range terms {
		a.key = binary.AppendVarint(binary.AppendUvarint(a.key, uint64(t.id)), int64(t.times))
	}
	if ix := a.indices[string(a.key)]; ix != nil {
		return ix
	}
	ix := &index{id: len(a.indices), offset: offset, terms: terms, lo: offset, hi: offset}
	for _, t := range terms {
		ix.lo += min(0, t.times*t.hi)
		ix.hi += max(0, t.times*t.hi)
		ix.loose = ix.loose || t.loose
	}
	a.indices[string(a.key)] = ix
	return ix
}

// split writes x as whole*c + rest, with as much as it can in whole and with rest never negative.
func (a *algebra) split(x *index, c int) (whole, rest *index) {
	var wholes, rests []term
	lowest := x.offset
	for _, t := range x.terms {
		if t.times%c == 0 {
			wholes = append(wholes, term{t.atom, t.times / c})
		} else {
			rests = append(rests, t)
			lowest += min(0, t.times*t.hi)
		}
	}
	q := lowest / c
	if lowest%c < 0 {
		q--
	}
	return a.intern(q, wholes), a.intern(x.offset-q*c, rests)
}

// factor looks for the largest g dividing c for which x is g*high + low with low in [0, g).
func (a *algebra) factor(x *index, c int) (g int, high, low *index) {
	bySize := slices.SortedFunc(slices.Values(x.terms), func(s, t term) int { return cmp.Compare(t.times, s.times) })
	g = c
	for _, t := range bySize {
		if g = gcd(g, t.times); g == 1 {
			break
		}
		if high, low = a.split(x, g); low.hi < g {
			return g, high, low
		}
	}
	return 1, nil, nil
}

func gcd(x, y int) int {
	for y != 0 {
		x, y = y, x%y
	}
	return max(x, -x)
}

// div returns x/c, rounded down.
func (a *algebra) div(x *index, c int) *index {
	whole, rest := a.split(x, c)
	if rest.hi < c {
		return whole
	}
	if g, high, _ := a.factor(rest, c); g > 1 {
		return a.combine(a.div(high, c/g), 1, whole)
	}
	if t := rest.terms[0]; len(rest.terms) == 1 && t.kind == quotient && t.times == 1 {
		return a.combine(a.div(a.shift(t.of, rest.offset*t.by), t.by*c), 1, whole)
	}
	return a.combine(a.single(atomKey{quotient, rest, c, rest.hi / c}), 1, whole)
}

// mod returns x - c*(x/c).
func (a *algebra) mod(x *index, c int) *index {
	_, rest := a.split(x, c)
	if rest.hi < c {
		return rest
	}
	if g, high, low := a.factor(rest, c); g > 1 {
		return a.combine(a.mod(high, c/g), g, low)
	}
	if t := rest.terms[0]; len(rest.terms) == 1 && t.kind == remainder && t.times == 1 && t.by%c == 0 {
		return a.mod(a.shift(t.of, rest.offset), c)
	}
	return a.single(atomKey{remainder, rest, c, c - 1})
}

// dividends lists the indices that the quotients and remainders in ix are of, at any depth, inner ones first.
// Each view of a chain uses the index before it several times, so a walk that repeated one would never end.
func (ix *index) dividends() (all []*index) {
	seen := make(map[*index]bool)
	var visit func(ix *index)
	visit = func(ix *index) {
		for _, t := range ix.terms {
			if t.of != nil && !seen[t.of] {
				seen[t.of] = true
				visit(t.of)
				all = append(all, t.of)
			}
		}
	}
	visit(ix)
	return all
}

// aligned reports whether ix is element place of a vector of the given width that starts at base.
func (a *algebra) aligned(ix *index) (base *index, place, width int, ok bool) {
	at := slices.IndexFunc(ix.terms, func(t term) bool { return t.kind == element && t.times == 1 })
	if at < 0 {
		return nil, 0, 0, false
	}
	place, width = ix.terms[at].by, ix.terms[at].hi+1
	rest := slices.Delete(slices.Clone(ix.terms), at, at+1)
	if ix.offset%width != 0 || slices.ContainsFunc(rest, func(t term) bool { return t.times%width != 0 }) {
		return nil, 0, 0, false
	}
	return a.intern(ix.offset, rest), place, width, true
}
