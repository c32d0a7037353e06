package schedule

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
)

// The rows of a padded sequence are masked after each product, as in Where(row < length, x·w + b, 0).
// The mask is tested as the kernel runs, so a schedule can spend nothing on the rows that it hides.

// RowMask is false for the rows of a matmul whose sums its epilogue does not use.
type RowMask func(e *emit.Emitter, batch, row *index.Index) kernel.Value

// RowMaskOf returns nil unless every use of the product is behind one such mask.
func (s *Scheduler) RowMaskOf(mm *MatMul) RowMask {
	if mm.Stage.Buffer != nil {
		return nil
	}
	uses := productUses{Scheduler: s, mm: mm, found: make(map[*graph.Node]productUse)}
	for _, stage := range mm.Stages {
		if stage.Buffer != nil && uses.of(stage.Node) > maskedUse {
			return nil
		}
	}
	mask := uses.mask
	if mask == nil {
		return nil
	}
	return func(e *emit.Emitter, batch, row *index.Index) kernel.Value {
		return e.Value(mask, mm.Result(e, batch, row, e.Constant(0)), kernel.None)
	}
}

// productUse is how a node of an epilogue depends on the product.
type productUse int8

const (
	noUse     productUse = iota
	maskedUse            // only where the mask is true
	ownUse               // on the element at its own position
	otherUse
)

type productUses struct {
	*Scheduler
	mm    *MatMul
	mask  *graph.Node
	found map[*graph.Node]productUse
}

func (u *productUses) of(n *graph.Node) (use productUse) {
	if known, ok := u.found[n]; ok {
		return known
	}
	if stage := u.StageOf(n); stage == u.mm.Stage {
		return ownUse
	} else if stage != nil && stage.Group != u.mm.Group {
		return noUse
	}
	for _, in := range n.In {
		use = max(use, u.of(in))
	}
	switch {
	case use != ownUse:
	case n.Op == graph.Where && u.of(n.In[2]) <= maskedUse && (n.In[0] == u.mask || u.mask == nil && u.isByRow(n.In[0])):
		u.mask, use = n.In[0], maskedUse
	case !n.Op.Elementwise() && n.Op != graph.Reshape:
		use = otherUse
	}
	u.found[n] = use
	return use
}

// isByRow reports whether a Bool of the result's size is the same along each row, and needs nothing that the group computes.
func (u *productUses) isByRow(mask *graph.Node) bool {
	mm, column := u.mm, u.Unknown(u.mm.N)
	byRow := mm.N > 1
	u.Follow(mask, u.At(u.Unknown(mm.Batch), u.Unknown(mm.M), column, mm.Batch, mm.M, mm.N), func(n *graph.Node, path fuse.Path, at *index.Index) {
		if path.Stage == nil && (n.Op.View() || n.Op.Elementwise() || n.IsConst()) {
			return
		}
		if at == nil || path.Indirect || slices.Contains(mm.Stages, path.Stage) {
			byRow = false
			return
		}
		by, uniform := at.Stride(column)
		byRow = byRow && uniform && by == 0
	})
	return byRow
}
