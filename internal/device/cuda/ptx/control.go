package ptx

import (
	"fmt"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func (e *emitter) label(name string, block kernel.Value) {
	fmt.Fprintf(&e.code, "%s:\n", labelOf(name, block))
}

// labelOf names a place in the block that the given instruction opens.
func labelOf(name string, block kernel.Value) string { return fmt.Sprintf("$%s%d", name, block) }

// control translates what opens, leaves or closes a block, and returns the counter of a For.
func (e *emitter) control(v kernel.Value) (counter string) {
	in := &e.k.Body[v]
	args := e.args(in)
	switch in.Op {
	case kernel.If:
		e.put("@!"+args[0]+" bra", labelOf("end", v))
	case kernel.Else:
		e.put("bra", labelOf("end", v))
		e.label("end", e.closeBlock())
	case kernel.For:
		counter = e.copyOf(in.Type, args[0])
		e.label("head", v)
		e.put("@"+e.op(predicate, "setp.ge."+typed(in.Type), counter, args[1])+" bra", labelOf("end", v))
	case kernel.Loop:
		e.label("head", v)
	case kernel.Break:
		e.put("@"+args[0]+" bra", labelOf("end", e.innermostLoop()))
		return ""
	case kernel.End:
		e.end(e.closeBlock())
		return ""
	}
	e.blocks = append(e.blocks, v)
	return counter
}

func (e *emitter) closeBlock() (opener kernel.Value) {
	last := len(e.blocks) - 1
	opener, e.blocks = e.blocks[last], e.blocks[:last]
	return opener
}

func (e *emitter) isLoop(block kernel.Value) bool {
	op := e.k.Body[block].Op
	return op == kernel.For || op == kernel.Loop
}

func (e *emitter) innermostLoop() kernel.Value {
	at := len(e.blocks) - 1
	for !e.isLoop(e.blocks[at]) {
		at--
	}
	return e.blocks[at]
}

func (e *emitter) end(block kernel.Value) {
	if in := &e.k.Body[block]; in.Op == kernel.For {
		counter := e.registers[block]
		e.put("add."+typed(in.Type), counter, counter, e.registers[in.Args[2]])
	}
	if e.isLoop(block) {
		e.put("bra", labelOf("head", block))
	}
	e.label("end", block)
}

// warpMask has a bit for each lane of a subgroup.
func (e *emitter) warpMask() string { return fmt.Sprintf("%#x", uint64(1)<<min(e.k.Lanes, WarpSize)-1) }

// barrier also orders the lanes' accesses to global memory, as an array that is Handed needs.
func (e *emitter) barrier(in *kernel.Instr) {
	if in.Imm == kernel.SubgroupOnly || e.k.Lanes <= WarpSize {
		e.put("bar.warp.sync", e.warpMask())
	} else {
		e.put("bar.sync", "0")
	}
}

func (e *emitter) shuffle(mode string, t dtype.T, x string, lane uint64) string {
	move := func(x string) string {
		return e.word("shfl.sync."+mode+".b32", x, fmt.Sprint(lane), "31", e.warpMask())
	}
	if t.Bits() < 64 {
		return move(x)
	}
	low, high := e.split(bits32, x)
	return e.op(bits64, "mov.b64", vector(move(low), move(high)))
}

// split returns the halves of x, which are of the given class.
func (e *emitter) split(half class, x string) (low, high string) {
	low, high = e.newRegister(half), e.newRegister(half)
	e.put("mov."+classTypes[half+1], vector(low, high), x)
	return low, high
}
