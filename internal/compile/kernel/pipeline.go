package kernel

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// In a pipelined kernel, subgroups take different branches for good: producers copy tiles to shared memory, and consumers
// multiply them. They meet at phase barriers, which NVIDIA calls mbarriers, and never at a Barrier of the whole group.
//
// A phase barrier starts in phase 0. A phase ends once the barrier's number of subgroups have arrived, and the copies that
// count towards it have landed. Until a lane has seen that, by an Await, it may not touch what those copies write.
//
// The groups of a cluster start together. They can share a copy, and arrive at one another's barriers.
// A group may not end until it has seen the end of each phase that another has arrived in.

// LineBytes is the length of a Swizzled array's lines, and SwizzleLines the number after which its pattern repeats.
const (
	LineBytes    = 128
	SwizzleLines = 8
)

// CopyBytes is what a CopyVec moves. A tensor map's offset and strides are multiples of it too.
const CopyBytes = 16

// The limits of a tensor map.
const (
	MaxMapAxes  = 5
	MaxMapLines = 256
)

// TensorMap shows a Global array to CopyTile as a tensor. Its numbers are launch parameters, which it names by their
// places in Kernel.Params. They count elements. Axes are listed innermost first, and the first has no stride.
type TensorMap struct {
	Source  MemID
	Offset  int
	Sizes   []int
	Strides []int // of the axes after the first

	// Lines is the height of the tile that is copied: one line along the first axis, at so many places along the second.
	Lines int

	// Multicast says that all the groups of a cluster copy the same tiles, to the same places and for the same phases.
	// Each then reads a share of the lines and writes that to them all, so all must be ready for it.
	Multicast bool
}

// Share is the number of a tile's lines that one group reads.
func (k *Kernel) Share(m *TensorMap) int {
	if m.Multicast {
		return m.Lines / k.Cluster
	}
	return m.Lines
}

// Pipelined reports whether the kernel has phase barriers.
func (k *Kernel) Pipelined() bool { return len(k.Barriers) > 0 }

// Has reports whether some instruction is the given op.
func (k *Kernel) Has(op Op) bool {
	return slices.ContainsFunc(k.Body, func(in Instr) bool { return in.Op == op })
}

// Source is the Global array that a CopyTile or a CopyVec reads.
func (k *Kernel) Source(in *Instr) MemID {
	if in.Op == CopyTile {
		return k.Maps[in.Map()].Source
	}
	return MemID(in.Imm >> 32)
}

// Map is the place in Kernel.Maps of a CopyTile's.
func (in *Instr) Map() int { return int(in.Imm >> 32) }

// DeclareBarriers adds n phase barriers, at each of which so many subgroups arrive, and returns the number of the first.
func (b *Builder) DeclareBarriers(n, subgroups int) int {
	b.k.Barriers = append(b.k.Barriers, slices.Repeat([]int{subgroups}, n)...)
	return len(b.k.Barriers) - n
}

// DeclareMap adds a tensor map, and returns its place in Kernel.Maps.
func (b *Builder) DeclareMap(m TensorMap) int {
	b.k.Maps = append(b.k.Maps, m)
	return len(b.k.Maps) - 1
}

// DeclareCluster has so many groups run together.
func (b *Builder) DeclareCluster(groups int) { b.k.Cluster = groups }

// The ways to Arrive.
const (
	AfterCopies = 1 + iota // all of the subgroup's earlier CopyVecs count towards the phase
	AtCluster              // at that barrier of each group in the cluster
)

// Arrive counts the subgroup as having arrived at a phase barrier. imm is one of those ways, or zero.
func (b *Builder) Arrive(barrier Value, imm uint64) {
	b.Emit(Instr{Op: Arrive, Imm: imm, Args: []Value{barrier}})
}

// Await waits until the barrier is in a phase of the other parity.
func (b *Builder) Await(barrier, parity Value) {
	b.Emit(Instr{Op: Await, Args: []Value{barrier, parity}})
}

// CopyTile starts to copy the tile at some coordinates of a tensor map.
func (b *Builder) CopyTile(to MemID, index, barrier Value, tensorMap int, coordinates ...Value) {
	args := []Value{index, barrier}
	for _, c := range coordinates {
		args = append(args, b.Convert(dtype.Int32, c))
	}
	b.Emit(Instr{Op: CopyTile, Imm: uint64(to) | uint64(tensorMap)<<32, Args: args})
}

// CopyVec starts to copy what a LoadVec would read, or zeros unless the guard holds. That may be None.
func (b *Builder) CopyVec(to MemID, index, load, guard Value) {
	in := b.Def(load)
	if guard == None {
		guard = in.Args[1]
	} else if in.Args[1] != None {
		guard = b.Op(And, guard, in.Args[1])
	}
	b.Emit(Instr{Op: CopyVec, Imm: uint64(to) | uint64(in.Mem())<<32, Args: []Value{in.Args[0], guard, index}})
}

// LoadedTogether is Kernel.LoadedTogether.
func (b *Builder) LoadedTogether(t dtype.T, values []Value) (load Value, first int, ok bool) {
	return b.k.LoadedTogether(t, values)
}

// Registers gives each lane of the subgroup so many from now on.
func (b *Builder) Registers(n int) { b.Emit(Instr{Op: Registers, Imm: uint64(n)}) }

// AwaitLaunch waits for the launch before.
func (b *Builder) AwaitLaunch() { b.Emit(Instr{Op: AwaitLaunch}) }

// ReadsEarly says for each Global array whether the kernel copies from it before an AwaitLaunch.
func (k *Kernel) ReadsEarly() (early []bool) {
	before := k.Body[:max(slices.IndexFunc(k.Body, func(in Instr) bool { return in.Op == AwaitLaunch }), 0)]
	for id, m := range k.Mems {
		if m.Space == Global {
			early = append(early, slices.ContainsFunc(before, func(in Instr) bool { return in.Op == CopyTile && k.Source(&in) == MemID(id) }))
		}
	}
	return early
}
