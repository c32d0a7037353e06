package graph

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// WordBytes is the number of bytes that a CPU multiplies and adds up in one lane.
const WordBytes = 4

// Words makes the node of that op.
func (n *Node) Words() *Node {
	last := len(n.Shape) - 1
	return &Node{Op: Words, DType: dtype.Int32, Shape: WithDim(n.Shape, last, n.Shape[last]/WordBytes), In: []*Node{n}}
}

// MatMulOfBytes is a MatMul of Int32 words, in which the product of two is the sum of those of their bytes.
// The right operand's bytes are signed, and the left one's are as the target's dot products take them.
func (n *Node) MatMulOfBytes(y *Node) *Node {
	product := n.MatMul(y)
	product.Attrs = ofBytes
	return product
}

// MultipliesBytes reports whether n was made by MatMulOfBytes.
func (n *Node) MultipliesBytes() bool { return n.Attrs == ofBytes }

// Quantisation describes a QuantisedMatMul. A weight is its code less its block's zero point, times its block's scale.
// The blocks divide k evenly, and each is whole words. The zero points are Uint8 or Float32.
//
// The codes are unsigned, and fill Int32 words. A word's first four are the lowest fields of its bytes, the next four
// are the fields above those, and so on. So a shift and a mask give four neighbours along k, as a dot product needs.
type Quantisation struct {
	Bits int // of a code: 2, 4 or 8

	// MayRound allows each block of a row to be rounded to 8 bits, in steps of 1/127 of its largest magnitude.
	MayRound bool

	// Rounded says that package rewrite has done so. The first input is then words of Int8, and two Float32 [M blocks]
	// follow the others: the steps, and the negated sums of the rounded values.
	Rounded bool
}

func (q Quantisation) String() string {
	return fmt.Sprintf("%d bits, may round %v, rounded %v", q.Bits, q.MayRound, q.Rounded)
}

func (q Quantisation) appendKey(key []byte) []byte {
	return ints.AppendKey(key, q.Bits, ints.Bit(q.MayRound), ints.Bit(q.Rounded))
}

// Fields is the number of codes in a byte.
func (q Quantisation) Fields() int { return 8 / q.Bits }

// Quantisation is that of a QuantisedMatMul.
func (n *Node) Quantisation() Quantisation { return n.Attrs.(Quantisation) }

// QuantisedMatMul makes the node of that op.
func (n *Node) QuantisedMatMul(q Quantisation, codes *Node, more ...*Node) *Node {
	return &Node{
		Op: QuantisedMatMul, DType: dtype.Float32, Shape: []int{n.Shape[0], codes.Shape[1]},
		In: append([]*Node{n, codes}, more...), Attrs: q,
	}
}

// Block is the number of weights of a QuantisedMatMul that share a scale.
func (n *Node) Block() int {
	return n.In[1].Shape[0] * WordBytes * n.Quantisation().Fields() / n.In[2].Shape[0]
}

// Weights is the Float32 [K N] that a QuantisedMatMul multiplies by.
func (n *Node) Weights() *Node {
	q, words, blocks, columns := n.Quantisation(), n.In[1].Shape[0], n.In[2].Shape[0], n.Shape[1]
	spread := func(x *Node) *Node { return x.BroadcastTo(words, q.Fields(), WordBytes, columns) }
	steps := func(count, bits int) *Node { return Range(dtype.Int32, count).Scale(float64(bits)) }
	shifts := spread(steps(q.Fields(), q.Bits).Reshape(q.Fields(), 1, 1)).Add(spread(steps(WordBytes, 8).Reshape(WordBytes, 1)))
	codes := spread(n.In[1].Reshape(words, 1, 1, columns)).Apply(Shr, shifts)
	codes = codes.Apply(And, codes.Integer(1<<q.Bits-1)).Cast(dtype.Float32).Reshape(blocks, n.Block(), columns)
	each := func(x *Node) *Node {
		return x.Cast(dtype.Float32).Reshape(blocks, 1, columns).BroadcastTo(codes.Shape...)
	}
	return codes.Sub(each(n.In[3])).Mul(each(n.In[2])).Reshape(blocks*n.Block(), columns)
}

// HasQuantisedMatMul reports whether g or any of its bodies has one.
func (g *Graph) HasQuantisedMatMul() bool {
	return g.has(func(n *Node) bool { return n.Op == QuantisedMatMul })
}

// DecomposeQuantised returns a lowered graph in which each QuantisedMatMul is a MatMul by its Weights.
func (g *Graph) DecomposeQuantised() *Graph {
	if !g.HasQuantisedMatMul() {
		return g
	}
	return g.Rewrite(func(_, n *Node) *Node {
		if n.Op == QuantisedMatMul {
			return n.In[0].MatMul(n.Weights())
		}
		n.mapBodies((*Graph).DecomposeQuantised)
		return n
	}).Simplify()
}

func wellTypedQuantised(n *Node) bool {
	q, x, codes, scales := n.Quantisation(), n.In[0], n.In[1], n.In[2]
	rows, blocks := n.Shape[0], scales.Shape[0]
	left, more := Splat(dtype.Float32, 0, []int{rows, blocks * n.Block()}), []*Node{}
	if q.Rounded {
		perBlock := Splat(dtype.Float32, 0, []int{rows, blocks})
		left, more = left.Cast(dtype.Int8).Words(), []*Node{perBlock, perBlock}
	}
	return sameType(n, x.QuantisedMatMul(q, codes)) && sameType(x, left) && sameTypes(n.In[4:], more) &&
		codes.DType == dtype.Int32 && codes.Shape[0]%blocks == 0 &&
		sameType(scales, Splat(dtype.Float32, 0, []int{blocks, n.Shape[1]})) && slices.Equal(n.In[3].Shape, scales.Shape)
}
