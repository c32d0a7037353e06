package cuda

import (
	"slices"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/ints"
)

// A short launch takes little more than its latency, so independent ones had better run side by side.
// Such a launch starts early like any other, but waits for the one before it at its end and not at its start.
// Whatever waits for the last of them has then waited for them all.

// maxShort bounds the estimated time of a launch that runs beside others.
const maxShort = 8 * time.Microsecond

// isShort is false of a copy, which may be skipped, and of the caller's own kernel, which does not wait.
func (b *backend) isShort(s *plan.Step) bool {
	return s.Level > 0 && s.Kernel != nil && s.External == nil && b.speed.LaunchCost(s) <= maxShort
}

// launchOrder lists the steps, with each stretch of short ones and copies sorted by level. Copies go first in theirs.
func (b *backend) launchOrder(steps []plan.Step) []int {
	order, ranks, first := make([]int, len(steps)), make([]int, len(steps)), 0
	for i := range len(steps) + 1 {
		if i < len(steps) {
			short := b.isShort(&steps[i])
			if order[i], ranks[i] = i, 2*steps[i].Level+ints.Bit(short); short || steps[i].Kernel == nil {
				continue
			}
		}
		slices.SortStableFunc(order[first:i], func(x, y int) int { return ranks[x] - ranks[y] })
		first = i + 1
	}
	return order
}

// running returns the tasks that may not have ended when one that is added now starts early.
func (s *segment) running() []task {
	first := len(s.tasks)
	for first > 0 {
		if first--; !s.tasks[first].beside {
			break
		}
	}
	return s.tasks[first:]
}

// fitsBeside reports whether t may do its work while those run.
func (s *segment) fitsBeside(t *task) bool {
	running := s.running()
	return t.short && t.early && len(running) > 0 && running[0].short && running[0].Level == t.Level
}

// settles reports whether those tasks are sure to run, and write nothing that t would read before it waits for them.
func (s *segment) settles(t *task) bool {
	early, running := t.Kernel.ReadsEarly(), s.running()
	if !slices.Contains(early, true) {
		return true
	}
	return len(running) > 0 && !slices.ContainsFunc(running, func(other task) bool {
		for i, writes := range other.Kernel.Writes() {
			for j, slot := range t.Buffers {
				if writes && early[j] && slot == other.Buffers[i] {
					return true
				}
			}
		}
		return other.isCopy
	})
}
