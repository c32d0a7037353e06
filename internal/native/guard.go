package native

import (
	"runtime"
	"sync/atomic"
)

// Guard calls f, and then undoes what it did to state that Go relies on. With a library's own handler for SIGSEGV
// in place, a nil dereference in Go ends the process. And a library built with -ffast-math makes the thread that
// loads it flush subnormals, so that a result would depend on the thread that computed it.
//
// Open uses Guard, and so must every call that initialises a runtime, compiles or loads more code.
// It costs some microseconds. The memory that such a call frees goes back to the system a little later.
func Guard(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setFloatControl(floatControl())
	defer trimSoon()
	enterGuard()
	defer leaveGuard()
	f()
}

// FirstUse guards something that is called too often for Guard, at the time when it sets itself up.
type FirstUse struct{ over atomic.Bool }

// Do calls f, under Guard unless an earlier call has returned.
func (u *FirstUse) Do(f func()) {
	if u.over.Load() {
		f()
		return
	}
	Guard(f)
	u.over.Store(true)
}
