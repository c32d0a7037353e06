package graph

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/external"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// ExternalAttrs describes an External.
type ExternalAttrs struct {
	*external.Launch
	Outputs []*Node // types, with no values
}

func (a ExternalAttrs) String() string {
	return fmt.Sprintf("%s, %v groups of %v", a.Name, a.Groups, a.Threads)
}

func (a ExternalAttrs) appendKey(key []byte) []byte {
	key = ints.AppendKey(ints.AppendKey(append(key, a.Module.Hash[:]...), a.Groups[:]...), a.Threads[:]...)
	key = append(ints.AppendKey(key, len(a.Constants), len(a.Outputs)), a.Constants...)
	for _, out := range a.Outputs {
		key = out.AppendType(key)
	}
	return key
}

// NewExternal returns the outputs of a launch of the caller's own kernel.
func NewExternal(a ExternalAttrs, in []*Node) []*Node {
	return (&Node{Op: External, In: slices.Clone(in), Attrs: a}).AllResults()
}

// External is that of an External.
func (n *Node) External() ExternalAttrs { return n.Attrs.(ExternalAttrs) }

// HasExternal reports whether g or any of its bodies has one.
func (g *Graph) HasExternal() bool { return g.has(func(n *Node) bool { return n.Op == External }) }

// externalWork is more than any budget for speculation. Unlike axle's own ops, a caller's kernel may be unsafe to run
// on the values that its branch excludes.
const externalWork = 1 << 60

func wellTypedExternal(n *Node) bool {
	a := n.External()
	fits := func(buffer *Node, bytes int) bool { return bytes > 0 && buffer.Bytes() == bytes && !packed(buffer) }
	return len(n.In) == a.Inputs && slices.EqualFunc(slices.Concat(n.In, a.Outputs), a.Bytes, fits)
}

// external batches an External as a loop, with a launch for each row that is active. The other rows' results are zero.
func (b batcher) external(n *Node, in []batched) []batched {
	var rows, like, shared []*Node
	for _, v := range in {
		if v.varies {
			rows, like = append(rows, v.Node), append(like, RowOf(v.Node))
		} else {
			shared = append(shared, v.Node)
		}
	}
	varying := len(rows)
	if b.active != nil {
		rows, like = append(rows, b.active), append(like, &Node{DType: dtype.Bool})
	}
	step := Function(slices.Concat(like, shared), func(p []*Node) []*Node {
		args, own, others := make([]*Node, len(in)), p[:varying], p[len(rows):]
		for i, v := range in {
			if v.varies {
				args[i], own = own[0], own[1:]
			} else {
				args[i], others = others[0], others[1:]
			}
		}
		launch := Function(args, func(p []*Node) []*Node { return n.With(p...).AllResults() })
		if b.active == nil {
			return launch.Inline(args)
		}
		return NewCond(p[varying], launch, zerosLike(launch), args)
	})
	scan := &Node{Op: Scan, In: slices.Concat(rows, shared), Attrs: Steps{Count: b.rows, Rows: len(rows)}, Bodies: []*Graph{step}}
	return marked(scan.scanAsWhile(), len(step.Outputs))
}
