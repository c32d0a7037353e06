package multicore

import (
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// Parts is the number of ways that a count is split.
const Parts = 32

// lineBytes is a pair of cache lines, since processors fetch them so.
const lineBytes = 128

// Padding keeps the fields on either side of it off each other's cache lines.
type Padding [lineBytes]byte

// The runtime keeps these two available to other packages. Nothing else tells a goroutine where it runs.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Part is below Parts, and tends to differ between goroutines that run at the same time. Only speed may depend on that.
func Part() int {
	p := procPin()
	procUnpin()
	return int(uint(p) % Parts)
}

// Counter is a sum that is added to far more often than it is read.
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
