// Package interop works on CUDA streams and memory that belong to no axle device. It orders one stream after another,
// puts off a release until queued work is done, and allocates and copies arrays.
//
// A stream is a CUstream of the GPU's primary context, and zero is the legacy default stream.
package interop

import (
	"context"
	"sync"
	"time"

	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/fault"
)

// GPU is a primary context, which it keeps for the life of the process, since shared memory may outlast every device.
// Its methods are safe for concurrent use.
type GPU struct {
	context *cu.Context
	arch    ptx.Arch
	kernels sync.Map // from a copyShape to its cu.Kernel

	mu      sync.Mutex
	spare   []cu.Event
	marks   map[uintptr][]mark // by stream, oldest first
	pending map[*deferred]struct{}
	polling bool
}

type gpuKey struct {
	driver  *cu.Driver
	ordinal int
}

var (
	starting sync.Mutex
	gpus     sync.Map // by gpuKey
)

// Open is Start for the system's driver.
func Open(ordinal int) (*GPU, error) {
	driver, err := cu.Load()
	if err != nil {
		return nil, err
	}
	return Start(driver, ordinal)
}

// Started returns what Start has returned, or nil.
func Started(driver *cu.Driver, ordinal int) *GPU {
	found, _ := gpus.Load(gpuKey{driver, ordinal})
	g, _ := found.(*GPU)
	return g
}

// Start returns the one GPU of an ordinal.
func Start(driver *cu.Driver, ordinal int) (*GPU, error) {
	if g := Started(driver, ordinal); g != nil {
		return g, nil
	}
	if last := len(driver.Devices) - 1; ordinal < 0 || ordinal > last {
		return nil, fault.New(fault.ErrUnavailable, "there is no cuda:%d; the last CUDA device is cuda:%d", ordinal, last)
	}
	starting.Lock()
	defer starting.Unlock()
	if g := Started(driver, ordinal); g != nil {
		return g, nil
	}
	d := &driver.Devices[ordinal]
	primary, err := driver.Retain(d)
	if err != nil {
		return nil, err
	}
	g := &GPU{
		context: primary, arch: ptx.ArchFor(d.Major, d.Minor, driver.Version),
		marks: map[uintptr][]mark{}, pending: map[*deferred]struct{}{},
	}
	gpus.Store(gpuKey{driver, ordinal}, g)
	return g, nil
}

// Order makes the later work of one stream wait for the work that another has now. The host does not wait.
func (g *GPU) Order(first, then uintptr) error {
	if first == then {
		return nil
	}
	end, err := g.endOf(first)
	if end == 0 {
		return err
	}
	defer g.recycle(end)
	return g.context.Foreign(then).Await(end)
}

// Wait returns when the work that a stream has now is done. It does its own polling, since a deferred call may be slow,
// or be the caller.
func (g *GPU) Wait(ctx context.Context, stream uintptr) error {
	end, err := g.endOf(stream)
	if end == 0 {
		return err
	}
	defer g.recycle(end)
	for {
		if reached, err := g.context.Reached(end); reached || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
}

// endOf returns an event at the end of a stream, for the caller to recycle, or zero if the stream is idle.
func (g *GPU) endOf(stream uintptr) (event cu.Event, err error) {
	s := g.context.Foreign(stream)
	if idle, err := s.Idle(); idle || err != nil {
		return 0, err
	}
	g.mu.Lock()
	if last := len(g.spare) - 1; last >= 0 {
		event, g.spare = g.spare[last], g.spare[:last]
	}
	g.mu.Unlock()
	if event == 0 {
		if event, err = s.NewEvent(false); err != nil {
			return 0, err
		}
	}
	if err := s.Record(event); err != nil {
		g.recycle(event)
		return 0, err
	}
	return event, nil
}

const mostSpareEvents = 256

func (g *GPU) recycle(event cu.Event) {
	g.mu.Lock()
	kept := len(g.spare) < mostSpareEvents
	if kept {
		g.spare = append(g.spare, event)
	}
	g.mu.Unlock()
	if !kept {
		_ = g.context.DestroyEvent(event) // it fails only with the context
	}
}
