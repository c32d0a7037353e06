package lazy

import (
	"cmp"
	"context"
	"errors"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// source is where the elements of a pending Data node are.
type source interface {
	releaser
	copyTo(ctx context.Context, d *Device, n *graph.Node) (device.Buffer, error)
}

// Adopt sets the new handle h to a buffer of d's driver, which it takes over.
func (d *Device) Adopt(h *Handle, b device.Buffer, dt dtype.T, shape []int) {
	c := newCell()
	c.node.Op, c.node.DType, c.node.Shape = graph.Data, dt, shape
	c.state.refs = 1
	c.state.data = d.newStorage(b, c.node.Bytes(), 1)
	c.node.State = &c.state
	*h = Handle{node: &c.node, domain: new(lockDomain)}
}

// Upload sets the new handle h to a copy of data. If the device has no room now, the copy waits
// on the host until it is read.
func (d *Device) Upload(h *Handle, dt dtype.T, shape []int, data []byte) error {
	b, err := d.upload(dt, shape, data)
	switch {
	case err == nil:
		d.Adopt(h, b, dt, shape)
		stateOf(h.node).data.upload = int64(len(data)) > d.untracked
	case errors.Is(err, fault.ErrOutOfMemory):
		waiting, err := MakeOnHost[byte](d, len(data))
		if err != nil {
			return err
		}
		copy(waiting, data)
		s := &state{refs: 1, source: hostData(waiting)}
		n := &graph.Node{Op: graph.Data, DType: dt, Shape: shape, State: s}
		*h = Handle{node: n, domain: new(lockDomain)}
	default:
		return err
	}
	d.tally(&d.uploaded, int64(len(data)))
	return nil
}

type hostData []byte

func (hostData) Release() {}

func (data hostData) copyTo(_ context.Context, d *Device, n *graph.Node) (device.Buffer, error) {
	return d.upload(n.DType, n.Shape, data)
}

func (d *Device) upload(dt dtype.T, shape []int, data []byte) (b device.Buffer, err error) {
	dt, shape = stored(dt, shape)
	err = d.Allocating(func(drv device.Device) (err error) {
		b, err = drv.Upload(dt, shape, data)
		return err
	})
	return b, err
}

// stored returns the type that a driver is told of.
func stored(dt dtype.T, shape []int) (dtype.T, []int) {
	if dt.IsPacked() {
		return dtype.Uint8, []int{dt.Bytes(graph.Size(shape))}
	}
	return dt, shape
}

// Transfer sets the new handle h to the value that of has on another device.
func (d *Device) Transfer(h *Handle, from *Device, of *Handle) error {
	if err := d.Err(); err != nil {
		return err
	}
	t := &transfer{device: from}
	n := &graph.Node{Op: graph.Data}
	s := &state{refs: 1, source: t}
	err := from.Build([]*Handle{of}, []*Handle{&t.handle}, func(in []*graph.Node) ([]*graph.Node, error) {
		if stateOf(in[0]).trace != nil {
			return nil, fault.New(fault.ErrTraced, "a transform runs on one device; move the tensor before or after it")
		}
		n.DType, n.Shape = in[0].DType, in[0].Shape
		if !evaluated(in[0]) {
			s.weight = stateOf(in[0]).weight
		}
		return in, nil
	})
	if err != nil {
		return err
	}
	s.add(n)
	n.State = s
	*h = Handle{node: n, domain: new(lockDomain)}
	s.uploaded = d.uploaded.Add(int64(n.Bytes())) - int64(n.Bytes())
	if s.weight > mostWeight/2 { // overdue cannot see behind a transfer
		tx := d.beginTxn(h)
		defer tx.end()
		tx.evaluateEagerly(context.Background(), []*graph.Node{n})
	}
	return nil
}

type transfer struct {
	device *Device
	handle Handle
}

func (t *transfer) Release() { t.device.Drop(&t.handle) }

func (t *transfer) copyTo(ctx context.Context, d *Device, n *graph.Node) (device.Buffer, error) {
	if t.device.Err() != nil {
		return nil, fault.New(fault.ErrClosed,
			"%s was closed before a tensor was copied from it; Eval the result of To first", t.device.Info.Spec)
	}
	if b, ok, err := t.share(ctx, d, n); ok || err != nil {
		return b, err
	}
	if b, ok, err := t.copyDirectly(ctx, d); ok || err != nil {
		return b, err
	}
	var data []byte
	var refused error
	err := t.device.Read(ctx, []*Handle{&t.handle}, func(int) (int, []byte) {
		data, refused = MakeOnHost[byte](t.device, n.Bytes())
		return 0, data
	})
	if err = cmp.Or(err, refused); err != nil {
		return nil, err
	}
	return hostData(data).copyTo(ctx, d, n)
}

// copyDirectly leaves the copy to d's driver, if that has a way from the other device.
func (t *transfer) copyDirectly(ctx context.Context, d *Device) (b device.Buffer, ok bool, err error) {
	copier, can := d.driver.(device.Copier)
	if _, alike := t.device.driver.(device.Copier); !can || !alike {
		return nil, false, nil
	}
	err = t.device.WithBuffers(ctx, []*Handle{&t.handle}, func(from device.Device, buffers []device.Buffer) error {
		return d.Allocating(func(device.Device) (err error) {
			b, ok, err = copier.CopyFrom(from, buffers[0])
			return err
		})
	})
	return b, ok, err
}

// materialise evaluates a Data node, by copying its source to the device.
func (tx *txn) materialise(ctx context.Context, n *graph.Node) error {
	j, claimed, from := new(job), []*graph.Node{n}, stateOf(n).source
	tx.claim(j, claimed, nil)
	defer tx.finish(j, claimed, nil)
	var b device.Buffer
	err := tx.unlocked(func() (err error) {
		b, err = from.copyTo(ctx, tx.Device, n)
		return err
	})
	if err == nil {
		tx.setValue(n, tx.newStorage(b, n.Bytes(), 1), nil)
	}
	return err
}
