package pages

import (
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/axle/axle/internal/device/cpu/codesign"
)

// checkUnsignedCode returns why the system would kill the process for running a sealed page, or nil.
var checkUnsignedCode = sync.OnceValue(func() error { return codesign.Check(csops) })

// csops traps straight into the kernel, since a nonative build cannot look the function up in libSystem.
func csops(op int, result []byte) error {
	_, _, errno := syscall.Syscall6(syscall.SYS_CSOPS, uintptr(os.Getpid()), uintptr(op),
		uintptr(unsafe.Pointer(&result[0])), uintptr(len(result)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
