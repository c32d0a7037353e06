package jit

import (
	"cmp"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// address is the place of an element of the given size: base + index*scale + offset.
type address struct {
	base, index m.Reg
	scale       uint8
	size        int
	offset      int64
}

func (a address) element(i int) address {
	a.offset += int64(i * a.size)
	return a
}

func (a address) instr(op m.Op, class m.Class, t dtype.T) m.Instr {
	return m.Instr{Op: op, Class: class, Type: t, Scale: a.scale, Src: [4]m.Reg{a.base, a.index}, Imm: a.offset}
}

// sum is an index in 64 bits: a constant plus multiples of General registers.
type sum struct {
	terms    []term
	constant int64
	visits   int
}

type term struct {
	reg    m.Reg
	factor int64
}

// maxVisits bounds the work spent on one index, whose expression may share its parts many times over.
const maxVisits = 48

// expand adds factor times lane 0 of v to s. Arithmetic on sizes and counters is taken apart, on the assumption
// that it does not overflow. Arithmetic on data, which may wrap on purpose, is computed as written,
// but for adding a small constant or a counter to it.
func (l *lowering) expand(s *sum, v kernel.Value, factor int64) {
	in := &l.k.Body[v]
	if c, ok := l.constant(v); ok {
		s.constant += factor * c
		return
	}
	s.visits++
	open := s.visits < maxVisits && in.Type.IsSigned()
	plain := open && (!l.facts[v].data || !l.isUniform(v))
	switch in.Op {
	case kernel.Lane:
		return
	case kernel.Add, kernel.Sub:
		if c, ok := l.constant(in.Args[1]); plain || open && (ok && c > -1<<24 && c < 1<<24 || l.counts(in.Args[1])) {
			l.expand(s, in.Args[0], factor)
			if in.Op == kernel.Sub {
				factor = -factor
			}
			l.expand(s, in.Args[1], factor)
			return
		}
	case kernel.Mul, kernel.Shl:
		if x, by, ok := l.scaled(in); ok && plain {
			l.expand(s, x, factor*by)
			return
		}
	case kernel.Convert:
		if from := l.k.Body[in.Args[0]].Type; open && (from == dtype.Int32 || plain && from == dtype.Int64 && !l.isUniform(v)) {
			l.expand(s, in.Args[0], factor)
			return
		}
	}
	r := l.convert(dtype.Int64, l.scalar(l.values[v])).regs[0]
	if i := slices.IndexFunc(s.terms, func(t term) bool { return t.reg == r }); i >= 0 {
		s.terms[i].factor += factor
	} else {
		s.terms = append(s.terms, term{r, factor})
	}
}

// counts reports whether v is a loop's counter, or a sum that has one.
func (l *lowering) counts(v kernel.Value) bool {
	for l.k.Body[v].Op == kernel.Add && !l.facts[v].data {
		v = l.k.Body[v].Args[0]
	}
	return l.k.Body[v].Op == kernel.For && !l.facts[v].data
}

func isScale(n int64) bool { return n == 1 || n == 2 || n == 4 || n == 8 }

func (l *lowering) times(t term) m.Reg {
	if t.factor == 1 {
		return t.reg
	}
	return l.pure(m.General, l.general(m.Mul, dtype.Int64, t.reg, l.integer(t.factor)))
}

// total adds terms up, leaving the last multiplication to the caller if there is only one.
func (l *lowering) total(terms []term) term {
	total := terms[0]
	for _, t := range terms[1:] {
		total = term{l.pure(m.General, l.general(m.Add, dtype.Int64, l.times(total), l.times(t))), 1}
	}
	return total
}

// flatten moves an address's index into its base.
func (l *lowering) flatten(a address) address {
	if a.index != m.None {
		in := a.instr(m.Address, m.General, dtype.Int64)
		in.Imm = 0
		a.base, a.index, a.scale = l.pure(m.General, in), m.None, 0
	}
	return a
}

// advance moves an address on by a number of elements.
func (l *lowering) advance(a address, by term) address {
	a = l.flatten(a)
	if !isScale(by.factor * int64(a.size)) {
		by = term{l.times(by), 1}
	}
	a.index, a.scale = by.reg, uint8(by.factor*int64(a.size))
	if !l.traits.Indexed {
		return l.flatten(a)
	}
	return a
}

// locate is the address of lane 0's element. The terms of the index are added from the outermost loop
// inwards, so an inner loop computes at most one index register, which arrays of any type can share.
func (l *lowering) locate(mem kernel.MemID, index kernel.Value) address {
	s := sum{terms: l.terms[:0]}
	if l.k.Mems[mem].Space == kernel.Local {
		l.expand(&s, index, int64(l.k.Lanes))
	} else {
		l.expand(&s, index, 1)
	}
	a := l.array(mem)
	if s.constant > -1<<24 && s.constant < 1<<24 {
		a.offset += s.constant * int64(a.size)
	} else {
		s.terms = append(s.terms, term{l.integer(s.constant), 1})
	}
	l.terms = s.terms

	depth := func(t term) int32 { return l.vregs[t.reg].depth }
	slices.SortFunc(s.terms, func(a, b term) int { return cmp.Or(cmp.Compare(depth(a), depth(b)), cmp.Compare(a.reg, b.reg)) })
	for rest := s.terms; len(rest) > 0; {
		n := 1
		for n < len(rest) && depth(rest[n]) == depth(rest[0]) {
			n++
		}
		a, rest = l.advance(a, l.total(rest[:n])), rest[n:]
	}
	return a
}

// array is the address of an array's first element.
func (l *lowering) array(mem kernel.MemID) address {
	a := l.arrays[mem]
	if a.base == m.Pool || a.base == m.Frame && !l.traits.Indexed {
		a.base, a.offset = l.pure(m.General, a.instr(m.Address, m.General, dtype.Int64)), 0
	}
	return a
}
