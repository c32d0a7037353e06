package native

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Threads runs calls on a few OS threads of its own, for libraries that keep state for each thread that calls them.
// A thread starts only when all the others are busy, and then lasts as long as the process, so keep one Threads
// for each library. Its methods are safe for concurrent use.
type Threads struct {
	slots chan struct{} // one for each call in progress

	mu   sync.Mutex
	idle []*thread // the most recently used is last, and still spinning if any is
}

type thread struct {
	call          func()
	start, finish handoff
}

// NewThreads returns a pool of at most n threads.
func NewThreads(n int) *Threads { return &Threads{slots: make(chan struct{}, max(n, 1))} }

// Do calls f on one of the threads and waits for it. f must not panic, nor call Do on the same pool:
// a callback from the library is already on one of its threads, and calls it directly.
func (p *Threads) Do(f func()) {
	p.slots <- struct{}{}
	t := p.take()
	t.call = f
	t.start.pass()
	t.finish.await()
	t.call = nil
	p.mu.Lock()
	p.idle = append(p.idle, t)
	p.mu.Unlock()
	<-p.slots
}

func (p *Threads) take() *thread {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		t := p.idle[last]
		p.idle = p.idle[:last]
		return t
	}
	t := &thread{}
	t.start.wake, t.finish.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	go func() {
		runtime.LockOSThread()
		for {
			t.start.await()
			t.call()
			t.finish.pass()
		}
	}()
	return t
}

// handoff passes control from one goroutine to another. Waking a locked thread takes tens of microseconds,
// far more than a short call, so the receiver spins for about that long before it sleeps.
type handoff struct {
	state atomic.Int32 // 1: passed; -1: the receiver sleeps
	wake  chan struct{}
}

const spinTime = 30 * time.Microsecond

func (b *handoff) pass() {
	if b.state.Add(1) == 0 {
		b.wake <- struct{}{}
	}
}

func (b *handoff) await() {
	if runtime.GOMAXPROCS(0) > 1 {
		for start := time.Now(); b.state.Load() == 0 && time.Since(start) < spinTime; {
		}
	}
	if b.state.Add(-1) < 0 {
		<-b.wake
	}
}
