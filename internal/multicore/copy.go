package multicore

import (
	"errors"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/axle/axle/internal/ints"
)

var errFault = errors.New("memory went away while it was being copied, as it does when a mapped file is cut short")

// Copy is the built-in copy, except that a memory fault is an error and not a crash.
func Copy(dst, src []byte) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errFault
		}
	}()
	copy(dst, src)
	return nil
}

// CopyInParallel is Copy on several cores, if there is enough to share. One core moves a fraction of what the bus does.
func CopyInParallel(dst, src []byte) error {
	const leastPart = 512 << 10
	n := min(len(dst), len(src))
	if n < 2*leastPart {
		return Copy(dst, src)
	}
	var faulted atomic.Bool
	parts := min(n/leastPart, runtime.GOMAXPROCS(0))
	each := ints.CeilDiv(n, parts)
	Each(parts, func(i int) {
		if from := i * each; Copy(dst[from:], src[from:min(from+each, n)]) != nil {
			faulted.Store(true)
		}
	})
	if faulted.Load() {
		return errFault
	}
	return nil
}
