package cpu

import (
	"testing"
	"time"
)

func TestThreadTunerFollowsWhatIsQuickest(t *testing.T) {
	var c threadTuner
	for _, quickest := range []int{1, everyThread, 4, 1} {
		given := map[int]int{}
		for run := range trialsApart {
			threads, trial := c.next()
			given[threads]++
			took := 2 * time.Microsecond
			if threads == quickest {
				took = time.Microsecond
			}
			if run%trialRuns == 5 && threads == quickest {
				took = time.Second // an interruption
			}
			if trial >= 0 {
				c.report(trial, took)
			}
		}
		if given[quickest] < trialsApart*9/10 {
			t.Errorf("%d threads are quickest, and the runs had %v", quickest, given)
		}
	}
}
