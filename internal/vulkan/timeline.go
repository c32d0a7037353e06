package vulkan

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/vulkan/vk"
)

const (
	// spinTime is how long a waiter polls before it sleeps. Waking from sleep costs several times as much
	// as a small launch, and is a few percent of a wait this long.
	spinTime = 2 * time.Millisecond
	// yieldTime is how often a polling waiter lets other goroutines have its thread.
	yieldTime = 50 * time.Microsecond
	// sleepTime bounds one sleep in the driver, and so how late a cancellation is seen.
	sleepTime = 10 * time.Millisecond
	// probeTime is how often a long wait makes sure that the device is not lost.
	probeTime = time.Second
)

// timeline follows the number of batches that the device has finished. Of all the goroutines that wait,
// one watches the device and the rest wait for its news, so they take one thread between them.
type timeline struct {
	dev   *vk.Device
	probe func() error
	spin  bool // false for a software driver, which needs the core

	done    atomic.Uint64
	watcher chan struct{} // holds a token while a goroutine watches
	probed  time.Time     // guarded by the token

	lost atomic.Pointer[error]

	mu   sync.Mutex
	news chan struct{} // closed when done grows; nil if nobody listens
}

// err reports a lost device.
func (t *timeline) err() error {
	if err := t.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// fail takes the device for lost if err is not nil. Work that earlier calls were told had been accepted
// may then never run, so whatever the cause, no later result can be trusted.
func (t *timeline) fail(err error) {
	if err != nil {
		t.lost.CompareAndSwap(nil, new(fault.New(fault.ErrDeviceLost, "%s; close the device and open it again", err.Error())))
	}
}

// poll brings done up to date, unless a watcher is doing that.
func (t *timeline) poll() {
	select {
	case t.watcher <- struct{}{}:
		t.read()
		<-t.watcher
	default:
	}
}

// read is for the watcher.
func (t *timeline) read() {
	value, err := t.dev.Timeline()
	if err == nil && value == math.MaxUint64 {
		err = errors.New("the driver gave up on queued work") // how some report a lost device
	}
	if t.fail(err); err != nil || value == t.done.Load() {
		return
	}
	t.done.Store(value)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.news != nil {
		close(t.news)
		t.news = nil
	}
}

func (t *timeline) listen() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.news == nil {
		t.news = make(chan struct{})
	}
	return t.news
}

// wait returns when a batch that has been submitted is done.
func (t *timeline) wait(ctx context.Context, serial uint64) error {
	for {
		if err := t.err(); err != nil || t.done.Load() >= serial {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case t.watcher <- struct{}{}:
		default:
			news := t.listen()
			if t.done.Load() >= serial {
				continue
			}
			select {
			case t.watcher <- struct{}{}:
			case <-news:
				continue
			case <-ctx.Done():
				continue
			}
		}
		t.watch(ctx, serial)
		<-t.watcher
	}
}

// watch follows the device until the batch is done, the device is lost or ctx ends.
func (t *timeline) watch(ctx context.Context, serial uint64) {
	start, yield := time.Now(), yieldTime
	for t.read(); t.done.Load() < serial && t.err() == nil && ctx.Err() == nil; t.read() {
		switch waited := time.Since(start); {
		case !t.spin || waited > spinTime:
			// Others may be waiting for earlier batches than this one.
			t.fail(t.dev.AwaitTimeline(t.done.Load()+1, sleepTime))
			if time.Since(t.probed) > probeTime {
				t.probed = time.Now()
				t.fail(t.probe())
			}
		case waited > yield:
			runtime.Gosched()
			yield = waited + yieldTime
		}
	}
}
