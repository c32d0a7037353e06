package cpu

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// inlineBelow is the least work that gains from more than one thread.
	inlineBelow = 12 * time.Microsecond

	// A thread takes its groups in chunks, and looks for cancellation and for other tasks between them.
	longestChunk    = 100 * time.Microsecond
	chunksPerThread = 8

	// spinFor is how long a thread with nothing to do stays awake. Waking one takes about as long,
	// and the next step of a plan is usually nearer than that.
	spinFor = 100 * time.Microsecond
)

// task is a parallel loop over one step's groups. They are independent, so which thread runs each cannot change a
// result.
type task struct {
	ctx     context.Context
	threads int // at most
	code    code
	buffers [][]byte
	params  []uint64
	scratch scratch // the caller's
	temps   arena   // of the whole replay

	// Work stealing: each thread starts on its own range of groups, whose data its cache tends to hold from the step
	// before, and then takes chunks from the others' ranges.
	shares []share
	chunk  int
	err    atomic.Pointer[error]

	helpers atomic.Int32  // changed under workers.mu
	waiting bool          // the caller is asleep until idle
	idle    chan struct{} // signalled by the last helper to leave
}

type share struct {
	next atomic.Int64
	end  int
	_    [112]byte // keeps the counters on separate cache lines
}

// workers is a fork-join thread pool. Each caller works on its own task, so none can starve another, and helper
// goroutines serve the open tasks round-robin. Helpers are started on demand, and exit when idle.
type workers struct {
	threads int // zero follows GOMAXPROCS

	mu      sync.Mutex
	open    []*task
	turn    int    // the round-robin position in open
	running []bool // by id, which helpers exist; id 0 stands for the callers

	tasks atomic.Int32 // len(open)
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (w *workers) limit() int {
	n := runtime.GOMAXPROCS(0)
	if w.threads > 0 {
		return min(n, w.threads)
	}
	return n
}

func worthParallel(groups int, cost time.Duration) bool { return groups > 1 && cost >= inlineBelow }

// do runs all the groups of t, which should take one thread about as long as cost.
func (w *workers) do(t *task, groups int, cost time.Duration) error {
	if !worthParallel(groups, cost) || t.threads == 1 {
		if err := t.ctx.Err(); err != nil {
			return err
		}
		return t.code.run(t, &t.scratch, 0, groups)
	}
	threads := min(w.limit(), t.threads, groups, int(2*cost/inlineBelow))
	t.divide(groups, threads, cost)
	if threads > 1 {
		w.publish(t, threads)
	}
	for t.runChunk(0, &t.scratch) {
		continue
	}
	if threads > 1 {
		w.finish(t)
	}
	if err := t.err.Swap(nil); err != nil {
		return *err
	}
	return nil
}

func (t *task) divide(groups, threads int, cost time.Duration) {
	t.chunk = max(1, groups/max(threads*chunksPerThread, int(cost/longestChunk)))
	t.shares = slices.Grow(t.shares[:0], threads)[:threads]
	for i := range t.shares {
		t.shares[i].next.Store(int64(groups) * int64(i) / int64(threads))
		t.shares[i].end = int(int64(groups) * int64(i+1) / int64(threads))
	}
}

// runChunk runs one chunk, from thread id's own share if it can. It reports whether there may be more to do.
func (t *task) runChunk(id int, s *scratch) bool {
	for i := range t.shares {
		sh := &t.shares[(id+i)%len(t.shares)]
		if sh.next.Load() >= int64(sh.end) {
			continue
		}
		first := int(sh.next.Add(int64(t.chunk))) - t.chunk
		if first >= sh.end {
			continue
		}
		err := t.ctx.Err()
		if err == nil {
			err = t.code.run(t, s, first, min(first+t.chunk, sh.end))
		}
		if err != nil {
			t.fail(err)
		}
		return t.err.Load() == nil
	}
	return false
}

func (t *task) fail(err error) { t.err.CompareAndSwap(nil, &err) }

// publish opens t to helpers, and starts those that are missing.
func (w *workers) publish(t *task, threads int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(w.open, t)
	w.tasks.Add(1)
	for len(w.running) < threads {
		w.running = append(w.running, false)
	}
	started := false
	for id := 1; id < min(threads, w.limit()-len(w.open)+1); id++ {
		if !w.running[id] {
			w.running[id], started = true, true
			go w.help(id)
		}
	}
	if started {
		// Go's scheduler keeps the newest goroutine in this thread's runnext slot, and this thread is about to be busy.
		// An empty goroutine displaces the last helper to where other threads can take it.
		go func() {}()
	}
}

// withdraw closes t to new helpers. The caller holds w.mu.
func (w *workers) withdraw(t *task) {
	if i := slices.Index(w.open, t); i >= 0 {
		w.open = slices.Delete(w.open, i, i+1)
		w.tasks.Add(-1)
	}
}

// finish returns when no helper is left in t.
func (w *workers) finish(t *task) {
	w.mu.Lock()
	w.withdraw(t)
	w.mu.Unlock()
	if spinUntil(func() bool { return t.helpers.Load() == 0 }) {
		return
	}
	w.mu.Lock()
	wait := t.helpers.Load() > 0
	t.waiting = wait
	w.mu.Unlock()
	if wait {
		<-t.idle
	}
}

func spinUntil(done func() bool) bool {
	for deadline := now() + spinFor; now() < deadline; runtime.Gosched() {
		for range 4096 {
			if done() {
				return true
			}
		}
	}
	return false
}

func (w *workers) help(id int) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for {
		busy := spinUntil(func() bool { return w.tasks.Load() > 0 })
		t, stay := w.join(id, busy)
		if !stay {
			return
		}
		if t == nil {
			continue
		}
		more := t.runChunk(id, s)
		for more && w.tasks.Load() == 1 {
			more = t.runChunk(id, s)
		}
		w.leave(t, more)
	}
}

// join picks the next open task. A helper exits once it has been idle, or when callers occupy all the threads.
func (w *workers) join(id int, busy bool) (t *task, stay bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := len(w.open)
	if n == 0 && !busy || n > 1 && id+n > w.limit() {
		w.running[id] = false
		return nil, false
	}
	if n > 0 {
		w.turn = (w.turn + 1) % n
		t = w.open[w.turn]
		t.helpers.Add(1)
	}
	return t, true
}

func (w *workers) leave(t *task, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !more {
		w.withdraw(t)
	}
	// Once the count is zero, a caller that is awake may reuse t.
	waiting := t.waiting
	if t.helpers.Add(-1) == 0 && waiting {
		t.waiting = false
		t.idle <- struct{}{}
	}
}
