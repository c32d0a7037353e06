package kernel

import (
	"fmt"

	"github.com/axle/axle/internal/dtype"
)

// Builder writes a kernel. It folds integer identities and reuses a pure value that is already visible.
// Misuse is a bug in the compiler, and panics.
type Builder struct {
	k      Kernel
	known  map[pureKey]Value
	added  []pureKey   // the keys of known, oldest first
	blocks []openBlock // the open ones, outermost first
	depths []int32     // for each value, how many blocks were open around it
}

type openBlock struct {
	start Value // the instruction that opened it
	added int   // len(Builder.added) at that time
}

type pureKey struct {
	imm  uint64
	args [3]Value
	op   Op
	typ  dtype.T
}

// NewBuilder starts a kernel whose groups have the given number of lanes.
func NewBuilder(name string, lanes int) *Builder {
	return &Builder{
		k:      Kernel{Name: name, Lanes: lanes, Body: make([]Instr, 1, 128)},
		known:  make(map[pureKey]Value, 64),
		depths: make([]int32, 1, 128),
	}
}

// Finish returns the kernel. The builder may not be used again.
func (b *Builder) Finish() *Kernel {
	if len(b.blocks) != 0 {
		panic("kernel: a block is still open")
	}
	return &b.k
}

// Lanes is the size of the kernel's groups.
func (b *Builder) Lanes() int { return b.k.Lanes }

// Type is the type of v.
func (b *Builder) Type(v Value) dtype.T { return b.k.Body[v].Type }

// Def is the instruction that defines v.
func (b *Builder) Def(v Value) Instr { return b.k.Body[v] }

// Declare adds an array.
func (b *Builder) Declare(m Mem) MemID {
	b.k.Mems = append(b.k.Mems, m)
	return MemID(len(b.k.Mems) - 1)
}

// SetLen says how many elements a Global array has.
func (b *Builder) SetLen(id MemID, n int) { b.k.Mems[id].Len = n }

// DeclareParam adds a launch parameter and returns the Imm of the Param instruction that reads it.
func (b *Builder) DeclareParam(t dtype.T) uint64 {
	b.k.Params = append(b.k.Params, t)
	return uint64(len(b.k.Params) - 1)
}

// Emit appends any instruction. The other methods are shorthand for it.
func (b *Builder) Emit(in Instr) Value {
	var key pureKey
	if in.Op.Pure() {
		if v := b.fold(in); v != None {
			return v
		}
		key = pureKey{imm: in.Imm, op: in.Op, typ: in.Type}
		copy(key.args[:], in.Args)
		if v, ok := b.known[key]; ok {
			return v
		}
	}
	v := Value(len(b.k.Body))
	b.k.Body = append(b.k.Body, in)
	switch in.Op {
	case If, For, Loop:
		b.blocks = append(b.blocks, openBlock{v, len(b.added)})
	case Else:
		b.forgetBlock()
		b.blocks[len(b.blocks)-1].start = v
	case End:
		b.forgetBlock()
		b.blocks = b.blocks[:len(b.blocks)-1]
	default:
		if in.Stores() {
			b.k.Mems[in.Mem()].Written = true
		}
		if in.Op.Pure() {
			b.known[key] = v
			b.added = append(b.added, key)
		}
	}
	b.depths = append(b.depths, int32(len(b.blocks)))
	return v
}

// Visible reports whether the next instruction may use v.
func (b *Builder) Visible(v Value) bool {
	depth := int(b.depths[v])
	return depth == 0 || depth <= len(b.blocks) && b.blocks[depth-1].start <= v
}

func (b *Builder) forgetBlock() {
	start := b.blocks[len(b.blocks)-1].added
	for _, key := range b.added[start:] {
		delete(b.known, key)
	}
	b.added = b.added[:start]
}

// Op applies an arithmetic, logical, comparing or transcendental operation to values of one type.
func (b *Builder) Op(op Op, args ...Value) Value {
	t := b.Type(args[0])
	for _, a := range args[1:] {
		if b.Type(a) != t {
			panic(fmt.Sprintf("kernel: %v of %v and %v", op, t, b.Type(a)))
		}
	}
	if op >= Eq && op <= Le {
		t = dtype.Bool
	}
	return b.Emit(Instr{Op: op, Type: t, Args: args})
}

// Bits is the constant of type t with the given bits.
func (b *Builder) Bits(t dtype.T, bits uint64) Value {
	return b.Emit(Instr{Op: Const, Type: t, Imm: bits})
}

// Int is the constant v in type t.
func (b *Builder) Int(t dtype.T, v int) Value { return b.Bits(t, t.FromInt(int64(v))) }

// Float is the constant nearest to v in type t.
func (b *Builder) Float(t dtype.T, v float64) Value { return b.Bits(t, t.FromFloat(v)) }

// Param declares a launch parameter and reads it.
func (b *Builder) Param(t dtype.T) Value {
	return b.Emit(Instr{Op: Param, Type: t, Imm: b.DeclareParam(t)})
}

// Group is the group's number.
func (b *Builder) Group() Value { return b.Emit(Instr{Op: Group, Type: dtype.Int32}) }

// Lane is the lane's number in its group.
func (b *Builder) Lane() Value { return b.Emit(Instr{Op: Lane, Type: dtype.Int32}) }

