package cpu

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// longestTuned is the estimate above which a replay always takes every thread.
	longestTuned = 500 * time.Microsecond

	// Each limit is tried for trialRuns runs. The first few are not counted, since they move the data between caches.
	trialRuns, warmUpRuns   = 8, 3
	firstTrial, trialsApart = 16, 1024 // in runs
)

// threadLimits are the limits on threads that are tried.
var threadLimits = [...]int{everyThread, 4, 1}

const everyThread = 1 << 30

// threadTuner autotunes the number of threads for a short replay. Whether a step of some microseconds gains from more
// threads depends on how far apart the cores are and on their other load. Both can change while a program runs, so it
// times each limit again every trialsApart runs, and keeps the one with the best median.
type threadTuner struct {
	runs   atomic.Uint64
	chosen atomic.Int32 // in threadLimits

	mu    sync.Mutex
	times [len(threadLimits)][trialRuns]time.Duration
}

// next returns the thread limit for a run. Unless trial is -1, the caller times the run and passes trial to report.
func (t *threadTuner) next() (threads, trial int) {
	trial = int((t.runs.Add(1) + trialsApart - firstTrial) % trialsApart)
	if trial < len(threadLimits)*trialRuns {
		return threadLimits[trial/trialRuns], trial
	}
	return threadLimits[t.chosen.Load()], -1
}

// report records the time of a trial run. After the last one it chooses a limit.
func (t *threadTuner) report(trial int, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.times[trial/trialRuns][trial%trialRuns] = took
	if trial < len(threadLimits)*trialRuns-1 {
		return
	}
	var medians [len(threadLimits)]time.Duration
	for i, times := range t.times {
		warm := times[warmUpRuns:]
		slices.Sort(warm)
		medians[i] = warm[len(warm)/2]
	}
	t.chosen.Store(int32(slices.Index(medians[:], slices.Min(medians[:]))))
}
