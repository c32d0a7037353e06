package lazy

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// region is the pending nodes that one program computes. A small op spends most of its time on finding its program,
// so a region is reused, makes no graph unless the program is new, and keeps its notes on the nodes themselves.
type region struct {
	targets []*graph.Node
	nodes   []*graph.Node // inputs first
	leaves  []*graph.Node // evaluated, in the order of the program's Params
	waiting []*graph.Node // leaves that are not evaluated yet
	sites   []*graph.Site
	spare   []bool
	key     []byte // equal for two regions exactly when they have the same structure
	largest int    // bytes of the largest leaf or target

	storeRepeats bool // it may store more than it was asked for; see keepRepeats
	repeats      int  // the targets that keepRepeats has added
}

// marks are a region's notes on a node. They are zero whenever the node's lock is free.
type marks struct {
	number   int32 // from 1, in the order of the walk
	dropped  int32 // the references to it that evaluating the region will drop
	isTarget bool
}

var regions = sync.Pool{New: func() any { return new(region) }}

func isBoundary(n *graph.Node) bool { return evaluated(n) || unfusable(n) }

// advanceRegion evaluates the targets, or else what they are waiting for.
func (tx *txn) advanceRegion(ctx context.Context, targets []*graph.Node) error {
	r := regions.Get().(*region)
	defer func() {
		r.reset(false)
		regions.Put(r)
	}()
	r.storeRepeats = true
	err := tx.runRegion(ctx, r, targets)
	if r.repeats > 0 && errors.Is(err, fault.ErrOutOfMemory) { // extra targets must not fail the read
		r.reset(false)
		return tx.runRegion(ctx, r, targets)
	}
	return err
}

// reset empties r, so that it keeps no dropped tensor from the collector.
func (r *region) reset(keepTargets bool) {
	r.nodes, r.leaves = multicore.Emptied(r.nodes), multicore.Emptied(r.leaves)
	r.waiting, r.sites = multicore.Emptied(r.waiting), multicore.Emptied(r.sites)
	r.spare, r.key = r.spare[:0], r.key[:0]
	if !keepTargets {
		r.targets, r.largest, r.storeRepeats, r.repeats = multicore.Emptied(r.targets), 0, false, 0
	}
}

func (tx *txn) runRegion(ctx context.Context, r *region, targets []*graph.Node) error {
	run := r.survey(targets)
	if len(r.waiting) > 0 {
		tx.retainAll(r.waiting)
		defer tx.releaseAll(r.waiting)
		return tx.advance(ctx, r.waiting)
	}
	work := newFrame()
	defer work.free()
	tx.claim(&work.job, r.targets, r.leaves)
	defer tx.finish(&work.job, r.targets, r.leaves)
	p, err := tx.programFor(ctx, string(r.key), func() *graph.Graph {
		g, _ := graph.Extract(nil, r.targets, evaluated)
		return g
	})
	if err != nil {
		return err
	}
	defer func() { tx.garbage = append(tx.garbage, p) }()
	err = tx.launch(ctx, p, &launch{sites: r.sites, in: r.leaves, spare: r.spare, results: r.targets}, work)
	if err == nil {
		for _, n := range run {
			stateOf(n).computed = true
		}
	}
	return err
}

// survey fills in the region behind some targets, and returns the nodes that will be computed.
func (r *region) survey(targets []*graph.Node) (run []*graph.Node) {
	defer func() {
		r.unmark()
		for _, n := range r.targets {
			stateOf(n).marks = marks{}
		}
	}()
	for _, n := range targets {
		r.addTarget(n)
		r.largest = max(r.largest, n.Bytes())
	}
	if r.walk(); len(r.waiting) > 0 {
		return nil
	}
	run, asked := r.toRun(), len(r.targets)
	r.keepSiblings(run)
	if r.storeRepeats {
		r.keepRepeats(run)
	}
	if len(r.targets) > asked {
		run = slices.Clone(run)
		r.unmark()
		r.reset(true)
		r.walk()
	}
	r.findSpare()
	return run
}

func (r *region) addTarget(n *graph.Node) {
	if s := stateOf(n); !s.isTarget {
		s.isTarget, r.targets = true, append(r.targets, n)
	}
}

// unmark undoes a walk.
func (r *region) unmark() {
	for _, list := range [...][]*graph.Node{r.nodes, r.leaves, r.waiting} {
		for _, n := range list {
			s := stateOf(n)
			s.number, s.dropped = 0, 0
		}
	}
}

