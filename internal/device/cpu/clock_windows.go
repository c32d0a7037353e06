package cpu

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32           = windows.NewLazySystemDLL("kernel32.dll")
	performanceCounter = kernel32.NewProc("QueryPerformanceCounter").Addr()
	ticksPerSecond     = query(kernel32.NewProc("QueryPerformanceFrequency").Addr())
	epoch              = query(performanceCounter)
)

// query calls one of those two functions, which cannot fail.
func query(function uintptr) (value int64) {
	_, _, _ = syscall.SyscallN(function, uintptr(unsafe.Pointer(&value)))
	return value
}

// now reads the performance counter. Go's own clock advances here only every 0.5 to 16 ms, which is longer than most
// launches.
func now() time.Duration {
	ticks := query(performanceCounter) - epoch
	seconds, rest := ticks/ticksPerSecond, ticks%ticksPerSecond
	return time.Duration(seconds)*time.Second + time.Duration(rest*int64(time.Second)/ticksPerSecond)
}
