package lazy

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/graph"
)

// A result up to smallResult bytes, or mostGrowth times the largest source, may be stored unasked.
const (
	smallResult = 16 << 20
	mostGrowth  = 4
)

// region is the pending nodes that one program computes.
type region struct {
	nodes   []*graph.Node // inputs first
	targets []*graph.Node
	waiting []*graph.Node // leaves that are not evaluated yet
	largest int           // bytes of the largest leaf or target

	generous bool // it may store more than it was asked for
	repeats  int  // the targets that it has so added
}

func isBoundary(n *graph.Node) bool { return evaluated(n) || standsAlone(n) }

// advanceRegion evaluates the targets, or else what they are waiting for.
func (v *visit) advanceRegion(ctx context.Context, targets []*graph.Node) error {
	r := region{generous: true}
	err := v.runRegion(ctx, &r, targets)
	if r.repeats > 0 && errors.Is(err, fault.ErrOutOfMemory) { // what nobody asked for must not fail the read
		return v.runRegion(ctx, new(region), targets)
	}
	return err
}

func (v *visit) runRegion(ctx context.Context, r *region, targets []*graph.Node) error {
	isTarget := make(map[*graph.Node]bool, len(targets))
	for _, n := range targets {
		if !isTarget[n] {
			isTarget[n], r.targets, r.largest = true, append(r.targets, n), max(r.largest, n.Bytes())
		}
	}
	graph.Walk(r.targets, isBoundary, func(n *graph.Node, isLeaf bool) {
		switch {
		case !isLeaf:
			r.nodes = append(r.nodes, n)
		case evaluated(n):
			r.largest = max(r.largest, n.Bytes())
		default:
			r.waiting = append(r.waiting, n)
		}
	})
	if r.waiting != nil {
		v.claim(nil, nil, r.waiting)
		defer v.releaseAll(r.waiting)
		return v.advance(ctx, r.waiting)
	}

	run := r.toRun()
	r.keepSiblings(run, isTarget)
	if r.generous {
		r.keepRepeats(run, isTarget)
	}
	g, leaves := graph.Extract(nil, r.targets, evaluated)
	spare := r.spare(isTarget, leaves)
	work := newFrame()
	defer work.free()
	v.claim(&work.job, r.targets, leaves)
	defer v.finish(&work.job, r.targets, leaves)
	p, err := v.programFor(ctx, g)
	if err != nil {
		return err
	}
	defer func() { v.garbage = append(v.garbage, p) }()
	if err = v.launch(ctx, p, &launch{sites: sitesOf(g), in: leaves, spare: spare, results: r.targets}, work); err == nil {
		for _, n := range run {
			stateOf(n).computed = true
		}
	}
	return err
}

// toRun returns the nodes that will be computed, which leaves out those that only a Surrogate's derivative would need.
func (r *region) toRun() []*graph.Node {
	if !slices.ContainsFunc(r.nodes, func(n *graph.Node) bool { return n.Op == graph.Surrogate }) {
		return r.nodes
	}
	needed := make(map[*graph.Node]bool, len(r.nodes))
	for _, n := range r.targets {
		needed[n] = true
	}
	for _, n := range slices.Backward(r.nodes) {
		for i, in := range n.In {
			needed[in] = needed[in] || needed[n] && (i == 0 || n.Op != graph.Surrogate)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *graph.Node) bool { return !needed[n] })
}

// keepSiblings adds to the targets every result of a loop or a branch that something refers to,
// so that it runs once whichever is read first.
func (r *region) keepSiblings(run []*graph.Node, isTarget map[*graph.Node]bool) {
	var inside map[*graph.Node]bool
	for _, n := range run {
		for _, result := range stateOf(n).results {
			if stateOf(result).refs == 0 || isBoundary(result) || isTarget[result] {
				continue
			}
			if inside == nil {
				inside = make(map[*graph.Node]bool, len(r.nodes))
				for _, m := range r.nodes {
					inside[m] = true
				}
			}
			if !inside[result] {
				r.nodes = append(r.nodes, result)
			}
			isTarget[result], r.targets = true, append(r.targets, result)
		}
	}
}

// keepRepeats adds to the targets the nodes where new work meets work that is being done for the second time.
// Otherwise a loop that reads only its loss would compute its state from the first step on, at every step.
func (r *region) keepRepeats(run []*graph.Node, isTarget map[*graph.Node]bool) {
	if !slices.ContainsFunc(run, func(n *graph.Node) bool { return stateOf(n).computed }) {
		return
	}
	for _, n := range run {
		if stateOf(n).computed {
			continue
		}
		for _, in := range n.In {
			for !evaluated(in) && in.Op.View() && in.Op != graph.Concat {
				in = in.In[0]
			}
			worth := len(in.In) > 0 && in.Op != graph.Checked && len(in.Bodies) == 0 && in.Bytes() <= max(smallResult, mostGrowth*r.largest)
			if worth && stateOf(in).computed && !isTarget[in] {
				isTarget[in], r.targets = true, append(r.targets, in)
				r.repeats++
			}
		}
	}
}

// spare says which leaves nothing will refer to once the targets are evaluated.
func (r *region) spare(isTarget map[*graph.Node]bool, leaves []*graph.Node) []bool {
	dropped := make(map[*graph.Node]int, len(r.nodes))
	for _, n := range slices.Backward(r.nodes) {
		if isTarget[n] || dropped[n] == stateOf(n).refs {
			for _, in := range n.In {
				dropped[in]++
			}
		}
	}
	spare := make([]bool, len(leaves))
	for i, n := range leaves {
		spare[i] = dropped[n] == stateOf(n).refs && stateOf(n).data.refs.Load() == 1
	}
	return spare
}
