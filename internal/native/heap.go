package native

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// trimDelay lets many compilations share one trim, which takes milliseconds of a large heap.
const trimDelay = 5 * time.Second

var trimDue atomic.Bool

var mallocTrim = sync.OnceValue(func() uintptr {
	if runtime.GOOS != "linux" {
		return 0
	}
	libc, err := dlopen("libc.so.6", false)
	if err != nil {
		return 0
	}
	return dlsym(libc, "malloc_trim")
})

// trimSoon has glibc give its free pages back to the system. A compiler leaves what it keeps scattered among what
// it has freed, in a heap for each thread, and by itself glibc returns only the end of a heap.
func trimSoon() {
	if trimDue.Swap(true) {
		return
	}
	time.AfterFunc(trimDelay, func() {
		trimDue.Store(false)
		if trim := mallocTrim(); trim != 0 {
			Call(trim, 0)
		}
	})
}
