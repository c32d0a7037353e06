package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

// Measure runs a workload in axle. With profile set, it then times the kernels of one more call, if the device can.
func Measure(ctx context.Context, dev *axle.Device, w *Workload, m Method, profile bool) (r Result, err error) {
	defer dev.Trim()
	run, err := start(ctx, dev, w)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, run.close()) }()
	if err := run.batch(ctx, w.Calls); err != nil {
		return r, err
	}
	if r.Outputs, err = digests(run.last); err != nil {
		return r, err
	}
	if r.Seconds, err = m.Time(w.Calls, func() error { return run.batch(ctx, w.Calls) }); err != nil {
		return r, err
	}
	if dev.Info().GPU {
		if r.Bytes, err = run.peak(ctx); err != nil {
			return r, err
		}
	}
	if profile {
		p, err := dev.Profile(ctx, func() error { return run.batch(ctx, 1) })
		if err == nil {
			r.kernels = p.Kernels
		} else if !errors.Is(err, axle.ErrUnsupported) {
			return r, err
		}
	}
	return r, nil
}

// runner calls a workload's function again and again.
type runner struct {
	w      *Workload
	dev    *axle.Device
	f      axle.Func
	model  *model.Model // behind f, if the workload has one
	inputs []*axle.Tensor
	kept   []*axle.Tensor // the outputs of the last batch that are not carried
	last   []*axle.Tensor // the outputs of the last call

	// copies are equal inputs for each call of a batch after the first. A GPU may run axle's calls side by side,
	// and they must not find each other's reads in its cache.
	copies [][]*axle.Tensor

	hostIn, hostOut [][]byte // in place of inputs, if the workload is on the host
}

func start(ctx context.Context, dev *axle.Device, w *Workload) (*runner, error) {
	r, err := newRunner(ctx, dev, w)
	if err != nil {
		return nil, err
	}
	if w.Host {
		r.hostIn, err = w.hostInputs(dev)
	} else {
		r.inputs, err = w.tensors(dev)
	}
	err = errors.Join(err, axle.Eval(ctx, r.inputs...))
	for err == nil && w.Bytes > 0 && len(r.copies) < w.Calls-1 {
		inputs, failure := w.tensors(dev)
		r.copies, err = append(r.copies, inputs), errors.Join(failure, axle.Eval(ctx, inputs...))
	}
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

// newRunner returns a runner without inputs.
func newRunner(ctx context.Context, dev *axle.Device, w *Workload) (r *runner, err error) {
	r = &runner{w: w, dev: dev}
	switch direct := unjitted[w.Kind]; {
	case direct != nil:
		r.f = direct()
	case w.Model == "":
		r.f = axle.Jit(kinds[w.Kind])
	default:
		if r.model, err = model.Load(dev, w.Model); err != nil {
			return nil, err
		}
		r.f = modelFunc(ctx, r.model)
	}
	return r, nil
}

// batch makes some calls and waits for them.
func (r *runner) batch(ctx context.Context, calls int) (err error) {
	r.release()
	carried := r.inputs[:r.w.Carry]
	for call := range calls {
		switch {
		case r.w.Host:
			err = errors.Join(err, r.callFromHost())
		case call > 0 && len(r.copies) > 0:
			r.last = r.f(r.copies[call-1]...)
		default:
			r.last = r.f(r.inputs...)
		}
		axle.Close(carried...)
		copy(carried, r.last)
		r.kept = append(r.kept, r.last[len(carried):]...)
	}
	return errors.Join(err, axle.Eval(ctx, append(r.kept, carried...)...))
}

func (r *runner) callFromHost() (err error) {
	inputs := r.w.upload(r.dev, r.hostIn)
	r.last = r.f(inputs...)
	axle.Close(inputs...)
	for i, t := range r.last {
		var failure error
		if i < len(r.hostOut) {
			_, failure = t.ReadAt(r.hostOut[i], 0)
		} else {
			r.hostOut = append(r.hostOut, nil)
			r.hostOut[i], failure = bytesOf(t)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// peak returns the most bytes that are live during one call, with its inputs and weights.
func (r *runner) peak(ctx context.Context) (int64, error) {
	r.release()
	axle.Close(slices.Concat(r.copies...)...)
	r.copies = nil
	r.dev.Trim()
	r.dev.ResetStats()
	err := r.batch(ctx, 1)
	return r.dev.Stats().BytesPeak, err
}

func (r *runner) release() {
	axle.Close(r.kept...)
	r.kept = r.kept[:0]
}

func (r *runner) close() (err error) {
	if r.model != nil {
		err = r.model.Close()
	}
	axle.Close(slices.Concat(slices.Concat(r.copies...), r.inputs, r.kept)...)
	return err
}

// RunOnce makes one call of the workload, untimed. It does nothing for one that is measured in a way of its own.
func (w *Workload) RunOnce(ctx context.Context, dev *axle.Device) error {
	if w.rows != nil {
		return nil
	}
	r, err := start(ctx, dev, w)
	if err != nil {
		return err
	}
	return errors.Join(r.batch(ctx, 1), r.close())
}
