package qnn

import (
	"sync"
	"time"
)

// Stats counts what the process has done with QNN.
type Stats struct {
	_ struct{}

	Runtimes, Contexts, Graphs Count

	Executions int64 // the calls that reached QNN
	Errors     int64 // the calls of Execute and Run that failed, there or before

	TotalTime, LastTime time.Duration // spent inside QNN by executions
}

// Count counts objects of one kind.
type Count struct {
	_ struct{}

	Alive, Created int64
}

var stats struct {
	sync.Mutex
	Stats
}

// ReadStats returns the counters as they are now.
func ReadStats() Stats {
	stats.Lock()
	defer stats.Unlock()
	return stats.Stats
}

func count(change func()) {
	stats.Lock()
	defer stats.Unlock()
	change()
}
