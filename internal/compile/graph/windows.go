package graph

import "slices"

// Windows replaces an axis by two, of the given count and size, whose element [i j] is the old one's
// start + i*step + j*dilation. All of those must exist. Only step may be negative, and neither zero.
func (n *Node) Windows(axis, start, count, step, size, dilation int) *Node {
	if count <= 1 {
		step = 1
	}
	if size <= 1 {
		dilation = 1
	}
	shape := slices.Concat(n.Shape[:axis], []int{count, size}, n.Shape[axis+1:])
	if Size(shape) == 0 {
		return Splat(n.DType, 0, shape)
	}
	if size == 1 && step == 1 || dilation == 1 && (count == 1 || step == size) {
		return n.Slice(axis, start, start+count*size).Reshape(shape...)
	}
	return &Node{Op: Windows, DType: n.DType, Shape: shape, In: []*Node{n}, Axis: axis, Attrs: Sliding{start, step, dilation}}
}

// Stride keeps every step'th element along axis: from the first on, or if step is negative, from the last back.
func (n *Node) Stride(axis, step int) *Node {
	length, start := n.Shape[axis], 0
	if length == 0 {
		return n
	}
	count := 1 + (length-1)/step
	if step < 0 {
		start, count = length-1, 1-(length-1)/step
	}
	return n.Windows(axis, start, count, step, 1, 1).Reshape(WithDim(n.Shape, axis, count)...)
}

// windowsDerivative adds each element of g back where n took it from.
func windowsDerivative(n, g *Node) *Node {
	outer, length, inner := Around(n.In[0].Shape, n.Axis)
	count, size := n.Shape[n.Axis], n.Shape[n.Axis+1]
	start, step, dilation := n.Start(), n.Sliding().Step, n.Sliding().Dilation
	g = g.Reshape(outer, count, size, inner)
	if step < 0 {
		g, start, step = g.Stride(1, -1), start+(count-1)*step, -step
	}
	var sum *Node
	if dilation == 1 { // then the windows overlap in whole steps, and each sum has fewer terms
		steps := (size + step - 1) / step
		sum = overlapAdd(g.Pad(2, 0, steps*step-size, 0).Reshape(outer, count, steps, step*inner), 1)
	} else {
		apart := g.Reshape(outer, count, 1, size*inner).Pad(2, 0, step-1, 0)
		sum = overlapAdd(apart.Reshape(outer, count*step, size, inner), dilation)
	}
	covered := sum.Size() / (outer * inner)
	kept := min(covered, length-start)
	return sum.Reshape(outer, covered, inner).Slice(1, 0, kept).Pad(1, start, length-start-kept, 0).Reshape(n.In[0].Shape...)
}

// A reduction's lanes need runs of adjacent elements. Without those, a few terms are better added elementwise.
const mostShiftedTerms, shortestSummedRun = 8, 8

// overlapAdd sums the elements [o i j k] of g that have the same o, i + j*dilation and k.
func overlapAdd(g *Node, dilation int) *Node {
	outer, count, size, inner := g.Shape[0], g.Shape[1], g.Shape[2], g.Shape[3]
	reach := (size - 1) * dilation
	if size > 1 && size <= mostShiftedTerms && (inner == 2 || inner == 4) { // a CPU interleaves such a Concat in registers
		sums := make([]*Node, inner)
		for k := range sums {
			sums[k] = overlapAdd(g.Slice(3, k, k+1), dilation)
		}
		return Join(3, sums...)
	}
	if size <= mostShiftedTerms && inner < shortestSummedRun {
		var sum *Node
		for j := range size {
			sum = plus(sum, g.Slice(2, j, j+1).Pad(1, j*dilation, reach-j*dilation, 0))
		}
		return sum
	}
	// Laid end to end with gaps between them, the rows for each j can be read at a slant.
	pitch := count + 2*reach
	rows := g.Transpose(0, 2, 1, 3).Pad(2, reach, reach, 0).Reshape(outer, size*pitch, inner)
	return rows.Windows(1, reach, count+reach, 1, size, pitch-dilation).Reduce(Sum, 2)
}
