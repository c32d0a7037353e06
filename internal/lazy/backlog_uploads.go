package lazy

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/axle/axle/internal/compile/graph"
)

// Pinned uploads. A loop that collects a small result from each batch, and reads none until the end, builds no long
// chain for overdue to see. Yet each pending result keeps its batch alive. So the device counts the bytes of uploads
// that pending work may be pinning. While other work pins too many, a new result that is much smaller than its uploads
// is evaluated at once.

// usesOfWeights is the number of launches after which an upload is taken to be weights, and not a batch.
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

// noteUses counts launches that have read a.
func (a *allocation) noteUses(launches uint8) {
	if a.isBatch() {
		a.uses += launches
		a.setPinned(false)
	}
}

// longestEager bounds the eager evaluation of a loop that may never end, since no caller has given it a deadline.
const longestEager = time.Second

// unpin evaluates new nodes, if that is likely to free batches that are piling up.
func (tx *txn) unpin(nodes []*graph.Node) {
	smallest, largest := int64(math.MaxInt64), int64(0) // the caller may keep only one of several results
	for _, n := range nodes {
		if s := stateOf(n); s.trace == nil && s.data == nil {
			smallest = min(smallest, int64(n.Bytes()))
			largest = max(largest, s.largestBatch)
		}
	}
	if largest == 0 || smallest > largest/2 {
		return
	}
	if slices.ContainsFunc(nodes, isTraced) || tx.conditionals.mayOwn(traces.Load()) {
		return
	}
	others, frees, endless := tx.pinned.Load(), false, false
	graph.Walk(nodes, evaluated, func(n *graph.Node, isLeaf bool) {
		if !isLeaf {
			endless = endless || mayNeverEnd(n)
			return
		}
		data := stateOf(n).data
		frees = frees || data.isBatch()
		if data.pinned {
			others -= data.bytes
		}
	})
	if !frees || others <= tx.allowance() {
		return
	}
	ctx, cancel := context.Background(), func() {}
	if endless {
		ctx, cancel = context.WithTimeout(ctx, longestEager)
	}
	defer cancel()
	tx.evaluateEagerly(ctx, nodes)
}

// mayNeverEnd reports whether a pending node is, or has, a loop whose number of steps is not known.
func mayNeverEnd(n *graph.Node) bool {
	if n.Op == graph.Call {
		return stateOf(n).function.endless
	}
	return n.MayNeverEnd()
}
