package kernel

// Op is an instruction's operation. Unless noted, arguments and result share one type.
type Op uint8

// The operations, each of which has a row in the op table. Target is that of package hardware.
const (
	Nop Op = iota

	Const // Imm: the bits
	Param // Imm: index into Kernel.Params
	Group // Int32: this group's number in the launch
	Lane  // Int32: this lane's number in its group

	// Integers wrap, and their type says whether an operation is signed.
	Add
	Sub
	Mul
	Div   // integers truncate, unspecified for x/0 and MinInt/-1; floats, see Target.ExactDivide
	Rem   // integers only; the sign of the dividend; unspecified where Div is
	MulHi // Uint32 only: the upper half of the product
	Fma   // floats: a*b + c, rounded once if Target.FusedFMA, else once or twice
	Min   // exactly a < b ? a : b
	Max   // exactly a > b ? a : b
	Neg
	Abs
	Sqrt // see Target.ExactDivide
	Floor
	Ceil
	Trunc
	Round // ties to even
	Scale // a * 2^b for a whole b, rounded once; b may be infinite, but 0 * 2^Inf and Inf * 2^-Inf are unspecified. See Target.Scales

	// Dot adds to an Int32 the four products of the bytes of two others. The second one's are signed. See Target.Dots.
	Dot // Args: x, y, sum. Imm: a DotKind

	// These two are a GPU's own, on Float32, for work whose results are rounded to 16 bits.
	ApproxMax  // where one argument is NaN, either
	ApproxExp2 // 2^x, within 3 + 2|x| ulp, or zero where that is subnormal

	And // And, Or, Xor and Not take integers or Bool
	Or
	Xor
	Not
	Shl // unspecified unless the count is in [0, bits)
	Shr // arithmetic if signed

	Eq // comparisons give Bool and take any type but Bool; with a NaN, only Ne is true
	Ne
	Lt
	Le
	Select // Args: Bool condition, then, else

	// Convert changes between any two types but Bool. Integers wrap or extend by the source's sign,
	// a float result is rounded to nearest even, and float to integer truncates (unspecified out of range).
	Convert
	Bitcast // between types of one width, not Bool
	Narrow  // Float32 rounded to nearest even in the 16-bit type Imm, as a Float32; overflow gives Inf

	// Transcendentals. Package mathlib replaces them with the operations above, so no back end sees them.
	Exp
	ExpNonPositive // Exp, with less work, of an argument that is not positive
	Expm1
	Log
	Log1p
	Sin
	Cos
	Tanh
	Sigmoid
	Softplus
	Rsqrt
	Erf
	Lgamma
	Digamma
	Trigamma
	Pow // as C's pow
	Mod // as NumPy's mod: exact, with the sign of the divisor

	Var // declares a mutable variable of Type. Args: its first value
	Get // Args: the Var
	Set // Args: the Var, the value

	// Imm is the MemID. An index counts elements and is an Int32 or Int64. The guard is a Bool or None:
	// where it is false no memory is touched, the index may be anything, and a load gives zero.
	// A load of Bool gives byte != 0. A store wraps integers, and rounds floats as Narrow does.
	// If lanes store to one place, they store the same value.
	Load  // Args: index, guard
	Store // Args: index, guard, value

	// The vector forms move 2, 4 or 8 adjacent elements, 32 bytes at most, at an index that is a
	// multiple of their number. They are for GPU targets: on a CPU, the lanes are the vector.
	LoadVec  // Args: index, guard. Imm: see vecImm. Only Extract may use the result
	Extract  // Args: a LoadVec. Imm: which element
	StoreVec // Args: index, guard, values...

	// Prefetch hints that the first lane's element will soon be loaded. The index may be anything,
	// and a back end may ignore it. On a GPU it is each lane's own element, which must exist.
	Prefetch // Args: index, None. Imm: the MemID

	If    // Args: Bool condition
	Else  // ends an If's first block and opens its second
	For   // Args: start, end, step (positive). The result is the counter, which runs while below end
	Loop  // repeats its block until a Break
	Break // Args: Bool condition. Leaves the innermost For or Loop where true
	End

	// These need every lane of the group to arrive together (for ShuffleXor and First, of the subgroup).
	// A subgroup is an aligned run of Target.Subgroup lanes, or the whole group if that is smaller.
	Barrier    // Shared stores before it are seen by loads after it
	ShuffleXor // Args: a value, not Bool. Gives that of lane Lane^Imm, in the same subgroup
	First      // Args: a value, not Bool. Gives that of the subgroup's first lane

	// A subgroup holds a cooperative matrix between its lanes, which must all arrive with the same arguments.
	// Only these operations may use one. Imm: see Fragment. The array is Shared, and is otherwise moved only by
	// vectors of 16 bytes; the index, and the stride between rows, count elements and are multiples of its Vec.
	MatrixZero   // declares a mutable Float32 sum, at first zero
	MatrixLoad   // Args: index, stride
	MatrixMulAdd // Args: a MatrixZero, a left and a right MatrixLoad. Adds their product to the sum
	MatrixStore  // Args: index, stride, a MatrixZero

	// The rest are for pipelined kernels: see pipeline.go, product.go and Target.Pipelines. All of a subgroup's lanes
	// must reach them together and, but for the data of Pack, CopyVec and Product, with the same arguments.
	// A phase barrier is given by its number in Kernel.Barriers, and an index is an Int32 or an Int64.
	Pack // Args: two Float32. Gives their bits in the 16-bit type Imm as a Uint32, the first in the low half

	// What a subgroup did before an Arrive comes before what another does after an Await that sees that phase end.
	Arrive // Args: barrier. Imm: AfterCopies, AtCluster or zero
	Await  // Args: barrier, parity. Waits while the number of the barrier's phase, modulo 2, is that parity

	// These start copies from a Global array to the Swizzled one that is Instr.Mem.
	CopyVec // Args: index, guard, index in the Swizzled. Each lane moves CopyBytes, or zeros where its guard is false

	// CopyTile moves a tensor map's Lines, once for the subgroup, to a multiple of SwizzleLines in the array.
	// What lies outside the tensor gives zeros. It counts towards the phase that the subgroup has yet to arrive in.
	CopyTile // Args: index, barrier, an Int32 coordinate for each axis

	// Product starts a matmul, which a team must reach together. Until an AwaitProducts has covered it,
	// its operands may not change, and only another Product may use its sums.
	Product       // Args: left operand, index of the right one, a Var for each sum. Imm: index into Kernel.Products
	AwaitProducts // Imm: how many of the subgroup's newest may still be running

	// Registers sets how many each lane has, a multiple of 8. Every subgroup calls it once, as do its three neighbours
	// with the same number, and the group's total may not grow. It changes no result.
	Registers // Imm: the number

	// AwaitLaunch waits for the launch before this one, which a kernel without it does first of all. It is in no block.
	// Any kernel may have it. Until then only Prefetch and CopyTile may touch Global arrays. The back end sees to it that CopyTile's are not being written.
	AwaitLaunch

	opCount
)

