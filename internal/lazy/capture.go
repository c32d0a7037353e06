package lazy

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
)

// Closure conversion. The tensors that a traced function captures become extra Params. If the function is sure to run,
// whatever it computes from captured tensors alone is captured too, and so is computed once, outside it. A branch, or a
// loop body that may not run, is conditional: all that it computes must stay inside it. An op does not know which
// function called it, so a node is taken to be inside if it was created after the trace began.

// owns reports whether n must be computed within the trace's function.
func (t *Trace) owns(n *graph.Node) bool {
	s := stateOf(n)
	return s == nil || s.trace == t || t.conditional && s.born >= t.id && !isBoundary(n)
}

// renew resets the creation time of the pending nodes that f's own trace computed from captured tensors. They are
// logically part of every call, so a conditional function that calls f must own them, as it would if it had traced f.
func (f *Function) renew() {
	older := func(n *graph.Node) bool { return evaluated(n) || stateOf(n).born < f.began }
	if !slices.ContainsFunc(f.captured, func(n *graph.Node) bool { return !older(n) }) {
		return
	}
	now := traces.Load()
	graph.Walk(f.captured, older, func(n *graph.Node, isLeaf bool) {
		if !isLeaf {
			stateOf(n).born = now
		}
	})
}

// captures returns a predicate for whether the function takes a node as a Param. The predicate must be called on each
// node before its inputs. It does not capture dequantisation, so that quantised weights stay narrow.
func (t *Trace) captures() func(n *graph.Node) bool {
	widening := make(map[*graph.Node]bool)
	isLeaf := func(n *graph.Node) bool { return isBoundary(n) || isTraced(n) }
	return func(n *graph.Node) bool {
		if t.owns(n) || widening[n] || rematerialisable(n, rematerialiseDepth) {
			return false
		}
		for _, repeated := range graph.Dequantisation(n, isLeaf) {
			widening[repeated] = true
		}
		return !widening[n]
	}
}

const rematerialiseDepth = 4

// rematerialisable reports whether n is cheaper to recompute inside a function than to evaluate once and store: it is a
// pending view, or a short expression of constants.
func rematerialisable(n *graph.Node, depth int) bool {
	switch {
	case isBoundary(n) || stateOf(n).trace != nil || depth == 0:
		return false
	case n.Op.View() && depth == rematerialiseDepth:
		return true
	case n.Op.View():
	case n.Op.Elementwise() || n.Op == graph.Concat:
		depth--
	default:
		return n.Op == graph.Const || n.Op == graph.Iota
	}
	depth = min(depth, rematerialiseDepth-1)
	return !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !rematerialisable(in, depth) })
}

// ownsCall reports whether n is a result of a pending Call that a conditional function has made on captured tensors.
func (t *Trace) ownsCall(n *graph.Node) bool {
	s := stateOf(n)
	if !t.conditional || s == nil || s.born < t.id {
		return false
	}
	return s.data == nil && n.Op == graph.Result && n.In[0].Op == graph.Call
}

// withoutCalls returns copies of nodes in which the Calls that the trace owns are inlined. The copies have no state. If
// a called function's captured nodes are outside the locked domain, it returns their domain as missing, and the caller
// must lock that too and try again.
func (t *Trace) withoutCalls(nodes []*graph.Node, locked *lockDomain) (inlined []*graph.Node, missing *lockDomain) {
	copies, calls := make(map[*graph.Node]*graph.Node), make(map[*graph.Node][]*graph.Node)
	var all func(nodes []*graph.Node) []*graph.Node
	one := func(n *graph.Node) *graph.Node {
		switch {
		case t.ownsCall(n):
			call := n.In[0]
			f := stateOf(call).function
			if len(f.captured) > 0 && f.domain.root() != locked {
				missing = f.domain
				return n
			}
			if calls[call] == nil {
				arguments := call.In[:len(f.Graph.Params)-len(f.captured)]
				calls[call] = f.compiled.Inline(all(slices.Concat(arguments, f.captured)))
			}
			return calls[call][n.Position()]
		case n.Op != graph.Param && t.owns(n):
			return n.With(all(n.In)...)
		}
		return n
	}
	all = func(nodes []*graph.Node) []*graph.Node {
		out := make([]*graph.Node, len(nodes))
		for i, n := range nodes {
			if copies[n] == nil {
				copies[n] = one(n)
			}
			out[i] = copies[n]
		}
		return out
	}
	inlined = all(nodes)
	return inlined, missing
}

// conditionals lists a device's open conditional traces. The nodes that they create must not be evaluated eagerly.
type conditionals struct {
	count atomic.Int32
	mu    sync.Mutex
	ids   []uint64
}

func (c *conditionals) add(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids = append(c.ids, id)
	c.count.Add(1)
}

func (c *conditionals) remove(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids = slices.DeleteFunc(c.ids, func(other uint64) bool { return other == id })
	c.count.Add(-1)
}

// mayOwn reports whether one of the traces may have created a node with the given creation time.
func (c *conditionals) mayOwn(born uint64) bool {
	if c.count.Load() == 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.ids, func(id uint64) bool { return id <= born })
}
