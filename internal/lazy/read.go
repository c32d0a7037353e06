package lazy

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/graph"
)

// withNodes evaluates the handles together, and calls f under the lock while it still refers to their nodes.
func (d *Device) withNodes(ctx context.Context, handles []*Handle, f func(nodes []*graph.Node) error) error {
	d.mu.Lock()
	defer d.unlock()
	nodes, err := d.nodesOf(handles)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(nodes, func(n *graph.Node) bool { return stateOf(n).trace != nil }) {
		return errTraced
	}
	d.claim(nil, nil, nodes)
	defer d.releaseAll(nodes)
	if err := d.advance(ctx, nodes); err != nil {
		return err
	}
	return f(nodes)
}

func verdict(nodes []*graph.Node) error {
	for _, n := range nodes {
		if doubt := stateOf(n).doubt; doubt != nil && doubt.err != nil {
			return doubt.err
		}
	}
	return nil
}

// Read evaluates the handles together and copies from them, with one wait. It calls place for each
// only then, so that a tensor too large for the device fails before room is made for it on the host.
func (d *Device) Read(ctx context.Context, handles []*Handle, place func(i int) (offset int, dst []byte)) error {
	return d.withNodes(ctx, handles, func(nodes []*graph.Node) error {
		reads := make([]driver.Read, len(nodes))
		for i, n := range nodes {
			reads[i].Src = stateOf(n).data.buffer
		}
		err := d.downloadFor(ctx, nodes, func() []driver.Read {
			for i := range reads {
				reads[i].Offset, reads[i].Dst = place(i)
			}
			return reads
		})
		if err != nil {
			return err
		}
		return verdict(nodes)
	})
}

// Wait evaluates the handles together and waits for the device to finish them.
func (d *Device) Wait(ctx context.Context, handles []*Handle) error {
	return d.WithBuffers(ctx, handles, func(drv driver.Device, buffers []driver.Buffer) error { return drv.Wait(ctx, buffers) })
}

// WithBuffers evaluates the handles together and calls f with their buffers, which stay valid and
// unchanged until it returns. Their indices have been checked, but their work may still be queued.
func (d *Device) WithBuffers(ctx context.Context, handles []*Handle, f func(driver.Device, []driver.Buffer) error) error {
	return d.withNodes(ctx, handles, func(nodes []*graph.Node) error {
		if slices.ContainsFunc(nodes, doubtful) {
			if err := d.downloadFor(ctx, nodes, nil); err != nil {
				return err
			}
		}
		if err := verdict(nodes); err != nil {
			return err
		}
		buffers := make([]driver.Buffer, len(nodes))
		for i, n := range nodes {
			buffers[i] = stateOf(n).data.buffer
		}
		d.unlock()
		defer d.mu.Lock()
		return d.Use(func(drv driver.Device) error { return f(drv, buffers) })
	})
}

// downloadFor is download with all unsettled doubts. If that fails, the cause may be the flag
// of some other value whose work has failed, so it tries again with those of nodes alone.
func (d *Device) downloadFor(ctx context.Context, nodes []*graph.Node, prepare func() []driver.Read) error {
	all := slices.Clone(d.doubts)
	err := d.download(ctx, all, prepare)
	if err == nil || len(all) == 0 || ctx.Err() != nil {
		return err
	}
	return d.download(ctx, d.doubtsBehind(nodes), prepare)
}

// download drops the lock to make the reads that prepare, if not nil, returns.
// It fetches the flags of the given doubts along with them, and settles those.
func (d *Device) download(ctx context.Context, doubts []*doubt, prepare func() []driver.Read) error {
	var flags map[*storage][]byte
	var reads []driver.Read
	for _, doubt := range doubts {
		for _, c := range doubt.checks {
			if flags == nil {
				flags = make(map[*storage][]byte)
			}
			if flags[c.flag] == nil {
				c.flag.refs++
				flags[c.flag] = make([]byte, 1)
				reads = append(reads, driver.Read{Src: c.flag.buffer, Dst: flags[c.flag]})
			}
		}
	}
	d.unlock()
	if prepare != nil {
		reads = append(prepare(), reads...)
	}
	err := d.Use(func(drv driver.Device) error { return drv.Download(ctx, reads) })
	d.mu.Lock()
	if err == nil && len(doubts) > 0 {
		d.settleDoubts(doubts, func(flag *storage) bool { return flags[flag][0] != 0 })
	}
	for flag := range flags {
		d.dropStorage(flag)
	}
	return err
}
