package kernel

import "github.com/axle/axle/internal/dtype"

// Constant returns v's bits if it is a constant.
func (b *Builder) Constant(v Value) (bits uint64, ok bool) {
	in := &b.k.Body[v]
	return in.Imm, in.Op == Const
}

// fold returns a simpler value equal to the pure instruction's result, or None.
// Float arithmetic is left alone, since few of its identities hold for every input.
func (b *Builder) fold(in Instr) Value {
	switch in.Op {
	case Convert, Bitcast:
		x := in.Args[0]
		from := b.Type(x)
		if from == in.Type {
			return x
		}
		if c, ok := b.Constant(x); ok && in.Op == Bitcast {
			return b.Bits(in.Type, c)
		} else if ok && from.IsInt() && in.Type.IsInt() {
			return b.Bits(in.Type, in.Type.FromInt(from.Int(c)))
		}
	case Narrow:
		if b.fits(in.Args[0], dtype.T(in.Imm)) {
			return in.Args[0]
		}
	case Select:
		if c, ok := b.Constant(in.Args[0]); ok {
			return in.Args[2-c]
		}
		if in.Args[1] == in.Args[2] {
			return in.Args[1]
		}
	case Add, Sub, Mul, And, Or, Xor, Shl, Shr:
		if !in.Type.IsFloat() {
			return b.foldInteger(in.Op, in.Type, in.Args[0], in.Args[1])
		}
	}
	return None
}

// fits reports whether x is sure to be a value of the 16-bit type half.
func (b *Builder) fits(x Value, half dtype.T) bool {
	switch def := &b.k.Body[x]; def.Op {
	case Narrow:
		return def.Imm == uint64(half)
	case Load, LoadVec:
		return b.k.Mems[def.Mem()].Type == half
	case Neg, Abs, Extract:
		return b.fits(def.Args[0], half)
	}
	return false
}

// unrounded returns x from before a rounding that storing it in m would repeat.
func (b *Builder) unrounded(m MemID, x Value) Value {
	if def := &b.k.Body[x]; def.Op == Narrow && def.Imm == uint64(b.k.Mems[m].Type) {
		return def.Args[0]
	}
	return x
}

func (b *Builder) foldInteger(op Op, t dtype.T, x, y Value) Value {
	cx, xConst := b.Constant(x)
	cy, yConst := b.Constant(y)
	if xConst && yConst {
		switch op {
		case Add:
			return b.Bits(t, (cx+cy)&t.Mask())
		case Sub:
			return b.Bits(t, (cx-cy)&t.Mask())
		case Mul:
			return b.Bits(t, cx*cy&t.Mask())
		}
	}
	if xConst && !yConst && op != Sub && op != Shl && op != Shr {
		x, y, cy, yConst = y, x, cx, true
	}
	switch {
	case !yConst:
	case cy == 0 && (op == Mul || op == And):
		return y
	case cy == 0, cy == 1 && op == Mul, cy == 1 && op == And && t == dtype.Bool:
		return x
	}
	return None
}
