//go:build unix

package main

import "syscall"

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
