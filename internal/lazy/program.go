package lazy

import (
	"context"
	"runtime"
	"slices"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/graph"
)

// program is a graph that is compiled, or being compiled.
type program struct {
	device *Device
	refs   int
	ready  chan struct{} // closed once the rest is set

	compiled driver.Program
	err      error
	outputs  []int // bytes of each, the flags too
	endless  bool  // it has a loop that may never end
	lineage
	cleanup runtime.Cleanup
}

// compile starts on a program, with one reference for the caller. The work goes on if that caller is cancelled.
func (d *Device) compile(g *graph.Graph) *program {
	p := &program{device: d, refs: 2, ready: make(chan struct{})}
	go func() {
		p.err = p.build(g)
		if compiled := p.compiled; p.err == nil {
			p.cleanup = runtime.AddCleanup(p, func(d *Device) { d.releaseCompiled(compiled) }, d)
		}
		d.mu.Lock() // first, or the caller could close everything and find the program's memory still held
		close(p.ready)
		d.dropProgram(p)
		d.unlock()
	}()
	return p
}

func (p *program) build(g *graph.Graph) (err error) {
	defer fault.ReportBug(&err, "compiling") // no caller could recover from a panic on this goroutine
	lowered, flags := g.Lower()
	p.lineage, p.endless = trace(g, flags), mayNeverEnd(lowered)
	for _, n := range lowered.Outputs {
		p.outputs = append(p.outputs, n.Bytes())
	}
	return p.device.Allocating(func(drv driver.Device) (err error) {
		p.compiled, err = drv.Compile(lowered)
		return err
	})
}

func mayNeverEnd(g *graph.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		_, counted := n.Trips()
		return n.Op == graph.While && !counted || slices.ContainsFunc(n.Bodies, mayNeverEnd)
	})
}

func (d *Device) dropProgram(p *program) {
	if p.refs--; p.refs == 0 {
		d.garbage = append(d.garbage, p)
	}
}

func (p *program) release() {
	if p.err == nil {
		p.cleanup.Stop()
		p.device.releaseCompiled(p.compiled)
	}
	runtime.KeepAlive(p)
}

func (d *Device) releaseCompiled(compiled driver.Program) {
	_ = d.Use(func(driver.Device) error { // a closed driver has released it already
		compiled.Release()
		return nil
	})
}

func (p *program) failed() bool {
	select {
	case <-p.ready:
		return p.err != nil
	default:
		return false
	}
}

// awaitProgram drops the lock until p is compiled.
func (d *Device) awaitProgram(ctx context.Context, p *program) error {
	select {
	case <-p.ready:
		return p.err
	default:
	}
	d.unlock()
	defer d.mu.Lock()
	select {
	case <-p.ready:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// programFor returns g compiled, from the device's cache if it can, with a reference for the caller.
func (d *Device) programFor(ctx context.Context, g *graph.Graph) (*program, error) {
	d.unlock()
	key := g.Key()
	d.mu.Lock()
	p, ok := d.programs.Get(key)
	if !ok || p.failed() {
		p = d.compile(g)
		d.programs.Put(key, p)
	}
	p.refs++
	if err := d.awaitProgram(ctx, p); err != nil {
		d.dropProgram(p)
		return nil, err
	}
	return p, nil
}

// programOf returns f compiled. It lives as long as f, since it may hold work done on f's constants.
func (d *Device) programOf(ctx context.Context, f *Function) (*program, error) {
	if f.program != nil && f.program.failed() {
		d.dropProgram(f.program)
		f.program = nil
	}
	if f.program == nil {
		f.program = d.compile(f.compiled)
	}
	p := f.program
	return p, d.awaitProgram(ctx, p)
}

// launch runs p on evaluated inputs and settles results, dropping the lock meanwhile.
func (d *Device) launch(ctx context.Context, p *program, sites []*graph.Site, in []*graph.Node, spare []bool, results []*graph.Node) error {
	buffers := make([]driver.Buffer, len(in)+len(p.outputs))
	inputs, outputs := buffers[:len(in):len(in)], buffers[len(in):]
	for i, n := range in {
		inputs[i] = stateOf(n).data.buffer
	}
	d.unlock()
	run := func(ctx context.Context) error {
		return d.Allocating(func(drv driver.Device) error { return drv.Launch(ctx, p.compiled, inputs, spare, outputs) })
	}
	var err error
	if p.endless {
		err = d.untilClosed(ctx, run)
	} else {
		err = run(ctx)
	}
	d.mu.Lock()
	if err != nil {
		return err
	}

	var donors map[driver.Buffer]*storage
	for i, given := range spare {
		if given {
			if donors == nil {
				donors = make(map[driver.Buffer]*storage)
			}
			donors[inputs[i]] = stateOf(in[i]).data
		}
	}
	stored := make([]*storage, 0, 4)
	for i, b := range outputs {
		s := donors[b]
		if s != nil {
			s.refs++
		} else {
			s = d.newStorage(b, p.outputs[i])
		}
		stored = append(stored, s)
	}
	doubts := d.raiseDoubts(&p.lineage, sites, in, stored[len(results):])
	for i, n := range results {
		var doubt *doubt
		if doubts != nil {
			doubt = doubts[p.class[i]]
		}
		d.settle(n, stored[i], doubt)
	}
	if len(d.doubts) > mostDoubts {
		_ = d.download(ctx, slices.Clone(d.doubts), nil) // on failure they stay, and the next read reports it
	}
	return nil
}
