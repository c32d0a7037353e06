package lazy

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
)

// ErrGone is returned by a call of a Function whose last reference has been dropped.
var ErrGone = errors.New("the function has been dropped")

// Call sets the new handles in out to f's results for in. Inside a trace it inlines f's nodes, which the enclosing
// transform needs to see. Elsewhere it adds one Call node, which replays f's compiled program. A caller that has no
// reference to f may get ErrGone.
func (f *Function) Call(in, out []*Handle) error {
	ref := f.calls.Acquire()
	if ref == nil {
		return ErrGone
	}
	cells, taken := callPool.Get().(*callCells), false
	tx := f.device.beginTxn(in...)
	defer tx.end()
	defer func() {
		if !taken { // otherwise the Call node owns ref
			tx.garbage = append(tx.garbage, ref)
		}
	}()
	tx.startPrevious(f, in)
	traced := func(h *Handle) bool { return h.node != nil && isTraced(h.node) }
	inline := f.Dependent || slices.ContainsFunc(in, traced)
	unbound := len(f.captured) > 0 && f.constants.Load() == nil
	if unbound || inline && len(f.captured) > 0 {
		tx.union(f.domain)
	}
	if unbound {
		f.renew()
	}
	return tx.build(in, out, func(args []*graph.Node) ([]*graph.Node, error) {
		// With arguments from outside the trace, it must see what depends on those alone.
		if inline && f.Composite && !slices.ContainsFunc(args, func(n *graph.Node) bool { return stateOf(n).trace != stateOf(args[0]).trace }) {
			return f.Graph.AsComposite(args), nil
		}
		if inline {
			return f.Graph.Inline(append(args, f.captured...)), nil
		}
		f.preparing.Do(f.prepare)
		results := tx.addCall(f, ref, cells, args)
		taken = results != nil
		if len(results) == len(out) {
			return results, nil
		}
		// The program leaves out the outputs that are arguments or captured tensors, in any shape.
		all := make([]*graph.Node, len(out))
		for i, n := range f.Graph.Outputs {
			switch given := n.Unshaped(); {
			case !isGiven(n):
				all[i], results = results[0], results[1:]
			case given.Position() < len(args):
				all[i] = args[given.Position()].Reshape(n.Shape...)
			default:
				all[i] = f.captured[given.Position()-len(args)].Reshape(n.Shape...)
			}
		}
		return all, nil
	})
}

// startPrevious evaluates an earlier call of f whose result is an argument of this one, as in a training loop. The loop
// has closed that call's arguments by now, so their buffers can be donated, and the device works while the host builds
// the next step.
func (tx *txn) startPrevious(f *Function, in []*Handle) {
	for _, h := range in {
		n := h.node
		if n == nil || n.Op != graph.Result || evaluated(n) || len(n.In) == 0 || stateOf(n.In[0]).function != f {
			continue
		}
		call, p := n.In[0], f.program.Load()
		ready := p != nil && p.brief() && stateOf(call).busy == nil && !slices.ContainsFunc(call.In, pending)
		if ready && !tx.conditionals.mayOwn(stateOf(call).born) {
			tx.retain(n)
			tx.evaluateEagerly(context.Background(), []*graph.Node{n})
			tx.release(n)
		}
		return
	}
}

func isTraced(n *graph.Node) bool { return stateOf(n).trace != nil }

func isGiven(n *graph.Node) bool { return n.Unshaped().Op == graph.Param }

// prepare derives, at the first Call, the graph that f's programs are compiled from.
func (f *Function) prepare() {
	computed := slices.DeleteFunc(slices.Clone(f.Graph.Outputs), isGiven)
	f.compiled = graph.New(f.Graph.Params, computed)
	f.compiled.ConstParams = len(f.captured)
	f.sites = sitesOf(f.compiled)
	f.endless = f.compiled.MayNeverEnd()
}

// addCall returns the results of a new Call, if there is anything to compute.
func (tx *txn) addCall(f *Function, ref *multicore.Ref, cells *callCells, args []*graph.Node) []*graph.Node {
	if len(f.compiled.Outputs) == 0 {
		return nil
	}
	if !f.bindConstants() {
		args = append(args, f.captured...)
	}
	call, results := &cells.call, slices.Grow(cells.results[:0], len(f.compiled.Outputs))
	call.node.Op, call.node.In = graph.Call, args
	call.state.function, call.state.ref = f, ref
	cells.self[0] = &call.node
	cells.first.state.owner = cells
	tx.adopt(&call.node, &call.state)
	for i, like := range f.compiled.Outputs {
		c := &cells.first
		if i > 0 {
			c = newCell()
		}
		n := &c.node
		n.Op, n.DType, n.Shape, n.In, n.Attrs = graph.Result, like.DType, like.Shape, cells.self[:], graph.Position(i)
		tx.adopt(n, &c.state)
		results = append(results, n)
	}
	call.state.results = results
	return results
}

// bindConstants tries to set f.constants, and reports whether a Call can do without the captured nodes as inputs. Until
// it has succeeded, the caller holds the lock of their domain.
func (f *Function) bindConstants() bool {
	if len(f.captured) == 0 || f.constants.Load() != nil {
		return true
	}
	firstCaptured := len(f.Graph.Params) - len(f.captured)
	returned := func(n *graph.Node) bool { return isGiven(n) && n.Unshaped().Position() >= firstCaptured }
	unready := func(n *graph.Node) bool { return !evaluated(n) || unverified(n) }
	if slices.ContainsFunc(f.captured, unready) || slices.ContainsFunc(f.Graph.Outputs, returned) {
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
