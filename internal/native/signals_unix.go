//go:build !nonative && (linux || darwin) && (amd64 || arm64)

package native

import (
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
)

// action holds a struct sigaction of any C library. All of them put the handler first.
type action struct {
	handler uintptr
	_       [31]uintptr
}

// faults are the signals that Go turns into panics, or needs to preempt and to report a crash.
// Their handlers never change, so they can be put back at any time.
var faults = []syscall.Signal{
	syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGURG,
}

// requests are the signals that libraries also take, but whose handlers a program may change through os/signal.
// They are put back only to what they were when a Guard began.
var requests = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2,
}

var signals struct {
	sync.Mutex
	sigaction uintptr
	saved     [32]action
	current   action
	guards    int // running now
	watch     *time.Timer
	pause     time.Duration
}

// Guard calls f, and then puts back the signal handlers that f replaced: with a library's own handler for
// SIGSEGV in place, a nil dereference in Go ends the process. Open uses it, and so must every call that
// initialises a runtime, compiles for the first time or loads more code. It costs some microseconds.
//
// A library can also install a handler later, from a thread of its own. So the handlers of faults are checked
// again a millisecond after a Guard, and then at doubling intervals of at most a second.
func Guard(f func()) {
	enterGuard()
	defer leaveGuard()
	f()
}

func enterGuard() {
	signals.Lock()
	defer signals.Unlock()
	if signals.sigaction == 0 {
		signals.sigaction = dlsym(purego.RTLD_DEFAULT, "sigaction")
		save(faults)
	}
	if signals.guards == 0 {
		save(requests)
	}
	signals.guards++
}

func leaveGuard() {
	signals.Lock()
	defer signals.Unlock()
	signals.guards--
	restore(faults)
	restore(requests)
	signals.pause = time.Millisecond
	if signals.watch == nil {
		signals.watch = time.AfterFunc(signals.pause, watchFaults)
	} else {
		signals.watch.Reset(signals.pause)
	}
}

func watchFaults() {
	signals.Lock()
	defer signals.Unlock()
	restore(faults)
	signals.pause = min(2*signals.pause, time.Second)
	signals.watch.Reset(signals.pause)
}

func save(set []syscall.Signal) {
	for _, sig := range set {
		Call(signals.sigaction, uintptr(sig), 0, uintptr(unsafe.Pointer(&signals.saved[sig])))
	}
}

func restore(set []syscall.Signal) {
	for _, sig := range set {
		Call(signals.sigaction, uintptr(sig), 0, uintptr(unsafe.Pointer(&signals.current)))
		if signals.current.handler != signals.saved[sig].handler {
			Call(signals.sigaction, uintptr(sig), uintptr(unsafe.Pointer(&signals.saved[sig])), 0)
		}
	}
}
