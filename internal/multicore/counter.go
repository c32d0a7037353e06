package multicore

import "sync/atomic"

// Parts is the number of shards in a per-core structure. See [Part].
const Parts = 32

// lineBytes is two cache lines, since processors prefetch them in pairs.
const lineBytes = 128

// Padding keeps the fields on either side of it off each other's cache lines.
type Padding [lineBytes]byte

// Counter is a sum that is sharded by core, for one that is added to far more often than it is read.
type Counter struct {
	parts [Parts]struct {
		_ [lineBytes - 8]byte
		atomic.Int64
	}
	_ Padding
}

// Add adds n.
func (c *Counter) Add(n int64) { c.parts[Part()].Add(n) }

// Load returns the sum.
func (c *Counter) Load() (sum int64) {
	for i := range c.parts {
		sum += c.parts[i].Load()
	}
	return sum
}

// Take returns the sum and zeroes it, losing nothing that is added meanwhile.
func (c *Counter) Take() (sum int64) {
	for i := range c.parts {
		sum += c.parts[i].Swap(0)
	}
	return sum
}
