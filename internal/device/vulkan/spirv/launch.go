package spirv

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A module has one entry point, "main", and no descriptor sets. A launch gives it two things.
//
// Its table is an array of uint64 in device memory, aligned to 8 bytes: the device address of each
// Global array, in order, then the kernel's Params. The arrays are aligned to 32 bytes or more.
// Each layer of a grid is a launch of its own, and their tables follow one another.
//
// Its push constants, from Push, hold the table's address and whatever is the same in every run
// of a step, so a recorded command buffer can be replayed on other buffers by rewriting tables.

// pushBytes is the size of the push constant range, the least that Vulkan guarantees.
const pushBytes = 128

// maxGroupsPerAxis is the least that Vulkan guarantees.
const maxGroupsPerAxis = 65535

// The words of the push constants. The first pushParams parameters ride there as well as in the
// table, because a GPU reads push constants without a load or a register.
const (
	pushTable  = 0
	pushGroups = 1
	pushFirst  = 2
	pushParams = pushBytes/8 - pushFirst
)

// Push returns the push constants of a launch.
func Push(table uint64, groups int, params []uint64) (words [pushBytes / 8]uint64) {
	words[pushTable], words[pushGroups] = table, uint64(groups)
	copy(words[pushFirst:], params)
	return words
}

// Grid folds a number of groups, from 1 to 2^31-1, over two axes. The few extra groups do nothing.
func Grid(groups int) (x, y uint32) {
	rows := ints.CeilDiv(groups, maxGroupsPerAxis)
	return uint32(ints.CeilDiv(groups, rows)), uint32(rows)
}

// readLaunch finds the lane's place, its arrays and its parameters, and opens a block that the extra groups skip.
func (e *emitter) readLaunch() {
	long := e.scalar(dtype.Uint64)
	pushed := e.pushConstants(pushFirst + min(len(e.k.Params), pushParams))
	place, grid := e.builtIn(builtInWorkgroupID), e.builtIn(builtInNumWorkgroups)
	words := len(e.k.Params)
	for _, mem := range e.k.Mems {
		if mem.Space == kernel.Global {
			words++
		}
	}
	layer := e.op(opUConvert, long, e.wordOp(opIMul, place[2], e.constant(dtype.Uint32, uint64(8*words))))
	table := e.op(opIAdd, long, pushed[pushTable], layer)
	fromTable := func(i int) id {
		address := e.op(opIAdd, long, table, e.constant(dtype.Uint64, uint64(8*i)))
		return e.op(opLoad, long, e.op(opConvertUToPtr, e.pointer(storagePhysical, long), address), accessAligned, 8)
	}

	e.group = e.wordOp(opIAdd, place[0], e.wordOp(opIMul, place[1], grid[0]))
	e.lane = e.builtIn(builtInLocalInvocationID)[0]
	groups := e.split(dtype.Uint32, 2, e.op(opBitcast, e.vector(dtype.Uint32, 2), pushed[pushGroups]))
	e.opaqueZero = groups[1]
	e.beginIf(e.test(opULessThan, e.group, groups[0]))

	buffers := 0
	for m, mem := range e.k.Mems {
		a := e.declareArray(kernel.MemID(m))
		if mem.Space == kernel.Global {
			a.base = fromTable(buffers)
			buffers++
		}
		e.arrays = append(e.arrays, a)
	}
	for i, t := range e.k.Params {
		if i < pushParams {
			e.params = append(e.params, e.fromBits(t, pushed[pushFirst+i]))
		} else {
			e.params = append(e.params, e.fromBits(t, fromTable(buffers+i)))
		}
	}
}

// pushConstants reads the first n words.
func (e *emitter) pushConstants(n int) []id {
	long := e.scalar(dtype.Uint64)
	layout := e.declareNew(opTypeStruct, 0, slices.Repeat([]id{long}, n)...)
	e.decorations.put(opDecorate, layout, decorationBlock)
	push := e.variable(storagePushConstant, layout)
	words := make([]id, n)
	for i := range uint32(n) {
		e.decorations.put(opMemberDecorate, layout, i, decorationOffset, 8*i)
		words[i] = e.op(opLoad, long, e.op(opAccessChain, e.pointer(storagePushConstant, long), push, e.word(i)))
	}
	return words
}

func (e *emitter) builtIn(which uint32) []id {
	triple := e.vector(dtype.Uint32, 3)
	v := e.variable(storageInput, triple)
	e.decorations.put(opDecorate, v, decorationBuiltIn, which)
	return e.split(dtype.Uint32, 3, e.op(opLoad, triple, v))
}

// fromBits returns the t whose bits are in a uint64.
func (e *emitter) fromBits(t dtype.T, bits id) id {
	if t.Bits() < 64 {
		bits = e.wordOp(opUConvert, bits)
	}
	switch {
	case t == dtype.Bool:
		return e.test(opINotEqual, bits, e.word(0))
	case t.IsFloat():
		return e.op(opBitcast, e.scalar(t), bits)
	}
	return bits
}
