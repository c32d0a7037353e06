package stablehlo

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// apart returns input i of a node that XLA computes in place of its first input, stored in memory of its own
// if it is computed from that one. Where a reshape hides that the two are one array, XLA fuses the
// reading with the writing, and reads elements that it has already replaced.
func (e *emitter) apart(n *graph.Node, i int, in []value) value {
	base := n.In[0]
	for base.Op == graph.Reshape || base.Op == graph.Transpose {
		base = base.In[0]
	}
	if n.In[i].Size() == 0 || base.Op == graph.Const || !mayDepend(n.In[i], base) {
		return in[i]
	}
	return e.stored(in[i])
}

// dependReach bounds the nodes visited for each question, so that emitting takes linear time.
const dependReach = 1024

func mayDepend(n, on *graph.Node) bool {
	seen := map[*graph.Node]bool{n: true}
	for queue := []*graph.Node{n}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == on || len(seen) > dependReach {
			return true
		}
		for _, in := range queue[0].In {
			if !seen[in] {
				seen[in], queue = true, append(queue, in)
			}
		}
	}
	return false
}

// stored copies x by a scatter, which nothing that follows is fused with. A barrier would not do: the CPU
// compiler drops those before it fuses. A second row, out of range, keeps the scatter from being simplified.
func (e *emitter) stored(x value) value {
	size := graph.Size(x.Shape)
	row, scalar := Type{x.DType, []int{1, size}}, Type{DType: x.DType}
	in := []value{e.full(row, 0), e.iota(Type{dtype.Int32, []int{2, 1}}, 0), e.broadcast(e.reshape(x, row.Shape), []int{2, size})}
	replace := region{[]Type{scalar, scalar}, func(args []value) []value { return args[1:] }}
	const numbers = "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], " +
		"scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true"
	return e.reshape(e.operation("scatter", []Type{row}, numbers, in, replace)[0], x.Shape)
}
