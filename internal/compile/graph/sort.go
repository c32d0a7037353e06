package graph

import (
	"math"
	"math/bits"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// The one primitive sorts integers. Floats are mapped to those and back, a stable order comes from keys whose low bits are
// their places, and top-k first discards most of a row. All of this file works along the middle axis of [O N I].

func (n *Node) sort() *Node {
	return &Node{Op: Sort, DType: n.DType, Shape: n.Shape, In: []*Node{n}, Axis: 1}
}

// Sorted returns n's elements, of any dtype, in ascending order. -0 comes before 0, and NaNs last with their bits.
func (n *Node) Sorted() *Node {
	dt := n.DType
	if !dt.IsFloat() {
		sorted := n.SortKeys().Cast(keyType(dt.Bits())).sort()
		if dt.IsUnsigned() && dt.Bits() >= 32 {
			return flipSign(sorted).Bitcast(dt)
		}
		return sorted.Cast(dt)
	}
	raw := n.Bitcast(dt.Signed())
	greatest := Splat(raw.DType, raw.DType.Highest(), n.Shape)
	mirrorNegatives := func(x *Node) *Node { return x.Apply(Xor, x.Apply(Shr, x.Integer(dt.Bits()-1)).Apply(And, greatest)) }
	nans := Splat(raw.DType, raw.DType.Highest()-dt.FromFloat(math.Inf(1)), n.Shape) // the negative ones wrap round to the top
	sorted := mirrorNegatives(raw).Sub(nans).Cast(keyType(dt.Bits())).sort().Cast(raw.DType)
	return mirrorNegatives(sorted.Add(nans)).Bitcast(dt).DerivedAs(n.Gather(n.Order(n.Shape[1], false)).KnownInRange())
}

func keyType(width int) dtype.T {
	if width <= 32 {
		return dtype.Int32
	}
	return dtype.Int64
}

func flipSign(n *Node) *Node { return n.Apply(Xor, Splat(n.DType, n.DType.Lowest(), n.Shape)) }

// SortKeys makes signed integers that are ordered as n is, with both zeros equal and every NaN greatest.
func (n *Node) SortKeys() *Node {
	switch dt := n.DType; {
	case dt.IsSigned():
		return n
	case !dt.IsFloat() && dt.Bits() < 32:
		return n.Cast(dtype.Int32)
	case !dt.IsFloat():
		return flipSign(n.Bitcast(dt.Signed()))
	}
	raw := n.Bitcast(n.DType.Signed())
	infinity := Splat(raw.DType, n.DType.FromFloat(math.Inf(1)), n.Shape)
	greatest := Splat(raw.DType, raw.DType.Highest(), n.Shape)
	size := raw.Apply(And, greatest)
	return infinity.Apply(Less, size).Select(greatest, raw.Apply(Less, raw.Number(0)).Select(size.Apply(Neg), size))
}

// Top-k selects before it sorts if a row has so many elements in all, and so many for each that is wanted.
const leastSelected, leastForEach = 256, 48

// Order returns the places of the first k elements in the stable order of n's SortKeys.
//
// If they are few, it cuts each row into runs and finds the k runs whose best keys are best, since no other can hold any of them.
// That is one pass over the row whatever its values, and two sorts of about √(Nk) keys.
func (n *Node) Order(k int, descending bool) *Node {
	keysOf := func(x *Node) *Node {
		if descending {
			return x.SortKeys().Apply(Not)
		}
		return x.SortKeys()
	}
	outer, length, inner := n.Shape[0], n.Shape[1], n.Shape[2]
	width := n.DType.Bits() + ints.Bit(n.DType.Bits() < 32 && !n.DType.IsFloat())
	if k == 0 || length <= leastSelected || length/k < leastForEach {
		return keysOf(n).OrderOfKeys(width, k)
	}
	run := max(16, ints.CeilPow2(int(math.Sqrt(float64(length/k/2)))))
	runs, index := length/run, IndexType(length+run)
	best := keysOf(n.Slice(1, 0, runs*run).Reshape(outer, runs, run, inner)).Reduce(Min, 2).Reshape(outer, runs, inner)
	chosen := best.OrderOfKeys(width, k).Cast(index).sort().Pad(1, 0, 1, uint64(runs)) // the last is what fills no run
	shape := []int{outer, k + 1, run, inner}
	starts := chosen.Mul(chosen.Integer(run)).Reshape(outer, k+1, 1, inner).BroadcastTo(shape...)
	places := starts.Add(Range(index, run).Reshape(run, 1).BroadcastTo(shape...)).Reshape(outer, (k+1)*run, inner).Slice(1, 0, k*run+length%run)
	return places.Gather(keysOf(n.Gather(places).KnownInRange()).OrderOfKeys(width, k)).KnownInRange()
}

// OrderOfKeys is Order for signed integers that fit in so many bits.
func (n *Node) OrderOfKeys(width, k int) *Node {
	length := n.Shape[1]
	placeBits := bits.Len(uint(max(length, 1) - 1))
	if width+placeBits > 64 { // by the low half, and then by the high
		cut := width / 2
		first := n.Apply(And, n.Integer(1<<cut-1)).OrderOfKeys(cut+1, length)
		return first.Gather(n.Gather(first).KnownInRange().Apply(Shr, n.Integer(cut)).OrderOfKeys(width-cut, k)).KnownInRange()
	}
	keys := n.Cast(keyType(width + placeBits))
	keys = keys.Apply(Shl, keys.Integer(placeBits)).Apply(Or, Range(keys.DType, length).Reshape(length, 1).BroadcastTo(n.Shape...))
	if k == 1 {
		keys = keys.Reduce(Min, 1)
	} else {
		keys = keys.sort().Slice(1, 0, k)
	}
	return keys.Apply(And, keys.Integer(1<<placeBits-1)).Cast(IndexType(length))
}

// WithSortedIndices returns a scatter as one whose indices ascend. Those out of range come last.
func (n *Node) WithSortedIndices() *Node {
	base, at, updates := n.In[0], n.In[1], n.In[2]
	c, length := Combining{By: n.Combining().By, Sorted: true}, n.Shape[1]
	if c.By == Update && n.DType.IsHalf() { // so that no bit changes on the way
		base, updates = base.Bitcast(n.DType.Unsigned()), updates.Bitcast(n.DType.Unsigned())
	}
	at = at.below(length).Select(at, at.Integer(length))
	order := at.OrderOfKeys(bits.Len(uint(length))+1, at.Shape[1])
	in := []*Node{base, at.Gather(order).KnownInRange(), updates.Gather(order).KnownInRange()}
	return (&Node{Op: Scatter, DType: base.DType, Shape: n.Shape, In: in, Attrs: c}).Bitcast(n.DType)
}

// DecomposeSorts writes each Sort of a lowered graph as a loop, which can be part of a loop kernel.
func (g *Graph) DecomposeSorts() *Graph {
	if !g.Has(Sort) {
		return g
	}
	return g.Rewrite(func(_, n *Node) *Node {
		if n.mapBodies((*Graph).DecomposeSorts); n.Op == Sort {
			return bitonicNetwork(n.In[0].Fold(n.Axis)).Reshape(n.Shape...)
		}
		return n
	}).lowerScans().Simplify()
}

// bitonicNetwork sorts keys. In this form of the network every comparison puts the smaller one first,
// so places past the end can be left out. One loop body serves all its rounds.
func bitonicNetwork(keys *Node) *Node {
	n := keys.Shape[1]
	levels, index := bits.Len(uint(n-1)), IndexType(4*n)
	state := []*Node{keys, Splat(index, 1, nil), Splat(index, 1, nil)}
	round := Function(state, func(p []*Node) []*Node {
		key, half, span := p[0], p[1], p[2]
		places, one := Range(index, n).Reshape(1, n, 1), span.Number(1)
		// Merging two runs of length half starts with mirror images, and goes on with ever nearer places.
		flips := span.Apply(Equal, half).Select(half.Add(half).Sub(one), span)
		partner := places.Apply(Xor, flips.BroadcastTo(places.Shape...))
		partner = partner.Apply(Less, partner.Integer(n)).Select(partner, places)
		other, isLater := key.Gather(partner).KnownInRange(), partner.Apply(Less, places).BroadcastTo(keys.Shape...)
		merged := span.Apply(Equal, one)
		half = merged.Select(half.Add(half), half)
		return []*Node{isLater.Select(key.Apply(Maximum, other), key.Apply(Minimum, other)), half, merged.Select(half, span.Apply(Shr, one))}
	})
	return NewScan(Steps{Count: levels * (levels + 1) / 2, Carries: len(state)}, round, state)[0]
}
