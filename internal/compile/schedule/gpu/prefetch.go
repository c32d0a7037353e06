package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// A model's weights seldom stay in the cache from one run to the next, so a short launch would spend much of its time waiting
// for memory. If it starts before the launch before it has ended, it can have the cache fetch them meanwhile.

const (
	prefetchBytes  = 64       // that one request fetches
	smallConstant  = 32 << 10 // bytes, such as those of a bias
	mostPrefetched = 8 << 20  // of one matrix
	prefetchPlaces = 16       // for Emitter.Bound, after those of the schedules
)

// prefetchConstants starts a kernel of so many groups. It asks for the small constants that g reads and for weights, which may be nil.
// If it reports that it has, the caller must AwaitLaunch.
func (t *target) prefetchConstants(e *emit.Emitter, g *fuse.Group, weights *fuse.Stage, groups int) (asked bool) {
	if !t.hw.Costs.StartsEarly || g.Const() {
		return false
	}
	id, seen := e.Add(e.Mul(e.GroupID(), e.Fixed(e.B.Lanes())), e.Lane()), make(map[*fuse.Stage]bool)
	for _, s := range g.Stages {
		for _, r := range s.Reads {
			from := r.From
			if !from.Const || seen[from] || from != weights && from.Node.Bytes() > smallConstant {
				continue
			}
			seen[from] = true
			each := prefetchBytes / from.Node.DType.Size()
			requests, place := ints.CeilDiv(min(from.Node.Bytes(), mostPrefetched), prefetchBytes), 2*len(seen)+prefetchPlaces
			ask := func(i kernel.Value) { e.Prefetch(from.Buffer, e.Combine(e.Variable(i, requests), each, e.Constant(0))) }
			if from == weights {
				e.B.For(id, e.Bound(requests, place), e.Bound(groups*e.B.Lanes(), place+1), ask)
			} else {
				e.B.If(e.Less(id, e.Bound(requests, place)), func() { ask(id) })
			}
		}
	}
	return len(seen) > 0
}

// loadAhead starts the loads for some of a group's positions. In a short launch, one after a barrier would add memory's whole latency.
func (t *target) loadAhead(e *emit.Emitter, g *fuse.Group, runs ...emit.Run) {
	for _, in := range t.plainInputs(g) {
		for _, run := range runs {
			for _, at := range run.At {
				e.Value(in, at, run.Guard)
			}
		}
	}
}

// plainInputs lists the views of stored tensors that a group reads at its own positions.
func (t *target) plainInputs(g *fuse.Group) (inputs []*graph.Node) {
	seen := make(map[*graph.Node]bool)
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		if seen[n] || n.Size() != g.Size {
			return
		}
		seen[n] = true
		viewed, _ := t.viewed(n, n.DType)
		if stage := t.StageOf(viewed); stage != nil && stage.Group != g {
			inputs = append(inputs, n)
		} else if n.Op.Elementwise() || n.Op == graph.Reshape {
			for _, in := range n.In {
				visit(in)
			}
		}
	}
	for _, s := range g.Stages {
		visit(s.Node)
	}
	return inputs
}
