package lazy

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// withNodes evaluates the handles together, and calls f under the lock while it holds references to their nodes.
func (d *Device) withNodes(ctx context.Context, handles []*Handle, work *frame, f func(*txn) error) (err error) {
	defer fault.ReportBug(&err, "evaluating")
	tx := d.beginTxn(handles...)
	defer tx.end()
	if work.nodes, err = tx.nodesOf(work.nodes, handles); err != nil {
		return err
	}
	if slices.ContainsFunc(work.nodes, isTraced) {
		return errTraced
	}
	tx.retainAll(work.nodes)
	defer tx.releaseAll(work.nodes)
	if err := tx.advance(ctx, work.nodes); err != nil {
		return err
	}
	for _, n := range work.nodes {
		work.buffers = append(work.buffers, stateOf(n).data.buffer)
	}
	return f(tx)
}

// firstFailure returns the error of the first node that depends on a failed check. The nodes' checks are resolved.
func firstFailure(nodes []*graph.Node) error {
	for _, n := range nodes {
		if unverified(n) {
			return *stateOf(n).check.err.Load()
		}
	}
	return nil
}

// Read evaluates the handles together and copies from them, with one wait. It calls place for each handle only after
// the evaluation, so that a tensor too large for the device fails before host memory is allocated for it.
func (d *Device) Read(ctx context.Context, handles []*Handle, place func(i int) (offset int, dst []byte)) error {
	work := newFrame()
	defer work.free()
	return d.withNodes(ctx, handles, work, func(tx *txn) error {
		return tx.downloadFor(ctx, work, func() {
			work.reads = multicore.Emptied(work.reads)
			for i, b := range work.buffers {
				offset, dst := place(i)
				work.reads = append(work.reads, device.Read{Src: b, Offset: offset, Dst: dst})
			}
		})
	})
}

// Wait evaluates the handles together and waits for the device to finish them.
func (d *Device) Wait(ctx context.Context, handles []*Handle) error {
	return d.WithBuffers(ctx, handles, func(drv device.Device, buffers []device.Buffer) error {
		return drv.Wait(ctx, buffers)
	})
}

// WithBuffers evaluates the handles together and calls f with their buffers, which stay valid and
// unchanged until it returns. Their indices have been checked, but their work may still be queued.
func (d *Device) WithBuffers(
	ctx context.Context, handles []*Handle, f func(device.Device, []device.Buffer) error,
) error {
	work := newFrame()
	defer work.free()
	return d.withNodes(ctx, handles, work, func(tx *txn) error {
		if slices.ContainsFunc(work.nodes, unverified) {
			noReads := func() { work.reads = multicore.Emptied(work.reads) }
			if err := tx.downloadFor(ctx, work, noReads); err != nil {
				return err
			}
		}
		return tx.unlocked(func() error {
			return d.Use(func(drv device.Device) error { return f(drv, work.buffers) })
		})
	})
}

// downloadFor is download with the checks of work.nodes, whose first failure it returns. It reads back the device's
// other pending checks too. If the download fails, the cause may be the failed work behind one of those, so it tries
// again without them.
func (tx *txn) downloadFor(ctx context.Context, work *frame, prepare func()) error {
	all := tx.checks.behind(work.nodes, true)
	err := tx.download(ctx, all, work, prepare)
	if err != nil && len(all) > 0 && ctx.Err() == nil {
		err = tx.download(ctx, tx.checks.behind(work.nodes, false), work, prepare)
	}
	if err != nil {
		return err
	}
	return firstFailure(work.nodes)
}

// awaitChecks resolves the checks that nodes depend on. On failure they stay pending, and the next read reports it.
func (tx *txn) awaitChecks(ctx context.Context, nodes []*graph.Node) {
	if checks := tx.checks.behind(nodes, false); len(checks) > 0 {
		work := newFrame()
		defer work.free()
		_ = tx.download(ctx, checks, work, func() {})
	}
}

// download drops the lock to make the reads that prepare puts in work.reads. It reads back the flags of the given
// checks along with them, and resolves those.
func (tx *txn) download(ctx context.Context, checks []*pendingCheck, work *frame, prepare func()) error {
	r, fetched := tx.checks.beginReadback(checks), false
	defer func() { tx.endReadback(r, fetched) }()
	err := tx.unlocked(func() error {
		prepare()
		for at, flag := range r.order {
			work.reads = append(work.reads, device.Read{Src: flag.buffer, Dst: r.values[8*at:][:flag.bytes]})
		}
		return tx.Use(func(drv device.Device) error { return drv.Download(ctx, work.reads) })
	})
	fetched = err == nil
	return err
}
