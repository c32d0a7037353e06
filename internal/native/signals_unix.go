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

// leaveGuard puts the handlers back. A library can also install one later, from a thread of its own, and nothing
// short of patching its code can prevent that. So the handlers of faults are put back again after a millisecond,
// and then at doubling intervals of at most a second.
func leaveGuard() {
	signals.Lock()
	defer signals.Unlock()
	signals.guards--
	restoreFaults()
	restoreRequests()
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
	restoreFaults()
	signals.pause = min(2*signals.pause, time.Second)
	signals.watch.Reset(signals.pause)
}

func save(set []syscall.Signal) {
	for _, sig := range set {
		Call(signals.sigaction, uintptr(sig), 0, uintptr(unsafe.Pointer(&signals.saved[sig])))
	}
}

// restoreFaults does not look first: a library that has put Go's handler back with signal has lost its flags.
func restoreFaults() {
	for _, sig := range faults {
		install(sig, &signals.saved[sig])
	}
}

// restoreRequests keeps Go's handler where it finds it, since the program may have asked for the signal meanwhile.
func restoreRequests() {
	own := &signals.saved[syscall.SIGURG] // Go treats every signal alike
	for _, sig := range requests {
		Call(signals.sigaction, uintptr(sig), 0, uintptr(unsafe.Pointer(&signals.current)))
		if signals.current.handler == own.handler {
			install(sig, own)
		} else if signals.current.handler != signals.saved[sig].handler {
			install(sig, &signals.saved[sig])
		}
	}
}

func install(sig syscall.Signal, a *action) {
	Call(signals.sigaction, uintptr(sig), uintptr(unsafe.Pointer(a)), 0)
}
