package graph

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/axle/axle/internal/ints"
)

// Key returns a string that is equal for two graphs exactly when they have the same structure.
// Sites are not part of it.
func (g *Graph) Key() string { return string(g.appendWhole(make([]byte, 0, 16*len(g.Nodes)))) }

// appendKey is for a body or a rule, which may be met again at each evaluation. So its key is remembered.
func (g *Graph) appendKey(key []byte) []byte {
	known := g.key.Load()
	if known == nil {
		known = new(sha256.Sum256(g.appendWhole(nil)))
		g.key.Store(known)
	}
	return append(key, known[:]...)
}

func (g *Graph) appendWhole(key []byte) []byte {
	key = ints.AppendKey(key, len(g.Params), g.ConstParams, len(g.Nodes))
	for _, p := range g.Params {
		key = p.AppendType(key)
	}
	ids := make(map[*Node]int, len(g.Nodes))
	for i, n := range g.Nodes {
		ids[n] = i
		key = n.AppendKey(key, ids)
	}
	return appendIDs(key, g.Outputs, ids)
}

// AppendType appends an encoding of n's dtype and shape.
func (n *Node) AppendType(key []byte) []byte {
	return ints.AppendKey(append(key, byte(n.DType)), n.Shape...)
}

// AppendKey appends an encoding of n, in which its inputs are the given numbers.
func (n *Node) AppendKey(key []byte, ids map[*Node]int) []byte {
	return appendIDs(n.AppendOp(key), n.In, ids)
}

// AppendOp appends an encoding of all of n but its inputs.
func (n *Node) AppendOp(key []byte) []byte {
	key = n.AppendType(append(key, byte(n.Op)))
	key = ints.AppendKey(ints.AppendKey(key, n.Axis, int(n.Bits), len(n.Bodies), ints.Bit(n.Attrs != nil)), n.Axes...)
	if n.Attrs != nil {
		key = n.Attrs.appendKey(key)
	}
	for _, body := range n.Bodies {
		key = body.appendKey(key)
	}
	return key
}

func appendIDs(key []byte, nodes []*Node, ids map[*Node]int) []byte {
	key = binary.AppendUvarint(key, uint64(len(nodes)))
	for _, n := range nodes {
		key = binary.AppendUvarint(key, uint64(ids[n]))
	}
	return key
}
