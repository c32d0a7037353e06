package lazy

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/graph"
)

// job is an evaluation in progress. Others who want one of its nodes wait for it, and then look again:
// if it failed or was cancelled, they try for themselves.
type job struct {
	done chan struct{} // made by the first to wait
}

// await drops the lock until j is over.
func (d *Device) await(ctx context.Context, j *job) error {
	if j.done == nil {
		j.done = make(chan struct{})
	}
	done := j.done
	d.unlock()
	defer d.mu.Lock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// claim marks nodes as being evaluated, and keeps them and their inputs until the job is finished.
func (d *Device) claim(j *job, nodes, inputs []*graph.Node) {
	for _, n := range nodes {
		d.retain(n).busy = j
	}
	for _, n := range inputs {
		d.retain(n)
	}
}

func (d *Device) finish(j *job, nodes, inputs []*graph.Node) {
	for _, n := range nodes {
		stateOf(n).busy = nil
	}
	d.releaseAll(nodes)
	d.releaseAll(inputs)
	if j.done != nil {
		close(j.done)
	}
}

// evaluate starts the work that gives each target, which the caller refers to, its storage.
func (d *Device) evaluate(ctx context.Context, targets []*graph.Node) error {
	d.mu.Lock()
	defer d.unlock()
	return d.advance(ctx, targets)
}

// advance is evaluate under the lock, which it drops whenever it waits or calls the driver.
func (d *Device) advance(ctx context.Context, targets []*graph.Node) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		var fused []*graph.Node
		stale := false // the lock has been dropped since fused was begun
		for _, n := range targets {
			switch n = d.throughReshapes(n); {
			case evaluated(n):
			case standsAlone(n):
				if err := d.advanceAlone(ctx, n); err != nil {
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
		if err := d.advanceRegion(ctx, fused); err != nil {
			return err
		}
	}
}

// throughReshapes returns the node whose storage n will share, and shares it if it is there.
func (d *Device) throughReshapes(n *graph.Node) *graph.Node {
	if s := stateOf(n); s.data != nil || s.busy != nil || n.Op != graph.Reshape && n.Op != graph.StopGrad {
		return n
	}
	base := d.throughReshapes(n.In[0])
	if !evaluated(base) {
		return base
	}
	of := stateOf(base)
	of.data.refs++
	d.settle(n, of.data, of.doubt)
	return n
}

// standsAlone reports whether the pending n cannot be fused with its consumers.
func standsAlone(n *graph.Node) bool {
	return stateOf(n).busy != nil || n.Op == graph.Data || n.Op == graph.Result && n.In[0].Op == graph.Call
}

// advanceAlone takes a step toward the value of a node that stands alone.
func (d *Device) advanceAlone(ctx context.Context, n *graph.Node) error {
	s := d.retain(n)
	defer d.release(n)
	switch {
	case s.busy != nil:
		return d.await(ctx, s.busy)
	case n.Op == graph.Data:
		return d.bringIn(ctx, n)
	}
	call := n.In[0]
	if busy := stateOf(call).busy; busy != nil {
		return d.await(ctx, busy)
	}
	if slices.ContainsFunc(call.In, func(in *graph.Node) bool { return !evaluated(in) }) {
		// Another goroutine may run the call meanwhile, and let go of its inputs.
		in := call.In
		d.claim(nil, nil, in)
		defer d.releaseAll(in)
		return d.advance(ctx, in)
	}
	return d.runCall(ctx, call)
}

func (d *Device) runCall(ctx context.Context, call *graph.Node) error {
	s := stateOf(call)
	f, in, results := s.function, call.In, s.results
	var spare []bool
	for i, n := range in[:len(in)-len(f.captured)] {
		if of := stateOf(n); of.refs == 1 && of.data.refs == 1 {
			if spare == nil {
				spare = make([]bool, len(in))
			}
			spare[i] = true
		}
	}
	j, claimed := new(job), []*graph.Node{call}
	d.claim(j, claimed, nil)
	defer d.finish(j, claimed, nil)
	p, err := d.programOf(ctx, f)
	if err != nil {
		return err
	}
	if err = d.launch(ctx, p, f.sites, in, spare, results); err == nil {
		d.detach(call)
	}
	return err
}