// walk visits the nodes in the order that graph.Extract does.
func (r *region) walk() {
	for _, n := range r.targets {
		r.visit(n)
	}
	r.key = appendNumbers(append(r.key, 'T'), r.targets)
}

func (r *region) visit(n *graph.Node) {
	s := stateOf(n)
	switch {
	case s.number != 0:
		return
	case s.data != nil:
		r.leaves, r.largest = append(r.leaves, n), max(r.largest, n.Bytes())
		r.key = n.AppendType(append(r.key, 'L'))
	case unfusable(n):
		r.waiting = append(r.waiting, n)
	default:
		for _, in := range n.In {
			r.visit(in)
		}
		r.nodes, r.key = append(r.nodes, n), appendNumbers(n.AppendOp(append(r.key, 'N')), n.In)
		if n.Op == graph.Checked {
			r.sites = append(r.sites, n.Site())
		}
	}
	s.number = int32(len(r.nodes) + len(r.leaves) + len(r.waiting))
}

func appendNumbers(key []byte, nodes []*graph.Node) []byte {
	key = binary.AppendUvarint(key, uint64(len(nodes)))
	for _, n := range nodes {
		key = binary.AppendUvarint(key, uint64(stateOf(n).number))
	}
	return key
}

// toRun returns the nodes that will be computed, which leaves out those that only a StraightThrough's derivative would need.
func (r *region) toRun() []*graph.Node {
	if !slices.ContainsFunc(r.nodes, func(n *graph.Node) bool { return n.Op == graph.StraightThrough }) {
		return r.nodes
	}
	needed := make(map[*graph.Node]bool, len(r.nodes))
	for _, n := range r.targets {
		needed[n] = true
	}
	for _, n := range slices.Backward(r.nodes) {
		for i, in := range n.In {
			needed[in] = needed[in] || needed[n] && (i == 0 || n.Op != graph.StraightThrough)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *graph.Node) bool { return !needed[n] })
}

// keepSiblings adds to the targets every result of a loop or a branch that something will still refer to afterwards,
// so that it runs once whichever is read first.
func (r *region) keepSiblings(run []*graph.Node) {
	if !slices.ContainsFunc(run, func(n *graph.Node) bool { return len(stateOf(n).results) > 0 }) {
		return
	}
	runs := make(map[*graph.Node]bool, len(run))
	for _, n := range run {
		runs[n] = true
	}
	defer r.forgetDrops()
	for _, n := range slices.Backward(r.nodes) {
		for _, result := range stateOf(n).results {
			if runs[n] && !allDropped(result) && !isBoundary(result) && !stateOf(result).isTarget {
				r.addTarget(result)
				dropInputs(result)
			}
		}
		if stateOf(n).isTarget || allDropped(n) {
			dropInputs(n)
		}
	}
}

func allDropped(n *graph.Node) bool { return int(stateOf(n).dropped) == stateOf(n).refs }

func dropInputs(n *graph.Node) {
	for _, in := range n.In {
		stateOf(in).dropped++
	}
}

func (r *region) forgetDrops() {
	for _, n := range slices.Concat(r.nodes, r.leaves) {
		stateOf(n).dropped = 0
	}
}

// keepRepeats adds to the targets the nodes that are being computed for the second time and that feed new work.
// Otherwise a loop that reads only its loss would recompute its state from the first step on, at every step.
func (r *region) keepRepeats(run []*graph.Node) {
	if !slices.ContainsFunc(run, func(n *graph.Node) bool { return stateOf(n).computed }) {
		return
	}
	for _, n := range run {
		if stateOf(n).computed {
			continue
		}
		for _, in := range n.In {
			for !evaluated(in) && in.Op.View() {
				in = in.In[0]
			}
			storable := len(in.In) > 0 && in.Op != graph.Checked && !in.HasResults()
			if storable && graph.WorthStoring(in, r.largest) && stateOf(in).computed && !stateOf(in).isTarget {
				r.addTarget(in)
				r.repeats++
			}
		}
	}
}

// findSpare says which leaves may be donated, because nothing will refer to them once the targets are evaluated.
func (r *region) findSpare() {
	for _, n := range slices.Backward(r.nodes) {
		if stateOf(n).isTarget || allDropped(n) {
			dropInputs(n)
		}
	}
	for _, n := range r.leaves {
		r.spare = append(r.spare, allDropped(n) && stateOf(n).data.refs.Load() == 1)
	}
}
