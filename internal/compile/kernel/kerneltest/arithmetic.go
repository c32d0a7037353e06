package kerneltest

import (
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func unaryOps(t dtype.T) []kernel.Op {
	switch {
	case t == dtype.Bool:
		return []kernel.Op{kernel.Not}
	case t.IsFloat():
		return []kernel.Op{kernel.Neg, kernel.Abs, kernel.Sqrt, kernel.Floor, kernel.Ceil, kernel.Trunc, kernel.Round}
	}
	return []kernel.Op{kernel.Neg, kernel.Abs, kernel.Not}
}

func binaryOps(t dtype.T) []kernel.Op {
	logic := []kernel.Op{kernel.And, kernel.Or, kernel.Xor}
	if t == dtype.Bool {
		return logic
	}
	ops := []kernel.Op{
		kernel.Add, kernel.Sub, kernel.Mul, kernel.Div, kernel.Min, kernel.Max, kernel.Eq, kernel.Ne, kernel.Lt, kernel.Le,
	}
	if t.IsInt() {
		ops = append(append(ops, logic...), kernel.Rem, kernel.Shl, kernel.Shr)
	}
	if t == dtype.Uint32 {
		ops = append(ops, kernel.MulHi)
	}
	return ops
}

// arithmetic applies each operation to each pair of edge values. A back end may hold a value that all lanes
// share in another kind of register, so the operands are also given as such values.
func (s *suite) arithmetic(t *testing.T) {
	for _, typ := range append(s.registerTypes(), dtype.Bool) {
		for _, form := range []string{"varying", "mixed", "uniform"} {
			t.Run(typ.String()+"/"+form, func(t *testing.T) { s.operations(t, typ, form) })
		}
	}
}

func (s *suite) operations(t *testing.T, typ dtype.T, form string) {
	values := edges(typ)
	n := len(values)
	lanes, repeats := s.lanes, n
	if form == "mixed" {
		repeats = (n + lanes - 1) / lanes * lanes
	}
	groups := (n*repeats + lanes - 1) / lanes
	if form == "uniform" {
		lanes, groups = min(lanes, 2), n*n
	}
	l := newLaunch(t, lanes, groups)
	xAt, yAt := l.thread(), l.thread()
	switch form {
	case "uniform":
		xAt, yAt = l.Group(), l.Group()
	case "mixed":
		yAt = l.mul(l.Group(), lanes)
	}
	x := l.Load(l.global(typ, cycle(values, 1, l.threads())), xAt, kernel.None)
	y := l.Load(l.global(typ, cycle(values, repeats, l.threads())), yAt, kernel.None)
	for _, op := range binaryOps(typ) {
		l.record(l.Op(op, x, y))
		l.record(l.Op(op, y, x))
	}
	l.record(l.Select(l.below(l.rem(xAt, 3), 1), x, y))
	l.record(l.Select(l.below(l.rem(l.Group(), 2), 1), x, y))
	for _, op := range unaryOps(typ) {
		l.record(l.Op(op, x))
	}
	if typ.IsFloat() {
		z := l.Load(l.global(typ, cycle(values, 7, l.threads())), xAt, kernel.None)
		product := l.Op(kernel.Mul, x, y)
		l.record(l.Op(kernel.Fma, x, y, z))
		l.record(l.Op(kernel.Fma, x, y, l.Op(kernel.Neg, product)))
		l.record(l.Op(kernel.Add, product, z)) // must not be contracted
	}
	for _, to := range s.registerTypes() {
		if typ != dtype.Bool {
			l.record(l.Convert(to, x))
		}
		if to.Bits() == typ.Bits() {
			l.record(l.Bitcast(to, x))
		}
	}
	if typ == dtype.Float32 {
		for _, v := range []kernel.Value{x, l.Op(kernel.Mul, x, y)} {
			l.record(l.Narrow(dtype.Float16, v))
			l.record(l.Narrow(dtype.BFloat16, v))
		}
	}
	s.mustCheck(t, l)
}

// constants gives operands as constants, which back ends encode specially, and as parameters.
func (s *suite) constants(t *testing.T) {
	for _, typ := range append(s.registerTypes(), dtype.Bool) {
		t.Run(typ.String(), func(t *testing.T) {
			values := edges(typ)
			l := newLaunch(t, s.lanes, (len(values)+s.lanes-1)/s.lanes)
			x := l.Load(l.global(typ, cycle(values, 1, l.threads())), l.thread(), kernel.None)
			for _, bits := range values {
				c := l.Bits(typ, bits)
				l.record(c)
				l.record(l.param(typ, bits))
				for _, op := range binaryOps(typ) {
					l.record(l.Op(op, x, c))
				}
			}
			s.mustCheck(t, l)
		})
	}
}
