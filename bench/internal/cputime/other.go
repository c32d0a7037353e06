//go:build !unix

package main

import "time"

var began = time.Now()

// cpuSeconds is the elapsed time, which is the same for one thread on an idle machine.
func cpuSeconds() float64 { return time.Since(began).Seconds() }
