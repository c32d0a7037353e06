package onnx

import (
	"cmp"

	"github.com/axle/axle"
)

// A walk without Jit is evaluated in pieces. Reading one value stores only that, so what else the rest of the model
// needs would be computed again, and perhaps rounded otherwise. The walk therefore stores all of that together.

// settleEvery is the most values between two such cuts. It keeps ahead of a pending graph's evaluating itself.
const settleEvery = 128

// unsettled is the values of the main graph that have been made since the last cut.
type unsettled struct {
	lastUses map[string]int // by name: the number of a node
	now      int
	names    []string
	values   []*value
}

// lastUses gives each name the last node of g that reads it, or whose subgraph does.
func lastUses(g *graph) map[string]int {
	last := make(map[string]int)
	for i, n := range g.nodes {
		for _, name := range n.reads() {
			last[name] = i
		}
	}
	for _, p := range g.outputs {
		last[p.Name] = len(g.nodes)
	}
	return last
}

// made notes the results of node i of the main graph.
func (f *frame) made(i int, n *node) {
	u := f.unsettled
	for _, name := range n.outputs {
		if v := f.names[name]; v != nil && !v.fixed && v.data == nil && v.items == nil {
			u.names, u.values = append(u.names, name), append(u.values, v)
		}
	}
	if u.now = i + 1; len(u.values) >= settleEvery {
		f.settle()
	}
}

// settle evaluates the given tensors together with all that is still needed. A failure is left for a read to report.
func (f *frame) settle(ts ...*tensor) {
	u := f.unsettled
	for i, name := range u.names {
		if u.lastUses[name] >= u.now {
			ts = append(ts, cmp.Or(u.values[i].unrounded, u.values[i].tensor))
		}
	}
	_ = axle.Eval(f.ctx, ts...)
	u.names, u.values = u.names[:0], u.values[:0]
}
