package interop

import (
	"maps"
	"slices"
	"time"

	"github.com/axle/axle/internal/device/cuda/cu"
)

// Deferred calls are made by a goroutine that polls events. The driver's own callbacks would hold up the stream, and
// may not call CUDA, as a deleter does.

const pollInterval = 100 * time.Microsecond

// deferred is a call that waits for some streams.
type deferred struct {
	call func()
	left int // marks; only the poller changes it
	done chan struct{}
}

// mark is the place in one stream for which a deferred call waits.
type mark struct {
	event cu.Event
	of    *deferred
}

// After calls f when the work that the streams have now is done or has failed: before it returns if they are idle,
// and otherwise on another goroutine. Any thread may call it. f must not call Settle.
func (g *GPU) After(f func(), streams ...uintptr) {
	g.context.AsGuest(func() {
		var busy []uintptr
		var ends []cu.Event
		for _, s := range streams {
			if end, err := g.endOf(s); err != nil {
				_ = g.context.Foreign(s).Synchronize() // if this fails too, the stream runs nothing more
			} else if end != 0 {
				busy, ends = append(busy, s), append(ends, end)
			}
		}
		if busy == nil {
			f()
		} else {
			g.postpone(f, busy, ends)
		}
	})
}

func (g *GPU) postpone(f func(), streams []uintptr, ends []cu.Event) {
	d := &deferred{call: f, left: len(streams), done: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, s := range streams {
		g.marks[s] = append(g.marks[s], mark{event: ends[i], of: d})
	}
	g.pending[d] = struct{}{}
	if !g.polling {
		g.polling = true
		go g.poll()
	}
}

// poll ends when no call is pending.
func (g *GPU) poll() {
	var streams []uintptr
	for progress := false; ; {
		if !progress {
			time.Sleep(pollInterval)
		}
		g.mu.Lock()
		streams = slices.AppendSeq(streams[:0], maps.Keys(g.marks))
		g.polling = len(streams) > 0
		g.mu.Unlock()
		if len(streams) == 0 {
			return
		}
		progress = false
		for _, s := range streams {
			progress = g.retireOldest(s) || progress
		}
	}
}

// retireOldest reports whether a stream had passed its oldest mark.
func (g *GPU) retireOldest(stream uintptr) bool {
	g.mu.Lock()
	m := g.marks[stream][0]
	g.mu.Unlock()
	if reached, err := g.context.Reached(m.event); !reached && err == nil {
		return false
	}
	g.recycle(m.event)
	if m.of.left--; m.of.left == 0 {
		m.of.call()
		defer close(m.of.done)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if m.of.left == 0 {
		delete(g.pending, m.of)
	}
	g.marks[stream][0] = mark{}
	if g.marks[stream] = g.marks[stream][1:]; len(g.marks[stream]) == 0 {
		delete(g.marks, stream)
	}
	return true
}

// Settle waits for the calls that After has put off so far, and reports whether there were any.
func (g *GPU) Settle() bool {
	g.mu.Lock()
	pending := slices.Collect(maps.Keys(g.pending))
	g.mu.Unlock()
	for _, d := range pending {
		<-d.done
	}
	return len(pending) > 0
}
