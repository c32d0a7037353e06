package portable

import (
	"fmt"
	"unsafe"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/dtype"
)

// op is one instruction, bound to its registers.
type op func()

// machine runs one group at a time. Its ops are closures over its own registers.
type machine struct {
	perRun, perGroup []op

	arrays  [][]byte // by MemID
	globals []kernel.MemID
	params  []uint64
	group   int
	access  kernel.Value // the latest load or store, for the error message
	stopped bool         // a Break has left the current block with no active lane

	races *raceDetector // nil unless they are looked for
}

func (m *machine) run(ops []op) {
	for _, o := range ops {
		o()
		if m.stopped {
			return
		}
	}
}

// bind gives the machine a launch's arguments or, if they are nil, takes them away.
func (m *machine) bind(buffers [][]byte, params []uint64) {
	for i, id := range m.globals {
		if m.arrays[id] = nil; buffers != nil {
			m.arrays[id] = buffers[i]
		}
	}
	if m.params = params; params != nil {
		m.run(m.perRun)
	}
}

func (m *machine) runGroup(k *kernel.Kernel, group int) {
	if m.group = group; verify.Enabled {
		m.forgetGroup(k)
	}
	m.run(m.perGroup)
}

func (m *machine) place(k *kernel.Kernel) string {
	return fmt.Sprintf("group %d, v%d (%.80v)", m.group, m.access, k.Body[m.access])
}

// forgetGroup keeps the next group from relying on what the last one left in its Shared and Local arrays.
func (m *machine) forgetGroup(k *kernel.Kernel) {
	for id := range k.Mems {
		if space := k.Mems[id].Space; space == kernel.Shared || space == kernel.Local {
			verify.Poison(m.arrays[id])
		}
	}
	if m.races != nil {
		m.races.barriers++
	}
}

// view gives raw memory an element type.
func view[T any](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(element))
}

// aligned returns n zero bytes that can be viewed as any element type.
func aligned(n int) []byte { return make([]byte, (n+7)&^7)[:n:n] }

// register holds a value: once if it is uniform or linear, and lane by lane if it varies or is spread.
type register struct{ one, all []byte }

// assembler turns instructions into a machine's ops.
type assembler struct {
	*Program
	m        *machine
	part     *subgroup // nil unless the kernel is pipelined
	regs     []register
	matrices map[kernel.Value][]float32
	free     map[int][][]byte // by size
	dying    [][]kernel.Value // by last use
	masks    [][]byte         // of the divergent blocks that are open, outermost first
	loop     int              // the place in masks of the innermost divergent loop
	stages   [perGroup + 1][]op
}

// newMachine returns one for a whole group, or else for one part of a pipeline.
func newMachine(p *Program, part *subgroup) *machine {
	k := p.k
	m := &machine{arrays: make([][]byte, len(k.Mems))}
	if p.threads && verify.Enabled && part == nil {
		m.races = &raceDetector{subgroup: p.subgroup, shadows: make([][]shadow, len(k.Mems))}
		m.races.length = func(id kernel.MemID) int { return len(m.arrays[id]) / k.Mems[id].Type.Size() }
	}
	for id, mem := range k.Mems {
		switch mem.Space {
		case kernel.Global:
			m.globals = append(m.globals, kernel.MemID(id))
		case kernel.Local:
			m.arrays[id] = aligned(mem.Type.Bytes(mem.Len * k.Lanes))
		case kernel.Shared:
			m.arrays[id] = aligned(mem.Type.Bytes(mem.Len))
		case kernel.Table:
			size := mem.Type.Size()
			m.arrays[id] = aligned(size * len(mem.Data))
			for i, bits := range mem.Data {
				setBits(m.arrays[id][i*size:][:size], bits)
			}
		}
	}
	a := &assembler{
		Program: p, m: m, part: part, free: map[int][][]byte{}, matrices: map[kernel.Value][]float32{},
		regs: make([]register, len(k.Body)), dying: make([][]kernel.Value, len(k.Body)),
	}
	m.perGroup, _ = a.block(1)
	m.perRun = a.stages[perRun]
	m.run(a.stages[perMachine])
	return m
}

// block assembles from v up to an Else, an End or the end of the kernel, and says where it stopped.
func (a *assembler) block(v kernel.Value) ([]op, kernel.Value) {
	outer := a.stages[perGroup]
	a.stages[perGroup] = nil
	for ; int(v) < len(a.k.Body); v++ {
		in := &a.k.Body[v]
		if in.Op == kernel.Else || in.Op == kernel.End {
			break
		}
		a.define(v)
		a.instruction(v, in)
		v = max(v, a.facts[v].end)
		a.retire(v)
	}
	ops := a.stages[perGroup]
	a.stages[perGroup] = outer
	return ops, v
}

func (a *assembler) emit(v kernel.Value, o op) {
	s := a.facts[v].stage
	a.stages[s] = append(a.stages[s], o)
}

func (a *assembler) take(size int) []byte {
	list := a.free[size]
	if len(list) == 0 {
		return aligned(size)
	}
	a.free[size] = list[:len(list)-1]
	return list[len(list)-1]
}

func (a *assembler) give(b []byte) {
	if b != nil {
		a.free[len(b)] = append(a.free[len(b)], b)
	}
}

