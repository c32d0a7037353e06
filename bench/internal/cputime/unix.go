//go:build unix

package cputime

import "syscall"

// Seconds is that of all threads so far.
func Seconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
