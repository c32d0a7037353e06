package cpu

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// longestTried is the estimate above which a replay always takes every thread.
	longestTried = 500 * time.Microsecond

	// A trial of each size of crew takes trialRuns runs. The first few only move the data to their cores.
	trialRuns, settlingRuns = 8, 3
	firstTrial, trialsApart = 16, 1024 // in runs
)

// crewSizes are the limits on threads that are tried.
var crewSizes = [...]int{everyThread, 4, 1}

const everyThread = 1 << 30

// crew finds by trial how many threads a short replay is quickest on. Whether sharing a step of some microseconds pays
// depends on how far apart the cores are and on what else they have to do, and both can change while a program runs.
type crew struct {
	runs   atomic.Uint64
	chosen atomic.Int32 // in crewSizes

	mu    sync.Mutex
	times [len(crewSizes)][trialRuns]time.Duration
}

// next returns the limit for a run. If that is part of a trial, its time is to be reported with the trial's number.
func (c *crew) next() (threads, trial int) {
	if trial = int((c.runs.Add(1) + trialsApart - firstTrial) % trialsApart); trial < len(crewSizes)*trialRuns {
		return crewSizes[trial/trialRuns], trial
	}
	return crewSizes[c.chosen.Load()], -1
}

func (c *crew) report(trial int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.times[trial/trialRuns][trial%trialRuns] = took; trial < len(crewSizes)*trialRuns-1 {
		return
	}
	var medians [len(crewSizes)]time.Duration
	for i, times := range c.times {
		settled := times[settlingRuns:]
		slices.Sort(settled)
		medians[i] = settled[len(settled)/2]
	}
	c.chosen.Store(int32(slices.Index(medians[:], slices.Min(medians[:]))))
}
