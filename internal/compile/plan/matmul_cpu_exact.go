package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

const (
	exactInFloat32 = 1 << 24
	longestExact   = 256 // stretch; enough products of two differences of bytes stay below that
	spanDepth      = 4
)

// multiplyAsFloats moves the tiles of a product of small integers to Float32, which has a fused multiply-add.
// It does so only if no sum over a stretch can be rounded. The stretches are still added up as integers.
func (c *cpuMatmul) multiplyAsFloats() {
	in := c.stage.node.In
	if !c.compiled || c.sumType != dtype.Int32 || c.rows.extent == 1 || c.rows.windowed || c.padded != nil ||
		spanOf(in[0], spanDepth).largest()*spanOf(in[1], spanDepth).largest()*longestExact > exactInFloat32 {
		return
	}
	c.tileType = dtype.Float32
	for _, f := range []*factor{&c.rows, &c.columns} {
		at := f.at
		f.at = func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
			return e.b.Convert(dtype.Float32, at(e, batch, i, k, guard))
		}
	}
}

// span bounds the values of an integer node.
type span struct{ low, high float64 }

func (s span) largest() float64 { return max(-s.low, s.high) }

// spanOf looks through views, and through casts and differences to the given depth.
func spanOf(n *graph.Node, depth int) span {
	for isView(n) {
		n = n.In[0]
	}
	all := span{n.DType.Float(n.DType.Lowest()), n.DType.Float(n.DType.Highest())}
	s := all
	switch {
	case n.Op == graph.Const:
		s = span{n.DType.Float(n.Bits), n.DType.Float(n.Bits)}
	case depth > 0 && n.Op == graph.Cast && n.In[0].DType.IsInt():
		s = spanOf(n.In[0], depth-1)
	case depth > 0 && n.Op == graph.Sub:
		x, y := spanOf(n.In[0], depth-1), spanOf(n.In[1], depth-1)
		s = span{x.low - y.high, x.high - y.low}
	}
	if s.low < all.low || s.high > all.high { // it may wrap
		return all
	}
	return s
}