// define finds registers for v. Those of a value that outlives a group are never shared.
func (a *assembler) define(v kernel.Value) {
	in, f, r := &a.k.Body[v], &a.facts[v], &a.regs[v]
	if in.Type == dtype.Invalid {
		return
	}
	take := aligned
	if f.stage == perGroup {
		take = a.take
		a.dying[f.lastUse] = append(a.dying[f.lastUse], v)
	}
	if f.form != varying {
		r.one = take(in.Type.Size())
	}
	if f.form == varying || f.spread {
		r.all = take(in.Type.Size() * a.k.Lanes * in.Width())
	}
}

func (a *assembler) retire(at kernel.Value) {
	for _, v := range a.dying[at] {
		a.give(a.regs[v].one)
		a.give(a.regs[v].all)
	}
}

// as returns x's register in the form that user computes in.
func (a *assembler) as(user, x kernel.Value) []byte {
	if a.facts[user].form == varying {
		return a.regs[x].all
	}
	return a.regs[x].one
}

func (a *assembler) instruction(v kernel.Value, in *kernel.Instr) {
	a.respectProducts(v, in)
	switch in.Op {
	case kernel.Nop:
	case kernel.Prefetch:
		if a.threads {
			a.checkPrefetch(v, in)
		}
	case kernel.Barrier:
		a.barrier(v, in)
	case kernel.AwaitLaunch: // launches do not overlap here
	case kernel.Arrive, kernel.Await, kernel.CopyVec, kernel.CopyTile, kernel.Product, kernel.AwaitProducts, kernel.Registers:
		a.pipelined(v, in)
	case kernel.MatrixZero, kernel.MatrixLoad, kernel.MatrixMulAdd, kernel.MatrixStore:
		a.matrix(v, in)
	case kernel.If:
		a.branch(v, in)
	case kernel.For, kernel.Loop:
		a.repeat(v, in)
	case kernel.Break:
		a.leave(v, in)
	case kernel.Set:
		a.set(v, in)
	case kernel.Store, kernel.StoreVec:
		a.watch(v, in)
		a.store(v, in)
	case kernel.Load, kernel.LoadVec:
		a.watch(v, in)
		a.load(v, in)
		a.spread(v)
	default:
		a.emit(v, a.compute(v, in))
		a.spread(v)
	}
}

func (a *assembler) spread(v kernel.Value) {
	if a.facts[v].spread {
		a.emit(v, a.spreader(v))
	}
}

func (a *assembler) spreader(v kernel.Value) op {
	r := a.regs[v]
	switch {
	case a.facts[v].form == uniform:
		return func() { fill(r.all, r.one) }
	case len(r.one) == 4:
		return count[uint32](r.all, r.one)
	}
	return count[uint64](r.all, r.one)
}

func (a *assembler) compute(v kernel.Value, in *kernel.Instr) op {
	m, d := a.m, a.as(v, v)
	var x [3][]byte
	for i, arg := range in.Args {
		x[i] = a.as(v, arg)
	}
	switch in.Op {
	case kernel.Const:
		return func() { setBits(d, in.Imm) }
	case kernel.Lane:
		first := 0
		if a.part != nil {
			first = a.part.number * a.subgroup
		}
		return func() { setBits(d, uint64(first)) }
	case kernel.Pack:
		return pack(dtype.T(in.Imm), d, x[0], x[1])
	case kernel.Dot:
		if kernel.DotKind(in.Imm) == kernel.SignedBytes {
			return dot[int8](d, x)
		}
		return dot[uint8](d, x)
	case kernel.Param:
		return func() { setBits(d, m.params[in.Imm]) }
	case kernel.Group:
		return func() { setBits(d, uint64(m.group)) }
	case kernel.Var, kernel.Get, kernel.Bitcast:
		return func() { copy(d, x[0]) }
	case kernel.Extract:
		return func() { copy(d, x[0][int(in.Imm)*len(d):]) }
	case kernel.ShuffleXor:
		if !a.varies(v) {
			return shuffle(in.Type, d, x[0], 0, 0)
		}
		return shuffle(in.Type, d, x[0], -1, int(in.Imm))
	case kernel.First:
		if a.facts[in.Args[0]].form == varying {
			x[0] = a.regs[in.Args[0]].all
		}
		return shuffle(in.Type, d, x[0], -a.subgroup, 0)
	case kernel.Select:
		return choose(in.Type, d, x[0], x[1], x[2])
	case kernel.Convert:
		return convert(in.Type, a.k.Body[in.Args[0]].Type, d, x[0])
	case kernel.Narrow:
		half := aligned(len(d) / 2)
		down, up := convert(dtype.T(in.Imm), in.Type, half, x[0]), convert(in.Type, dtype.T(in.Imm), d, half)
		return func() { down(); up() }
	}
	t := a.k.Body[in.Args[0]].Type
	if a.prefix(in) {
		return below(t, d, a.regs[in.Args[0]].one, a.regs[in.Args[1]].one)
	}
	if in.Op == kernel.Fma && a.fused {
		return fusedMultiplyAdd(t, d, x)
	}
	return arithmetic(in.Op, t, d, x)
}
