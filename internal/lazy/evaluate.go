package lazy

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
)

// job is an evaluation in progress. Others who want one of its nodes wait for it, and then look again:
// if it failed or was cancelled, they try for themselves.
type job struct {
	done chan struct{} // made by the first to wait
}

// over returns a channel that is closed when j is.
func (j *job) over() <-chan struct{} {
	if j.done == nil {
		j.done = make(chan struct{})
	}
	return j.done
}

// claim marks nodes as being evaluated, and keeps them and their inputs until the job is finished.
func (v *visit) claim(j *job, nodes, inputs []*graph.Node) {
	for _, n := range nodes {
		v.retain(n).busy = j
	}
	for _, n := range inputs {
		v.retain(n)
	}
}

func (v *visit) finish(j *job, nodes, inputs []*graph.Node) {
	for _, n := range nodes {
		stateOf(n).busy = nil
	}
	v.releaseAll(nodes)
	v.releaseAll(inputs)
	if j.done != nil {
		close(j.done)
	}
}

// advance starts the work that gives each target, which the caller refers to, its storage.
// It drops the lock whenever it waits or calls the driver.
func (v *visit) advance(ctx context.Context, targets []*graph.Node) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		var fused []*graph.Node
		stale := false // the lock has been dropped since fused was begun
		for _, n := range targets {
			switch n = v.throughReshapes(n); {
			case evaluated(n):
			case standsAlone(n):
				if err := v.finishAlone(ctx, n); err != nil {
					return err
				}
				stale = true
			default:
				fused = append(fused, n)
			}
		}
		if stale {
			continue
		}
		if fused == nil {
			return nil
		}
		if err := v.advanceRegion(ctx, fused); err != nil {
			return err
		}
	}
}

// throughReshapes returns the node whose storage n will share, and shares it if it is there.
func (v *visit) throughReshapes(n *graph.Node) *graph.Node {
	if s := stateOf(n); s.data != nil || s.busy != nil || n.Op != graph.Reshape && n.Op != graph.StopGrad && n.Op != graph.Salvage {
		return n
	}
	base := v.throughReshapes(n.In[0])
	if !evaluated(base) {
		return base
	}
	of := stateOf(base)
	of.data.refs.Add(1)
	if n.Op == graph.Salvage {
		v.settle(n, of.data, nil)
	} else {
		v.settle(n, of.data, of.doubt)
	}
	return n
}

// standsAlone reports whether the pending n cannot be fused with its consumers.
func standsAlone(n *graph.Node) bool {
	return stateOf(n).busy != nil || n.Op == graph.Data || n.Op == graph.Result && n.In[0].Op == graph.Call
}

// finishAlone advances n for as long as it stands alone. So a Call has let go of its inputs before the next one's are made.
func (v *visit) finishAlone(ctx context.Context, n *graph.Node) error {
	v.retain(n)
	defer v.release(n)
	for !evaluated(n) && standsAlone(n) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := v.advanceAlone(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// advanceAlone takes a step toward the value of a node that stands alone, which the caller refers to.
func (v *visit) advanceAlone(ctx context.Context, n *graph.Node) error {
	s := stateOf(n)
	switch {
	case s.busy != nil:
		return v.await(ctx, s.busy.over())
	case n.Op == graph.Data:
		return v.bringIn(ctx, n)
	}
	call := n.In[0]
	if busy := stateOf(call).busy; busy != nil {
		return v.await(ctx, busy.over())
	}
	if slices.ContainsFunc(call.In, pending) {
		// Another goroutine may run the call meanwhile, and let go of its inputs.
		in := call.In
		v.claim(nil, nil, in)
		defer v.releaseAll(in)
		return v.advance(ctx, in)
	}
	return v.runCall(ctx, call)
}

func (v *visit) runCall(ctx context.Context, call *graph.Node) error {
	s, work := stateOf(call), newFrame()
	defer work.free()
	f := s.function
	l := launch{sites: f.sites, in: call.In, results: s.results}
	if len(l.in) < len(f.Graph.Params) {
		l.constants = *f.constants.Load()
	}
	for i, n := range l.in[:len(f.Graph.Params)-len(f.captured)] {
		if of := stateOf(n); of.refs == 1 && of.data.refs.Load() == 1 {
			if l.spare == nil {
				work.spare = append(work.spare, make([]bool, len(f.Graph.Params))...)
				l.spare = work.spare
			}
			l.spare[i] = true
		}
	}
	claimed := []*graph.Node{call}
	v.claim(&work.job, claimed, nil)
	defer v.finish(&work.job, claimed, nil)
	err := v.launchFunction(ctx, f, &l, work)
	if err == nil {
		v.detach(call)
	}
	return err
}

// launchFunction runs f's program or, if there is no room for what that keeps, its lean one.
func (v *visit) launchFunction(ctx context.Context, f *Function, l *launch, work *frame) error {
	p, err := v.programOf(ctx, f, false)
	if err != nil {
		return err
	}
	inSpell := p.keeps() && v.lean.take()
	if !inSpell {
		if err := v.launch(ctx, p, l, work); !p.keeps() || !errors.Is(err, fault.ErrOutOfMemory) {
			return err
		}
	}
	if p, err = v.programOf(ctx, f, true); err != nil {
		return err
	}
	if err = v.launch(ctx, p, l, work); err == nil && !inSpell {
		v.lean.begin()
	}
	return err
}
