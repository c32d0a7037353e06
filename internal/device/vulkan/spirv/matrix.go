package spirv

import (
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

func (e *emitter) matrix(in *kernel.Instr) id {
	switch in.Op {
	case kernel.MatrixZero:
		typ := e.matrixType(dtype.Float32, in.Fragment())
		sum := e.variable(storageFunction, typ)
		e.code.put(opStore, sum, e.declare(opConstantComposite, typ, e.constant(dtype.Float32, 0)))
		return sum
	case kernel.MatrixLoad:
		typ := e.matrixType(e.k.Mems[in.Mem()].Type, in.Fragment())
		return e.op(opCooperativeMatrixLoad, typ, e.matrixPlace(in, accessMakeVisible)...)
	case kernel.MatrixMulAdd:
		typ, sum := e.readSum(in.Args[0])
		e.code.put(opStore, e.arg(in, 0), e.op(opCooperativeMatrixMulAdd, typ, e.arg(in, 1), e.arg(in, 2), sum))
	case kernel.MatrixStore:
		_, sum := e.readSum(in.Args[2])
		place := e.matrixPlace(in, accessMakeAvailable)
		e.code.put(opCooperativeMatrixStore, append([]uint32{place[0], sum}, place[1:]...)...)
	}
	return 0
}

func (e *emitter) matrixType(t dtype.T, f kernel.Fragment) id {
	e.require(capVulkanMemoryModel, capCooperativeMatrix)
	e.extend("SPV_KHR_cooperative_matrix")
	if t == dtype.BFloat16 {
		e.require(capBFloat16CooperativeMatrix)
	}
	// SPIR-V numbers a matrix's uses as kernel.Role does.
	return e.declare(opTypeCooperativeMatrix, 0,
		e.scalar(t), e.word(scopeSubgroup), e.word(uint32(f.Rows)), e.word(uint32(f.Cols)), e.word(uint32(f.Role)))
}

func (e *emitter) readSum(v kernel.Value) (typ, sum id) {
	typ = e.matrixType(dtype.Float32, e.k.Body[v].Fragment())
	return typ, e.op(opLoad, typ, e.values[v])
}

// matrixPlace returns the pointer, layout, stride and memory operands of a load or store.
func (e *emitter) matrixPlace(in *kernel.Instr, sharing uint32) []uint32 {
	a := &e.arrays[in.Mem()]
	pointer := e.op(opAccessChain, e.pointer(a.storage, e.vector(a.word, a.chunk)), a.base, e.entry(a, in.Args[0], 0))
	layout := e.word(0)
	if in.Fragment().ColumnMajor {
		layout = e.word(1)
	}
	return append([]uint32{pointer, layout, e.entry(a, in.Args[1], 0)}, e.access(a, 0, sharing)...)
}
