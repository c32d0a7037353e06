// Package spirv translates kernel IR to SPIR-V 1.5, for Vulkan 1.2 and later.
//
// A module needs buffer device addresses and 64-bit integers. As its kernel demands, it also needs
// 8- and 16-bit storage, float64, subgroup shuffles, and cooperative matrices with the Vulkan memory model.
package spirv

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Options says which of Vulkan's float controls the device has, by width.
type Options struct {
	PreserveSpecials16, PreserveSpecials32, PreserveSpecials64 bool // signed zeros, infinities and NaN
	RoundEven16, RoundEven32, RoundEven64                      bool
	KeepTiny16, KeepTiny32, KeepTiny64                         bool // subnormals

	Subgroup       int  // as in hardware.Target
	WiderSubgroups bool // the device's own subgroups may each hold several of those
	FullSubgroups  bool // a group of that size is sure to be a single subgroup

	Float16  bool // the feature shaderFloat16 is enabled
	FusedFMA bool // Fma rounds once
	Lavapipe bool // work round the faults of that driver
}

type emitter struct {
	module
	k       *kernel.Kernel
	options Options

	cooperative bool // the kernel has cooperative matrices

	values  []id                  // by kernel.Value
	vectors map[kernel.Value][]id // the words that each load read
	arrays  []array               // by kernel.MemID
	blocks  []block               // those still open
	label   id                    // of the basic block being written

	params      []id
	group, lane id
	opaqueZero  id // a zero that the driver's compiler cannot know to be one

	subgroupLaneInput id // once it is declared
}

// Emit translates a kernel that holds no transcendentals.
func Emit(k *kernel.Kernel, o Options) ([]uint32, error) {
	e := &emitter{k: k, options: o, values: make([]id, len(k.Body)), vectors: map[kernel.Value][]id{}}
	e.declared = map[declaration]id{}
	e.cooperative = slices.ContainsFunc(k.Body, func(in kernel.Instr) bool { return in.Op == kernel.MatrixZero })
	e.glsl = e.newID()
	e.require(capShader, capInt64, capPhysicalStorageBuffer)
	e.controlFloats()

	entry := e.newID()
	e.label = entry
	e.readLaunch()
	for v := range k.Body {
		if err := e.instruction(kernel.Value(v)); err != nil {
			return nil, fmt.Errorf("spirv: kernel %s: %w", k.Name, err)
		}
	}
	e.end()
	return e.assemble(k.Name, k.Lanes, entry), nil
}

// controlFloats asks for every control that the device has, also for widths that the kernel
// does not use, because some devices cannot set the widths apart.
func (e *emitter) controlFloats() {
	o := e.options
	for _, control := range []struct {
		capability, mode uint32
		widths           [3]bool
	}{
		{capSignedZeroInfNanPreserve, modeSignedZeroInfNanPreserve, [3]bool{o.PreserveSpecials16, o.PreserveSpecials32, o.PreserveSpecials64}},
		{capRoundingModeRTE, modeRoundingRTE, [3]bool{o.RoundEven16, o.RoundEven32, o.RoundEven64}},
		{capDenormPreserve, modeDenormPreserve, [3]bool{o.KeepTiny16, o.KeepTiny32, o.KeepTiny64}},
	} {
		for i, has := range control.widths {
			if has {
				e.require(control.capability)
				e.modes = append(e.modes, control.mode, 16<<i)
			}
		}
	}
}

