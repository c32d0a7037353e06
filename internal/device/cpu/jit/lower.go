package jit

import (
	"encoding/binary"

	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
)

// Scratch memory holds the kernel's Shared and Local arrays and then the frame, which goes on
// after frameArguments with the parameters, the buffers' addresses and the spilled registers.
const (
	frameFirst     = m.FrameResume + 8
	frameEnd       = frameFirst + 8
	frameStage     = m.FrameSave + m.FrameSaveBytes
	frameArguments = frameStage + stages*stageBytes
)

// lowering is the vectoriser: it turns a kernel for one lane into instructions for a range of groups.
type lowering struct {
	function
	*analysis
	isa       m.ISA
	traits    m.Traits
	maskClass m.Class
	maskLane  dtype.T // for masks that could be of either width

	values     []value
	arrays     []address
	arrayBytes int
	frameBytes int
	group      value
	lane       m.Reg
	laneTables map[string]m.Reg
	regions    []region
	terms      []term // spare room for locate
	err        error
}

func lower(isa m.ISA, k *kernel.Kernel) (*lowering, error) {
	l := &lowering{
		function: newFunction(len(k.Body)), analysis: analyse(k),
		isa: isa, traits: isa.Traits(), maskClass: m.Vector, maskLane: dtype.Int32,
		values: make([]value, len(k.Body)), laneTables: make(map[string]m.Reg),
	}
	if l.traits.Registers[m.Mask] != 0 {
		l.maskClass = m.Mask
	}
	if l.parts(dtype.Int64) == 1 {
		l.maskLane = dtype.Int64
	}
	l.placeArrays()

	argument := func(offset int) value { return scalarValue(dtype.Int64, l.resident(m.General, 8, m.Frame, offset)) }
	l.count(l.declare(argument(frameFirst), true), argument(frameEnd), l.int(dtype.Int64, 1), func(i value, _ int32) {
		l.group = i.as(dtype.Int32)
		l.run(0, kernel.Value(len(k.Body)))
	})
	return l, l.err
}

func (l *lowering) placeArrays() {
	l.frameBytes = frameArguments + 8*len(l.k.Params)
	for _, mem := range l.k.Mems {
		at := address{base: m.Frame, size: mem.Type.Size()}
		switch mem.Space {
		case kernel.Global:
			at.base = l.resident(m.General, 8, m.Frame, l.frameBytes)
			l.frameBytes += 8
		case kernel.Table:
			var data []byte
			for i, bits := range mem.Data {
				data = binary.LittleEndian.AppendUint64(data[:i*at.size], bits)
			}
			at.base, at.offset = m.Pool, int64(l.intern(data, 64))
		default:
			bytes := mem.Len * at.size
			if mem.Space == kernel.Local {
				bytes *= l.k.Lanes
			}
			l.arrayBytes += ints.RoundUp(bytes, 64)
			at.offset = -int64(l.arrayBytes)
		}
		l.arrays = append(l.arrays, at)
	}
}

// run lowers the instructions in [from, to).
func (l *lowering) run(from, to kernel.Value) {
	for v := from; v < to && l.err == nil; v++ {
		switch in := &l.k.Body[v]; in.Op {
		case kernel.Nop, kernel.Barrier: // the lanes are always in step
		case kernel.If:
			l.conditional(v)
			v = l.facts[v].end
		case kernel.For, kernel.Loop:
			l.loop(v)
			v = l.facts[v].end
		case kernel.Break:
			l.breakWhere(l.values[in.Args[0]], l.isUniform(in.Args[0]))
		case kernel.Var:
			l.values[v] = l.declare(l.values[in.Args[0]], l.isUniform(v))
		case kernel.Set:
			variable, x := l.values[in.Args[0]], l.values[in.Args[1]]
			if mask := l.active(); mask.present() && l.masksSet(v) {
				x = l.choose(mask, x, l.read(variable))
			}
			l.assign(variable, x)
		case kernel.Store:
			l.store(in)
		case kernel.Prefetch:
			if !l.facts[in.Args[0]].varying {
				l.emit(l.locate(in.Mem(), in.Args[0]).instr(m.Prefetch, m.General, dtype.Uint8))
			}
		default:
			x := l.evaluate(v, in)
			if l.isUniform(v) && x.regs[1] != m.None {
				x.regs[1] = x.regs[0]
			}
			l.values[v] = x
		}
	}
}

