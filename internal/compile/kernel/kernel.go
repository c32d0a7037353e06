// Package kernel is the loop IR that every code generator consumes.
//
// A kernel is a program for one lane. A launch runs a number of independent groups, each of
// Kernel.Lanes lanes. On a GPU a group is a workgroup and a lane a thread. On a CPU a group is one
// SIMD vector whose lanes move in step, under a mask where they disagree about a branch.
//
// The body is a flat list in SSA form. If, For and Loop open a block and End closes it; a value
// is visible from its definition to the end of its block, and a Var carries one further.
//
// Values have the register types Bool, Int32, Uint32, Int64, Uint64, Float32 and Float64.
// Narrower types exist only in memory: a load widens to dtype.T.Wide, and a store narrows.
//
// Arithmetic is exact as written. No back end may contract, reassociate or assume away NaN,
// infinities or signed zeros; Fma is the one place where fusing is wanted. Nothing traps:
// where a result is called unspecified, it is some value of its type.
package kernel

import (
	"slices"

	"github.com/axle/axle/internal/compile/external"
	"github.com/axle/axle/internal/dtype"
)

// Kernel is one compiled unit. It is immutable once built.
type Kernel struct {
	Name   string    // for people; not part of the key
	Lanes  int       // per group; a power of two, or in a pipelined kernel any number of subgroups
	Params []dtype.T // the launch parameters' register types; each is passed as its bits in a uint64
	Mems   []Mem
	Body   []Instr // Body[v] defines value v; Body[0] is a Nop, so that None is no value

	// Only a pipelined kernel has these.
	Barriers []int // for each phase barrier, the subgroups that arrive in a phase
	Maps     []TensorMap
	Products []ProductShape
	Cluster  int // unless zero, so many groups in a row run together. A launch has a multiple of it

	Module *external.Module // nil but for the caller's own code; see OfModule
}

// Value names the result of an instruction by its place in the body.
type Value int32

// None stands for an absent argument.
const None Value = 0

// Instr is one instruction. The comments on the Op constants give the meaning of Args and Imm.
type Instr struct {
	Op   Op
	Type dtype.T // of the result; Invalid if there is none
	Imm  uint64
	Args []Value
}

// Space says where an array lives and who sees it.
type Space uint8

// The spaces. Shared and Local arrays start with unspecified contents.
const (
	Global Space = iota // a device buffer; a launch binds one to each Global array, in order
	Shared              // one per group
	Local               // one per lane
	Table               // read-only constants, in Mem.Data
)

// Mem declares an array. Two Global arrays may be bound to one buffer, under different types too,
// so a load may not be moved below a store to any Global array. The reverse move is always allowed
// unless both use the same Mem.
type Mem struct {
	Space   Space
	Type    dtype.T  // any type but the packed ones
	Len     int      // in elements; a Global one need not say
	Vec     int      // Shared only: above 1, LoadVec and StoreVec may use exactly this width, or in a pipelined kernel up to it
	Written bool     // some instruction stores to it
	Handed  bool     // Global only: a Barrier hands its stores to the group's other lanes, as it does for Shared
	Data    []uint64 // Table only: the elements' bits

	// Swizzled, in a pipelined kernel, marks a Shared array of whole SwizzleLines for Product to read. The back end permutes
	// the vectors of each line, so that reading down a column meets no bank conflicts. Indices know nothing of that.
	Swizzled bool
}

// MemID is an index into Kernel.Mems.
type MemID int

// Buffers counts the Global arrays.
func (k *Kernel) Buffers() int {
	n := 0
	for _, m := range k.Mems {
		if m.Space == Global {
			n++
		}
	}
	return n
}

// Writes says, for each Global array, whether the kernel writes it.
func (k *Kernel) Writes() (writes []bool) {
	for _, m := range k.Mems {
		if m.Space == Global {
			writes = append(writes, m.Written)
		}
	}
	return writes
}

// ComputesIn reports whether the kernel does arithmetic in type t, rather than only moving it.
func (k *Kernel) ComputesIn(t dtype.T) bool {
	return slices.ContainsFunc(k.Body, func(in Instr) bool {
		return in.Type == t && (ops[in.Op].class == arithmetic || in.Op.Transcendental())
	})
}

// Loaded says, for each array, whether some instruction loads from it.
func (k *Kernel) Loaded() []bool {
	loaded := make([]bool, len(k.Mems))
	for i, m := range k.Mems {
		loaded[i] = k.Module != nil && !m.Written
	}
	for i := range k.Body {
		switch in := &k.Body[i]; in.Op {
		case Load, LoadVec:
			loaded[in.Mem()] = true
		case CopyVec, CopyTile:
			loaded[k.Source(in)] = true
		}
	}
	return loaded
}

// LoadedTogether reports whether values are adjacent elements of one LoadVec of type t, from a multiple of their number on.
// Storing them as that type then needs no conversion. Bool is excepted, since a load makes any byte 0 or 1.
func (k *Kernel) LoadedTogether(t dtype.T, values []Value) (load Value, first int, ok bool) {
	head := &k.Body[values[0]]
	if head.Op != Extract || t == dtype.Bool {
		return None, 0, false
	}
	load, first = head.Args[0], int(head.Imm)
	for i, v := range values {
		if in := &k.Body[v]; in.Op != Extract || in.Args[0] != load || int(in.Imm) != first+i {
			return None, 0, false
		}
	}
	return load, first, k.Mems[k.Body[load].Mem()].Type == t && first%len(values) == 0
}
