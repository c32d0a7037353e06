package pjrt

import (
	"context"
	"sync"
	"time"

	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/native"
)

// run is one call of an executable.
type run struct {
	*executable
	args    []*buffer
	keep    []int64 // the arguments that stay intact, though the executable could take their memory
	results []stablehlo.Type
}

// execution is what the arguments of one call point to.
type execution struct {
	options       frame[executeOptions]
	handles       []handle
	args, results *handle
	done          handle
}

var executions = sync.Pool{New: func() any { return new(execution) }}

// execute starts r and returns its results, which are not yet counted as tensors.
func (d *Device) execute(r run) ([]*buffer, error) {
	defer addSince(&d.counters.SubmitTime, time.Now())
	p := d.client.plugin
	call := executions.Get().(*execution)
	defer executions.Put(call)
	handles := call.handles[:0]
	for _, b := range r.args {
		handles = append(handles, b.handle)
	}
	handles = append(handles, make([]handle, len(r.results)+1)...)
	call.handles, call.args, call.results = handles, &handles[0], &handles[len(r.args)]
	var err error
	r.firstRun.Do(func() {
		_, err = loadedExecutableExecute.call(p, executeArgs{
			loaded: r.handle, options: call.options.fill(p, executeOptions{keep: spanOf(r.keep)}), device: d.handle, devices: 1,
			arguments: &call.args, numArguments: len(r.args), outputs: &call.results, done: &call.done,
		})
	})
	if err != nil {
		return nil, err
	}
	// A CPU runs a small program before it returns, and then the results need no events of their own.
	finished := false
	if d.onHost() && !d.pending(call.done) {
		finished = d.await(context.Background(), call.done) == nil
	} else if !d.holdForeign(r.args, call.done) {
		d.enqueue(call.done)
	}
	d.counters.Launches.Add(1)
	d.counters.Submits.Add(1)
	results := make([]*buffer, len(r.results))
	for i, t := range r.results {
		results[i] = d.adopt(handles[len(r.args)+i], t)
		results[i].ready.Store(finished)
	}
	return results, nil
}

// executeLoops lets a cancelled caller leave a program with loops, which a plugin may run before it returns.
func (d *Device) executeLoops(ctx context.Context, r run, execute func(run) ([]*buffer, error)) ([]*buffer, error) {
	d.hold(r.args...)
	d.cacheMu.Lock()
	r.users++
	d.cacheMu.Unlock()
	return native.Abandonable(ctx, d.background.Go, func() ([]*buffer, error) {
		defer d.unref(r.executable)
		defer d.drop(r.args...)
		return execute(r)
	}, func(results []*buffer) { d.drop(results...) })
}
