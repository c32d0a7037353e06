// Package machine is the language between the CPU code generator and its encoders: instructions on
// single registers, each of which an encoder turns into one machine instruction or a few.
package machine

import (
	"iter"
	"math/bits"

	"github.com/axle/axle/internal/dtype"
)

// Class is a register file.
type Class uint8

// The classes.
const (
	General Class = iota // above a 32-bit value, the bits are unspecified
	Vector
	Mask // one bit for each lane; without such registers, a mask is a Vector of 0 and -1
	Classes
)

// Reg is an operand. Positive ones are registers: virtual in the code generator, physical in an encoder.
type Reg int32

// Frame and Pool are base addresses in a memory operation. In any other they stand for the
// operand's value in memory, Imm bytes from that base.
const (
	None  Reg = 0
	Frame Reg = -1 // see FrameResume
	Pool  Reg = -2 // read-only constants, which directly precede the code
)

// Physical is the operand for the register with the given number in its class.
func Physical(number int) Reg { return Reg(number + 1) }

// Number is the inverse of Physical.
func (r Reg) Number() int { return int(r) - 1 }

// Generated code is a function of one argument, the address of a 64-byte-aligned frame.
const (
	// FrameResume is the offset of a word that is zero on a first call and after the last.
	// When Poll returns early it holds the place where the next call goes on.
	FrameResume = 0

	// FrameSave and FrameSaveBytes are where Poll keeps the registers meanwhile.
	FrameSave      = 64
	FrameSaveBytes = 32*64 + 256

	// Budget is roughly how many instructions one call may run.
	Budget = 1 << 20
)

// Op is an operation. It works on Src[0] and Src[1] unless noted. Where the second operand of a General
// operation or of a shift is None, Imm stands for it, and fits an int32.
type Op uint8

// The operations.
const (
	Move Op = iota
	Add
	Sub
	Mul
	Div // General: never by 0, nor signed by -1
	And
	Or
	Xor
	Shl
	Shr     // arithmetic if Type is signed
	Compare // by Cond; General: 0 or 1; Vector: a mask
	Select  // Src[2] ? Src[0] : Src[1]; General: where Src[2] and Src[3] (or Imm), of type From, satisfy Cond

	// Convert goes from From to Type, as in the kernel IR, and narrow types take part. The narrower side of
	// a Vector conversion is packed in the low bytes. General conversions only extend 32 bits to 64.
	Convert

	// Vectors only, but for AndNot, Upper and Join, which masks have too.
	AndNot  // Src[0] &^ Src[1]
	MulEven // in each 64-bit lane, the product of the low halves, unsigned
	Fma     // Src[0]*Src[1] + Src[2]
	FmaLane // the same, with lane 0 of Src[1] in every lane
	Dot     // Src[2] plus the products of each lane's four bytes. Those of Src[0] are of type From, and of Src[1] signed

	// MulPairs adds the products of neighbouring elements, in lanes of twice their width. Those of Src[0] are of type From,
	// which is Int16 or Uint8, and those of Src[1] are signed. A sum of 16 bits saturates.
	MulPairs

	Min
	Max
	Scale // floats: Src[0] * 2^Src[1]
	Sqrt
	Round // ties to even
	Floor
	Ceil
	Trunc
	Upper   // the upper half, moved down
	Join    // the lower halves of Src[0] and Src[1], in that order
	Shuffle // swaps neighbouring runs of Imm bytes, a power of two
	First   // lane 0 in every lane
	Permute // for each 32-bit lane, that of Src[0] whose number is in the low bits of Src[1]

	// Between classes. Class is that of the side that is not General.
	Splat   // a General register in every lane, or its low bits as a Mask
	Extract // lane 0
	Any     // nonzero if the mask is true in any of its first Imm lanes

	// The address is Src[0] + Src[1]*Scale + Imm, where Src[1] may be None. Src[2] is a value to store,
	// and Src[3] a mask or None. General loads widen Type to 32 bits; vector ones move Bytes bytes.
	Address
	Load
	LoadSplat // one element, in every lane
	Store
	Stream // a Store past the caches, at a multiple of Bytes, which is 16 or more; others see it once the call returns
	Prefetch
	Gather  // Src[1] is a vector of type From. Destroys its mask
	Scatter // likewise

	Label  // if Imm is 1, it heads a hot loop
	Jump   // to Target
	Branch // to Target, if General operands satisfy Cond
	Poll   // spends Imm of the Budget and, if none is left, returns for now; no register changes

	// OpCount is the first number that is no operation.
	OpCount
)

// Cond is a comparison, signed or not as the Type says. Vectors have only the first four.
type Cond uint8

// The conditions.
const (
	Eq Cond = iota
	Ne
	Lt
	Le
	Gt
	Ge
)

// Not is the opposite condition on integers.
func (c Cond) Not() Cond { return [...]Cond{Ne, Eq, Ge, Gt, Le, Lt}[c] }

// Instr is one instruction.
type Instr struct {
	Op    Op
	Class Class   // of the registers that it works on
	Type  dtype.T // of their lanes
	From  dtype.T
	Cond  Cond
	Scale uint8  // 1, 2, 4 or 8
	Bytes uint16 // the vector's width, at its wider side; at least 16 but in Load and Store

	Dst    Reg
	Src    [4]Reg
	Target int32 // a label's number
	Imm    int64
}

// Comparison is the test that a General Select makes, as a Compare.
func (in *Instr) Comparison() *Instr {
	return &Instr{Op: Compare, Type: in.From, Cond: in.Cond, Src: [4]Reg{in.Src[2], in.Src[3]}, Imm: in.Imm}
}

// Program is a function with physical registers.
type Program struct {
	Instrs []Instr
	Labels int
	Pool   []byte // a multiple of 64 bytes
}

// Traits are what the code generator must know of an instruction set.
type Traits struct {
	Name        string
	VectorBytes int
	Registers   [Classes]uint32 // a bit for each that may be allocated
	Indexed     bool            // whether operations other than Address take an index register
}

// ISA is an instruction set.
type ISA interface {
	Traits() Traits

	// Has reports whether a Vector instruction can be encoded. Of its registers it looks only at which are None.
	Has(in Instr) bool

	// Operands gives one bit for each of Src: inMemory where that operand may stay in memory,
	// though only one may; shared where it may be the same register as Dst.
	Operands(in Instr) (inMemory, shared uint8)

	// Encode returns the pool followed by the code.
	Encode(p *Program) ([]byte, error)
}

// SaveArea lists the loads or stores that move every allocatable register from or to FrameSave.
func SaveArea(op Op, traits Traits) iter.Seq[Instr] {
	return func(yield func(Instr) bool) {
		in := Instr{Op: op, Type: dtype.Uint64, Src: [4]Reg{Frame}, Imm: FrameSave}
		register := &in.Src[2]
		if op == Load {
			register = &in.Dst
		}
		for _, in.Class = range [...]Class{Vector, General, Mask} {
			in.Bytes = 8
			if in.Class == Vector {
				in.Bytes = uint16(traits.VectorBytes)
			}
			for set := traits.Registers[in.Class]; set != 0; set &= set - 1 {
				*register = Physical(bits.TrailingZeros32(set))
				if !yield(in) {
					return
				}
				in.Imm += int64(in.Bytes)
			}
		}
	}
}
