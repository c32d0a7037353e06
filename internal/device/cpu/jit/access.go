package jit

import (
	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// access is a load or a store.
type access struct {
	mem   kernel.MemID
	index kernel.Value
	t     dtype.T // of the elements, as stored
	shape shape   // of the elements' positions

	streams bool // see kernel.StreamImm
	splats  bool // a uniform integer is wanted in every lane, and not as a scalar

	when value // a uniform condition on the whole access, or absent
	mask value // the lanes that take part, or absent for all
	safe bool  // whether the other lanes' elements exist too, and belong to this group
}

func (x value) present() bool { return x.regs[0] != m.None }

func (l *lowering) describe(in *kernel.Instr) access {
	mem := &l.k.Mems[in.Mem()]
	a := access{mem: in.Mem(), index: in.Args[0], t: storedType(mem.Type), shape: l.facts[in.Args[0]].shape}
	if mem.Space == kernel.Local && l.k.Lanes > 1 {
		// The lanes' copies of an element lie side by side.
		if a.safe = a.shape == uniform; a.safe {
			a.shape = linear(1)
		} else {
			a.shape = varying
		}
	}
	a.mask, a.streams = l.active(), in.Streams()
	guard := in.Args[1]
	switch {
	case guard == kernel.None:
	case l.isUniform(guard) || l.isScalar(l.values[guard]):
		a.when = l.scalar(l.values[guard])
		if c, ok := l.integerIn(a.when.regs[0], dtype.Uint32); ok && c != 0 {
			a.when = value{}
		}
	case a.mask.present():
		a.mask, a.safe = l.op(m.And, a.mask, l.values[guard]), false
	default:
		a.mask, a.safe = l.values[guard], false
	}
	return a
}

func (l *lowering) load(v kernel.Value, in *kernel.Instr) value {
	a, t := l.describe(in), l.k.Mems[in.Mem()].Type
	a.splats = l.facts[v].dotted && t == dtype.Int32
	varyingGuard := in.Args[1] != kernel.None && !l.isUniform(in.Args[1])
	if a.shape == uniform && varyingGuard && !l.isScalar(l.values[in.Args[1]]) {
		a.when = l.any(a.mask)
	}
	elements := func() value {
		if shift, ok := l.sharing(a.index); ok && t == dtype.Uint8 && l.k.Mems[a.mem].Space != kernel.Local && !a.mask.present() {
			return l.loadShared(a, shift)
		}
		return l.widen(t, l.loadElements(a))
	}
	if !a.when.present() {
		return elements()
	}
	zero := l.bits(in.Type, 0)
	result := l.declare(zero, a.shape == uniform)
	l.onlyIf(a.when, branchBlock, func() { l.assign(result, elements()) })
	if a.shape == uniform && !l.isUniform(v) {
		return l.choose(l.values[in.Args[1]], l.read(result), zero)
	}
	return l.read(result)
}

func (l *lowering) loadElements(a access) value {
	switch {
	case a.shape == uniform && a.t.IsInt() && !a.splats:
		return l.loadScalar(l.locate(a.mem, a.index), a.t)
	case a.shape == uniform:
		in := l.locate(a.mem, a.index).instr(m.LoadSplat, m.Vector, a.t)
		in.Bytes = l.width(a.t)
		return l.everywhere(value{t: a.t}, l.define(m.Vector, in))
	case a.shape != linear(1) && l.hasShortStride(a):
		return l.loadStrided(a)
	case a.shape != linear(1) && l.isSmallTable(a):
		return l.lookUp(a)
	case l.mayBeNearby(a):
		return l.gatherNearby(a)
	case a.shape == linear(2) && a.t.Size() == 4 && !a.mask.present() && l.used(a.t) == l.traits.VectorBytes:
		return l.loadEveryOther(a)
	case a.shape != linear(1):
		return l.gather(a)
	}
	at := l.locate(a.mem, a.index)
	switch {
	case !a.mask.present() || a.safe:
		return l.loadVector(at, a.t, value{})
	case l.canMask(m.Load, a.t):
		return l.loadVector(at, a.t, a.mask)
	}
	result := l.declare(l.vectorBits(a.t, 0), false)
	l.either(l.any(l.not(a.mask)),
		func() { l.assign(result, l.loadByLane(a, at.element)) },
		func() { l.assign(result, l.loadVector(at, a.t, value{})) })
	return l.read(result)
}

func (l *lowering) store(in *kernel.Instr) {
	a, x := l.describe(in), l.values[in.Args[2]]
	t := l.k.Mems[a.mem].Type
	if a.shape == uniform && a.mask.present() {
		if !l.isUniform(in.Args[2]) {
			x = l.fromActiveLane(x, a.mask, in.Args[1])
		}
		if !a.when.present() {
			a.when = l.any(a.mask)
		}
	}
	if a.when.present() {
		l.onlyIf(a.when, branchBlock, func() { l.storeElements(a, t, x) })
	} else {
		l.storeElements(a, t, x)
	}
}

// fromActiveLane brings to lane 0 the value that all the lanes in mask have.
func (l *lowering) fromActiveLane(x, mask value, guard kernel.Value) value {
	if in := &l.k.Body[guard]; in.Op == kernel.Eq && l.k.Body[in.Args[0]].Op == kernel.Lane {
		if lane, ok := l.constant(in.Args[1]); ok && lane == 0 {
			return x
		}
	}
	if x.t == dtype.Bool {
		return l.any(l.op(m.And, x, mask))
	}
	x = l.choose(mask, x, l.bits(x.t, 0))
	for bit := 1; bit < l.k.Lanes; bit *= 2 {
		x = l.op(m.Or, x, l.shuffleXor(x, bit))
	}
	return x
}

func (l *lowering) storeElements(a access, t dtype.T, x value) {
	if a.shape == uniform {
		l.storeScalar(l.locate(a.mem, a.index), a.t, l.pack(t, x))
		return
	}
	if a.shape != linear(1) && l.hasShortStride(a) && l.maskClass == m.Mask { // AVX2's masked stores can be slower than scalar ones
		l.storeStrided(a, l.pack(t, l.vector(x)))
		return
	}
	if a.shape != linear(1) {
		l.scatter(a, l.pack(t, l.vector(x)))
		return
	}
	at := l.locate(a.mem, a.index)
	if a.mask.present() && a.safe && (l.maskClass != m.Mask || !l.canMask(m.Store, a.t)) {
		x, a.mask = l.choose(a.mask, x, l.widen(t, l.loadVector(at, a.t, value{}))), value{}
	}
	x = l.pack(t, l.vector(x))
	whole := func() { l.storeVector(m.Store, at, x, value{}) }
	switch {
	case !a.mask.present() && a.streams && l.used(a.t) >= 16 && l.isa.Has(m.Instr{Op: m.Stream}):
		l.either(l.misaligned(at, l.used(a.t)), whole, func() { l.storeVector(m.Stream, at, x, value{}) })
	case !a.mask.present() || l.canMask(m.Store, a.t):
		l.storeVector(m.Store, at, x, a.mask)
	default:
		l.either(l.any(l.not(a.mask)), func() { l.storeByLane(a, x, at.element) }, whole)
	}
}

func (l *lowering) misaligned(at address, bytes int) value {
	at.offset &= int64(bytes - 1)
	place := scalarValue(dtype.Uint32, l.pure(m.General, at.instr(m.Address, m.General, dtype.Int64)))
	return l.compare(m.Ne, l.op(m.And, place, l.int(place.t, int64(bytes-1))), l.int(place.t, 0))
}

func (l *lowering) loadScalar(at address, t dtype.T) value {
	return scalarValue(t.Wide(), l.define(m.General, at.instr(m.Load, m.General, t)))
}

// storeScalar stores lane 0 of x.
func (l *lowering) storeScalar(at address, t dtype.T, x value) {
	in := at.instr(m.Store, l.vregs[x.regs[0]].class, t)
	in.Src[2], in.Bytes = x.regs[0], uint16(t.Size())
	l.emit(in)
}

func (l *lowering) canMask(op m.Op, t dtype.T) bool {
	return l.isa.Has(m.Instr{Op: op, Class: m.Vector, Type: t, Bytes: uint16(l.used(t)), Src: [4]m.Reg{3: 1}})
}

// memoryMask is mask, if present, for moving elements of type t. It leaves out a register's spare lanes.
func (l *lowering) memoryMask(t dtype.T, mask value) value {
	if !mask.present() {
		return mask
	}
	mask = l.maskFor(t, mask)
	if l.used(t) < 16 {
		return l.op(m.And, mask, l.constantMask(mask.mask, true))
	}
	return mask
}

// part is the instruction that loads or stores one register of a vector.
func (l *lowering) part(op m.Op, at address, t dtype.T, mask value, p int) m.Instr {
	in := at.instr(op, m.Vector, t)
	in.Imm += int64(p * l.traits.VectorBytes)
	in.Bytes, in.Src[3] = uint16(l.used(t)), mask.regs[p]
	return in
}

func (l *lowering) loadVector(at address, t dtype.T, mask value) value {
	x := value{t: t}
	mask = l.memoryMask(t, mask)
	for p := range l.parts(t) {
		x.regs[p] = l.define(m.Vector, l.part(m.Load, at, t, mask, p))
	}
	return x
}

func (l *lowering) storeVector(op m.Op, at address, x, mask value) {
	mask = l.memoryMask(x.t, mask)
	for p := range l.parts(x.t) {
		in := l.part(op, at, x.t, mask, p)
		in.Src[2] = x.regs[p]
		l.emit(in)
	}
}
