// Package lazy keeps a device's pending graph: who refers to each node, when it is evaluated,
// and when its memory goes back.
//
// Nodes are counted, so that closing the last handle frees a buffer at once. A handle that is dropped
// instead leaves its count behind, and then the collector frees the buffer when no node reaches it.
package lazy

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lru"
	"github.com/axle/axle/internal/multicore"
)

// Device is a driver and the graph that is pending on it.
type Device struct {
	driver device.Device
	Info   device.Info

	calls   *multicore.Gate // into the driver
	drained chan struct{}
	closing sync.Once
	closed  atomic.Bool     // once Close has begun
	life    context.Context // ends then too
	end     context.CancelFunc

	collectAt atomic.Int64 // the value of held that calls for a collection
	reclaimed atomic.Int64 // buffers that the collector has freed

	// These leave out slight buffers, so that small calls on different cores write to no common memory.
	slight   int64        // bytes
	held     atomic.Int64 // bytes of storage
	uploaded atomic.Int64 // bytes, ever
	pinned   atomic.Int64 // bytes of uploads that pending work may be keeping

	_        multicore.Padding
	joining  sync.Mutex                    // see visit.join
	programs *lru.Shared[string, *program] // of regions, by graph key
	doubts   doubtList

	conditionals conditionals
	lean         leanSpell
}

// NewDevice takes over a driver.
func NewDevice(drv device.Device) *Device {
	drained := make(chan struct{})
	d := &Device{driver: drv, Info: drv.Info(), calls: multicore.NewGate(func() { close(drained) }), drained: drained}
	d.life, d.end = context.WithCancel(context.Background())
	d.slight = min(mostSlight, d.allowance()/(4*mostWeight))
	d.programs = lru.NewShared[string, *program](mostPrograms)
	d.collectAt.Store(nextCollection(&d.Info, 0))
	return d
}

// mostSlight is so few bytes that a tensor's share of the Go heap is enough to bring the collector to it.
const mostSlight = 4 << 10

// tally adds bytes, which may be negative, to held or uploaded.
func (d *Device) tally(total *atomic.Int64, bytes int64) {
	if bytes > d.slight || -bytes > d.slight {
		total.Add(bytes)
	}
}

var errDeviceClosed = fault.New(fault.ErrClosed, "the device is closed")

// Err is ErrClosed once the device is closed.
func (d *Device) Err() error {
	if d.closed.Load() {
		return errDeviceClosed
	}
	return nil
}

// Use calls f with the driver, which stays open until it returns.
func (d *Device) Use(f func(device.Device) error) error {
	door := d.calls.Enter()
	if door == nil {
		return errDeviceClosed
	}
	defer door.Leave()
	err := f(d.driver)
	if err != nil && errors.Is(err, fault.ErrDeviceLost) {
		d.dismissDoubts(err)
	}
	return err
}

// untilClosed calls f with a context that also ends when Close begins, for work that Close could wait for forever.
func (d *Device) untilClosed(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	if err := f(ctx); err != nil {
		return cmp.Or(d.Err(), err)
	}
	return nil
}

// Close waits for calls in flight and closes the driver. Later calls wait for that and return nil.
func (d *Device) Close() (err error) {
	d.closing.Do(func() {
		d.closed.Store(true)
		d.calls.Close()
		d.end()
		<-d.drained
		err = d.driver.Close()
		d.programs.Clear()
	})
	return err
}