var machineOps = [...]m.Op{
	kernel.Add: m.Add, kernel.Sub: m.Sub, kernel.Mul: m.Mul, kernel.Div: m.Div, kernel.Min: m.Min, kernel.Max: m.Max,
	kernel.And: m.And, kernel.Or: m.Or, kernel.Xor: m.Xor, kernel.Shl: m.Shl, kernel.Shr: m.Shr, kernel.Scale: m.Scale,
	kernel.Sqrt: m.Sqrt, kernel.Floor: m.Floor, kernel.Ceil: m.Ceil, kernel.Trunc: m.Trunc, kernel.Round: m.Round,
}

var machineConds = [...]m.Cond{kernel.Eq: m.Eq, kernel.Ne: m.Ne, kernel.Lt: m.Lt, kernel.Le: m.Le}

func (l *lowering) evaluate(v kernel.Value, in *kernel.Instr) value {
	var args [3]value
	for i, a := range in.Args[:min(len(in.Args), len(args))] {
		args[i] = l.values[a]
	}
	x, y, z := args[0], args[1], args[2]
	switch in.Op {
	case kernel.Const:
		return l.bits(in.Type, in.Imm)
	case kernel.Param:
		return l.param(in.Type, frameArguments+8*int(in.Imm))
	case kernel.Group:
		return l.group
	case kernel.Lane:
		return l.laneNumbers()
	case kernel.Div, kernel.Rem:
		if l.isUniform(v) && in.Type.IsInt() {
			x, y = l.scalar(x), l.scalar(y)
		}
		if in.Op == kernel.Rem {
			return l.op(m.Sub, x, l.op(m.Mul, l.op(m.Div, x, y), y))
		}
		return l.op(m.Div, x, y)
	case kernel.Add, kernel.Sub, kernel.Mul, kernel.Min, kernel.Max, kernel.Scale,
		kernel.And, kernel.Or, kernel.Xor, kernel.Shl, kernel.Shr:
		return l.op(machineOps[in.Op], x, y)
	case kernel.Sqrt, kernel.Floor, kernel.Ceil, kernel.Trunc, kernel.Round:
		return l.unary(machineOps[in.Op], x)
	case kernel.MulHi:
		return l.mulHi(x, y)
	case kernel.Fma:
		return l.fma(x, y, z)
	case kernel.Dot:
		return l.dot(kernel.DotKind(in.Imm), x, y, z)
	case kernel.Neg:
		return l.negate(x)
	case kernel.Abs:
		return l.abs(x)
	case kernel.Not:
		return l.not(x)
	case kernel.Eq, kernel.Ne, kernel.Lt, kernel.Le:
		return l.compare(machineConds[in.Op], x, y)
	case kernel.Select:
		return l.choose(x, y, z)
	case kernel.Convert:
		return l.convert(in.Type, x)
	case kernel.Bitcast:
		if in.Type.IsFloat() {
			x = l.vector(x)
		}
		return x.as(in.Type)
	case kernel.Narrow:
		return l.narrow(dtype.T(in.Imm), x)
	case kernel.Get:
		return l.read(x)
	case kernel.Load:
		return l.load(v, in)
	case kernel.ShuffleXor:
		return l.shuffleXor(x, int(in.Imm))
	case kernel.First:
		return l.first(x)
	}
	l.err = fault.New(fault.ErrUnsupported, "the CPU code generator has no %v instruction", in.Op)
	return l.int(dtype.Int32, 0)
}

func (l *lowering) param(t dtype.T, offset int) value {
	if !t.IsFloat() {
		return scalarValue(t, l.resident(m.General, 8, m.Frame, offset))
	}
	in := address{base: m.Frame, offset: int64(offset)}.instr(m.LoadSplat, m.Vector, t)
	in.Bytes = l.width(t)
	return l.everywhere(value{t: t}, l.pure(m.Vector, in))
}