// DotKind says what the bytes of a Dot's first argument are.
type DotKind uint8

// The kinds. A target with dot products has SmallBytes, and one of the others.
const (
	UnsignedBytes DotKind = iota
	SignedBytes
	SmallBytes // from 0 to 63, so that 16 bits hold the sum of two products
)

// vecImm packs the Imm of a LoadVec.
func vecImm(m MemID, width int) uint64 { return uint64(m) | uint64(width)<<32 }

// StreamImm is the Imm of a Store with a hint: it is one of many to adjacent elements,
// which the caches will have lost before they are next read.
func StreamImm(m MemID) uint64 { return uint64(m) | 1<<32 }

// Streams reports whether the instruction is a Store with that hint.
func (in *Instr) Streams() bool { return in.Op == Store && in.Imm>>32 != 0 }

// Mem is the array that a load or store touches.
func (in *Instr) Mem() MemID { return MemID(uint32(in.Imm)) }

// Stores reports whether the instruction writes to its Mem.
func (in *Instr) Stores() bool {
	return in.Op == Store || in.Op == StoreVec || in.Op == MatrixStore || in.Op == CopyVec || in.Op == CopyTile
}

// Width is the number of elements that a load or store moves.
func (in *Instr) Width() int {
	switch in.Op {
	case LoadVec:
		return int(in.Imm >> 32)
	case StoreVec:
		return len(in.Args) - 2
	}
	return 1
}
