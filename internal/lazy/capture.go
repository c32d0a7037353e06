package lazy

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
)

// A traced function takes as Params the tensors that it captures. Where it is sure to run, that includes whatever it computes
// from those alone, which is then done once, outside. A branch, or a body that may not run, is conditional: it must keep
// all that it computes. No op knows which function called it, so what counts is whether its node is younger than the trace.

// owns reports whether n must be computed within the trace's function.
func (t *Trace) owns(n *graph.Node) bool {
	s := stateOf(n)
	return s == nil || s.trace == t || t.conditional && s.born >= t.id && !isBoundary(n)
}

// renew dates from now the pending work that f's own trace did on captured tensors. It stands for work of each call,
// so a conditional function that calls f owns it, just as if it had been the first to.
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

// captures returns the test of whether a function takes a node as a Param. It must see each node before its inputs.
func (t *Trace) captures() func(n *graph.Node) bool {
	widening := make(map[*graph.Node]bool)
	return func(n *graph.Node) bool {
		if t.owns(n) || widening[n] || weightless(n, weightlessDepth) {
			return false
		}
		for _, repeated := range graph.Widening(n, func(n *graph.Node) bool { return isBoundary(n) || stateOf(n).trace != nil }) {
			widening[repeated] = true
		}
		return !widening[n]
	}
}

const weightlessDepth = 4

// weightless reports whether n is better repeated in a function than evaluated once and kept:
// it is a pending view, or a short expression of constants.
func weightless(n *graph.Node, depth int) bool {
	switch {
	case isBoundary(n) || stateOf(n).trace != nil || depth == 0:
		return false
	case n.Op.View() && n.Op != graph.Concat && depth == weightlessDepth:
		return true
	case n.Op.View() && n.Op != graph.Concat:
	case n.Op.Elementwise() || n.Op == graph.Concat:
		depth--
	default:
		return n.Op == graph.Const || n.Op == graph.Iota
	}
	return !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !weightless(in, min(depth, weightlessDepth-1)) })
}

// ownsCall reports whether n is a result of a pending Call that a conditional function has made on captured tensors.
func (t *Trace) ownsCall(n *graph.Node) bool {
	s := stateOf(n)
	return t.conditional && s != nil && s.born >= t.id && s.data == nil && n.Op == graph.Result && n.In[0].Op == graph.Call
}

// withoutCalls returns nodes like the given ones, in which the Calls that the trace owns are inlined. It has made copies,
// which have no state. If it needs the nodes of another island, it returns that instead.
func (t *Trace) withoutCalls(nodes []*graph.Node, locked *island) (inlined []*graph.Node, missing *island) {
	copies, calls := make(map[*graph.Node]*graph.Node), make(map[*graph.Node][]*graph.Node)
	var all func(nodes []*graph.Node) []*graph.Node
	one := func(n *graph.Node) *graph.Node {
		switch {
		case t.ownsCall(n):
			call := n.In[0]
			f := stateOf(call).function
			if len(f.captured) > 0 && f.island.root() != locked {
				missing = f.island
				return n
			}
			if calls[call] == nil {
				arguments := call.In[:len(f.Graph.Params)-len(f.captured)]
				calls[call] = f.compiled.Inline(all(slices.Concat(arguments, f.captured)))
			}
			return calls[call][n.Index]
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

// conditionals lists a device's conditional traces that have not ended. What they make must not be evaluated unasked.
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

// mayOwn reports whether one of them may have made a node that was born at the given time.
func (c *conditionals) mayOwn(born uint64) bool {
	if c.count.Load() == 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.ids, func(id uint64) bool { return id <= born })
}
