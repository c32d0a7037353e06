//go:build !unix

package cputime

import "time"

var began = time.Now()

// Seconds is the elapsed time, which is the same for one thread on an idle machine.
func Seconds() float64 { return time.Since(began).Seconds() }
