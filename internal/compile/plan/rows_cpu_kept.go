package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
)

const (
	cpuUsualKept = 1 << 15 // elements of a row for which costly values are kept between passes, unless it needs more
	cpuKeptCost  = 12
	cpuMostKept  = 4
	cpuLongRow   = 1 << 12 // from here on, one more copy of a row crowds the others out of a cache
)

// keptRows holds costly stages' values along the current rows, from the pass that first computes them.
type keptRows struct {
	length int // of each array
	passes int
	pass   int     // the current one, counted from 1
	spare  *buffer // unless nil, a result that can hold one stage's values until the last pass overwrites them
	stages []keptStage
}

type keptStage struct {
	*stage
	pass int
	in   *buffer // if nil, it is in mem
	mem  kernel.MemID
}

// spareResult picks keptRows.spare: a result of the last pass that has the type of a costly stage, and passes through the caches.
func (j rowJob) spareResult(e *emitter, passes []pass) *buffer {
	if j.space.length < cpuLongRow || len(passes) < 2 {
		return nil
	}
	for _, s := range passes[len(passes)-1].elements {
		fits := func(kept *stage) bool { return kept != s && costly(kept) && kept.node.DType.Wide() == s.buf.dtype }
		if !e.bypassesCaches(s.buf) && s.buf.dtype.IsFloat() && slices.ContainsFunc(j.stages, fits) {
			return s.buf
		}
	}
	return nil
}

func costly(s *stage) bool { return s.kind == pointwise && s.cost >= cpuKeptCost }

// during takes a step in which costly stages are fetched if an earlier pass has kept them, and are kept
// if it computes them. What no later pass fetches is dead code. slots are the visits' places in the arrays.
func (k *keptRows) during(e *emitter, j rowJob, visits []visit, slots []kernel.Value, step func([]visit)) {
	for _, s := range k.stages {
		for i, v := range visits {
			switch {
			case s.pass == k.pass:
			case s.in != nil:
				e.supply(s.node, v.at[0], v.guard, e.load(s.in, v.at[0], v.guard))
			default:
				e.supply(s.node, v.at[0], v.guard, e.b.Load(s.mem, slots[i], kernel.None))
			}
		}
	}
	if step(visits); k.pass == k.passes {
		return
	}
	for _, s := range j.stages {
		for i, v := range visits {
			x, computed := e.values[use{s.node, v.at[0], needed(v.guard, v.at[0], j.size)}]
			if !costly(s) || !computed || !e.b.Visible(x) {
				continue
			}
			switch kept := k.placeFor(e, s, x); {
			case kept == nil || kept.pass < k.pass:
			case kept.in != nil:
				e.store(kept.in, v.run, []kernel.Value{x})
			default:
				e.b.Store(kept.mem, slots[i], kernel.None, x)
			}
		}
	}
}

// placeFor returns where the values of s, such as x, are kept, or nil if there is no more room.
func (k *keptRows) placeFor(e *emitter, s *stage, x kernel.Value) *keptStage {
	if at := slices.IndexFunc(k.stages, func(other keptStage) bool { return other.stage == s }); at >= 0 {
		return &k.stages[at]
	}
	if len(k.stages) == cpuMostKept {
		return nil
	}
	kept := keptStage{stage: s, pass: k.pass}
	if k.spare != nil && k.spare.dtype == e.b.Type(x) {
		kept.in, k.spare = k.spare, nil
	} else {
		kept.mem = e.b.Declare(kernel.Mem{Space: kernel.Shared, Type: e.b.Type(x), Len: k.length})
	}
	k.stages = append(k.stages, kept)
	return &k.stages[len(k.stages)-1]
}
