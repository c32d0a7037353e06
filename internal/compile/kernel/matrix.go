package kernel

import (
	"fmt"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/dtype"
)

// Role is a cooperative matrix's place in a product.
type Role uint8

// The roles.
const (
	Left Role = iota
	Right
	Sum
)

// Fragment describes a cooperative matrix and where it is loaded from or stored.
type Fragment struct {
	Mem         MemID
	Rows, Cols  uint8
	Role        Role
	ColumnMajor bool // the stride is between columns
}

func (f Fragment) imm() uint64 {
	imm := uint64(f.Mem) | uint64(f.Rows)<<32 | uint64(f.Cols)<<40 | uint64(f.Role)<<48
	if f.ColumnMajor {
		imm |= 1 << 56
	}
	return imm
}

// Fragment unpacks the Imm of a MatrixZero, MatrixLoad or MatrixStore.
func (in *Instr) Fragment() Fragment {
	return Fragment{in.Mem(), uint8(in.Imm >> 32), uint8(in.Imm >> 40), Role(in.Imm >> 48), in.Imm>>56 != 0}
}

func (f Fragment) String() string {
	text := fmt.Sprintf("m%d %dx%d %s", f.Mem, f.Rows, f.Cols, [...]string{Left: "left", Right: "right", Sum: "sum"}[f.Role])
	if f.ColumnMajor {
		text += " by columns"
	}
	return text
}

// MatrixZero declares a sum for products of the given shape.
func (b *Builder) MatrixZero(s hardware.MatrixShape) Value {
	f := Fragment{Rows: uint8(s.M), Cols: uint8(s.N), Role: Sum}
	return b.Emit(Instr{Op: MatrixZero, Type: dtype.Float32, Imm: f.imm()})
}

// MatrixLoad reads one factor of a product.
func (b *Builder) MatrixLoad(f Fragment, index, stride Value) Value {
	return b.Emit(Instr{Op: MatrixLoad, Type: dtype.Float32, Imm: f.imm(), Args: []Value{index, stride}})
}

// MatrixMulAdd adds left times right to sum.
func (b *Builder) MatrixMulAdd(sum, left, right Value) {
	b.Emit(Instr{Op: MatrixMulAdd, Args: []Value{sum, left, right}})
}

// SubgroupOnly, as a Barrier's Imm, says that it need only hold within each subgroup.
const SubgroupOnly = 1

// SubgroupBarrier makes a subgroup's Shared stores visible to all its lanes.
func (b *Builder) SubgroupBarrier() { b.Emit(Instr{Op: Barrier, Imm: SubgroupOnly}) }

// MatrixStore writes a sum, row by row.
func (b *Builder) MatrixStore(m MemID, index, stride, sum Value) {
	b.Emit(Instr{Op: MatrixStore, Imm: Fragment{Mem: m}.imm(), Args: []Value{index, stride, sum}})
}
