package tvm

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/native"
)

// workers are the OS threads that call TVM. It gives each calling thread a thread pool and a workspace
// for good, so calls must not come from every thread that Go happens to use.
type workers struct {
	serial   *native.Threads
	parallel *native.Threads // few, since each call there already fills the machine

	// guests are callers' threads that may have a pool too. A goroutine mostly stays on its thread,
	// and handing over would put one thread more than there are cores to work on each call.
	guests [2]atomic.Uintptr

	self      uintptr      // a C function that identifies the calling thread
	callbacks atomic.Int64 // running now
	calledOn  sync.Map     // the threads that they are on
}

func (w *workers) start(lib *native.Library) error {
	w.serial, w.parallel = native.NewThreads(max(runtime.GOMAXPROCS(0), 2)), native.NewThreads(2)
	name := "pthread_self"
	if runtime.GOOS == "windows" {
		kernel, err := native.Open("kernel32.dll", false)
		if err != nil {
			return err
		}
		lib, name = kernel, "GetCurrentThreadId"
	}
	return lib.Resolve(map[string]*uintptr{name: &w.self})
}

// threadsFor returns where a function has to run; nil means on the caller's thread. Handing a call over
// costs many times what a small kernel does, so a bare one is spared that unless it has parallel loops.
func (w *workers) threadsFor(f *Function) *native.Threads {
	switch l := f.from; {
	case l == nil || l.Bundle && !l.Parallel:
		return w.serial
	case l.Parallel && !f.serial.Load():
		return w.parallel
	}
	return nil
}

// launches counts the parallel loops of the libraries that watchLaunches has been given.
var launches atomic.Int64

var countLaunch = sync.OnceValue(func() uintptr {
	launch := opened.Load().Symbol("TVMBackendParallelLaunch")
	return native.Callback(func(body, data, tasks uintptr) uintptr {
		launches.Add(1)
		return native.Call(launch, body, data, tasks)
	})
})

// watchLaunches takes the address of the variable through which a library starts its parallel loops,
// and reports whether it now counts them. That is how its serial kernels are told from the others.
func watchLaunches(variable uintptr) bool {
	if variable == 0 || *(*uintptr)(native.Pointer(variable)) == 0 {
		return false
	}
	*(*uintptr)(native.Pointer(variable)) = countLaunch()
	return true
}

// do calls f on a locked thread.
func (w *workers) do(threads *native.Threads, f func()) {
	// A callback that waited for a worker could be waiting for itself.
	if threads == nil || w.callbacks.Load() > 0 && w.inCallback() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		f()
		return
	}
	if threads != w.parallel || !w.asGuest(f) {
		threads.Do(f)
	}
}

// asGuest calls f on this thread, if that is one of the guests or can become one.
func (w *workers) asGuest(f func()) bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := native.Call(w.self)
	for i := range w.guests {
		if guest := &w.guests[i]; guest.Load() == thread || guest.CompareAndSwap(0, thread) {
			f()
			return true
		}
	}
	return false
}

// try calls f on a serial worker.
func (w *workers) try(f func() error) (err error) {
	w.do(w.serial, func() { err = f() })
	return err
}

func (w *workers) inCallback() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, found := w.calledOn.Load(native.Call(w.self))
	return found
}

// enterCallback marks this thread, to which C has locked the goroutine, until leave is called.
func (w *workers) enterCallback() (leave func()) {
	thread := native.Call(w.self)
	if _, nested := w.calledOn.LoadOrStore(thread, nil); nested {
		return func() {}
	}
	w.callbacks.Add(1)
	return func() {
		w.callbacks.Add(-1)
		w.calledOn.Delete(thread)
	}
}
