//go:build !windows

package cpu

import "time"

var epoch = time.Now()

// now reads the monotonic clock alone, which is half the cost of time.Now.
func now() time.Duration { return time.Since(epoch) }
