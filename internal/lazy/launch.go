package lazy

import (
	"context"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
)

// launch is one run of a program. Its Params are in and then constants.
type launch struct {
	sites     []*graph.Site
	in        []*graph.Node // evaluated
	constants []device.Buffer
	spare     []bool // the inputs that may be donated
	results   []*graph.Node
}

// launch runs p and sets the values of the results. It drops the lock meanwhile.
func (tx *txn) launch(ctx context.Context, p *program, l *launch, work *frame) error {
	work.stored = multicore.Emptied(work.stored)
	work.buffers = multicore.Emptied(work.buffers)
	for _, n := range l.in {
		work.stored = append(work.stored, stateOf(n).data)
	}
	if err := tx.unlocked(func() error { return tx.start(ctx, p, l, work) }); err != nil {
		return err
	}
	for _, s := range work.stored[:len(l.in)] {
		s.noteUses(1)
	}
	stored := work.stored[len(l.in):]
	for _, s := range stored {
		s.refs.Add(1)
	}
	checks, tooOld := tx.propagateChecks(&p.lineage, l.sites, l.in, stored[len(l.results):])
	for i, n := range l.results {
		var check *pendingCheck
		if checks != nil {
			check = checks[p.class[i]]
		}
		tx.setValue(n, stored[i], check)
	}
	if tx.checks.count.Load() > mostPendingChecks {
		// On failure the checks stay pending, and the next read reports it.
		_ = tx.download(ctx, tx.checks.behind(nil, true), work, func() {})
	} else if tooOld {
		tx.awaitChecks(ctx, l.results)
	}
	return nil
}

// start is the part of launch that needs no lock. It appends the outputs to the inputs in work.stored, without adding
// references to them.
func (d *Device) start(ctx context.Context, p *program, l *launch, work *frame) (err error) {
	for i, s := range work.stored {
		work.buffers = append(work.buffers, s.buffer)
		if l.spare != nil && l.spare[i] {
			work.donors[s.buffer] = s
		}
	}
	work.buffers = append(append(work.buffers, l.constants...), make([]device.Buffer, len(p.outputs))...)
	count := len(l.in) + len(l.constants)
	inputs, outputs := work.buffers[:count:count], work.buffers[count:]
	run := func(ctx context.Context) error {
		return d.Allocating(func(drv device.Device) error {
			return drv.Launch(ctx, p.compiled, inputs, l.spare, outputs)
		})
	}
	if p.endless {
		err = d.untilClosed(ctx, run)
	} else {
		err = run(ctx)
	}
	if err != nil {
		return err
	}
	for i, b := range outputs {
		s := work.donors[b]
		if s == nil {
			s = d.newStorage(b, p.outputs[i], 0)
		}
		work.stored = append(work.stored, s)
	}
	return nil
}
