// Package lazy keeps a device's pending graph: who refers to each node, when it is evaluated,
// and when its memory goes back.
//
// Nodes are counted, so that closing the last handle frees a buffer at once. A handle that is dropped
// instead leaves its count behind, and then the collector frees the buffer when no node reaches it.
package lazy

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lru"
)

// Device is a driver and the graph that is pending on it.
type Device struct {
	driver driver.Device
	Info   driver.Info

	calls   atomic.Int64 // into the driver, with closedBit once Close has begun
	drained chan struct{}
	closing sync.Once
	life    context.Context // ends once Close has begun
	end     context.CancelFunc

	held      atomic.Int64 // bytes of all storage
	collectAt atomic.Int64 // the value of held that calls for a collection
	reclaimed atomic.Int64 // buffers that the collector has freed

	// mu guards the rest, every Handle, and the inputs and state of every node. It is never held
	// across a call into the driver or into another Device.
	mu       sync.Mutex
	programs *lru.Cache[string, *program]
	doubts   []*doubt // not yet settled, oldest first
	uploaded int64    // bytes, ever
	garbage  []releaser
}

// releaser is something to give back once the lock is dropped.
type releaser interface{ release() }

const (
	closedBit    = 1 << 62
	mostPrograms = 512
)

// NewDevice takes over a driver.
func NewDevice(drv driver.Device) *Device {
	d := &Device{driver: drv, Info: drv.Info(), drained: make(chan struct{}, 1)}
	d.life, d.end = context.WithCancel(context.Background())
	d.programs = lru.New(mostPrograms, func(_ string, p *program) { d.dropProgram(p) })
	d.collectAt.Store(nextCollection(&d.Info, 0))
	return d
}

var errDeviceClosed = fault.New(fault.ErrClosed, "the device is closed")

// Err is ErrClosed once the device is closed.
func (d *Device) Err() error {
	if d.calls.Load()&closedBit != 0 {
		return errDeviceClosed
	}
	return nil
}

// Use calls f with the driver, which stays open until it returns.
func (d *Device) Use(f func(driver.Device) error) error {
	defer d.leave()
	if d.calls.Add(1)&closedBit != 0 {
		return errDeviceClosed
	}
	return f(d.driver)
}

func (d *Device) leave() {
	if d.calls.Add(-1) == closedBit {
		select {
		case d.drained <- struct{}{}:
		default:
		}
	}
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
		busy := d.calls.Or(closedBit) != 0
		if d.end(); busy {
			<-d.drained
		}
		err = d.driver.Close()
		d.mu.Lock()
		d.programs.Clear()
		d.doubts = nil
		d.unlock()
	})
	return err
}

// unlock drops the lock, and then gives back what was let go of under it.
func (d *Device) unlock() {
	if len(d.garbage) == 0 {
		d.mu.Unlock()
		return
	}
	garbage := append(make([]releaser, 0, 16), d.garbage...)
	clear(d.garbage)
	d.garbage = d.garbage[:0]
	d.mu.Unlock()
	for _, g := range garbage {
		g.release()
	}
}
