package cuda

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
)

const (
	// spinTime is how long a waiter polls before it starts to sleep, from which waking takes up to a millisecond.
	spinTime  = 25 * time.Millisecond
	sleepTime = 200 * time.Microsecond
)

// queue is the device's stream, with fences by which the host follows it.
//
// Waiting is leader/followers: one goroutine polls the oldest fence and wakes the others, so they take one thread between them.
// The driver's own waits could not be cancelled.
type queue struct {
	stream   *cu.Stream
	counters *device.Counters
	lost     device.Loss

	polling chan struct{} // held by the leader

	mu       sync.Mutex
	pending  []*fence // oldest first
	spare    []cu.Event
	unfenced time.Duration // the estimate of the work since throttle was recorded
	throttle *fence
}

// fence is a place in the stream.
type fence struct {
	event cu.Event
	then  func() // may be nil
	done  chan struct{}
}

func newQueue(stream *cu.Stream, counters *device.Counters) *queue {
	return &queue{stream: stream, counters: counters, polling: make(chan struct{}, 1)}
}

// err reports a lost device.
func (q *queue) err() error { return q.lost.Err() }

// check marks the device as lost if err is not nil. A kernel's fault poisons the context, and shows as the error of
// whichever call comes next. After any other failure, work that earlier calls were told had been accepted may never run.
func (q *queue) check(err error) { q.lost.Note(err, "CUDA may not work again in this process") }

// fail is check, and returns the device's error.
func (q *queue) fail(err error) error {
	q.check(err)
	return q.err()
}

// newFence follows all work so far. then, unless it is nil, is called once that is done or the device is lost,
// and before any wait for this fence or a later one returns. It must not wait.
func (q *queue) newFence(then func()) (*fence, error) {
	f := unrecordedFence(then)
	q.record(f)
	return f, q.err()
}

// unrecordedFence returns one that can be waited for already, but has no place until record gives it one.
func unrecordedFence(then func()) *fence { return &fence{then: then, done: make(chan struct{})} }

func (q *queue) record(f *fence) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.recordLocked(f)
}

func (q *queue) recordLocked(f *fence) {
	var err error
	if last := len(q.spare) - 1; last >= 0 {
		f.event, q.spare = q.spare[last], q.spare[:last]
	} else {
		f.event, err = q.stream.NewEvent(false)
	}
	if err == nil {
		err = q.stream.Record(f.event)
	}
	q.check(err)
	q.pending = append(q.pending, f)
}

// wait returns when the stream has passed a fence, which may be nil.
func (q *queue) wait(ctx context.Context, f *fence) error {
	if f.passed() {
		return q.err()
	}
	start := time.Now()
	defer func() { q.counters.WaitTime.Add(int64(time.Since(start))) }()
	select {
	case <-f.done:
		return q.err()
	case <-ctx.Done():
		return ctx.Err()
	case q.polling <- struct{}{}:
		defer func() { <-q.polling }()
	}
	for !f.passed() {
		switch {
		case q.retireOldest():
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Since(start) > spinTime:
			time.Sleep(sleepTime)
		default:
			runtime.Gosched()
		}
	}
	return q.err()
}

// isIdle reports whether all work is done and every fence retired, as after a read. Asking is quicker than a new fence.
func (q *queue) isIdle() bool {
	q.mu.Lock()
	fenced := len(q.pending) > 0 || len(q.polling) > 0
	q.mu.Unlock()
	if fenced || q.err() != nil {
		return false
	}
	idle, err := q.stream.Idle()
	q.check(err)
	return idle && err == nil
}

// passed is true of nil.
func (f *fence) passed() bool {
	if f == nil {
		return true
	}
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// poll retires the fences that the stream has passed, unless a leader is doing that.
func (q *queue) poll() {
	select {
	case q.polling <- struct{}{}:
		for q.retireOldest() {
			continue
		}
		<-q.polling
	default:
	}
}

// retireOldest reports whether there was a fence that the stream has passed. Only the leader calls it.
// On a lost device every fence counts as passed, so that nothing hangs.
func (q *queue) retireOldest() bool {
	q.mu.Lock()
	if len(q.pending) == 0 {
		q.mu.Unlock()
		return false
	}
	f := q.pending[0]
	q.mu.Unlock()
	if q.err() == nil {
		reached, err := q.stream.Reached(f.event)
		if q.check(err); !reached && err == nil {
			return false
		}
	}
	q.mu.Lock()
	q.pending[0] = nil
	q.pending = q.pending[1:]
	if f.event != 0 {
		q.spare = append(q.spare, f.event)
	}
	q.mu.Unlock()
	if f.then != nil {
		f.then()
	}
	close(f.done)
	return true
}

// admit waits until work of the given estimated time may be queued. That keeps the backlog to a few segments,
// so a caller that is cancelled leaves little behind, and other goroutines' work gets a turn.
func (q *queue) admit(ctx context.Context, cost time.Duration) error {
	q.mu.Lock()
	var earlier *fence
	if q.unfenced >= device.LongSegment {
		earlier, q.throttle, q.unfenced = q.throttle, unrecordedFence(nil), 0
		q.recordLocked(q.throttle)
	}
	q.unfenced += cost
	q.mu.Unlock()
	return cmp.Or(q.wait(ctx, earlier), ctx.Err())
}

// drain waits for all work, retires every fence and frees their events.
func (q *queue) drain() {
	q.check(q.stream.Synchronize())
	q.poll()
	for _, event := range q.spare {
		q.check(q.stream.DestroyEvent(event))
	}
	q.spare = nil
}
