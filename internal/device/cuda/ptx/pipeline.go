package ptx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A pipelined kernel has more shared memory than may be declared, so its launch asks for it. The Swizzled arrays come first.
// They have the hardware's 128-byte swizzle: bits 4 to 6 of an address are XORed with bits 7 to 9.

const (
	swizzleBytes = kernel.LineBytes * kernel.SwizzleLines
	barrierBytes = 8
)

// sharedLayout returns where each Shared array of a pipelined kernel starts, and where its barriers do.
func sharedLayout(k *kernel.Kernel) (starts []int, barriers int) {
	starts = make([]int, len(k.Mems))
	for _, swizzled := range []bool{true, false} {
		for id, m := range k.Mems {
			if m.Space == kernel.Shared && m.Swizzled == swizzled {
				starts[id] = barriers
				barriers += ints.RoundUp(m.Type.Bytes(m.Len), maxAccessBytes)
			}
		}
	}
	return starts, barriers
}

// SharedBytes is the shared memory that a launch of k must ask for.
func SharedBytes(k *kernel.Kernel) int {
	if !k.Pipelined() {
		return 0
	}
	_, barriers := sharedLayout(k)
	return barriers + barrierBytes*len(k.Barriers)
}

func (e *emitter) sharedAt(offset int) string {
	return e.word("add.s32", e.word("mov.u32", "launched"), fmt.Sprint(offset))
}

// swizzled returns the operand for the place so many bytes from an address in a Swizzled array.
func (e *emitter) swizzled(address string, offset int) string {
	near := e.word("add.s32", address, fmt.Sprint(offset%swizzleBytes))
	moved := e.word("xor.b32", near, e.word("and.b32", e.word("shr.u32", near, "3"), "0x70"))
	return fmt.Sprintf("[%s+%d]", moved, offset-offset%swizzleBytes)
}

// swizzledElement is swizzled for an index. A constant in that stays apart, so that neighbours share the rest.
func (e *emitter) swizzledElement(id kernel.MemID, index kernel.Value) string {
	offset := 0
	if sum := &e.k.Body[index]; sum.Op == kernel.Add && e.k.Body[sum.Args[1]].Op == kernel.Const {
		index, offset = sum.Args[0], int(sum.Type.Int(e.k.Body[sum.Args[1]].Imm))
	}
	_, address := e.address(id, index)
	return e.swizzled(address, offset*e.k.Mems[id].Type.Size())
}

// startPipeline sets up the barriers, and asks for the tensor maps.
func (e *emitter) startPipeline() {
	_, at := sharedLayout(e.k)
	e.barriers = e.sharedAt(at)
	e.put("@"+e.op(predicate, "setp.ne.u32", e.lane(), "0")+" bra", labelOf("started", 0))
	for i, subgroups := range e.k.Barriers {
		e.put("mbarrier.init.shared.b64", fmt.Sprintf("[%s+%d]", e.barriers, i*barrierBytes), fmt.Sprint(subgroups))
	}
	if len(e.k.Maps) > 0 {
		e.put("fence.proxy.async.shared::cta")
	}
	if e.k.Cluster > 0 {
		e.put("fence.mbarrier_init.release.cluster")
	}
	e.label("started", 0)
	for i := range e.k.Maps {
		own := "@" + e.op(predicate, "setp.eq.u32", e.lane(), fmt.Sprint(WarpSize*(i+1)%e.k.Lanes))
		e.put(own+" prefetch.tensormap", "["+e.tensorMap(i)+"]")
	}
	e.put("bar.sync", "0")
	if e.k.Cluster > 0 {
		e.put("barrier.cluster.arrive.relaxed")
		e.put("barrier.cluster.wait")
	}

	// wgmma reads through another path than the lanes write by, and needs a fence to see what they wrote.
	e.fencesProducts = slices.ContainsFunc(e.k.Products, func(s kernel.ProductShape) bool { return s.Team == warpgroup }) &&
		slices.ContainsFunc(e.k.Body, func(in kernel.Instr) bool {
			return in.Stores() && in.Op != kernel.CopyTile && e.k.Mems[in.Mem()].Swizzled
		})
}

func (e *emitter) tensorMap(i int) string {
	return e.op(bits64, "add.s64", e.maps, fmt.Sprint(8*MapWords*i))
}

func (e *emitter) asWord(v kernel.Value) string {
	return e.convert(e.typeOf(v), dtype.Int32, e.registers[v])
}

func (e *emitter) barrierAddress(number kernel.Value) string {
	return e.word("mad.lo.s32", e.asWord(number), fmt.Sprint(barrierBytes), e.barriers)
}

func (e *emitter) phaseBarrier(number kernel.Value) string {
	return "[" + e.barrierAddress(number) + "]"
}

// elected returns the prefix of an instruction that one lane runs for its subgroup.
func (e *emitter) elected() string {
	if e.arch < HopperAlone {
		return "@" + e.op(predicate, "setp.eq.u32", e.word("mov.u32", "%laneid"), "0") + " "
	}
	chosen := e.newRegister(predicate)
	e.put("elect.sync", "_|"+chosen, e.warpMask())
	return "@" + chosen + " "
}

