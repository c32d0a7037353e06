package lazy

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lru"
)

// program is a graph that is compiled, or being compiled.
type program struct {
	device *Device
	refs   atomic.Int64
	ready  chan struct{} // closed once the rest is set

	waiters atomic.Int32
	abandon context.CancelFunc // for the last waiter to give up

	compiled device.Program
	err      error
	outputs  []int // bytes of each, the flags too
	endless  bool  // it has a loop that may never end
	lineage
	cleanup runtime.Cleanup
}

// compile starts on a program, with one reference for the caller. The work goes on while anybody waits for it.
func (d *Device) compile(g *graph.Graph, lean bool) *program {
	ctx, cancel := context.WithCancel(d.life)
	p := &program{device: d, ready: make(chan struct{}), abandon: cancel}
	p.refs.Store(2)
	go func() {
		defer cancel()
		if p.err = p.build(ctx, g, lean); errors.Is(p.err, context.Canceled) {
			p.err = cmp.Or(d.Err(), errAbandoned)
		}
		if compiled := p.compiled; p.err == nil {
			p.cleanup = runtime.AddCleanup(p, func(d *Device) { d.releaseCompiled(compiled) }, d)
		}
		p.release() // first, or the caller could close everything and find the program's memory still held
		close(p.ready)
	}()
	return p
}

// errAbandoned tells a caller that came too late to keep a compilation going that it must start another.
var errAbandoned = errors.New("the compilation was abandoned")

func (p *program) build(ctx context.Context, g *graph.Graph, lean bool) (err error) {
	defer fault.ReportBug(&err, "compiling") // no caller could recover from a panic on this goroutine
	lowered, flags, err := g.LowerUntil(ctx)
	if err != nil {
		return err
	}
	p.lineage, p.endless = trace(g, flags), lowered.MayNeverEnd()
	for _, n := range lowered.Outputs {
		p.outputs = append(p.outputs, n.Bytes())
	}
	return p.device.Allocating(func(drv device.Device) (err error) {
		if lean {
			p.compiled, err = drv.(device.Keeper).CompileLean(ctx, lowered)
		} else {
			p.compiled, err = drv.Compile(ctx, lowered)
		}
		return err
	})
}

// release drops a reference.
func (p *program) release() {
	if p.refs.Add(-1) == 0 && p.err == nil {
		p.cleanup.Stop()
		p.device.releaseCompiled(p.compiled)
	}
	runtime.KeepAlive(p)
}

func (d *Device) releaseCompiled(compiled device.Program) {
	_ = d.Use(func(device.Device) error { // a closed driver has released it already
		compiled.Release()
		return nil
	})
}

func (p *program) finished() bool {
	select {
	case <-p.ready:
		return true
	default:
		return false
	}
}

func (p *program) failed() bool { return p.finished() && p.err != nil }

func (p *program) brief() bool {
	if !p.finished() {
		return false
	}
	b, ok := p.compiled.(device.Brief)
	return ok && b.Brief()
}

// awaitProgram drops the lock until p is compiled.
func (v *visit) awaitProgram(ctx context.Context, p *program) error {
	if p.finished() {
		return p.err
	}
	p.waiters.Add(1)
	err := v.await(ctx, p.ready)
	if p.waiters.Add(-1) == 0 && err != nil {
		p.abandon()
	}
	if err != nil {
		return err
	}
	return p.err
}

const mostPrograms = 512

// programCache holds the programs of regions, by their graphs' keys.
type programCache struct {
	mu      sync.Mutex
	entries *lru.Cache[string, *program]
	evicted []*program // to release once mu is unlocked
}

func (c *programCache) init() {
	c.entries = lru.New(mostPrograms, func(_ string, p *program) { c.evicted = append(c.evicted, p) })
}

func (c *programCache) unlock() {
	evicted := c.evicted
	c.evicted = nil
	c.mu.Unlock()
	for _, p := range evicted {
		p.release()
	}
}

// get returns g's program, with a reference for the caller.
func (c *programCache) get(d *Device, g *graph.Graph) *program {
	key := g.Key()
	c.mu.Lock()
	defer c.unlock()
	p, ok := c.entries.Get(key)
	if !ok || p.failed() {
		p = d.compile(g, false)
		c.entries.Put(key, p)
	}
	p.refs.Add(1)
	return p
}

func (c *programCache) clear() {
	c.mu.Lock()
	defer c.unlock()
	c.entries.Clear()
}

// programFor returns g compiled, from the device's cache if it can, with a reference for the caller.
func (v *visit) programFor(ctx context.Context, g *graph.Graph) (p *program, err error) {
	for {
		_ = v.unlocked(func() error { p = v.programs.get(v.Device, g); return nil })
		if err = v.awaitProgram(ctx, p); err == nil {
			return p, nil
		}
		if v.garbage = append(v.garbage, p); !errors.Is(err, errAbandoned) {
			return nil, err
		}
	}
}

// programOf returns f compiled. It lives as long as f, since it may hold work done on f's constants.
func (v *visit) programOf(ctx context.Context, f *Function, lean bool) (*program, error) {
	slot := &f.program
	if lean {
		slot = &f.leanProgram
	}
	for {
		p := slot.Load()
		if p == nil || p.failed() { // and then it holds nothing
			f.compiling.Lock()
			if slot.Load() == p {
				slot.Store(v.compile(f.compiled, lean))
			}
			p = slot.Load()
			f.compiling.Unlock()
		}
		if err := v.awaitProgram(ctx, p); !errors.Is(err, errAbandoned) {
			return p, err
		}
	}
}
