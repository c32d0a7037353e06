package kernel

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// wellTypedPipelined checks an instruction that only a pipelined kernel may have.
func (c *verifier) wellTypedPipelined(in *Instr) bool {
	isIndex := func(v Value) bool { return c.typeOf(v) == dtype.Int32 || c.typeOf(v) == dtype.Int64 }
	areIndices := func(values ...Value) bool {
		return !slices.ContainsFunc(values, func(v Value) bool { return !isIndex(v) })
	}
	copies := func() bool {
		to, from := &c.Mems[in.Mem()], &c.Mems[c.Source(in)]
		return to.Swizzled && to.Written && from.Space == Global && from.Type == to.Type
	}
	switch in.Op {
	case AwaitLaunch:
		before := c.Body[:slices.IndexFunc(c.Body, func(in Instr) bool { return in.Op == AwaitLaunch })]
		return len(c.blocks) == 0 && !slices.ContainsFunc(before, func(in Instr) bool {
			return in.Op == CopyVec || ops[in.Op].class == access && in.Op != Prefetch && c.Mems[in.Mem()].Space == Global
		})
	case CopyVec:
		return copies() && areIndices(in.Args[0], in.Args[2]) && (in.Args[1] == None || c.typeOf(in.Args[1]) == dtype.Bool)
	case CopyTile:
		m := &c.Maps[in.Map()]
		return copies() && areIndices(in.Args[:2]...) && c.are(in.Args[2:], dtype.Int32) && len(in.Args) == 2+len(m.Sizes) &&
			len(m.Sizes) >= 2 && len(m.Sizes) <= MaxMapAxes && len(m.Strides) == len(m.Sizes)-1 && m.Lines <= MaxMapLines &&
			(!m.Multicast || c.Cluster > 0 && m.Lines%(c.Cluster*SwizzleLines) == 0)
	case Arrive:
		return areIndices(in.Args...) && (in.Imm != AtCluster || c.Cluster > 0)
	case Product:
		s := &c.Products[in.Imm]
		left, right, sums := s.Split(in.Args)
		misfit := func(m MemID) bool { return !c.Mems[m].Swizzled || c.Mems[m].Type != s.Type }
		leftFits := s.FromRegisters && s.Type.IsHalf() && c.are(left, dtype.Uint32) || !s.FromRegisters && areIndices(left...)
		return leftFits && isIndex(right) && len(sums) == s.Sums() && c.are(sums, s.Type.Wide()) && !slices.ContainsFunc(s.Arrays(), misfit) &&
			s.Rows%(s.Team*BlockRows) == 0 && s.Columns%(2*BlockColumns) == 0 && s.Depth%DepthUnit(s.Type) == 0
	}
	return areIndices(in.Args...)
}
