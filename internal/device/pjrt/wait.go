package pjrt

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/native"
)

// await waits for an event and destroys it. If ctx ends first, the wait goes on in the background.
func (d *Device) await(ctx context.Context, event handle) error {
	p := d.client.plugin
	if ctx.Done() != nil && d.pending(event) {
		_, err := native.Abandonable(ctx, d.background.Go, func() (any, error) { return nil, d.await(context.Background(), event) }, func(any) {})
		return err
	}
	defer p.destroy(eventDestroy, event)
	_, err := eventAwait.call(p, handleArgs{event})
	return err
}

// pending errs on the side of waiting.
func (d *Device) pending(event handle) bool {
	a, err := eventIsReady.call(d.client.plugin, readyArgs{of: event})
	return err != nil || !a.ready
}

// Wait returns when the buffers hold their results, or with the error of the work that was to fill one.
func (d *Device) Wait(ctx context.Context, tensors []device.Buffer) error {
	if d.allReady(tensors) {
		return nil
	}
	bufs := d.borrow(tensors, 0)
	defer d.drop(bufs...)
	return d.wait(ctx, bufs)
}

func (d *Device) allReady(tensors []device.Buffer) bool {
	d.memory.Lock()
	defer d.memory.Unlock()
	return !slices.ContainsFunc(tensors, func(t device.Buffer) bool { return !t.(*tensor).buffer.ready.Load() })
}

func (d *Device) wait(ctx context.Context, bufs []*buffer) error {
	for _, b := range bufs {
		if err := d.ready(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (d *Device) ready(ctx context.Context, b *buffer) error {
	if b.ready.Load() {
		return nil
	}
	defer addSince(&d.counters.WaitTime, time.Now())
	a, err := bufferReadyEvent.call(d.client.plugin, queryArgs{of: b.handle})
	if err == nil {
		err = d.await(ctx, a.result)
	}
	b.ready.Store(err == nil)
	return err
}

func addSince(counter *multicore.Counter, start time.Time) { counter.Add(int64(time.Since(start))) }

// queue holds the events of the latest work. Close needs them, since a client may not be destroyed under
// work whose results have been freed.
type queue struct {
	next   atomic.Uint32
	events [64]atomic.Uintptr
}

// enqueue keeps an event in place of the oldest. It does not wait: a plugin bounds its own queue.
func (d *Device) enqueue(event handle) {
	q := &d.queue
	oldest := handle(q.events[q.next.Add(1)%uint32(len(q.events))].Swap(uintptr(event)))
	if oldest == 0 {
		return
	}
	if d.pending(oldest) {
		d.background.Go(func() { d.settle(oldest) })
		return
	}
	d.client.destroy(eventDestroy, oldest)
}

// settle waits for work whose error, if any, reaches whoever reads its results.
func (d *Device) settle(event handle) { _ = d.await(context.Background(), event) }

func (d *Device) drain() {
	for i := range d.queue.events {
		if event := handle(d.queue.events[i].Swap(0)); event != 0 {
			d.settle(event)
		}
	}
}
