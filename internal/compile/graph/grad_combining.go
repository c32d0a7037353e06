package graph

import "slices"

// productDerivative multiplies the products of the factors before each and after it. Dividing the result by
// each factor would be shorter, but is wrong where one is zero.
func productDerivative(n, g *Node) *Node {
	x := n.In[0]
	if x.Size() == 0 {
		return x.Number(0)
	}
	if len(n.Axes) == 1 {
		wide, axis := x.Widen(), n.Axes[0]
		return productBeyond(wide, axis, false).Mul(productBeyond(wide, axis, true)).Mul(g.Widen().BroadcastTo(x.Shape...)).Cast(x.DType)
	}
	order := append(slices.DeleteFunc(AllAxes(len(x.Shape)), func(a int) bool { return slices.Contains(n.Axes, a) }), n.Axes...)
	moved := x.Transpose(order...)
	rows := moved.Reshape(n.Size(), x.Size()/n.Size()).Reduce(Prod, 1)
	return productDerivative(rows, g.Reshape(rows.Shape...)).Reshape(moved.Shape...).Transpose(InversePermutation(order)...)
}

// productBeyond is the product of the elements before each along axis, or after it.
func productBeyond(x *Node, axis int, after bool) *Node {
	length, one := x.Shape[axis], x.DType.FromInt(1)
	running := x.Cumulate(Prod, axis, after)
	if after {
		return running.Slice(axis, 1, length).Pad(axis, 0, 1, one)
	}
	return running.Slice(axis, 0, length-1).Pad(axis, 1, 0, one)
}

// cumulateDerivative gives a running maximum's cotangent to the latest element that equals it.
// A factor of a running product gets the product before it, times the later cotangents weighed by the factors between. Nothing is divided, so a zero is no special case.
func cumulateDerivative(n, g *Node) *Node {
	x := n.In[0].Fold(n.Axis)
	if x.Size() == 0 {
		return n.Number(0)
	}
	g = g.Reshape(x.Shape...)
	if length := x.Shape[1]; n.Combining().By == Max { // which is never reversed
		places := Range(IndexType(length), length).Reshape(length, 1).BroadcastTo(x.Shape...)
		from := x.Apply(Less, n.Reshape(x.Shape...)).Select(places.Number(0), places).Cumulate(Max, 1, false)
		return x.Number(0).ScatterAdd(from, g).Reshape(n.Shape...)
	}
	step := 1
	if n.IsReversed() {
		step = -1
	}
	length := x.Shape[1]
	before := n.Reshape(x.Shape...).Stride(1, step).Slice(1, 0, length-1).Pad(1, 1, 0, x.DType.FromInt(1))
	return before.Mul(backwardRecurrence(x.Stride(1, step).Slice(1, 1, length), g.Stride(1, step))).Stride(1, step).Reshape(n.Shape...)
}

// scatterDerivative gives each place's cotangent to its last writer, or shares it equally among the elements that tie for it.
func scatterDerivative(n *Node, i int, g *Node) *Node {
	base, at, updates := n.In[0], n.In[1], n.In[2]
	if n.Combining().By == Update {
		if i == 0 {
			return g.Scatter(Update, at, updates.Number(0))
		}
		count := at.Shape[1]
		turns := Range(IndexType(count), count).Reshape(count, 1).BroadcastTo(at.Shape...)
		last := Splat(turns.DType, 0, WithDim(at.Shape, 1, n.Shape[1])).Scatter(Update, at, turns).Gather(at)
		return last.Apply(Equal, turns).BroadcastTo(updates.Shape...).Select(g.Gather(at), updates.Number(0))
	}
	wide, stays, wins := g.Widen(), base.Apply(Equal, n), updates.Apply(Equal, n.Gather(at))
	share := wide.Div(stays.Cast(wide.DType).ScatterAdd(at, wins.Cast(wide.DType)).Apply(Maximum, wide.Number(1))).Cast(g.DType)
	if i == 0 {
		return stays.Select(share, base.Number(0))
	}
	return wins.Select(share.Gather(at), updates.Number(0))
}