func (e *emitter) instruction(v kernel.Value) error {
	in := &e.k.Body[v]
	var result id
	switch in.Op {
	case kernel.Nop, kernel.Prefetch:
	case kernel.Const:
		result = e.constant(in.Type, in.Imm)
	case kernel.Param:
		result = e.params[in.Imm]
	case kernel.Group:
		result = e.group
	case kernel.Lane:
		result = e.lane
	case kernel.Var:
		result = e.variable(storageFunction, e.scalar(in.Type))
		e.code.put(opStore, result, e.arg(in, 0))
	case kernel.Get:
		result = e.op(opLoad, e.scalar(in.Type), e.arg(in, 0))
	case kernel.Set:
		e.code.put(opStore, e.arg(in, 0), e.arg(in, 1))
	case kernel.Load:
		e.vectors[v] = e.load(in)
		result = e.element(v, 0)
	case kernel.LoadVec:
		e.vectors[v] = e.load(in)
	case kernel.Extract:
		result = e.element(in.Args[0], int(in.Imm))
	case kernel.Store, kernel.StoreVec:
		e.store(in)
	case kernel.If, kernel.Else, kernel.For, kernel.Loop, kernel.Break, kernel.End:
		result = e.control(in)
	case kernel.Barrier:
		scope := e.word(scopeWorkgroup)
		if in.Imm == kernel.SubgroupOnly || e.options.FullSubgroups && e.k.Lanes == e.options.Subgroup {
			scope = e.word(scopeSubgroup)
		}
		semantics := uint32(semanticsAcquireRelease | semanticsWorkgroupMemory)
		if slices.ContainsFunc(e.k.Mems, func(m kernel.Mem) bool { return m.Handed }) {
			semantics |= semanticsUniformMemory
		}
		e.code.put(opControlBarrier, scope, scope, e.word(semantics))
	case kernel.ShuffleXor:
		result = e.shuffle(opGroupNonUniformShuffleXor, in, e.word(uint32(in.Imm)))
	case kernel.First:
		result = e.shuffle(opGroupNonUniformShuffle, in, e.firstLane())
	case kernel.MatrixZero, kernel.MatrixLoad, kernel.MatrixMulAdd, kernel.MatrixStore:
		result = e.matrix(in)
	default:
		if result = e.arithmetic(in); result == 0 {
			return fmt.Errorf("no translation of %v for %v", in.Op, in.Type)
		}
	}
	e.values[v] = e.disguise(in, result)
	return nil
}

func (e *emitter) arg(in *kernel.Instr, i int) id { return e.values[in.Args[i]] }

func (e *emitter) argType(in *kernel.Instr, i int) dtype.T { return e.k.Body[in.Args[i]].Type }

// subgroupLane reads the lane's number in the device's own subgroup.
func (e *emitter) subgroupLane() id {
	word := e.scalar(dtype.Uint32)
	if e.subgroupLaneInput == 0 {
		e.require(capGroupNonUniform)
		e.subgroupLaneInput = e.variable(storageInput, word)
		e.decorations.put(opDecorate, e.subgroupLaneInput, decorationBuiltIn, builtInSubgroupLocalInvocationID)
	}
	return e.op(opLoad, word, e.subgroupLaneInput)
}

// firstLane is where the kernel's subgroup begins within the device's.
func (e *emitter) firstLane() id {
	if !e.options.WiderSubgroups {
		return e.word(0)
	}
	return e.withConstant(opBitwiseAnd, e.subgroupLane(), ^uint32(e.options.Subgroup-1))
}

// shuffle moves 64 bits as two words, since wider shuffles are an optional feature.
func (e *emitter) shuffle(op opcode, in *kernel.Instr, lane id) id {
	e.require(capGroupNonUniform, capGroupNonUniformShuffle)
	move := func(typ, x id) id { return e.op(op, typ, e.word(scopeSubgroup), x, lane) }
	if in.Type.Bits() < 64 {
		return move(e.scalar(in.Type), e.arg(in, 0))
	}
	word, pair := e.scalar(dtype.Uint32), e.vector(dtype.Uint32, 2)
	halves := e.split(dtype.Uint32, 2, e.op(opBitcast, pair, e.arg(in, 0)))
	return e.op(opBitcast, e.scalar(in.Type), e.join(dtype.Uint32, move(word, halves[0]), move(word, halves[1])))
}

// split returns the n components of a vector of t.
func (e *emitter) split(t dtype.T, n int, vector id) []id {
	if n == 1 {
		return []id{vector}
	}
	parts := make([]id, n)
	for i := range parts {
		parts[i] = e.op(opCompositeExtract, e.scalar(t), vector, uint32(i))
	}
	return parts
}

// join is the inverse of split.
func (e *emitter) join(t dtype.T, parts ...id) id {
	if len(parts) == 1 {
		return parts[0]
	}
	return e.op(opCompositeConstruct, e.vector(t, len(parts)), parts...)
}
