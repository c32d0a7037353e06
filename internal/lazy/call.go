package lazy

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
)

// ErrGone is the answer of a Function whose last reference has been dropped.
var ErrGone = errors.New("the function has been dropped")

// Call points the new handles out at f's results for in. Inside a trace it repeats f's nodes, which
// that transform needs to see; elsewhere it adds one node that replays f's compiled program.
// A caller that has no reference to f may get ErrGone.
func (f *Function) Call(in, out []*Handle) error {
	door := f.calls.Enter()
	if door == nil {
		return ErrGone
	}
	cells, taken := spareCalls.Get().(*callCells), false
	v := f.device.visit(in...)
	defer v.leave()
	defer func() {
		if !taken { // by a Call
			v.garbage = append(v.garbage, exit{door})
		}
	}()
	v.startPrevious(f, in)
	inline := f.Dependent || slices.ContainsFunc(in, func(h *Handle) bool { return h.node != nil && isTraced(h.node) })
	unbound := len(f.captured) > 0 && f.constants.Load() == nil
	if unbound || inline && len(f.captured) > 0 {
		v.join(f.island)
	}
	if unbound {
		f.renew()
	}
	return v.build(in, out, func(args []*graph.Node) ([]*graph.Node, error) {
		if inline {
			return f.Graph.Inline(append(args, f.captured...)), nil
		}
		f.preparing.Do(f.prepare)
		results := v.addCall(f, door, cells, args)
		if taken = results != nil; len(results) == len(out) {
			return results, nil
		}
		all := make([]*graph.Node, len(out))
		for i, n := range f.Graph.Outputs {
			switch {
			case n.Op != graph.Param:
				all[i], results = results[0], results[1:]
			case n.Index < len(args):
				all[i] = args[n.Index]
			default:
				all[i] = f.captured[n.Index-len(args)]
			}
		}
		return all, nil
	})
}

// startPrevious evaluates an earlier call of f that is an argument of the next, as in a training loop. The loop has closed
// that call's own arguments by now, so it can overwrite them, and the device works on it while the host goes on.
func (v *visit) startPrevious(f *Function, in []*Handle) {
	for _, h := range in {
		n := h.node
		if n == nil || n.Op != graph.Result || evaluated(n) || len(n.In) == 0 || stateOf(n.In[0]).function != f {
			continue
		}
		call, p := n.In[0], f.program.Load()
		if p != nil && p.brief() && stateOf(call).busy == nil && !slices.ContainsFunc(call.In, pending) && !v.conditionals.mayOwn(stateOf(call).born) {
			v.retain(n)
			v.catchUp(context.Background(), []*graph.Node{n})
			v.release(n)
		}
		return
	}
}

func isTraced(n *graph.Node) bool { return stateOf(n).trace != nil }

// exit ends a use of a Function.
type exit struct{ *multicore.Door }

func (e exit) Release() { e.Leave() }

func (f *Function) prepare() {
	computed := slices.DeleteFunc(slices.Clone(f.Graph.Outputs), func(n *graph.Node) bool { return n.Op == graph.Param })
	f.compiled = graph.New(f.Graph.Params, computed)
	f.compiled.Fixed, f.sites, f.endless = len(f.captured), sitesOf(f.compiled), f.compiled.MayNeverEnd()
}

// addCall returns the results of a new Call, if there is anything to compute.
func (v *visit) addCall(f *Function, door *multicore.Door, cells *callCells, args []*graph.Node) []*graph.Node {
	if len(f.compiled.Outputs) == 0 {
		return nil
	}
	if !f.bindConstants() {
		args = append(args, f.captured...)
	}
	call, results := &cells.call, slices.Grow(cells.results[:0], len(f.compiled.Outputs))
	call.node.Op, call.node.In, call.state.function, call.state.door = graph.Call, args, f, door
	cells.self[0], cells.first.state.home = &call.node, cells
	v.adopt(&call.node, &call.state)
	for i, like := range f.compiled.Outputs {
		c := &cells.first
		if i > 0 {
			c = newCell()
		}
		n := &c.node
		n.Op, n.DType, n.Shape, n.In, n.Index = graph.Result, like.DType, like.Shape, cells.self[:], i
		v.adopt(n, &c.state)
		results = append(results, n)
	}
	call.state.results = results
	return results
}

// bindConstants reports whether a Call can do without the captured nodes. Until it has, the caller visits their island.
func (f *Function) bindConstants() bool {
	if len(f.captured) == 0 || f.constants.Load() != nil {
		return true
	}
	returned := func(n *graph.Node) bool { return n.Op == graph.Param && n.Index >= len(f.Graph.Params)-len(f.captured) }
	if slices.ContainsFunc(f.captured, func(n *graph.Node) bool { return !evaluated(n) || doubtful(n) }) ||
		slices.ContainsFunc(f.Graph.Outputs, returned) {
		return false
	}
	buffers := make([]device.Buffer, len(f.captured))
	for i, n := range f.captured {
		buffers[i] = stateOf(n).data.buffer
		stateOf(n).data.noteUses(usesOfWeights)
	}
	f.constants.Store(&buffers)
	return true
}