// pipelined translates an instruction that only such a kernel has.
func (e *emitter) pipelined(v kernel.Value) {
	switch in := &e.k.Body[v]; in.Op {
	case kernel.Arrive:
		e.arrive(in)
	case kernel.Await:
		e.await(v)
	case kernel.CopyVec:
		_, from := e.address(e.k.Source(in), in.Args[0])
		operands := []string{e.swizzledElement(in.Mem(), in.Args[2]), "[" + from + "]", fmt.Sprint(kernel.CopyBytes)}
		if guard := in.Args[1]; guard != kernel.None {
			operands = append(operands, e.word("selp.b32", fmt.Sprint(kernel.CopyBytes), "0", e.registers[guard]))
		}
		e.put("cp.async.cg.shared.global", operands...)
	case kernel.CopyTile:
		e.copyTile(in)
	case kernel.Product:
		e.product(in)
	case kernel.AwaitProducts:
		if e.k.Products[0].Team == warpgroup { // others are done at once
			e.put("wgmma.wait_group.sync.aligned", fmt.Sprint(in.Imm))
		}
	case kernel.Registers:
		direction := "inc"
		if int(in.Imm) < firstRegisters(e.k) {
			direction = "dec"
		}
		e.put("setmaxnreg."+direction+".sync.aligned.u32", fmt.Sprint(in.Imm))
	}
}

func (e *emitter) arrive(in *kernel.Instr) {
	barrier := e.barrierAddress(in.Args[0])
	if in.Imm == kernel.AfterCopies {
		e.put("cp.async.mbarrier.arrive.shared.b64", "["+barrier+"]")
	}
	e.put("bar.warp.sync", e.warpMask())
	if in.Imm != kernel.AtCluster {
		e.put(e.elected()+"mbarrier.arrive.shared.b64", "_", "["+barrier+"]")
		return
	}
	lane, groups := e.word("mov.u32", "%laneid"), fmt.Sprint(e.k.Cluster) // each of the first lanes goes to one group
	remote := e.word("mapa.shared::cluster.u32", barrier, e.word("rem.u32", lane, groups))
	e.put("@"+e.op(predicate, "setp.lt.u32", lane, groups)+" mbarrier.arrive.shared::cluster.b64", "_", "["+remote+"]")
}

func (e *emitter) copyTile(in *kernel.Instr) {
	m, barrier, one := &e.k.Maps[in.Map()], e.phaseBarrier(in.Args[1]), e.elected()
	_, to := e.address(in.Mem(), in.Args[0])
	name := fmt.Sprintf("cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes", len(m.Sizes))
	coordinates, last := e.args(in)[2:], []string{barrier}
	if m.Multicast {
		first := e.word("mul.lo.s32", e.word("mov.u32", "%cluster_ctarank"), fmt.Sprint(e.k.Share(m)))
		to, coordinates[1] = e.word("mad.lo.s32", first, fmt.Sprint(kernel.LineBytes), to), e.word("add.s32", coordinates[1], first)
		name, last = name+".multicast::cluster", append(last, e.op(bits16, "mov.b16", fmt.Sprint(1<<e.k.Cluster-1)))
	}
	from := fmt.Sprintf("[%s, {%s}]", e.tensorMap(in.Map()), strings.Join(coordinates, ", "))
	e.put(one+"mbarrier.expect_tx.relaxed.cta.shared::cta.b64", barrier, fmt.Sprint(m.Lines*kernel.LineBytes))
	e.put(one+name, append([]string{"[" + to + "]", from}, last...)...)
}

// firstRegisters is the number that each lane of a kernel starts with, if it then moves them.
func firstRegisters(k *kernel.Kernel) int { return Pipelines(HopperAlone).LaneRegisters(k.Lanes) }

func (e *emitter) await(v kernel.Value) {
	in := &e.k.Body[v]
	barrier, parity := e.phaseBarrier(in.Args[0]), e.asWord(in.Args[1])
	e.label("await", v)
	var passed string
	if e.arch >= Hopper {
		passed = e.op(predicate, "mbarrier.try_wait.parity.shared.b64", barrier, parity)
	} else {
		passed = e.op(predicate, "mbarrier.test_wait.parity.shared.b64", barrier, parity)
		e.put("@!"+passed+" nanosleep.u32", "20") // or waiting would take the turns of those who work
	}
	e.put("@!"+passed+" bra", labelOf("await", v))
	if e.fencesProducts && e.productFollows(v) {
		e.put("fence.proxy.async.shared::cta")
	}
}

// productFollows reports whether the kernel's branch for the subgroup's role has a Product after v.
func (e *emitter) productFollows(v kernel.Value) bool {
	depth := len(e.blocks)
	for _, in := range e.k.Body[v:] {
		switch in.Op {
		case kernel.Product:
			return true
		case kernel.If, kernel.For, kernel.Loop:
			depth++
		case kernel.End:
			depth--
		case kernel.Else:
			if depth == 1 {
				return false
			}
		}
	}
	return false
}
