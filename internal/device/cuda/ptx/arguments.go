package ptx

import (
	"fmt"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A launch's arguments are 64-bit words: its Start, one for each Global array, and the kernel's Params.
// If the kernel has tensor maps, those come first, and are always passed.
//
// An array's word is its address, which is even, or else Indirect of a place in device memory that holds the address.
// So a CUDA graph, whose arguments are fixed, can be replayed on other buffers by rewriting a table.
// Each further layer of the grid, along y, takes the next address there, so one launch can serve several callers.
//
// If the words are too many to pass, they lie in device memory, and the launch passes only their address.

// maxPassedWords is the 4 KiB that every driver takes.
const maxPassedWords = 512

// MapWords is the size of a tensor map, and mapAlignment its alignment in bytes.
const MapWords, mapAlignment = 16, 64

// Start is how a launch starts.
type Start struct {
	Group int // the number of its first

	// Beside says that it is independent of the launch before it, and so waits for that only at its end.
	Beside bool
}

// Arguments appends the words of a launch.
func Arguments(words []uint64, s Start, arrays, params []uint64) []uint64 {
	return append(append(append(words, uint64(s.Group)|uint64(ints.Bit(s.Beside))<<32), arrays...), params...)
}

// Indirect is the word for an array whose address is stored at the given one.
func Indirect(address uint64) uint64 { return address | 1 }

// Spills reports whether a kernel's words lie in device memory.
func Spills(k *kernel.Kernel) bool {
	return MapWords*len(k.Maps)+Words(k) > maxPassedWords-mapAlignment/8
}

// Words counts those of a launch, after its maps.
func Words(k *kernel.Kernel) int { return 1 + k.Buffers() + len(k.Params) }

// PassedWords is the size of the kernel's one parameter.
func PassedWords(k *kernel.Kernel) int {
	if Spills(k) {
		return MapWords*len(k.Maps) + 1
	}
	return MapWords*len(k.Maps) + Words(k)
}

// argument loads from so many bytes into the words.
func (e *emitter) argument(c class, offset int) string {
	space, base, first := "param", "args", 8*MapWords*len(e.k.Maps)
	if Spills(e.k) {
		space, base, first = "global", e.op(bits64, "ld.param.b64", fmt.Sprintf("[args+%d]", first)), 0
	}
	return e.op(c, "ld."+space+"."+classTypes[c], fmt.Sprintf("[%s+%d]", base, first+offset))
}

// readArguments finds the lane's group, its arrays and its parameters.
func (e *emitter) readArguments() {
	count := 0
	next := func(c class) string { // the low half, if the register is narrower
		count++
		return e.argument(c, 8*(count-1))
	}
	e.group = e.word("add.s32", e.word("mov.u32", "%ctaid.x"), next(bits32))
	for id, m := range e.k.Mems {
		if m.Space == kernel.Global {
			e.arrays = append(e.arrays, e.follow(next(bits64)))
		} else {
			e.arrays = append(e.arrays, e.declareArray(kernel.MemID(id)))
		}
	}
	for _, t := range e.k.Params {
		if t == dtype.Bool {
			e.params = append(e.params, e.op(predicate, "setp.ne.b32", next(bits32), "0"))
		} else {
			e.params = append(e.params, next(classOf(t)))
		}
	}
	if len(e.k.Maps) > 0 {
		e.maps = e.op(bits64, "cvta.param.u64", e.op(bits64, "mov.u64", "args"))
	}
	if e.k.Pipelined() {
		e.startPipeline()
	}
	if !e.k.Has(kernel.AwaitLaunch) {
		e.awaitLaunch()
	}
}

// beside returns the predicate for Start.Beside.
func (e *emitter) beside() string { return e.op(predicate, "setp.ne.b32", e.argument(bits32, 4), "0") }

// awaitLaunch ends the part of a kernel that overlaps the one before, under programmatic dependent launch.
// Only then may the next one start. A launch that goes beside the one before starts once that has waited,
// and its fence keeps it from reading what its unit cached before then.
func (e *emitter) awaitLaunch() {
	if e.arch >= Hopper {
		beside := e.beside()
		e.put("@!" + beside + " griddepcontrol.wait")
		e.put("griddepcontrol.launch_dependents")
		e.put("@" + beside + " fence.acq_rel.gpu")
	}
}

// awaitLaunchBeside ends a kernel.
func (e *emitter) awaitLaunchBeside() {
	if e.arch >= Hopper {
		e.put("@" + e.beside() + " griddepcontrol.wait")
	}
}

// follow returns the address that an array's word stands for.
func (e *emitter) follow(word string) string {
	indirect := e.op(predicate, "setp.ne.b64", e.op(bits64, "and.b64", word, "1"), "0")
	entry := e.op(bits64, "mad.wide.u32", e.word("mov.u32", "%ctaid.y"), "8", word)
	e.put("@"+indirect+" ld.global.b64", word, "["+entry+"+-1]")
	return word
}
