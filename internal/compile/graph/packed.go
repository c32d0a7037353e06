package graph

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// unpack removes the packed dtypes. Inside the graph each such element gets a byte of its own;
// at its edges, shifts move them out of and into shared bytes.
func (g *Graph) unpack() *Graph {
	if !g.hasPacked() {
		return g
	}
	params, args := slices.Clone(g.Params), slices.Clone(g.Params)
	for i, p := range params {
		if packed(p) {
			params[i] = NewParam(i, dtype.Uint8, []int{p.Bytes()})
			args[i] = spread(params[i], p.DType, p.Shape)
		}
	}
	outputs := g.inBytes(args)
	for i, old := range g.Outputs {
		if packed(old) {
			outputs[i] = pack(outputs[i], old.DType)
		}
	}
	out := New(params, outputs)
	out.ConstParams = g.ConstParams
	return out
}

func packed(n *Node) bool { return n.DType.IsPacked() }

func (g *Graph) hasPacked() bool {
	return slices.ContainsFunc(g.Params, packed) || slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return packed(n) || slices.ContainsFunc(n.Bodies, (*Graph).hasPacked)
	})
}

// inBytes repeats g's nodes on args, with a byte for each packed element.
func (g *Graph) inBytes(args []*Node) []*Node {
	return g.Replay(args, func(old, n *Node) *Node {
		n.mapBodies(func(body *Graph) *Graph {
			like := slices.Clone(body.Params)
			for i, p := range like {
				if packed(p) {
					like[i] = NewParam(i, byteType(p.DType), p.Shape)
				}
			}
			return Function(like, body.inBytes)
		})
		if !packed(old) {
			if n.Op == Cast {
				return n.In[0].Cast(n.DType) // nothing, if the source is now that dtype
			}
			return n
		}
		n.DType = byteType(old.DType)
		switch n.Op {
		case Const:
			n.Bits = n.DType.FromInt(old.DType.Int(n.Bits))
		case Cast:
			return narrowTo(old.DType, n.In[0])
		}
		return n
	})
}

func byteType(packed dtype.T) dtype.T {
	if packed.IsSigned() {
		return dtype.Int8
	}
	return dtype.Uint8
}

// narrowTo casts x to the values of a packed dtype, one to a byte.
func narrowTo(dt dtype.T, x *Node) *Node {
	y := x.Cast(byteType(dt))
	if x.DType.IsFloat() {
		return y.Apply(Maximum, y.Number(dt.Float(dt.Lowest()))).Apply(Minimum, y.Number(dt.Float(dt.Highest())))
	}
	if !dt.IsSigned() {
		return y.Apply(And, y.Integer(int(dt.Mask())))
	}
	spare := y.Integer(8 - dt.Bits())
	return y.Apply(Shl, spare).Apply(Shr, spare)
}

// shifts gives each element of a [bytes, per byte] matrix its place in the byte.
func shifts(dt dtype.T, shape []int) *Node {
	return Range(dtype.Int32, shape[1]).Scale(float64(dt.Bits())).Cast(dtype.Uint8).BroadcastTo(shape...)
}

func spread(bytes *Node, dt dtype.T, shape []int) *Node {
	grid := bytes.Reshape(bytes.Size(), 1).BroadcastTo(bytes.Size(), 8/dt.Bits())
	all := narrowTo(dt, grid.Apply(Shr, shifts(dt, grid.Shape)))
	return all.Reshape(all.Size()).Slice(0, 0, Size(shape)).Reshape(shape...)
}

func pack(x *Node, dt dtype.T) *Node {
	n, per := x.Size(), 8/dt.Bits()
	bytes := dt.Bytes(n)
	grid := x.Cast(dtype.Uint8).Reshape(n).Pad(0, 0, bytes*per-n, 0).Reshape(bytes, per)
	placed := grid.Apply(And, grid.Integer(int(dt.Mask()))).Apply(Shl, shifts(dt, grid.Shape))
	return placed.Reduce(Sum, 1).Reshape(bytes)
}
