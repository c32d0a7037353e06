package jit

import (
	"encoding/binary"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// enter and leave bracket a loop, with its first test. No encoder sees them.
const (
	enter = m.OpCount + iota
	leave
)

// instr is an instruction on virtual registers.
type instr struct {
	m.Instr
	rare uint8 // how many rarely run blocks are around it
	dies uint8 // a bit for each of Src whose value is not needed afterwards
}

// vreg is a virtual register. Unless it is mutable, one instruction defines it, or none if it starts at home.
type vreg struct {
	class   m.Class
	bytes   uint8
	mutable bool
	wide    bool // a General register that is already extended to 64 bits

	home   m.Reg // Frame or Pool, once it has a place in memory
	offset int32

	depth, block int32 // where it is defined
	index        int32 // of its definition in that block
}

// slowCost is what the slowest instructions take from the budget, beyond the others.
const slowCost = 32

type blockKind uint8

const (
	branchBlock blockKind = iota
	rareBlock
	loopBlock
)

type block struct {
	id     int32
	kind   blockKind
	rare   uint8
	cost   int // the instructions in it, not counting inner loops
	instrs []instr
}

type constantKey struct {
	bits  uint64
	size  int // of an element
	bytes int
	class m.Class
}

// function collects instructions, with value numbering and loop-invariant code motion: it computes a pure value once,
// outside the loops that do not change it. A block joins its parent only when it closes, so what is appended to the
// parent meanwhile comes before it.
type function struct {
	vregs     []vreg
	open      []block // outermost first
	blocks    int32
	labels    int32
	known     map[m.Instr]m.Reg
	constants map[constantKey]m.Reg
	pool      []byte
}

func newFunction(size int) function {
	return function{
		vregs:     make([]vreg, 1, 2*size),
		open:      make([]block, 1, 8),
		known:     make(map[m.Instr]m.Reg, size),
		constants: make(map[constantKey]m.Reg),
	}
}

func (f *function) top() *block { return &f.open[len(f.open)-1] }

func (f *function) openBlock(kind blockKind) {
	f.blocks++
	b := block{id: f.blocks, kind: kind, rare: f.top().rare}
	if kind == rareBlock && b.rare < 255 {
		b.rare++
	}
	if n := len(f.open); n < cap(f.open) {
		b.instrs = f.open[:n+1][n].instrs[:0]
	}
	f.open = append(f.open, b)
}

func (f *function) closeBlock() {
	b := f.top()
	f.open = f.open[:len(f.open)-1]
	outer := f.top()
	outer.instrs = append(outer.instrs, b.instrs...)
	if b.kind != loopBlock {
		outer.cost += b.cost
	}
}

func (f *function) newLabel() int32 {
	f.labels++
	return f.labels - 1
}

func (f *function) label(label int32) { f.emit(m.Instr{Op: m.Label, Target: label}) }
func (f *function) jump(label int32)  { f.emit(m.Instr{Op: m.Jump, Target: label}) }

func (f *function) newReg(class m.Class, bytes, depth int) m.Reg {
	if class == m.Vector {
		bytes = max(bytes, 16)
	} else {
		bytes = 8
	}
	b := &f.open[depth]
	f.vregs = append(f.vregs, vreg{
		class: class, bytes: uint8(bytes), depth: int32(depth), block: b.id, index: int32(len(b.instrs)),
	})
	return m.Reg(len(f.vregs) - 1)
}

// resident is a register whose value is in memory from the start.
func (f *function) resident(class m.Class, bytes int, home m.Reg, offset int) m.Reg {
	r := f.newReg(class, bytes, 0)
	f.vregs[r].home, f.vregs[r].offset = home, int32(offset)
	return r
}

func (f *function) emit(in m.Instr) { f.emitAt(len(f.open)-1, in) }

func (f *function) emitAt(depth int, in m.Instr) {
	b := &f.open[depth]
	b.instrs = append(b.instrs, instr{Instr: in, rare: b.rare})
	b.cost++
	if in.Op == m.Div || in.Op == m.Sqrt || in.Op == m.Gather || in.Op == m.Scatter {
		b.cost += slowCost
	}
}

// define emits, where it stands, an instruction with a result of the given class.
func (f *function) define(class m.Class, in m.Instr) m.Reg {
	in.Dst = f.newReg(class, int(in.Bytes), len(f.open)-1)
	f.emit(in)
	return in.Dst
}

// pure is define for an instruction whose result depends on its operands alone.
func (f *function) pure(class m.Class, in m.Instr) m.Reg {
	if r, ok := f.known[in]; ok {
		if v := &f.vregs[r]; int(v.depth) < len(f.open) && f.open[v.depth].id == v.block {
			return r
		}
	}
	floor := 0
	for _, s := range in.Src {
		if s > 0 {
			floor = max(floor, int(f.vregs[s].depth))
		}
	}
	depth := len(f.open) - 1
	for d := depth; d > floor && f.open[d].kind != rareBlock; d-- {
		if f.open[d].kind == loopBlock {
			depth = d - 1
		}
	}
	r := f.newReg(class, int(in.Bytes), depth)
	f.known[in] = r
	in.Dst = r
	f.emitAt(depth, in)
	return r
}

// definition is the instruction that defines a visible register, if there is exactly one.
func (f *function) definition(r m.Reg) (m.Instr, bool) {
	v := &f.vregs[r]
	if v.mutable || v.home != m.None {
		return m.Instr{}, false
	}
	return f.open[v.depth].instrs[v.index].Instr, true
}

func (f *function) move(dst, src m.Reg) {
	v := &f.vregs[dst]
	f.emit(m.Instr{Op: m.Move, Class: v.class, Bytes: uint16(v.bytes), Dst: dst, Src: [4]m.Reg{src}})
}

// copyOf is a new register with r's present value.
func (f *function) copyOf(r m.Reg, mutable bool) m.Reg {
	c := f.newReg(f.vregs[r].class, int(f.vregs[r].bytes), len(f.open)-1)
	f.vregs[c].mutable = mutable
	f.move(c, r)
	return c
}

// intern adds data to the pool and returns its offset.
func (f *function) intern(data []byte, alignment int) int {
	offset := ints.RoundUp(len(f.pool), alignment)
	f.pool = append(append(f.pool, make([]byte, offset-len(f.pool))...), data...)
	return offset
}

// repeated is a constant register whose elements all have the given bits.
func (f *function) repeated(key constantKey) m.Reg {
	r, ok := f.constants[key]
	if !ok {
		var data [64 + 8]byte
		for i := 0; i < key.bytes; i += key.size {
			binary.LittleEndian.PutUint64(data[i:], key.bits)
		}
		r = f.resident(key.class, key.bytes, m.Pool, f.intern(data[:key.bytes], key.bytes))
		f.constants[key] = r
	}
	return r
}

func (f *function) integer(v int64) m.Reg {
	return f.repeated(constantKey{uint64(v), 8, 8, m.General})
}

// integerIn returns the value of a constant General register, read as type t.
func (f *function) integerIn(r m.Reg, t dtype.T) (int64, bool) {
	v := &f.vregs[r]
	if v.home != m.Pool || v.class != m.General {
		return 0, false
	}
	return t.Int(binary.LittleEndian.Uint64(f.pool[v.offset:]) & t.Mask()), true
}

// general is an instruction on two General registers, with a small constant as its immediate.
func (f *function) general(op m.Op, t dtype.T, x, y m.Reg) m.Instr {
	if _, ok := f.integerIn(x, t); ok && (op == m.Add || op == m.Mul || op >= m.And && op <= m.Xor) {
		x, y = y, x
	}
	in := m.Instr{Op: op, Type: t, Src: [4]m.Reg{x, y}}
	if c, ok := f.integerIn(y, t.Signed()); ok && c == int64(int32(c)) && op != m.Div {
		in.Src[1], in.Imm = m.None, c
	}
	return in
}
