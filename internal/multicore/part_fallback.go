//go:build nolinkname || go1.27

package multicore

import (
	"sync"
	"sync/atomic"
)

// A sync.Pool has a private slot for each of the scheduler's processors, so a number that is taken and put straight
// back stays with its processor. The numbers are bytes, which an interface holds without allocating.
var (
	lastPart atomic.Uint32
	parts    = sync.Pool{New: func() any { return uint8(lastPart.Add(1) % Parts) }}
)

// Part returns a shard number below Parts, which tends to differ between goroutines that run at the same time.
// Only speed may depend on that.
func Part() int {
	part := parts.Get()
	parts.Put(part)
	return int(part.(uint8))
}
