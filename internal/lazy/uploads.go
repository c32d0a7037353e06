package lazy

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/axle/axle/internal/compile/graph"
)

// A loop that collects a small result from each batch, and reads none until the end, builds no long chain for overdue to see.
// Yet each pending result pins its batch. So the device counts the bytes of uploads that pending work may be pinning, and while
// other work pins too many, a new result that is much smaller than its uploads is evaluated at once.

// usesOfWeights is how many launches it takes to show that an upload is kept for its own sake, as weights are.
const usesOfWeights = 4

// isBatch reports whether a is an upload that evaluating its users may free.
func (a *allocation) isBatch() bool { return a.upload && a.uses < usesOfWeights }

func (a *allocation) setPinned(pinned bool) {
	switch {
	case pinned && !a.pinned && a.isBatch():
		a.device.pinned.Add(a.bytes)
		a.pinned = true
	case !pinned && a.pinned:
		a.device.pinned.Add(-a.bytes)
		a.pinned = false
	}
}

// noteUses is for an upload that launches read.
func (a *allocation) noteUses(launches uint8) {
	if a.isBatch() {
		a.uses += launches
		a.setPinned(false)
	}
}

// longestUnasked bounds the evaluation of a loop that may never end, which its caller would have given a deadline.
const longestUnasked = time.Second

// unpin evaluates new nodes, if that is likely to free batches that are piling up.
func (v *visit) unpin(nodes []*graph.Node) {
	smallest, largest := int64(math.MaxInt64), int64(0) // the caller may keep only one of several results
	for _, n := range nodes {
		if s := stateOf(n); s.trace == nil && s.data == nil {
			smallest, largest = min(smallest, int64(n.Bytes())), max(largest, s.largestBatch)
		}
	}
	if largest == 0 || smallest > largest/2 || slices.ContainsFunc(nodes, isTraced) || v.conditionals.mayOwn(traces.Load()) {
		return
	}
	others, frees, endless := v.pinned.Load(), false, false
	graph.Walk(nodes, evaluated, func(n *graph.Node, isLeaf bool) {
		if !isLeaf {
			endless = endless || mayNeverEnd(n)
			return
		}
		data := stateOf(n).data
		if frees = frees || data.isBatch(); data.pinned {
			others -= data.bytes
		}
	})
	if !frees || others <= v.allowance() {
		return
	}
	ctx, cancel := context.Background(), func() {}
	if endless {
		ctx, cancel = context.WithTimeout(ctx, longestUnasked)
	}
	defer cancel()
	v.catchUp(ctx, nodes)
}

// mayNeverEnd reports whether a pending node is, or has, a loop whose number of steps is not known.
func mayNeverEnd(n *graph.Node) bool {
	if n.Op == graph.Call {
		return stateOf(n).function.endless
	}
	return n.MayNeverEnd()
}
