package loop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// cell is where a row keeps its elements of a buffer: in an arena, in a buffer of the launch, or else in one value.
type cell struct {
	arena  *arena
	offset int
	room   int // elements that may be touched: the buffer's, and any padding

	external *memory.Buffer // an input or output of the kernel
	stride   int            // from one row's part of it to the next; zero if they share it
	readOnly bool
	chunked  bool // the row has a chunk of its last axis
	columns  int  // if not zero, it is a matrix of that many columns, stored transposed

	value kernel.Value // good until the block ends

	crossLane bool // some lane touches an element other than the one with its own number
}

func (c *cell) isValue() bool { return c.arena == nil && c.external == nil }

// cells allocates them.
type cells struct {
	cellOf      map[*memory.Buffer]*cell
	arenas      map[arenaKey]*arena
	sharedBytes int
	free        []*memory.Buffer
	allocated   []*cell // in order, which is the same in the draft

	// These come from the draft.
	arenaSizes map[arenaKey]int
	inLanes    map[int]bool // by place in allocated

	scalars map[element]kernel.Value // what loadScalars has loaded for the current group
}

func (c *cells) newBuffer(dt dtype.T, size int, in *cell) *memory.Buffer {
	buf := memory.NewBuffer(dt, size)
	c.cellOf[buf] = in
	return buf
}

// arena holds the cells of one space and type side by side.
type arena struct {
	arenaKey
	used      int
	array     kernel.MemID
	variables []kernel.Value
	backing   *memory.Buffer // for all rows: a Global arena itself, or where another is saved between launches
}

type arenaKey struct {
	space kernel.Space
	dtype dtype.T
}

// Cells in these further spaces are the kernel's variables, and so need no barrier.
const (
	scalarSpace = kernel.Table + 1 + iota // each lane has a copy of a scalar
	laneSpace                             // each lane has one element of a short vector
)

// perVariable is the number of elements in each variable of a space, or zero if it is memory.
func (k *builder) perVariable(space kernel.Space) int {
	switch space {
	case scalarSpace:
		return 1
	case laneSpace:
		return k.lanes
	}
	return 0
}

const (
	maxLocalElements = 64       // of a cell that one lane keeps to itself
	maxSharedCell    = 16 << 10 // bytes of one that a GPU's group does
	maxCellsInLanes  = 24       // more would leave too few registers
	cpuSharedBytes   = 1 << 20
	reducerBytes     = 4 << 10 // of shared memory, left for reductions
	smallCell        = 256     // bytes
	smallCellsBytes  = 3 << 10 // of shared memory, left for such cells, which are the ones that every lane waits for
)

func (k *builder) arena(key arenaKey) *arena {
	a := k.arenas[key]
	if a == nil {
		a = &arena{arenaKey: key, backing: memory.NewBuffer(key.dtype, k.Count*k.arenaSizes[key])}
		if key.space == kernel.Shared || key.space == kernel.Local {
			a.array = k.e.B.Declare(kernel.Mem{Space: key.space, Type: key.dtype, Len: k.arenaSizes[key]})
		}
		k.arenas[key] = a
	}
	return a
}

func (c *cells) arenaKeys() []arenaKey {
	return slices.SortedFunc(maps.Keys(c.arenaSizes), func(x, y arenaKey) int {
		return cmp.Or(cmp.Compare(x.space, y.space), cmp.Compare(x.dtype, y.dtype))
	})
}

func (k *builder) declareVariables() {
	for _, key := range k.arenaKeys() {
		a, each := k.arena(key), k.perVariable(key.space)
		for each > 0 && len(a.variables)*each < k.arenaSizes[key] {
			k.addVariable(a)
		}
	}
}

func (k *builder) addVariable(a *arena) {
	a.variables = append(a.variables, k.e.B.Var(k.e.Literal(a.dtype, 0)))
}

func cellBytes(dt dtype.T, size int) int { return size * max(dt.Wide().Size(), 4) }

// spaceFor says where a new cell would go, and how many elements it would take there.
func (k *builder) spaceFor(dt dtype.T, size int) (space kernel.Space, room int) {
	bytes := cellBytes(dt, size)
	switch {
	case size == 1 && (k.lanes == 1 || k.oneSubgroup()):
		return scalarSpace, 1
	case k.lanes == 1 && size <= maxLocalElements:
		return kernel.Local, size
	case k.lanes == 1:
		return kernel.Global, size
	case k.hw.GPU && bytes <= maxSharedCell && k.sharedBytes+bytes <= k.hw.SharedBytes-reducerBytes-smallCellsBytes*ints.Bit(bytes > smallCell):
		return kernel.Shared, size
	case k.hw.GPU || bytes > cpuSharedBytes/16 || k.sharedBytes+bytes > cpuSharedBytes:
		return kernel.Global, size
	case size == 1:
		return kernel.Shared, 1
	}
	return kernel.Shared, ints.RoundUp(size, k.lanes) // whole vectors need no masks
}

// allocate returns a buffer in a cell that nothing is using.
func (k *builder) allocate(dt dtype.T, size int) *memory.Buffer {
	if at := slices.IndexFunc(k.free, func(b *memory.Buffer) bool { return b.DType == dt && b.Size == size }); at >= 0 {
		buf := k.free[at]
		k.free = slices.Delete(k.free, at, at+1)
		return buf
	}
	space, room := k.spaceFor(dt, size)
	if space == kernel.Shared {
		k.sharedBytes += cellBytes(dt, room)
	}
	if k.inLanes[len(k.allocated)] {
		space, room = laneSpace, k.lanes
	}
	a := k.arena(arenaKey{space, dt.Wide()})
	if space == kernel.Shared && !k.hw.GPU && room > 1 {
		a.used = ints.RoundUp(a.used, k.lanes)
	}
	if space == scalarSpace && a.used == len(a.variables) { // only in a draft
		k.addVariable(a)
	}
	c := &cell{arena: a, offset: a.used, room: room}
	a.used += room
	k.allocated = append(k.allocated, c)
	return k.newBuffer(dt, size, c)
}

// sizeArenas takes their sizes from a draft, and returns the total. It promotes to registers the short vectors
// in which each lane touched only its own element.
func (k *builder) sizeArenas(draft *builder) (elements int) {
	k.arenaSizes, k.inLanes = make(map[arenaKey]int), make(map[int]bool)
	for key, a := range draft.arenas {
		k.arenaSizes[key] = a.used
	}
	for i, c := range draft.allocated {
		key := c.arena.arenaKey
		if !k.oneSubgroup() || key.space != kernel.Shared || c.room > k.lanes || c.crossLane || len(k.inLanes) == maxCellsInLanes {
			continue
		}
		k.inLanes[i] = true
		k.arenaSizes[arenaKey{laneSpace, key.dtype}] += k.lanes
		k.arenaSizes[key] -= c.room
		if k.arenaSizes[key] == 0 {
			delete(k.arenaSizes, key)
		}
	}
	for _, size := range k.arenaSizes {
		elements += size
	}
	return elements
}