// Select is x where cond holds, else y.
func (b *Builder) Select(cond, x, y Value) Value {
	if b.Type(cond) != dtype.Bool || b.Type(x) != b.Type(y) {
		panic(fmt.Sprintf("kernel: select of %v, %v and %v", b.Type(cond), b.Type(x), b.Type(y)))
	}
	return b.Emit(Instr{Op: Select, Type: b.Type(x), Args: []Value{cond, x, y}})
}

// Convert is x's value in type t.
func (b *Builder) Convert(t dtype.T, x Value) Value {
	return b.Emit(Instr{Op: Convert, Type: t, Args: []Value{x}})
}

// Bitcast is x's bits as type t.
func (b *Builder) Bitcast(t dtype.T, x Value) Value {
	return b.Emit(Instr{Op: Bitcast, Type: t, Args: []Value{x}})
}

// Narrow rounds the Float32 x to the 16-bit float type half.
func (b *Builder) Narrow(half dtype.T, x Value) Value {
	return b.Emit(Instr{Op: Narrow, Type: dtype.Float32, Imm: uint64(half), Args: []Value{x}})
}

// Dot adds to sum the products of the bytes of x and y.
func (b *Builder) Dot(kind DotKind, x, y, sum Value) Value {
	return b.Emit(Instr{Op: Dot, Type: dtype.Int32, Imm: uint64(kind), Args: []Value{x, y, sum}})
}

// Var declares a variable.
func (b *Builder) Var(first Value) Value {
	return b.Emit(Instr{Op: Var, Type: b.Type(first), Args: []Value{first}})
}

// Get reads a variable.
func (b *Builder) Get(variable Value) Value {
	return b.Emit(Instr{Op: Get, Type: b.Type(variable), Args: []Value{variable}})
}

// Set writes a variable.
func (b *Builder) Set(variable, x Value) { b.Emit(Instr{Op: Set, Args: []Value{variable, x}}) }

// Load reads an element.
func (b *Builder) Load(m MemID, index, guard Value) Value {
	return b.Emit(Instr{Op: Load, Type: b.k.Mems[m].Type.Wide(), Imm: uint64(m), Args: []Value{index, guard}})
}

// Store writes an element.
func (b *Builder) Store(m MemID, index, guard, x Value) {
	b.Emit(Instr{Op: Store, Imm: uint64(m), Args: []Value{index, guard, b.unrounded(m, x)}})
}

// LoadVec reads adjacent elements.
func (b *Builder) LoadVec(m MemID, index, guard Value, width int) []Value {
	t := b.k.Mems[m].Type.Wide()
	vec := b.Emit(Instr{Op: LoadVec, Type: t, Imm: vecImm(m, width), Args: []Value{index, guard}})
	xs := make([]Value, width)
	for i := range xs {
		xs[i] = b.Emit(Instr{Op: Extract, Type: t, Imm: uint64(i), Args: []Value{vec}})
	}
	return xs
}

// StoreVec writes adjacent elements.
func (b *Builder) StoreVec(m MemID, index, guard Value, xs ...Value) {
	args := append(make([]Value, 0, 2+len(xs)), index, guard)
	for _, x := range xs {
		args = append(args, b.unrounded(m, x))
	}
	b.Emit(Instr{Op: StoreVec, Imm: uint64(m), Args: args})
}

// Prefetch hints that an element will soon be loaded.
func (b *Builder) Prefetch(m MemID, index Value) {
	b.Emit(Instr{Op: Prefetch, Imm: uint64(m), Args: []Value{index, None}})
}

// If runs then where cond holds.
func (b *Builder) If(cond Value, then func()) { b.IfElse(cond, then, nil) }

// IfElse runs then where cond holds, and otherwise elsewhere.
func (b *Builder) IfElse(cond Value, then, otherwise func()) {
	b.Emit(Instr{Op: If, Args: []Value{cond}})
	then()
	if otherwise != nil {
		b.Emit(Instr{Op: Else})
		otherwise()
	}
	b.Emit(Instr{Op: End})
}

// For runs body for i = start, start+step, ... while i < end.
func (b *Builder) For(start, end, step Value, body func(i Value)) {
	body(b.Emit(Instr{Op: For, Type: b.Type(start), Args: []Value{start, end, step}}))
	b.Emit(Instr{Op: End})
}

// Loop repeats body until it breaks.
func (b *Builder) Loop(body func()) {
	b.Emit(Instr{Op: Loop})
	body()
	b.Emit(Instr{Op: End})
}

// Break leaves the innermost loop where cond holds.
func (b *Builder) Break(cond Value) { b.Emit(Instr{Op: Break, Args: []Value{cond}}) }

// Barrier makes the group's Shared stores visible to all its lanes.
func (b *Builder) Barrier() { b.Emit(Instr{Op: Barrier}) }

// ShuffleXor is x as the lane Lane^mask has it.
func (b *Builder) ShuffleXor(x Value, mask int) Value {
	return b.Emit(Instr{Op: ShuffleXor, Type: b.Type(x), Imm: uint64(mask), Args: []Value{x}})
}

// First is x as the subgroup's first lane has it.
func (b *Builder) First(x Value) Value {
	return b.Emit(Instr{Op: First, Type: b.Type(x), Args: []Value{x}})
}
