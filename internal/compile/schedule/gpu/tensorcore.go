package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// How GEMM and flash attention get matrices into tensor cores and sums out of them. Both go through shared memory.

// The 16-byte vectors in which the arrays of matrices are moved.
const halvesInVector, sumsInVector = 8, 4

func zeroMatrices(b *kernel.Builder, shape hardware.MatrixShape, n int) []kernel.Value {
	sums := make([]kernel.Value, n)
	for i := range sums {
		sums[i] = b.MatrixZero(shape)
	}
	return sums
}

// loadMatrix loads the left (side 0) or right operand of a tensor-core operation, from lines that run along k or across it.
func (s sharedLines) loadMatrix(e *emit.Emitter, shape hardware.MatrixShape, side int, alongK bool, at kernel.Value) kernel.Value {
	f := kernel.Fragment{Mem: s.array, Rows: uint8(shape.M), Cols: uint8(shape.K), Role: kernel.Left, ColumnMajor: !alongK}
	if side == 1 {
		f = kernel.Fragment{Mem: s.array, Rows: uint8(shape.K), Cols: uint8(shape.N), Role: kernel.Right, ColumnMajor: alongK}
	}
	return e.B.MatrixLoad(f, at, e.Fixed(s.pitch))
}

// staging takes accumulator matrices to the lanes, one at a time. The driver does not tell which lane holds
// which element of one, so a subgroup stores it in shared memory, and each lane loads some adjacent elements.
type staging struct {
	sharedLines
	corner kernel.Value // where the subgroup's matrix starts
	own    kernel.Value // where the lane's elements start
	count  int          // of those
}

// declareStaging declares the array for that, with room for so many rows of all subgroups together.
func declareStaging(b *kernel.Builder, rows, pitch int) sharedLines {
	array := b.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Float32, Len: rows * pitch, Vec: sumsInVector})
	return sharedLines{array: array, pitch: pitch, vec: sumsInVector}
}

// ownElements returns the lane's elements of each of some accumulators.
func (s staging) ownElements(e *emit.Emitter, sums ...kernel.Value) (elements []kernel.Value) {
	for _, sum := range sums {
		e.B.MatrixStore(s.array, s.corner, e.Fixed(s.pitch), sum)
		e.B.SubgroupBarrier()
		for offset := 0; offset < s.count; offset += s.vec {
			elements = append(elements, e.B.LoadVec(s.array, e.Add(s.own, e.Fixed(offset)), kernel.None, s.vec)...)
		}
		e.B.SubgroupBarrier()
	}
	return elements
}
