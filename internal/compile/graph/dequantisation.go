package graph

import "slices"

const (
	minDequantised       = 1 << 14 // elements; a smaller tensor may as well be kept wide
	maxDequantisingNodes = 64      // nodes, which bounds both the search and the work for each element
)

var dequantisingOps = []Op{Cast, Bitcast, Neg, Add, Sub, Mul, And, Or, Xor, Shl, Shr}

// Dequantisation reports whether n is a large tensor that is cheaply made from far fewer bytes, as weights are from
// their quantised form. If so it returns n and the other full-sized nodes on the way, which are better
// repeated than kept. It does not look past a node for which stored, which may be nil, reports true.
func Dequantisation(n *Node, stored func(*Node) bool) (repeated []*Node) {
	if n.Size() < minDequantised || !slices.Contains(dequantisingOps, n.Op) {
		return nil
	}
	visits := 0
	var least func(x *Node) int // the fewest bytes that x can be made from
	least = func(x *Node) (bytes int) {
		view := x.Op.View()
		switch visits++; {
		case x.Op == Const || x.Op == Iota:
			return 0
		case visits > maxDequantisingNodes || stored != nil && stored(x) || !view && (!slices.Contains(dequantisingOps, x.Op) || 8*x.Size() <= n.Size()):
			return x.Bytes()
		}
		before := len(repeated)
		for _, in := range x.In {
			bytes += least(in)
		}
		if bytes > x.Bytes() && !view {
			repeated = repeated[:before]
			return x.Bytes()
		}
		repeated = append(repeated, x)
		return bytes
	}
	if bytes := least(n); bytes == 0 || 5*bytes > 3*n.Bytes() {
		return nil
	}
	return repeated
}
