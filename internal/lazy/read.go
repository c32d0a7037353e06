package lazy

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// withNodes evaluates the handles together, and calls f under the lock while it still refers to their nodes.
func (d *Device) withNodes(ctx context.Context, handles []*Handle, work *frame, f func(*visit) error) (err error) {
	defer fault.ReportBug(&err, "evaluating")
	v := d.visit(handles...)
	defer v.leave()
	if work.nodes, err = v.nodesOf(work.nodes, handles); err != nil {
		return err
	}
	if slices.ContainsFunc(work.nodes, isTraced) {
		return errTraced
	}
	v.claim(nil, nil, work.nodes)
	defer v.releaseAll(work.nodes)
	if err := v.advance(ctx, work.nodes); err != nil {
		return err
	}
	for _, n := range work.nodes {
		work.buffers = append(work.buffers, stateOf(n).data.buffer)
	}
	return f(v)
}

// verdict is for nodes whose doubts are settled.
func verdict(nodes []*graph.Node) error {
	for _, n := range nodes {
		if doubtful(n) {
			return *stateOf(n).doubt.verdict.Load()
		}
	}
	return nil
}

// Read evaluates the handles together and copies from them, with one wait. It calls place for each
// only then, so that a tensor too large for the device fails before room is made for it on the host.
func (d *Device) Read(ctx context.Context, handles []*Handle, place func(i int) (offset int, dst []byte)) error {
	work := newFrame()
	defer work.free()
	return d.withNodes(ctx, handles, work, func(v *visit) error {
		return v.downloadFor(ctx, work, func() {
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
	return d.WithBuffers(ctx, handles, func(drv device.Device, buffers []device.Buffer) error { return drv.Wait(ctx, buffers) })
}

// WithBuffers evaluates the handles together and calls f with their buffers, which stay valid and
// unchanged until it returns. Their indices have been checked, but their work may still be queued.
func (d *Device) WithBuffers(ctx context.Context, handles []*Handle, f func(device.Device, []device.Buffer) error) error {
	work := newFrame()
	defer work.free()
	return d.withNodes(ctx, handles, work, func(v *visit) error {
		if slices.ContainsFunc(work.nodes, doubtful) {
			if err := v.downloadFor(ctx, work, func() { work.reads = multicore.Emptied(work.reads) }); err != nil {
				return err
			}
		}
		return v.unlocked(func() error {
			return d.Use(func(drv device.Device) error { return f(drv, work.buffers) })
		})
	})
}

// downloadFor is download with the doubts of work.nodes, whose verdict it returns, and with any strays. If that fails,
// the cause may be the flag of some other value whose work has failed, so it tries again without them.
func (v *visit) downloadFor(ctx context.Context, work *frame, prepare func()) error {
	all := v.doubts.behind(work.nodes, true)
	err := v.download(ctx, all, work, prepare)
	if err != nil && len(all) > 0 && ctx.Err() == nil {
		err = v.download(ctx, v.doubts.behind(work.nodes, false), work, prepare)
	}
	if err != nil {
		return err
	}
	return verdict(work.nodes)
}

// settleDoubts waits for the flags that nodes depend on. On failure the doubts stay, and the next read reports it.
func (v *visit) settleDoubts(ctx context.Context, nodes []*graph.Node) {
	if doubts := v.doubts.behind(nodes, false); len(doubts) > 0 {
		work := newFrame()
		defer work.free()
		_ = v.download(ctx, doubts, work, func() {})
	}
}

// download drops the lock to make the reads that prepare puts in work.reads.
// It fetches the flags of the given doubts along with them, and settles those.
func (v *visit) download(ctx context.Context, doubts []*doubt, work *frame, prepare func()) error {
	h, fetched := v.doubts.beginHearing(doubts), false
	defer func() { v.endHearing(h, fetched) }()
	err := v.unlocked(func() error {
		prepare()
		for flag, at := range h.flags {
			work.reads = append(work.reads, device.Read{Src: flag.buffer, Dst: h.values[8*at:][:flag.bytes]})
		}
		return v.Use(func(drv device.Device) error { return drv.Download(ctx, work.reads) })
	})
	fetched = err == nil
	return err
}
